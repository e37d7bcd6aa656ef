"""Finished geometry, in whole pixels."""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nnspec.renderers.poster.content import Box, Edge, Group
from nnspec.renderers.typography import Style

Point = tuple[int, int]


class Spacing(NamedTuple):
    """The distances that a layered diagram keeps. The defaults are a poster's."""

    row: int = 24
    track: int = 12  # between two level wires
    first_track: int = 13  # below the row above
    last_track: int = 19  # above the row below, which leaves room for an arrowhead
    box: int = 30
    lane: int = 18
    stub: int = 30
    pitch: int = 14  # the least between two pins
    inset: int = 14  # from a corner to the nearest pin
    widening: int = 110  # the most that a box grows, beyond its pins' needs, to meet a lane


POSTER_SPACING = Spacing()


class Pins(NamedTuple):
    """Where wires meet a box that has a diagram inside it, measured from its left side."""

    axis: int  # what lines up with the boxes above and below
    inputs: list[int]  # in the order of its edges
    outputs: list[int]  # in the order of its ports


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def centre(self) -> Point:
        return self.x + self.width // 2, self.y + self.height // 2

    def moved(self, dx: int, dy: int) -> Rect:
        return Rect(self.x + dx, self.y + dy, self.width, self.height)


class Face(NamedTuple):
    """A box's size and its wrapped text."""

    width: int
    height: int
    title: list[str]
    details: list[str]
    pins: Pins | None = None


class Shape(NamedTuple):
    box: Box
    face: Face
    rect: Rect


class Route(NamedTuple):
    edge: Edge
    points: list[Point]


class Label(NamedTuple):
    """One line of text. `y` is its baseline."""

    text: str
    x: int
    y: int
    style: Style
    role: str = "ink"  # or `muted`
    anchor: str = "start"


@dataclass
class Diagram:
    shapes: list[Shape] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    dots: list[Point] = field(default_factory=list)  # where a tensor's wire forks
    labels: list[Label] = field(default_factory=list)
    bands: list[Rect] = field(default_factory=list)  # behind the levels of a U
    outlines: list[tuple[Group, Rect]] = field(default_factory=list)  # of a figure's open blocks
    # The heights at which it may be folded, each with the number of wires that cross there.
    cuts: list[tuple[int, int]] = field(default_factory=list)

    def bounds(self) -> Rect:
        rects = [*(shape.rect for shape in self.shapes), *self.bands]
        rects += [rect for _, rect in self.outlines]
        points = [point for route in self.routes for point in route.points]
        points += [corner for r in rects for corner in ((r.x, r.y), (r.right, r.bottom))]
        xs, ys = zip(*points or [(0, 0)], strict=True)
        return Rect(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    def moved(self, dx: int, dy: int) -> Diagram:
        return Diagram(
            [Shape(box, face, rect.moved(dx, dy)) for box, face, rect in self.shapes],
            [Route(edge, [(x + dx, y + dy) for x, y in points]) for edge, points in self.routes],
            [(x + dx, y + dy) for x, y in self.dots],
            [label._replace(x=label.x + dx, y=label.y + dy) for label in self.labels],
            [band.moved(dx, dy) for band in self.bands],
            [(group, rect.moved(dx, dy)) for group, rect in self.outlines],
            [(y + dy, wires) for y, wires in self.cuts],
        )

    def loosened(self, extra: int) -> Diagram:
        """With `extra` more room between its rows."""
        cuts = [y for y, _ in self.cuts]

        def lowered(x: int, y: int) -> Point:
            return x, y + extra * bisect(cuts, y)

        return replace(
            self,
            shapes=[s._replace(rect=Rect(*lowered(*s.rect[:2]), *s.rect[2:])) for s in self.shapes],
            routes=[
                Route(edge, [lowered(*point) for point in points]) for edge, points in self.routes
            ],
            dots=[lowered(*dot) for dot in self.dots],
        )

    def transposed(self) -> Diagram:
        return replace(
            self,
            shapes=[
                Shape(box, face, Rect(r.y, r.x, r.height, r.width)) for box, face, r in self.shapes
            ],
            routes=[Route(edge, [(y, x) for x, y in points]) for edge, points in self.routes],
            dots=[(y, x) for x, y in self.dots],
            cuts=[],
        )

    def extend(self, other: Diagram) -> None:
        self.shapes += other.shapes
        self.routes += other.routes
        self.dots += other.dots
        self.labels += other.labels
        self.bands += other.bands
        self.outlines += other.outlines


def straightened(points: list[Point]) -> list[Point]:
    """The same line, with only its ends and corners."""
    kept: list[Point] = []
    for x, y in points:
        if len(kept) > 1 and (kept[-2][0] == kept[-1][0] == x or kept[-2][1] == kept[-1][1] == y):
            kept.pop()
        if (x, y) not in kept[-1:]:
            kept.append((x, y))
    return kept
