"""A layer takes the arguments of the torch.nn class of its name, with the same defaults."""

import inspect

import pytest
from support.random_ops import LATE_BIAS
from torch import nn

from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.arguments import REQUIRED
from nnspec.compiler.ops.base import STARTS
from nnspec.compiler.ops.layer import Layer

LAYERS = [name for name, kind in PRIMITIVES.items() if issubclass(kind, Layer) and not kind.helper]
INFERRED = {"in_channels", "in_features", "num_features", "num_channels", "normalized_shape"}
INFERRED |= {"in1_features", "in2_features"}
LEFT_OUT = {"Embedding": {"max_norm", "norm_type", "scale_grad_by_freq", "sparse"}}
LEFT_OUT["Hardtanh"] = {"min_value", "max_value"}  # deprecated spellings


def default_of(parameter):
    required = (parameter.name, parameter.default) == (
        "dim",
        None,
    ) or parameter.default is parameter.empty
    return REQUIRED if required else parameter.default


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_the_arguments_and_defaults_of_pytorch(name):
    left_out = {"device", "dtype", "args", "kwargs", *LEFT_OUT.get(name, ())}
    theirs = {
        key: None if key in INFERRED else default_of(parameter)
        for key, parameter in inspect.signature(getattr(nn, name)).parameters.items()
        if key not in left_out and not key.startswith("_")
    }
    if name in LATE_BIAS:
        theirs.setdefault("bias", True)
    if name == "Upsample":
        theirs["antialias"] = False  # as its function has
    fields = [(key, f) for key, f in PRIMITIVES[name].op_fields.items() if key not in STARTS]
    assert {key: f.default for key, f in fields} == theirs


def test_every_argument_says_what_it_means():
    fields = [(op, *item) for op, kind in PRIMITIVES.items() for item in kind.op_fields.items()]
    assert [(op, name) for op, name, field in fields if not field.about] == []


@pytest.mark.parametrize(
    ("op", "argument", "good", "bad"),
    [
        ("Conv2d", "groups", [1, 8], [0, -1, 1.0, True, (1,), "a", None]),
        ("Conv2d", "padding", [0, (0, 2), "same"], [-1, (1, -1), (True,), 0.5, "full", None]),
        ("Conv2d", "bias", [True, False], [0, 1, "true", None]),
        ("Conv2d", "weight_init", [0, -0.5, "normal", None], [float("inf"), True, (1,)]),
        ("Dropout", "p", [0, 0.5, 1], [-0.1, 1.1, True]),
        ("Upsample", "scale_factor", [2, (0.5, 3), None], [0, (1, 0), float("inf")]),
        ("AdaptiveAvgPool2d", "output_size", [1, (None, 2)], [None, (0, 2)]),
        ("Add", "other", [-1, float("-inf"), None], [False, (1,)]),
    ],
)
def test_an_argument_takes_only_values_of_its_type(op, argument, good, bad):
    assert [value for value in good + bad if PRIMITIVES[op].refused({argument: value})] == bad
