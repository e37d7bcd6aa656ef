"""Cuts a tall diagram into columns that stand side by side.

The wires that cross a cut turn together: down, right, up, right and down again. The two
U-turns undo each other, so the wires keep their order and never cross. A reader can follow
two wires round, such as a path and its residual, but not a bundle.
"""

from __future__ import annotations

from bisect import bisect
from dataclasses import replace
from itertools import pairwise

from nnspec.renderers.layout.geometry import Diagram, Point, Route, Shape, straightened

TURN = 14  # from a column's last or first box to the nearest turning wire
PITCH = 12
MARGIN = 22  # between a column and the wires that climb beside it
SHORTEST = 240  # column
MOST_WIRES = 2  # at a cut
TALL = 2000  # a diagram that is lower is not worth turning more than one
WIRE_COST = 45  # the unevenness, in pixels, that is worth one wire fewer at a cut


def without_bundles(diagram: Diagram) -> Diagram:
    """With only the cuts that few wires cross."""
    most = MOST_WIRES if diagram.bounds().height > TALL else 1
    return replace(diagram, cuts=[cut for cut in diagram.cuts if cut[1] <= most])


def folded(diagram: Diagram, columns: int, shortest: int = SHORTEST) -> Diagram:
    cuts = _choose_cuts(diagram, columns, shortest)
    pieces = [_split(route, cuts) for route in diagram.routes]
    crossing: list[set[int]] = [set() for _ in cuts]
    spans: list[list[int]] = [[] for _ in range(len(cuts) + 1)]
    for parts in pieces:
        for number, points in parts.items():
            spans[number] += [x for x, _ in points]
            if number + 1 in parts:
                crossing[number].add(points[-1][0])
    for shape in diagram.shapes:
        spans[bisect(cuts, shape.rect.y)] += [shape.rect.x, shape.rect.right]
    top = diagram.bounds().y
    shifts, climbs = [(0, 0)], []
    for number, cut in enumerate(cuts):
        climbs.append(max(spans[number]) + shifts[-1][0] + MARGIN)
        left = climbs[-1] + PITCH * (len(crossing[number]) - 1) + MARGIN
        shifts.append((left - min(spans[number + 1]), top - cut))
    # The rightmost wire turns innermost at the foot, and outermost at the head.
    ranks = [{x: rank for rank, x in enumerate(sorted(xs, reverse=True))} for xs in crossing]

    def moved(point: Point, number: int) -> Point:
        return point[0] + shifts[number][0], point[1] + shifts[number][1]

    result = Diagram(dots=[moved(dot, bisect(cuts, dot[1])) for dot in diagram.dots])
    for box, face, rect in diagram.shapes:
        result.shapes.append(Shape(box, face, rect.moved(*shifts[bisect(cuts, rect.y)])))
    for route, parts in zip(diagram.routes, pieces, strict=True):
        line: list[Point] = []
        for number, points in parts.items():
            line += [moved(point, number) for point in points]
            if number + 1 in parts:
                rank = ranks[number][points[-1][0]]
                (x, y), (next_x, next_y) = line[-1], moved(points[-1], number + 1)
                climb, foot = climbs[number] + PITCH * rank, y + TURN + PITCH * rank
                head = next_y - PITCH * (len(ranks[number]) - 1 - rank)
                line += [(x, foot), (climb, foot), (climb, head), (next_x, head)]
        result.routes.append(Route(route.edge, straightened(line)))
    return result


def _choose_cuts(diagram: Diagram, columns: int, shortest: int) -> list[int]:
    bounds, chosen = diagram.bounds(), []
    start, heights = bounds.y, [y for y, _ in diagram.cuts]
    for remaining in range(columns, 1, -1):
        first = bisect(heights, start + shortest)
        ideal = start + (bounds.bottom - start) / remaining
        if first == len(heights):
            break

        def cost(cut: tuple[int, int], ideal: float = ideal) -> float:
            return abs(cut[0] - ideal) + WIRE_COST * cut[1]

        # No cut that is further away than a near one costs can beat it.
        reach = cost(diagram.cuts[max(first, bisect(heights, ideal) - 1)]) + 1
        near = slice(max(first, bisect(heights, ideal - reach)), bisect(heights, ideal + reach))
        chosen.append(start := min(diagram.cuts[near], key=cost)[0])
    return chosen


def _split(route: Route, cuts: list[int]) -> dict[int, list[Point]]:
    """The route's points in each column. Every wire is upright where it crosses a cut."""
    parts = {bisect(cuts, route.points[0][1]): [route.points[0]]}
    for (_, above), (x, below) in pairwise(route.points):
        for number in range(bisect(cuts, above), bisect(cuts, below)):
            parts[number].append((x, cuts[number]))
            parts[number + 1] = [(x, cuts[number])]
        parts[bisect(cuts, below)].append((x, below))
    return parts
