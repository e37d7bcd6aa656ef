"""Routes the wires between rows on horizontal tracks, and so gives each row its y."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import count, pairwise
from math import sqrt

from nnspec.renderers.layout.folding import folded
from nnspec.renderers.layout.geometry import (
    POSTER_SPACING,
    Diagram,
    Face,
    Point,
    Rect,
    Route,
    Shape,
    Spacing,
    straightened,
)
from nnspec.renderers.layout.layers import Cell, Layers, Net, Signal
from nnspec.renderers.layout.ordering import order_columns, order_named_results
from nnspec.renderers.layout.placing import place_columns
from nnspec.renderers.poster.content import Box, Section

LONGEST_LINE = 2000  # a sideways diagram any longer wraps, as text does
MANY_BOXES, MANY_JOINS, STREAM_GAIN = 28, 5, 0.9
END_GAP = 12  # between two tracks on one level
CLEARANCE = 6  # two upright wires any closer would read as one


@dataclass(eq=False)
class Track:
    """A horizontal run, from one wire that comes down to all that go on down."""

    top: int
    bottoms: list[int]
    level: int = 0

    def __post_init__(self) -> None:
        self.left, self.right = min(self.top, *self.bottoms), max(self.top, *self.bottoms)

    def must_precede(self, other: Track) -> bool:
        """Otherwise its wire from above would run along one of the other's going down."""
        return any(abs(self.top - x) < CLEARANCE for x in other.bottoms)

    def crossings_above(self, other: Track) -> int:
        drops = sum(1 for x in self.bottoms if other.left < x < other.right)
        return drops + 1 if self.left < other.top < self.right else drops


def layered(
    section: Section,
    faces: dict[Box, Face],
    sideways: bool = False,
    spacing: Spacing = POSTER_SPACING,
) -> Diagram:
    sizes = {
        box: (f.height, f.width, None) if sideways else (f.width, f.height, f.pins)
        for box, f in faces.items()
    }

    def drawn(streams: bool) -> Diagram:
        layers = Layers(section, sizes, streams)
        order_columns(layers)
        order_named_results(layers, section)
        place_columns(layers, sideways, spacing)
        return _Router(layers, faces, spacing).diagram

    diagram = drawn(streams=False)
    if not sideways and _may_have_streams(section):
        other = drawn(streams=True)
        is_narrower = other.bounds().width < STREAM_GAIN * diagram.bounds().width
        if is_narrower and STREAM_GAIN * _swerve(other) < _swerve(diagram):
            diagram = other
    if not sideways:
        return diagram
    size = diagram.bounds()
    lines = round(sqrt(size.height / (size.width + 60) / 1.5)) if size.height > LONGEST_LINE else 1
    return (folded(diagram, lines) if lines > 1 else diagram).transposed()


def _may_have_streams(section: Section) -> bool:
    joins = Counter(edge.target for edge in section.edges)
    is_plain = not any(box.form == "pin" for box in section.boxes)
    is_large = len(section.boxes) >= MANY_BOXES
    return is_plain and is_large and sum(count > 1 for count in joins.values()) >= MANY_JOINS


def _swerve(diagram: Diagram) -> int:
    """How far the wires into first operands run sideways, which is what hides a stream."""
    firsts: dict[Box, int] = {}
    for edge, points in diagram.routes:
        firsts.setdefault(edge.target, sum(abs(a[0] - b[0]) for a, b in pairwise(points)))
    return sum(firsts.values())


def _bottoms(net: Net) -> list[int]:
    lane = [net.signal.lane.x] if net.continues and net.signal.lane else []
    return [feed.cell.column.x + feed.offset for feed in net.readers] + lane


