"""A layer takes the arguments of the torch.nn class of its name, with the same defaults."""

import inspect

import pytest
from torch import nn

from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.arguments import GLOSSARY
from nnspec.compiler.ops.base import STARTS, Layer

LAYERS = [name for name, kind in PRIMITIVES.items() if issubclass(kind, Layer)]
INFERRED = {"in_channels", "in_features", "num_features", "num_channels", "normalized_shape"}
LEFT_OUT = {"Embedding": {"max_norm", "norm_type", "scale_grad_by_freq", "sparse"}}
REQUIRED = inspect.Parameter.empty


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_the_arguments_and_defaults_of_pytorch(name):
    left_out = {"device", "dtype", "args", "kwargs", *LEFT_OUT.get(name, ())}
    theirs = {
        key: None if key in INFERRED else REQUIRED if key == "dim" else parameter.default
        for key, parameter in inspect.signature(getattr(nn, name)).parameters.items()
        if key not in left_out and not key.startswith("_")
    }
    fields = [(key, f) for key, f in PRIMITIVES[name].model_fields.items() if key not in STARTS]
    assert {key: REQUIRED if f.is_required() else f.default for key, f in fields} == theirs


def test_the_glossary_explains_every_argument_and_no_other():
    assert set(GLOSSARY) == {name for kind in PRIMITIVES.values() for name in kind.model_fields}
