"""Ops defined in Python. docs/custom-ops.md, whose example is run, covers the command line."""

import pytest
import torch
from pydantic import Field, model_validator
from torch import nn

import nnspec
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.base import BUILT_INS
from nnspec.compiler.ops.functions import Abs
from nnspec.custom import CustomOp, Weight

SPEC = """
    inputs: {x: [8], y: [8]}
    nodes:
      a: {op: Wrapped, from: [x, y], share: 0.25}
      b: {op: Wrapped, from: [a, y], share: 0.5}
    blocks:
      Wrapped:
        params: {share}
        inputs: [p, q]
        nodes: {mix: {op: Blend, from: [p, q], share: share}}
"""


class Blender(nn.Module):
    def __init__(self, width, share):
        super().__init__()
        self.width, self.share, self.shift = width, share, nn.Parameter(torch.zeros(width))

    def forward(self, a, b):
        return a.lerp(b, self.share) + self.shift if a.dim() == 2 else a  # untraceable


@pytest.fixture
def arch(load):
    class Blend(CustomOp):
        implementation = f"{__name__}:Blender"
        arity = (2, 2)
        width: int | None = None
        share: float = Field(le=1)

        @model_validator(mode="after")
        def mixes(self):
            if not self.share:
                raise ValueError("that is no blend")
            return self

        def widths(self, inputs):
            return {"width": inputs[0].shape[-1]}

        def infer(self, inputs):
            return inputs[0]

        def weights(self, inputs):
            return {"shift": Weight(inputs[0].shape)}

    return load(SPEC)


def test_a_custom_op_is_built_counted_drawn_and_verified(arch):
    model = arch.build()
    assert model(torch.zeros(1, 8), torch.ones(1, 8)).unique().item() == 0.625
    assert arch.verify(model).parameters == 16
    assert ">Blend (" in arch.svg()


def test_verify_sees_a_changed_argument(arch):
    model = arch.build()
    model.b.mix.share = 0.75
    with pytest.raises(nnspec.VerificationError, match=r"`b.mix` \(Blend\): `share` is 0.75"):
        arch.verify(model)


@pytest.mark.parametrize(
    ("wrong", "why"),
    [("[1]", "must be a number"), ("1.5", "cannot be `1.5`: .* less than"), ("0", ".* no blend")],
)
def test_its_arguments_are_checked_as_its_pydantic_fields_say(arch, load, wrong, why):
    with pytest.raises(nnspec.SpecError, match=f"`share` {why}"):
        load(SPEC.replace("0.25", wrong))


@pytest.mark.parametrize(
    ("name", "implementation", "why"),
    [
        ("Conv2d", "a:B", "built-in"),
        ("lower", "a:B", "upper-case"),
        ("Fine", "a; import b:C", "needs"),
    ],
)
def test_an_op_that_generated_code_could_not_import_is_refused(name, implementation, why):
    before = dict(PRIMITIVES)
    with pytest.raises(nnspec.NnspecError, match=why):
        type(CustomOp)(
            name, (CustomOp,), {"implementation": implementation, "__module__": __name__}
        )
    assert before == PRIMITIVES


def test_a_custom_op_wins_over_a_built_in_whose_name_is_not_reserved(load, monkeypatch):
    monkeypatch.setitem(BUILT_INS, "Magnitude", Abs)  # so that it is removed afterwards
    spec = "inputs: {x: [8]}\nnodes: {a: {op: Magnitude}}"

    class Magnitude(Abs):
        pass

    assert "x.abs()" in load(spec).source()

    class Magnitude(CustomOp):  # noqa: F811
        implementation = "torch.nn:Softsign"

        def infer(self, inputs):
            return inputs[0]

    assert load(spec).build()(torch.ones(1, 8)).unique().item() == 0.5
