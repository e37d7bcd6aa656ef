"""Finds the nodes that can share one stacked box."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import pairwise
from string import digits

from nnspec.importing.recover.blocks import Block, Node

FEWEST_STACKED, LONG_ROW = 3, 6


def stacks(block: Block) -> list[list[Node]]:
    """The turns of each loop that is neither a `repeat` nor an `each`, if they are many."""
    loops: dict[object, list[Node]] = defaultdict(list)
    for node in block.nodes:
        if node.key.callee and (scope := node.key.callee.calls[0].scope).is_turn:
            loops[scope.class_id].append(node)
    return [x for x in (*loops.values(), *_long_rows(block)) if _are_alike(x, block)]


def _long_rows(block: Block) -> list[list[Node]]:
    """Numbered layers of one class that shared weights keep from being a `repeat`, or several
    lists from being an `each`."""
    rows: dict[object, list[Node]] = defaultdict(list)
    for node in block.nodes:
        if (
            node.key.callee
            and node.inputs
            and node.example.path[-1:].isdigit()
            and not node.is_repeat
        ):
            rows[node.key.callee.class_key, node.name.rstrip(digits)].append(node)
    readers = Counter(link.node for node in block.nodes for link in node.inputs)
    readers.update(link.node for link in block.outputs)

    def is_a_chain(row: list[Node]) -> bool:
        follow = all(after.inputs[0].node is before for before, after in pairwise(row))
        return len(row) >= LONG_ROW and follow and all(readers[node] == 1 for node in row[:-1])

    def is_a_fan(row: list[Node]) -> bool:
        """Each takes its own pieces of the same few tensors."""
        sources = {tuple(link.node for link in node.inputs) for node in row}
        is_cut = all(x and x.example.listed_results for own in sources for x in own)
        return len(row) >= FEWEST_STACKED and len(sources) == 1 and is_cut

    return [row for row in rows.values() if is_a_chain(row) or is_a_fan(row)]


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
