"""The steps at which rounding can change a result outright: comparisons, argmax and topk."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx

from nnspec.pytorch.export.rounding import tolerance

aten = torch.ops.aten
COMPARISONS = (aten.gt, aten.ge, aten.lt, aten.le, aten.eq, aten.ne)


def is_ranking(node: fx.Node) -> bool:
    """Whether it is the indices of a `topk`, which each runtime picks its own way among equals."""
    if node.target is not operator.getitem:
        return False
    source, part = node.args
    return bool(getattr(source, "target", None) is aten.topk.default and part == 1)


def is_decision(node: fx.Node) -> bool:
    if is_ranking(node):
        return True
    if getattr(node.target, "overloadpacket", None) not in (*COMPARISONS, aten.argmax):
        return False
    operand = node.all_input_nodes[0].meta["val"]
    return isinstance(operand, Tensor) and operand.is_floating_point()


def settle(node: fx.Node, ours: Tensor, theirs: Tensor, values: Mapping[fx.Node, Any]) -> Tensor:
    """Takes the other runtime's decision where it was too close to call, or made on a NaN."""
    if is_ranking(node):
        return _settle_ranking(node.all_input_nodes[0], ours, theirs, values)
    operands: Any = fx.map_arg(node.args, values.__getitem__)
    x, *rest = operands
    if node.target is aten.argmax.default:
        x, axis = (x, rest[0]) if rest and rest[0] is not None else (x.flatten(), 0)
        best = x.amax(axis, keepdim=True)
        gap = (best - x.gather(axis, theirs.reshape(best.shape))).reshape(ours.shape)
    else:
        gap = (x - rest[0]).abs()
    return torch.where(gap > tolerance(x), ours, theirs)


def _settle_ranking(
    topk: fx.Node, ours: Tensor, theirs: Tensor, values: Mapping[fx.Node, Any]
) -> Tensor:
    operands: Any = fx.map_arg(topk.args, values.__getitem__)
    x, axis = operands[0], operands[2] if len(operands) > 2 else -1
    gap = (x.gather(axis, ours) - x.gather(axis, theirs)).abs()
    return torch.where(gap > (tolerance(x) if x.is_floating_point() else 0), ours, theirs)
