"""The steps at which rounding can change a result outright: tests, rankings, whole numbers."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx

from nnspec.pytorch.capture import arguments
from nnspec.pytorch.export.rounding import tolerance
from nnspec.pytorch.private import CAST

aten = torch.ops.aten
COMPARISONS = (aten.gt, aten.ge, aten.lt, aten.le, aten.eq, aten.ne)
EXTREMES = (aten.argmax, aten.argmin)
# Those whose second result is indices.
RANKINGS = (aten.topk.default, aten.sort.default, aten.max.dim, aten.min.dim)
# Those that jump where their first operand, or a quotient, crosses a threshold.
STAIRS = (aten.floor, aten.ceil, aten.round, aten.sign, aten.floor_divide, aten.remainder)


def is_ranking(node: fx.Node) -> bool:
    """Whether it is the indices of a ranking, which each runtime picks its own way among equals."""
    if node.target is not operator.getitem:
        return False
    source, part = node.args
    return bool(getattr(source, "target", None) in RANKINGS and part == 1)


def is_decision(node: fx.Node) -> bool:
    if is_ranking(node):
        return True
    truncates = _packet(node) is CAST and not node.meta["val"].is_floating_point()
    if not truncates and _packet(node) not in (*COMPARISONS, *EXTREMES, *STAIRS):
        return False
    operand = node.all_input_nodes[0].meta["val"]
    return isinstance(operand, Tensor) and operand.is_floating_point()


def _packet(node: fx.Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def settle(node: fx.Node, ours: Tensor, theirs: Tensor, values: Mapping[fx.Node, Any]) -> Tensor:
    """Takes the other runtime's decision where it was too close to call, or made on a NaN."""
    if is_ranking(node):
        return _settle_ranking(node.all_input_nodes[0], ours, theirs, values)
    if _packet(node) in EXTREMES:
        return _settle_ranking(node, ours, theirs, values)
    operands: Any = fx.map_arg(node.args, values.__getitem__)
    x, *rest = operands
    if _packet(node) in COMPARISONS:
        return torch.where((x - rest[0]).abs() > tolerance(x), ours, theirs)
    stair: Any = torch.floor_divide if _packet(node) is aten.remainder else node.target
    below, above = (stair(x + way * tolerance(x), *rest, **node.kwargs) for way in (-1, 1))
    return torch.where(below == above, ours, theirs)


def _settle_ranking(
    ranking: fx.Node, ours: Tensor, theirs: Tensor, values: Mapping[fx.Node, Any]
) -> Tensor:
    given: Any = fx.map_arg(arguments(ranking), values.__getitem__)
    x, axis = given["self"], given["dim"]
    if axis is None:
        x, axis = x.flatten(), 0

    def picked(indices: Tensor) -> Any:
        lined_up = indices if indices.dim() == x.dim() else indices.unsqueeze(axis)
        return x.gather(axis, lined_up).reshape(indices.shape)

    gap = (picked(ours) - picked(theirs)).abs()
    return torch.where(gap > (tolerance(x) if x.is_floating_point() else 0), ours, theirs)
