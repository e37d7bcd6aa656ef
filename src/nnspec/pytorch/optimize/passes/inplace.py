"""Writes an activation, a sum or a product over an operand that nothing else will read.

The operand must be a new tensor with one reader. Inputs, constants and views are left alone.
"""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from nnspec.pytorch.optimize.layers import ACTIVATIONS, LAYERS
from nnspec.pytorch.optimize.program import Program, example, is_tensor, name_of, operand

# Calls whose result never shares memory with anything that is read later.
FRESH = {
    *LAYERS,
    *ACTIVATIONS,
    *("add", "sub", "mul", "truediv", "cat", "batch_norm", "layer_norm", "group_norm"),
    *("packed_conv", "packed_upconv", "packed_linear", "tiled_conv", "interpolate"),
    *("add_into", "add_alike", "multiply_into"),
}
WITH_A_FLAG = (F.relu, F.relu6, F.hardtanh, F.leaky_relu, F.elu, F.silu, F.mish, F.hardswish)


def run_in_place(program: Program) -> None:
    for node in program.find(*ACTIVATIONS):
        if not _is_spare(operand(node), node):
            continue
        if node.target in WITH_A_FLAG and "inplace" in node.kwargs:
            options = {**node.kwargs, "inplace": True}
            program.replace(node, program.call(node.target, *node.args, **options))
        elif name_of(node) in ("sigmoid", "tanh"):
            program.replace(node, program.call(f"{name_of(node)}_", operand(node)))
    for node in program.find("add", "mul"):
        for first, second in (node.args, node.args[::-1]):
            if _is_spare(first, node) and is_tensor(second):
                function = add_into if name_of(node) == "add" else multiply_into
                program.kernel(node, function, first, second)
                break


def _is_spare(source: Any, reader: Any) -> bool:
    if not is_tensor(source) or name_of(source) not in FRESH or len(source.users) > 1:
        return False
    before, after = example(source), example(reader)
    return bool((before.shape, before.dtype) == (after.shape, after.dtype))


def _fits(x: Tensor, other: Tensor) -> bool:
    """At another input size, `x` may be the one that is broadcast."""
    pairs = zip(reversed(x.shape), reversed(other.shape), strict=False)
    return x.shape == other.shape or all(theirs in (1, ours) for ours, theirs in pairs)


def add_into(x: Tensor, other: Tensor) -> Tensor:
    return x.add_(other) if _fits(x, other) else x + other


def multiply_into(x: Tensor, other: Tensor) -> Tensor:
    return x.mul_(other) if _fits(x, other) else x * other
