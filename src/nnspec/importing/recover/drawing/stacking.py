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
    rows = _numbered_rows(block)
    wholes = (x for x in (*loops.values(), *_chains(rows, block)) if _has_its_stem(x, block))
    return [x for x in (*wholes, *_fans(rows)) if _are_alike(x, block)]


def _numbered_rows(block: Block) -> list[list[Node]]:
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
    return list(rows.values())


def _chains(rows: list[list[Node]], block: Block) -> list[list[Node]]:
    readers = Counter(link.node for node in block.nodes for link in node.inputs)
    readers.update(link.node for link in block.outputs)

    def is_a_chain(row: list[Node]) -> bool:
        follow = all(after.inputs[0].node is before for before, after in pairwise(row))
        return len(row) >= LONG_ROW and follow and all(readers[node] == 1 for node in row[:-1])

    return list(filter(is_a_chain, rows))


def _fans(rows: list[list[Node]]) -> list[list[Node]]:
    """Those that each take their own pieces of the same few tensors."""
    fans: dict[object, list[Node]] = defaultdict(list)
    for place, row in enumerate(rows):
        for node in row:
            sources = tuple(link.node for link in node.inputs)
            if all(x and x.example.listed_results for x in sources):
                fans[place, sources].append(node)
    return [fan for fan in fans.values() if len(fan) >= FEWEST_STACKED]


def _has_its_stem(turns: list[Node], block: Block) -> bool:
    """Whether no other node is numbered with them."""
    stem = turns[0].name.rstrip(digits)
    return [node for node in block.nodes if node.name.rstrip(digits) == stem] == turns


def _are_alike(turns: list[Node], block: Block) -> bool:
    """Whether one box can stand for them: it would hide how they join or scale their inputs."""
    parts = [node.parts[block.calls[0]] for node in turns if block.calls[0] in node.parts]
    carried = [{x.tensor.shape for x in a.outputs if x in b.inputs} for a, b in pairwise(parts)]
    if sum(len(part.calls) for part in parts) < FEWEST_STACKED or not carried:
        return False
    if any(carried):
        return bool(set.intersection(*carried))
    return len({tuple(x.op_name for x in part.steps() if x.weights) for part in parts}) == 1