def _assign_tracks(nets: list[Net]) -> dict[Signal, list[Track]]:
    """Each net's tracks, with their levels. A straight wire has none, and a dogleg has two."""
    tracks = {net.signal: Track(net.top_x, _bottoms(net)) for net in nets}
    pins = {x for track in tracks.values() for x in (track.top, *track.bottoms)}
    owners = {track: signal for signal, track in tracks.items() if track.left < track.right}
    found: dict[Signal, list[Track]] = {signal: [track] for track, signal in owners.items()}
    near = {a: [b for b in owners if b is not a and _overlap(a, b)] for a in owners}
    blockers = {a: {b for b in near[a] if b.must_precede(a)} for a in owners}
    costs = {a: sum(a.crossings_above(b) - b.crossings_above(a) for b in near[a]) for a in owners}
    ordered: list[Track] = []
    last: list[Track] = []
    while costs:
        free = [track for track in costs if not blockers[track]]
        track = min(free or costs, key=costs.__getitem__)
        del costs[track]
        for other in near[track]:
            blockers[other].discard(track)
            if other in costs:
                costs[other] -= other.crossings_above(track) - track.crossings_above(other)
        if free:
            ordered.append(track)
        else:  # wires that trade places cannot both go first, so one steps aside
            middle = (track.left + track.right) // 2
            spots = (middle + sign * step for step in count() for sign in (1, -1))
            pins.add(x := next(x for x in spots if all(abs(x - pin) >= CLEARANCE for pin in pins)))
            found[owners[track]] = [Track(track.top, [x]), Track(x, track.bottoms)]
            ordered.append(found[owners[track]][0])
            last.append(found[owners[track]][1])
    ordered += last
    for number, track in enumerate(ordered):
        track.level = max((t.level + 1 for t in ordered[:number] if _overlap(t, track)), default=0)
    return found


def _overlap(a: Track, b: Track) -> bool:
    return a.left - END_GAP < b.right and b.left - END_GAP < a.right


class _Router:
    def __init__(self, layers: Layers, faces: dict[Box, Face], spacing: Spacing) -> None:
        self.faces, self.spacing, self.diagram = faces, spacing, Diagram()
        self.rects: dict[Cell, Rect] = {}
        self.trunks: dict[Signal, list[Point]] = {}  # each tensor's way so far
        rows: list[list[Cell]] = [[] for _ in range(len(layers.gaps) + 1)]
        for cell in layers.cells:
            rows[cell.row].append(cell)
        y = self.place_row(rows[0], 0)
        for nets, cells in zip(layers.gaps, rows[1:], strict=True):
            self.diagram.cuts.append((y + 1, len(nets)))
            tracks = _assign_tracks(nets)
            levels = [track.level for found in tracks.values() for track in found]
            gap = spacing.row
            if levels:
                gap = spacing.first_track + spacing.track * max(levels) + spacing.last_track
            bottom = self.place_row(cells, y + gap)
            for net in nets:
                self.route(net, tracks.get(net.signal, []), y + self.spacing.first_track)
            y = bottom

    def place_row(self, cells: list[Cell], top: int) -> int:
        everything = [*cells, *(stub for cell in cells for stub, _ in cell.stubs.values())]
        middle = top + max((cell.height for cell in everything), default=0) // 2
        for cell in cells:
            left, right = cell.column.x - cell.edge[-1], cell.column.x + cell.edge[1]
            self.put(cell, Rect(left, middle - cell.height // 2, right - left, cell.height))
            for side, (stub, edge) in cell.stubs.items():
                near = right if side > 0 else left
                far = near + side * self.spacing.stub
                self.put(
                    stub,
                    Rect(
                        far - stub.width if side < 0 else far,
                        middle - stub.height // 2,
                        stub.width,
                        stub.height,
                    ),
                )
                points = [(near, middle), (far, middle)]
                self.diagram.routes.append(
                    Route(edge, points[:: 1 if edge.source is cell.box else -1])
                )
        return 2 * middle - top

    def put(self, cell: Cell, rect: Rect) -> None:
        self.rects[cell] = rect
        self.diagram.shapes.append(Shape(cell.box, self.faces[cell.box], rect))

    def route(self, net: Net, tracks: list[Track], first_y: int) -> None:
        signal = net.signal
        if net.starts:
            self.trunks[signal] = [(net.top_x, self.rects[signal.cell].bottom)]
        trunk = self.trunks[signal]

        def way_to(x: int) -> list[Point]:
            points = []
            for track in tracks:
                y = first_y + self.spacing.track * track.level
                points += [(track.top, y), (x if track is tracks[-1] else track.bottoms[0], y)]
            return trunk + points

        for feed in net.readers:
            rect, x = self.rects[feed.cell], feed.cell.column.x + feed.offset
            y = rect.centre[1]
            end = (
                [(x, y), (rect.right if feed.side > 0 else rect.x, y)]
                if feed.side
                else [(x, rect.y)]
            )
            self.diagram.routes.append(Route(feed.edge, straightened(way_to(x) + end)))
        if net.continues and signal.lane and tracks:
            self.trunks[signal] = straightened(way_to(signal.lane.x))
        for track in tracks[-1:]:
            for x in sorted({track.top, *track.bottoms}):
                arms = [x == track.top, x in track.bottoms, x > track.left, x < track.right]
                if arms.count(True) > 2:  # a junction, not a corner
                    self.diagram.dots.append((x, first_y + self.spacing.track * track.level))
