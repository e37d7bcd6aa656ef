"""The steps at which rounding can change a result outright: comparisons, and argmax."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx

from nnspec.pytorch.export.rounding import tolerance

aten = torch.ops.aten
COMPARISONS = (aten.gt, aten.ge, aten.lt, aten.le, aten.eq, aten.ne)


def is_decision(node: fx.Node) -> bool:
    if getattr(node.target, "overloadpacket", None) not in (*COMPARISONS, aten.argmax):
        return False
    operand = node.all_input_nodes[0].meta["val"]
    return isinstance(operand, Tensor) and operand.is_floating_point()


def settle(node: fx.Node, ours: Tensor, theirs: Tensor, values: Mapping[fx.Node, Any]) -> Tensor:
    """Takes the other runtime's decision where it was too close to call, or made on a NaN."""
    operands: Any = fx.map_arg(node.args, values.__getitem__)
    x, *rest = operands
    if node.target is aten.argmax.default:
        x, axis = (x, rest[0]) if rest and rest[0] is not None else (x.flatten(), 0)
        best = x.amax(axis, keepdim=True)
        gap = (best - x.gather(axis, theirs.reshape(best.shape))).reshape(ours.shape)
    else:
        gap = (x - rest[0]).abs()
    return torch.where(gap > tolerance(x), ours, theirs)
