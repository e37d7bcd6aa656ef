"""A size that follows the input must be known to, or the model accepts inputs that it misreads."""

import math
import random

import pytest
import torch
from support.random_ops import GENERATORS
from torch import nn

from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.base import OpFault
from nnspec.compiler.resolve.primitives import check_arity, infer, make_op
from nnspec.core.tensors import Axis, Tensor, axes_of, tensors, varying
from nnspec.custom import CustomOp


def as_tuples(value):
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value


def result_shapes(op, draw, resize):
    inputs = [
        Tensor(tuple(map(resize, shape)), dtype, batched=index not in draw.sources)
        for index, (shape, dtype) in enumerate(draw.inputs)
    ]
    try:
        check_arity(type(op), len(inputs))
        return [tensor.shape for tensor in tensors(infer(op, inputs))]
    except OpFault:
        return None


@pytest.mark.parametrize("name", GENERATORS)
def test_each_size_that_an_op_moves_is_marked_or_built_in(name):
    for seed in range(30):
        draw = GENERATORS[name](random.Random(f"{name} {seed}"), name)
        op, _ = make_op(PRIMITIVES[name], {k: as_tuples(v) for k, v in draw.arguments.items()})
        for size in {size for shape, _ in draw.inputs for size in shape} if op else ():
            axis = Axis("side", size)
            marked = result_shapes(op, draw, lambda n: varying(n, [axis]) if n == size else n)  # noqa: B023
            larger = result_shapes(op, draw, lambda n: 3 * n if n == size else n)  # noqa: B023
            if marked and larger and not axis.pinned:
                for one, other in zip(marked, larger, strict=True):
                    moved = [a for a, b in zip(one, other, strict=True) if a != b]
                    assert all(axis in axes_of(a) for a in moved), (op, draw.inputs, size)


class Halver(nn.Module):
    def forward(self, x):
        return x[:, ::2, ::2]


@pytest.fixture
def halve():
    class Halve(CustomOp):
        implementation = f"{__name__}:Halver"

        def infer(self, inputs):
            return inputs[0].with_shape(math.ceil(size / 2) for size in inputs[0].shape)


def test_a_custom_op_s_sizes_are_followed_through_any_python(load, halve):
    spec = "inputs: {x: [8, 16]}\nnodes: {a: {op: Halve}, %s}"
    built_in = load(spec % "b: {op: Flatten}, c: {op: Linear, out_features: 2}").build()
    with pytest.raises(ValueError, match="this model needs 8"):
        built_in(torch.rand(1, 16, 8))
    assert load(spec % "b: {op: ReLU}").build()(torch.rand(1, 16, 8)).shape == (1, 8, 4)


@pytest.mark.parametrize(
    "node",
    [
        "{op: AdaptiveAvgPool2d, output_size: '[[2, 3], [3, 2]][x.shape[2] % 2]'}",
        "{op: Mean, dim: 2, keepdim: 'x.shape[2] > 4'}",
    ],
)
def test_a_list_or_a_bool_that_a_size_decides_builds_that_size_in(load, node):
    last = "b: {op: Flatten}, c: {op: Linear, out_features: 2}"
    model = load(f"inputs: {{x: [1, 4, 4]}}\nnodes: {{a: {node}, {last}}}").build()
    with pytest.raises(ValueError, match="this model needs 4"):
        model(torch.rand(1, 1, 5, 4))
