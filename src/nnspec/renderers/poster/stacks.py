"""Numbered nodes as one stacked box, where a `stack` hint asks for it."""

from __future__ import annotations

import re
from collections.abc import Collection
from string import digits

from nnspec.compiler.graph.checked import called_by
from nnspec.core.walks import reachable
from nnspec.renderers.poster.content import Box, Edge, Section
from nnspec.renderers.poster.listing import MOST, Lister
from nnspec.renderers.poster.results import result_names


def stack_boxes(section: Section, stems: Collection[str]) -> None:
    """If another box stands between two of them, only those that read the same boxes stack."""
    for stem in stems:
        boxes = [x for x in section.boxes if x.role == "node" and x.key.rstrip(digits) == stem]
        if not _try_to_stack(section, boxes):
            fans: dict[frozenset[Box], list[Box]] = {}
            for box in boxes:
                sources = frozenset(x.source for x in section.edges if x.target is box)
                fans.setdefault(sources, []).append(box)
            for fan in fans.values():
                _try_to_stack(section, fan)


def _try_to_stack(section: Section, boxes: list[Box]) -> bool:
    after = _following(section, boxes)
    if len(boxes) < 2 or any(x.source in after and x.target in boxes for x in section.edges):
        return False
    _stack(section, boxes, after)
    return True


def _following(section: Section, boxes: list[Box]) -> set[Box]:
    """The other boxes that need any of these."""
    readers: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    for source, target, _ in section.edges:
        readers[source].append(target)
    return set(reachable(boxes, readers.__getitem__)) - set(boxes)


def _stack(section: Section, boxes: list[Box], after: set[Box]) -> None:
    is_chain = any(edge.source in boxes and edge.target in boxes for edge in section.edges)
    top, total = boxes[-1], sum(len(box.members[0][1][-1].calls) for box in boxes)
    shapes = list(dict.fromkeys(box.facts[0] for box in boxes if box.facts))
    if is_chain or len(shapes) == 1:
        facts = [fact for fact in top.facts if not fact.startswith("repeats=")]
        facts[1:1] = _given_early(section, boxes) if is_chain else []
    elif ":" in "".join(shapes):  # each has several results
        facts = [Lister().text(own) for own in zip(*(box.facts for box in boxes), strict=False)]
    else:
        facts = shapes if len(shapes) <= MOST else [shapes[0], "…", shapes[-1]]
    if not is_chain and len(shapes) > 1 and ":" not in "".join(shapes):
        facts += [Lister().text(own) for own in zip(*(x.inside for x in boxes), strict=False)]
    top.facts = (*facts, f"{total} in a row" if is_chain else f"{total} side by side")
    if is_chain and (lists := _read_in_turn(section, boxes)):
        top.facts += (f"each reads the next of {', '.join(lists)}",)
    top.title, top.stacked, top.named = top.title.partition(" (")[0], True, True
    top.in_a_row = is_chain
    calls = zip(*(box.members for box in boxes), strict=True)
    top.members = [(own[0][0], [node for _, nodes in own for node in nodes]) for own in calls]
    merge_boxes(section, dict.fromkeys(boxes, top))
    section.boxes.sort(key=lambda box: (box in after, box is top))
    places = {box: place for place, box in enumerate(section.boxes)}
    section.edges.sort(key=lambda edge: places[edge.target])


def _given_early(section: Section, boxes: list[Box]) -> list[str]:
    """The named results that leave a row before its last step, if that has only one."""
    leaving = (x for x in section.edges if x.source in boxes[:-1] and x.target not in boxes)
    found: dict[str, None] = {}
    for source, _, port in () if result_names(boxes[-1]) else leaving:
        names = result_names(source)
        if len(port) == 1 and any(names):
            found |= dict.fromkeys(x for x in source.facts if x.startswith(f"{names[port[0]]}: "))
    return list(found)


def _read_in_turn(section: Section, boxes: list[Box]) -> list[str]:
    """The numbered inputs of which each box takes its own."""
    readers: dict[str, list[tuple[Box, Box]]] = {}
    for source, target, _ in section.edges:
        if target in boxes and source.role == "input":
            readers.setdefault(source.name.rstrip("_" + digits), []).append((source, target))
    return [
        stem
        for stem, pairs in readers.items()
        if all(len(set(ends)) == len(pairs) == len(boxes) for ends in zip(*pairs, strict=True))
    ]


def merge_boxes(section: Section, stands_for: dict[Box, Box]) -> None:
    """Each gives way to another, which then has one wire from or to each neighbour."""
    edges: dict[object, Edge] = {}
    for place, edge in enumerate(section.edges):
        source, target = (stands_for.get(box, box) for box in edge[:2])
        if edge.source not in stands_for and edge.target not in stands_for:
            edges[place] = edge
        elif source is not target:
            # Boxes side by side may each give the same one of their results.
            port = edge.port if source.stacked and not source.in_a_row else ()
            port = port if edge.source in stands_for and len(port) == 1 else ()
            # An earlier step's result is not to be taken for the last one's only result.
            is_apart = source is edge.source or not result_names(source)
            port = edge.port if source.in_a_row and is_apart else port
            if edges.setdefault((source, target), Edge(source, target, port)).port != port:
                edges[source, target] = Edge(source, target)
    section.boxes = [box for box in section.boxes if stands_for.get(box, box) is box]
    section.edges = list(edges.values())


def join_opaque(section: Section) -> None:
    """A function is one box, though only its start is written out and the rest is opaque."""
    readers: dict[Box, set[Box]] = {}
    for source, target, _ in section.edges:
        readers.setdefault(source, set()).add(target)
    starts = {}
    for source, (target, *others) in readers.items():
        names = {box.title.partition(" (")[0].replace("_", "").lower() for box in (source, target)}
        if not others and len(names) == 1 and target.kind == "opaque" and source.kind == "math":
            target.title, starts[source] = source.title.partition(" (")[0], target
            facts = (fact for fact in target.facts if not fact.startswith("reads "))
            target.facts = (*facts, *_start_of(source))
    if starts:
        merge_boxes(section, starts)


def _start_of(function: Box) -> list[str]:
    """If it sorts or scores, with the helpers that it calls for that."""
    blocks = called_by(node for _, nodes in function.members for node in nodes)
    helpers = (x.prose.label or x.name for block in blocks[:1] for x in block.children())
    steps = re.findall("TopK|Sort|Softmax", " ".join(function.inside))
    return [f"starts with {', '.join(dict.fromkeys([*helpers, *steps]))}"] if steps else []
