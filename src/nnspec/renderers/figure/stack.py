"""A flow down the page, with a frame round each open block.

Each frame is laid out by itself, with a pin for every wire that crosses its outline, and is then
one box of the diagram round it. Its wires are joined to the outer ones at the pins.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from nnspec.renderers.figure.detail import WIDE
from nnspec.renderers.figure.faces import equalise, face_of
from nnspec.renderers.figure.paper import HEADING, SPACING
from nnspec.renderers.layout.folding import folded
from nnspec.renderers.layout.geometry import (
    Diagram,
    Face,
    Label,
    Pins,
    Point,
    Rect,
    Route,
    straightened,
)
from nnspec.renderers.layout.routing import layered
from nnspec.renderers.poster.content import Box, Edge, Group, Section
from nnspec.renderers.typography import measure, wrap

PADDING = 9
HEADING_WIDTH = 200
MOST_FOLDED_WIRES = 3
NARROWEST_COLUMN = 90
FOLD_GAIN = 0.93  # a further column leaves no more than this of the height
Signal = tuple[Box, tuple[int, ...]]


class Framed(NamedTuple):
    """A group's finished drawing, with its outline at the origin."""

    diagram: Diagram  # its routes are the parts, inside the frame, of the figure's own edges
    size: Rect
    entries: dict[Signal, int]  # the x at which each tensor comes in, from left to right
    exits: dict[Signal, int]


class Level:
    """The boxes of one group, in which each group inside it is one box."""

    def __init__(self, boxes: list[Box], edges: list[Edge], depth: int, widest: int) -> None:
        """`edges` are all those that have an end among `boxes`."""
        self.widest = widest
        self.frames: dict[Box, Framed] = {}
        self.faces: dict[Box, Face] = {}
        self.entries: dict[Signal, Box] = {}
        self.exits: dict[Signal, Box] = {}
        self.links: dict[Edge, Edge] = {}  # for each edge of the figure, its stretch at this level
        self.homes = self._gather(boxes, edges, depth, widest)
        for edge in edges:
            if self.homes.get(edge.source) is not self.homes.get(edge.target):
                self.links[edge] = self._link(edge)
        self.section = self._section()

    def _gather(
        self, boxes: list[Box], edges: list[Edge], depth: int, widest: int
    ) -> dict[Box, Box]:
        members: dict[Group | Box, list[Box]] = {}
        for box in boxes:
            members.setdefault(box.groups[depth] if box.groups[depth:] else box, []).append(box)
        homes: dict[Box, Box] = {}
        for owner, own in members.items():
            if isinstance(owner, Box):
                home, self.faces[owner] = owner, face_of(owner, widest)
            else:
                home, inside = Box(owner.id, owner.title, "block"), set(own)
                touching = [edge for edge in edges if not inside.isdisjoint(edge[:2])]
                self.frames[home] = _framed(owner, Level(own, touching, depth + 1, widest))
            homes |= dict.fromkeys(own, home)
        return homes

    def _link(self, edge: Edge) -> Edge:
        signal, port = (edge.source, edge.port), edge.port
        source, target = self.homes.get(edge.source), self.homes.get(edge.target)
        if source in self.frames:
            port = (list(self.frames[source].exits).index(signal),)
        if source is None:
            source, port = self.entries.setdefault(signal, Box("", "", "block", "pin")), ()
        if target is None:
            target = self.exits.setdefault(signal, Box("", "", "block", "pin"))
        return Edge(source, target, port)

    def _section(self) -> Section:
        feeds: dict[Box, dict[Edge, int]] = {
            box: {} for box in (*self.entries.values(), *self.homes.values(), *self.exits.values())
        }
        for edge, link in self.links.items():
            frame = self.frames.get(link.target)
            feeds[link.target][link] = frame.entries[edge.source, edge.port] if frame else 0
        for home, frame in self.frames.items():
            inputs, outputs = sorted(feeds[home].values()), list(frame.exits.values())
            middle = frame.size.width // 2
            axis = min(outputs or inputs or [middle], key=lambda x: abs(x - middle))
            self.faces[home] = Face(*frame.size[2:], [], [], Pins(axis, inputs, outputs))
        self.faces |= {box: Face(0, 0, [], []) for box in feeds if box.form == "pin"}
        ordered = _sources_first(feeds)
        edges = [
            link
            for box in ordered
            for link in _seated(
                sorted(feeds[box], key=feeds[box].__getitem__), feeds, box in self.frames
            )
        ]
        self._share_widths(ordered, edges)
        return Section(ordered, edges)

    def _share_widths(self, boxes: list[Box], edges: list[Edge]) -> None:
        """Boxes that have a row to themselves share a width. Those side by side stay narrow."""
        rows = dict.fromkeys(boxes, 0)
        for source, target, _ in edges:
            rows[target] = max(rows[target], rows[source] + 1)
        main = [
            box
            for box in boxes
            if box not in self.frames
            and box.form == "box"
            and (rows[box] or (box is boxes[0] and box.role == "input"))
        ]
        crowd = Counter(rows[box] for box in main)
        equalise(self.faces, [box for box in main if crowd[rows[box]] == 1])
        equalise(self.faces, [box for box in main if crowd[rows[box]] > 1])

    def outline(self) -> Diagram:
        """With each group still a box."""
        return layered(self.section, self.faces, spacing=SPACING)

    def filled(self, outline: Diagram) -> Diagram:
        """With the groups drawn in, and each wire in one piece."""
        whole = Diagram(dots=list(outline.dots))
        inner: dict[Box, dict[Edge, list[Point]]] = {}
        for shape in outline.shapes:
            if shape.box in self.frames:
                part = self.frames[shape.box].diagram.moved(shape.rect.x, shape.rect.y)
                inner[shape.box] = dict(part.routes)
                part.routes = [route for route in part.routes if route.edge not in self.links]
                whole.extend(part)
            elif shape.box.form != "pin":
                whole.shapes.append(shape)
        stretches = dict(outline.routes)
        for edge, link in self.links.items():
            before, after = (inner[end][edge] if end in inner else [] for end in link[:2])
            whole.routes.append(Route(edge, straightened([*before, *stretches[link], *after])))
        return whole


