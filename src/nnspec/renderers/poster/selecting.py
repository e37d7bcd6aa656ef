"""The nodes that a pattern names, and what highlighting or hiding them does to a picture."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from fnmatch import filter as matching
from itertools import islice
from typing import NamedTuple

from nnspec.compiler.graph.checked import Call, Graph, Model, Node
from nnspec.core.diagnostics import RenderError, suggest
from nnspec.core.walks import reachable
from nnspec.renderers.poster.content import Box, Edge, Poster, Section

MOST_PLACES = 50_000  # nested blocks may have millions; the outermost are searched
MOST_PATHS = 256  # for one call, which a repeat has under the number of each copy


class Place(NamedTuple):
    paths: list[str]  # without the numbers of copies, and then with them
    node: Node
    call: Call
    callers: tuple[Call, ...]

    @property
    def names(self) -> list[str]:
        return [self.node.name, self.call.name]


def _places(root: Graph) -> Iterator[Place]:
    waiting: deque[tuple[Graph, list[str], tuple[Call, ...]]] = deque([(root, [""], ())])
    while waiting:
        graph, prefixes, callers = waiting.popleft()
        for node in graph.nodes.values():
            names: dict[Call, list[str]] = {}
            for index, call in enumerate(node.calls):
                names.setdefault(call, [node.name]).append(node.copy_name(index))
            for call, own in names.items():
                every = (prefix + name for prefix in prefixes for name in dict.fromkeys(own))
                paths = list(islice(every, MOST_PATHS))
                yield Place(paths, node, call, callers)
                if isinstance(call.target, Graph):
                    waiting.append((call.target, [f"{path}." for path in paths], (*callers, call)))


class Selection:
    """A pattern is for paths. If no path fits it, it is for the names of nodes, blocks and ops."""

    def __init__(self, models: Sequence[Model], patterns: Sequence[str], verb: str) -> None:
        self.calls: set[Call] = set()
        self.holders: set[Call] = set()  # the calls of blocks that have one of those inside
        self.inside: set[Graph] = set()  # the blocks that only the selected calls lead to
        if not patterns:
            return
        places = [x for model in models for x in islice(_places(model.graph), MOST_PLACES)]
        for pattern in patterns:
            found = [place for place in places if matching(place.paths, pattern)]
            found = found or [place for place in places if matching(place.names, pattern)]
            if not found:
                known = [name for place in places for name in (*place.names, place.paths[0])]
                hint = suggest(pattern, known[::-1], "") or "`nnspec summary` lists the paths"
                raise RenderError(f"{models[0].name} has no `{pattern}` to {verb}; {hint}")
            chosen = {place.call for place in found}
            for place in found:
                if chosen.isdisjoint(place.callers):  # `neck.*` stops at the neck's own nodes
                    self.calls.add(place.call)
                    self.holders.update(place.callers)
        for model in models:
            outside = reachable([model.graph], self._unselected_blocks)
            self.inside |= set(model.graph.descendants()) - set(outside)

    def _unselected_blocks(self, graph: Graph) -> list[Graph]:
        calls = (call for node in graph.nodes.values() for call in node.calls)
        return [c.target for c in calls if isinstance(c.target, Graph) and c not in self.calls]

    def names(self, node: Node) -> bool:
        return not self.calls.isdisjoint(node.calls)

    def reaches(self, node: Node) -> bool:
        """Whether it is selected, or holds something that is."""
        return self.names(node) or not self.holders.isdisjoint(node.calls)

    def covers(self, box: Box) -> bool:
        """Whether all that a box stands for is selected."""
        return bool(box.members) and all(
            graph in self.inside or any(self.calls.issuperset(node.calls) for node in nodes)
            for graph, nodes in box.members
        )

    def emphasis(self, box: Box) -> str:
        if not self.calls:
            return ""
        if any(self.reaches(node) for _, nodes in box.members for node in nodes):
            return "strong"
        return "" if any(graph in self.inside for graph, _ in box.members) else "faint"


def bypass(section: Section, dropped: Collection[Box]) -> None:
    """Takes boxes out. Their readers read what they read."""
    feeds: dict[Box, list[Edge]] = {box: [] for box in section.boxes}
    for edge in section.edges:
        feeds[edge.target].append(edge)
    for box in section.boxes:
        edges = []
        for edge in feeds[box]:
            if edge.source in dropped:
                further = (x._replace(target=box) for x in feeds[edge.source])
                edges += [x for x in further if x not in edges]
            else:
                edges.append(edge)
        feeds[box] = edges
        if box.form == "circle" and len(edges) > 3:  # it has only three sides to spare
            box.form = "box"
    section.boxes = [box for box in section.boxes if box not in dropped]
    section.edges = [edge for box in section.boxes for edge in feeds[box]]


def hide(section: Section, gone: set[Box]) -> None:
    """With a box go the outputs that it gives, and the inputs and constants that only it reads."""
    if not gone:
        return
    sources: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    readers: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    for source, target, _ in section.edges:
        sources[target].append(source)
        readers[source].append(target)
    gone |= {b for b in section.boxes if b.role == "output" and gone.issuperset(sources[b])}
    for box in section.boxes:
        aside = not any(sources[reader][0] is box for reader in readers[box])
        unread = readers[box] and gone.issuperset(readers[box])
        if unread and not sources[box] and (aside or box.kind == "weights"):
            gone.add(box)
    if not any(box.role == "node" and box not in gone for box in section.boxes):
        gone = set(section.boxes)
    bypass(section, gone)


def select(poster: Poster, highlighted: Selection, hidden: Selection) -> None:
    """Hides and highlights throughout a poster. A panel with nothing left goes too."""
    for panel in poster.panels:
        for section in panel.sections:
            hide(section, set(filter(hidden.covers, section.boxes)))
        panel.sections = [section for section in panel.sections if section.boxes]
    poster.panels = [panel for panel in poster.panels if panel.sections]
    if not poster.panels:
        raise RenderError("everything is hidden, so there is nothing to draw")
    for box in poster.boxes:
        box.emphasis = highlighted.emphasis(box)
