"""Wires between boxes that already have their places.

Each takes the way with the fewest corners that is free, and of those the one that crosses least.
The straight wires go first.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, pairwise, product

from nnspec.renderers.layout.geometry import Diagram, Point, Rect, Route, Shape, straightened
from nnspec.renderers.poster.content import Edge

APART = 6  # two wires any closer would read as one
CLEAR = 3  # from a wire to a box that it passes
ARROW = 11  # the least length of a wire's last stretch
CROSSING = 60  # the extra length that is worth one crossing fewer
Way = list[Point]


def wire(
    diagram: Diagram, edges: list[Edge], gutters: list[tuple[int, int]], lanes: list[int]
) -> bool:
    """Adds a route for every edge, if it can. `gutters` are the gaps between the columns, and
    `lanes` the heights between the rows."""
    router = _Router(diagram, gutters, lanes)
    for ways in (router.straight, router.one_corner, router.two_corners, router.round_about):
        edges = [edge for edge in edges if not router.take(edge, ways(*router.ends(edge)))]
    diagram.dots = _forks(diagram.routes)
    return not edges


class _Router:
    def __init__(self, diagram: Diagram, gutters: list[tuple[int, int]], lanes: list[int]) -> None:
        self.diagram, self.lanes = diagram, lanes
        self.shapes = {shape.box: shape for shape in diagram.shapes}
        self.tracks = [list(range(left + 5, right - ARROW + 1, APART)) for left, right in gutters]
        self.runs: list[tuple[Edge, Rect]] = []

    def ends(self, edge: Edge) -> tuple[Shape, Shape]:
        return self.shapes[edge.source], self.shapes[edge.target]

    def take(self, edge: Edge, ways: Iterator[Way]) -> bool:
        best: tuple[int, Way] | None = None
        others = [run for other, run in self.runs if other[::2] != edge[::2]]
        for way in sorted(map(straightened, ways), key=_length):
            if best and _length(way) >= best[0]:
                break
            runs = _runs(way)
            if self._is_free(edge, runs, others):
                crossed = sum(1 for a, b in product(runs, others) if _meet(a, b, 0))
                cost = _length(way) + CROSSING * crossed
                best = min(best, (cost, way)) if best else (cost, way)
        if best:
            self.diagram.routes.append(Route(edge, best[1]))
            self.runs += [(edge, run) for run in _runs(best[1])]
        return best is not None

    def _is_free(self, edge: Edge, runs: list[Rect], others: list[Rect]) -> bool:
        if not runs or (len(runs) > 1 and runs[-1].width + runs[-1].height < ARROW):
            return False
        for number, run in enumerate(runs):
            own = [edge.source] if number == 0 else []
            own += [edge.target] if number == len(runs) - 1 else []
            if any(_meet(run, s.rect, 0 if b in own else CLEAR) for b, s in self.shapes.items()):
                return False
            alongside = (other for other in others if bool(other.width) == bool(run.width))
            if any(_meet(run, other, APART) for other in alongside):
                return False
        return True

    def straight(self, source: Shape, target: Shape) -> Iterator[Way]:
        a, b = source.rect, target.rect
        if a.right < b.x:
            for y in (a.centre[1], b.centre[1]):
                if _has_side_at(source, y) and _has_side_at(target, y):
                    yield [(a.right, y), (b.x, y)]
                    return
        for x in (a.centre[0], b.centre[0]):
            if _has_end_at(source, x) and _has_end_at(target, x):
                yield [(x, a.bottom), (x, b.y)] if a.y < b.y else [(x, a.y), (x, b.bottom)]
                return

    def one_corner(self, source: Shape, target: Shape) -> Iterator[Way]:
        a, b = source.rect, target.rect
        (from_x, from_y), (to_x, to_y) = a.centre, b.centre
        if a.right < to_x and not b.y <= from_y <= b.bottom:
            yield [(a.right, from_y), (to_x, from_y), (to_x, b.y if from_y < to_y else b.bottom)]
        if from_x < b.x and not a.y <= to_y <= a.bottom:
            yield [(from_x, a.bottom if from_y < to_y else a.y), (from_x, to_y), (b.x, to_y)]

    def two_corners(self, source: Shape, target: Shape) -> Iterator[Way]:
        a, b = source.rect, target.rect
        beyond = self._after(a if a.right > b.right else b)
        between = [x for track in self.tracks for x in track if a.right < x < b.x]
        for start, end in product(_heights(source), _heights(target)):
            for x in between if a.right < b.x else beyond:
                yield [(a.right, start), (x, start), (x, end), (b.x if x < b.x else b.right, end)]

    def round_about(self, source: Shape, target: Shape) -> Iterator[Way]:
        a, b = source.rect, target.rect
        low, high = sorted((a.centre[1], b.centre[1]))
        near = sorted(self.lanes, key=lambda y: max(low - y, y - high))[:6]
        before = [track for track in self.tracks if track and track[-1] < b.x][-1:]
        for start, x, y in product(_heights(source), self._after(a)[:3], near):
            out = [(a.right, start), (x, start), (x, y)]
            for end, last in product(_heights(target), before[0][-3:] if before else ()):
                yield [*out, (last, y), (last, end), (b.x, end)]
            for end in _places(target):
                yield [*out, (end, y), (end, b.y if y < b.y else b.bottom)]

    def _after(self, rect: Rect) -> list[int]:
        beyond = ([x for x in track if x > rect.right + CLEAR] for track in self.tracks)
        return next(filter(None, beyond), [])


def _heights(shape: Shape) -> list[int]:
    y = shape.rect.centre[1]
    return [y, y - APART - 1, y + APART + 1] if shape.box.form == "box" else [y]


def _places(shape: Shape) -> list[int]:
    x, quarter = shape.rect.centre[0], shape.rect.width // 4
    return [x, x - quarter] if shape.box.form == "box" else [x]


def _has_side_at(shape: Shape, y: int) -> bool:
    slack = shape.rect.height // 2 - 8 if shape.box.form == "box" else 0
    return abs(y - shape.rect.centre[1]) <= slack


def _has_end_at(shape: Shape, x: int) -> bool:
    slack = shape.rect.width // 2 - 8 if shape.box.form == "box" else 0
    return abs(x - shape.rect.centre[0]) <= slack


def _runs(way: Way) -> list[Rect]:
    return [Rect(min(a, c), min(b, d), abs(a - c), abs(b - d)) for (a, b), (c, d) in pairwise(way)]


def _length(way: Way) -> int:
    return sum(abs(a - c) + abs(b - d) for (a, b), (c, d) in pairwise(way))


def _meet(a: Rect, b: Rect, margin: int) -> bool:
    return (
        a.x - margin < b.x + b.width
        and b.x - margin < a.x + a.width
        and a.y - margin < b.y + b.height
        and b.y - margin < a.y + a.height
    )


def _forks(routes: list[Route]) -> list[Point]:
    """Where two wires that leave a box together part."""
    dots: dict[Point, None] = {}
    for one, other in combinations(routes, 2):
        if one.points[0] == other.points[0]:
            for (start, a), (_, b) in zip(
                pairwise(one.points), pairwise(other.points), strict=False
            ):
                if a != b:
                    nearer, further = sorted((a, b), key=lambda end: _length([start, end]))
                    same_way = _length([start, nearer, further]) == _length([start, further])
                    in_line = a[0] == b[0] or a[1] == b[1]
                    dots[nearer if same_way and in_line else start] = None
                    break
    return list(dots)
