"""Fewer wires for a section: one for a list, and tags for a tensor that many boxes read."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby

from nnspec.compiler.graph.checked import Graph
from nnspec.core.tensors import Bundle
from nnspec.renderers.poster.content import Box, Edge, Section

MANY = 3  # readers, each further down than the last
FAR = 12  # rows, for a wire of a tensor that fewer boxes read


def join_lists(section: Section) -> None:
    """Results of a block that all go to one box, one after another, travel as one wire."""
    read: dict[Box, set[tuple[int, ...]]] = {}
    for source, _, port in section.edges:
        read.setdefault(source, set()).add(port)
    edges: list[Edge] = []
    for (source, target), group in groupby(section.edges, key=lambda edge: edge[:2]):
        run = list(group)
        ports = [edge.port for edge in run]
        if source.stacked and target.stacked and len(set(ports)) == 1:  # from copy to copy
            edges.append(run[0])
            continue
        names = _result_names(source)
        # A box with named results lists only those that are read.
        listed = any(names) and () not in read[source]
        wanted = sorted(read[source]) if listed else [(n,) for n in range(len(names))]
        whole = len(run) > 1 and sorted(ports) == wanted and {len(port) for port in ports} == {1}
        if not (names and whole and _takes_lists(target)):
            edges += run
            continue
        edges.append(Edge(source, target))
        if ports != wanted:
            target.facts += ("reads " + ", ".join(names[n] or str(n) for (n,) in ports),)
    section.edges = edges


def _result_names(box: Box) -> list[str]:
    """Empty for a primitive, whose few results have a meaning each."""
    nodes = box.members[0][1] if box.members else []
    if not nodes or not isinstance(result := nodes[-1].result, Bundle):
        return []
    if box.kind != "opaque" and not isinstance(nodes[-1].calls[0].target, Graph):
        return []
    return list(result.names) or [""] * len(result.items)


def _takes_lists(box: Box) -> bool:
    if box.role != "node":
        return False
    node = box.members[0][1][-1]
    block = isinstance(node.calls[0].target, Graph) and not node.chosen
    return block or box.kind in ("join", "opaque")


def tag_side_inputs(section: Section) -> None:
    """A time embedding, a mask or positions end in a tag, which stands beside each reader too.

    Such a tensor is never a box's only input. What a join reads is a skip, and keeps its wire.
    """
    feeds: dict[Box, list[Edge]] = {box: [] for box in section.boxes}
    readers: dict[tuple[Box, tuple[int, ...]], list[Edge]] = {}
    depths = dict.fromkeys(section.boxes, 0)
    for edge in section.edges:
        feeds[edge.target].append(edge)
        depths[edge.target] = max(depths[edge.target], depths[edge.source] + 1)
        if edge.target.role == "node" and edge.source.form != "tag":
            readers.setdefault((edge.source, edge.port), []).append(edge)
    tagged: dict[Edge, str] = {}
    ends: dict[Box, list[Edge]] = {}
    taken = {box.title for box in section.boxes if box.form == "tag"}
    for (source, port), edges in readers.items():
        rows = {depths[edge.target] for edge in edges}
        spread = len(rows) >= MANY or max(rows) - min(rows) >= FAR
        if not spread:
            continue
        aside = all(
            edge.target.kind != "join"
            and any(other.source is not source for other in feeds[edge.target])
            for edge in edges
        )
        # The main path goes on through a box's first input.
        if not aside or any(feeds[edge.target][0] == edge for edge in edges):
            continue
        name = _tag_name(source, port)
        if name in taken:
            name = ".".join([source.key, *map(str, port)])
        taken.add(name)
        if source.role == "input" and not port:  # its own box serves the first reader
            edges = edges[1:]
        else:
            ends.setdefault(source, []).append(Edge(source, _tag(source, name), port))
        tagged |= dict.fromkeys(edges, name)
    if tagged:
        _rewire(section, feeds, tagged, ends)


def _tag_name(source: Box, port: tuple[int, ...]) -> str:
    names = _result_names(source)
    if port and names and names[port[0]]:
        return ".".join([names[port[0]], *map(str, port[1:])])
    own = source.title if source.role == "input" else source.tag or source.name
    return ".".join([own, *map(str, port)])


def _tag(source: Box, name: str) -> Box:
    """It stands for the same nodes as its source, which is what the page shows of it."""
    return Box(
        source.id,
        name,
        "input",
        "tag",
        source.role,
        source.name,
        training_only=source.training_only,
        members=source.members,
    )


def _rewire(
    section: Section,
    feeds: dict[Box, list[Edge]],
    tagged: dict[Edge, str],
    ends: dict[Box, list[Edge]],
) -> None:
    boxes, section.boxes, section.edges = section.boxes, [], []

    def added(tag: Box) -> Box:
        section.boxes.append(replace(tag, id=f"{tag.id}-{len(boxes) + len(section.boxes)}"))
        return section.boxes[-1]

    for box in boxes:
        for edge in feeds[box]:
            if edge in tagged:
                section.edges.append(Edge(added(_tag(edge.source, tagged[edge])), box))
            else:
                section.edges.append(edge)
        section.boxes.append(box)
        for edge in ends.get(box, ()):
            section.edges.append(edge._replace(target=added(edge.target)))
