"""Finds the nodes that can share one stacked box."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from string import digits

from nnspec.importing.recover.blocks import Block, Node

FEWEST_STACKED = 3


def stacks(block: Block) -> list[list[Node]]:
    """The turns of each loop that is neither a `repeat` nor an `each`, if they are many."""
    loops: dict[object, list[Node]] = defaultdict(list)
    for node in block.nodes:
        if node.key.callee and (scope := node.key.callee.calls[0].scope).is_turn:
            loops[scope.class_id].append(node)
    return [x for x in loops.values() if _are_alike(x, block)]


def _are_alike(turns: list[Node], block: Block) -> bool:
    """Whether one box can stand for them: it would hide how they join or scale their inputs."""
    stem = turns[0].name.rstrip(digits)
    if [node for node in block.nodes if node.name.rstrip(digits) == stem] != turns:
        return False
    parts = [node.parts[block.calls[0]] for node in turns if block.calls[0] in node.parts]
    carried = [{x.tensor.shape for x in a.outputs if x in b.inputs} for a, b in pairwise(parts)]
    if sum(len(part.calls) for part in parts) < FEWEST_STACKED or not carried:
        return False
    if any(carried):
        return bool(set.intersection(*carried))
    return len({tuple(x.op_name for x in part.steps() if x.weights) for part in parts}) == 1