def _sources_first(feeds: dict[Box, dict[Edge, int]]) -> list[Box]:
    """A constant for the inside of a frame may have been listed after the frame's first box."""
    ordered: dict[Box, None] = {}
    for start in feeds:
        waiting = [start]
        while waiting:
            if late := [e.source for e in feeds[waiting[-1]] if e.source not in ordered]:
                waiting.append(late[0])
            else:
                ordered[waiting.pop()] = None
    return list(ordered)


def _seated(edges: list[Edge], feeds: dict[Box, dict[Edge, int]], fixed: bool) -> list[Edge]:
    """Two constants for one block stand on either side of it."""
    constants = [edge for edge in edges if edge.source.kind == "weights" and not feeds[edge.source]]
    if fixed or len(edges) < 3 or constants != edges[-2:] or edges[0].target.kind == "join":
        return edges
    return [edges[-2], *edges[:-2], edges[-1]]


def _framed(group: Group, level: Level) -> Framed:
    outline = level.outline()
    pins = {shape.box: shape.rect.centre for shape in outline.shapes if shape.box.form == "pin"}
    entries = {signal: pins[pin][0] for signal, pin in level.entries.items()}
    exits = {signal: pins[pin][0] for signal, pin in level.exits.items()}
    diagram = level.filled(outline)
    bounds = diagram.bounds()
    left, right = bounds.x - PADDING, bounds.right + PADDING
    labels, left, right = heading(
        group, left, right, sorted(entries.values()), level.widest * 2 // 3
    )
    # The heading shares the room that the first wires take, unless they turn there.
    turns = [y for _, points in diagram.routes for _, y in points[1:]]
    first = min([*turns, *(s.rect.y for s in diagram.shapes), *(r.y for _, r in diagram.outlines)])
    top = first - max((label.y for label in labels), default=0) - 8
    bottom = bounds.bottom if exits else bounds.bottom + PADDING
    top -= (bottom - top) % 2  # a row is centred on a whole unit
    diagram.labels += [label._replace(y=label.y + top) for label in labels]
    for edge, points in diagram.routes:
        if edge.source not in level.homes:
            points[0] = points[0][0], top
    rect = Rect(left, top, right - left, bottom - top)
    diagram.outlines.insert(0, (group, rect))
    return Framed(
        diagram.moved(-left, -top),
        rect.moved(-left, -top),
        *({s: xs[s] - left for s in sorted(xs, key=xs.__getitem__)} for xs in (entries, exits)),
    )


def heading(
    group: Group, left: int, right: int, wires: list[int], wanted: int
) -> tuple[list[Label], int, int]:
    """The title and the tally, on either side of the wires that come in, and the sides that the
    frame then needs. Heights are from the frame's top.

    A title that is no wider than `wanted` stays on one line.
    """
    tally = ceil(measure(group.tally, HEADING)) + 2 * PADDING if group.tally else 0
    room = wires[0] - left - 2 * PADDING if wires else right - left - tally - 2 * PADDING
    whole = ceil(measure(group.title, HEADING)) + 1
    widths = range(max(room, min(whole, wanted)), max(room, HEADING_WIDTH) + 1, 10)
    wrapped = [wrap(group.title, HEADING, width) for width in widths]
    lines = next((x for x in wrapped if len(x) <= 2 and " ".join(x) == group.title), wrapped[-1])
    title = ceil(max((measure(line, HEADING) for line in lines), default=0)) + 2 * PADDING - 3
    if wires:
        left, right = min(left, wires[0] - title), max(right, wires[-1] + tally)
    else:
        right = max(right, left + title + tally)
    first = HEADING.size + 3
    labels = [
        Label(line, left + PADDING, first + n * HEADING.leading, HEADING)
        for n, line in enumerate(lines)
    ]
    if group.tally:
        labels.append(Label(group.tally, right - PADDING, first, HEADING, anchor="end"))
    return labels, left, right


def least_height(section: Section) -> int:
    """Of one column, without its frames."""
    heights = {box: face_of(box, WIDE).height for box in section.boxes}
    bottoms = dict(heights)
    for source, target, _ in section.edges:
        bottoms[target] = max(bottoms[target], bottoms[source] + SPACING.row + heights[target])
    return max(bottoms.values())


def stacks(section: Section, widest: int, room: int) -> Iterator[Diagram]:
    """One column, and then the shortest fold, if `room` is wide enough for them.

    No fold cuts a frame.
    """
    level = Level(section.boxes, section.edges, 0, widest)
    outline = level.outline()
    size = outline.bounds()
    if size.width > room:
        return
    yield level.filled(outline)
    outline.cuts = [cut for cut in outline.cuts if cut[1] <= MOST_FOLDED_WIRES]
    folds, height = [], size.height
    for columns in range(2, min(len(outline.cuts) + 1, room // NARROWEST_COLUMN) + 1):
        fold = folded(outline, columns, shortest=NARROWEST_COLUMN)
        size = fold.bounds()
        if size.width <= room and size.height < FOLD_GAIN * height:
            folds.append(fold)
            height = size.height
    yield from map(level.filled, folds[-1:])


def sideways(section: Section, widest: int) -> Diagram:
    """For a section with no frames."""
    faces = {box: face_of(box, widest) for box in section.boxes}
    return layered(section, faces, sideways=True, spacing=SPACING._replace(inset=6, lane=8))
