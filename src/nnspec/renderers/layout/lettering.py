"""Writes a wire's name beside it, if there is room. The layout makes none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import ceil

from nnspec.renderers.layout.geometry import Diagram, Label, Point, Rect
from nnspec.renderers.poster.content import Edge, WireName
from nnspec.renderers.typography import DETAIL, measure

HEIGHT, ASCENT = 15, 11
BESIDE = 7  # from its wire, which clears an arrowhead
BEYOND = 12  # from anything on its far side, or it might seem to name that
STEP, MOST_STEPS = 12, 8  # along one stretch


def wire_labels(names: list[WireName], diagram: Diagram, frame: Rect) -> list[Label]:
    if not names:
        return []
    routes: dict[Edge, list[list[Point]]] = defaultdict(list)
    for edge, points in sorted(diagram.routes, key=lambda route: route.points[-1]):
        routes[edge].append(points)
    taken = [_with_copies(shape.rect, shape.box.stacked) for shape in diagram.shapes]
    taken += [_run(*ends) for route in diagram.routes for ends in pairwise(route.points)]
    taken += [Rect(x - 4, y - 4, 8, 8) for x, y in diagram.dots]
    taken += [_area(label) for label in diagram.labels]
    labels = []
    for edge, text, at_target in (name for name in names if name.edge in routes):
        points = routes[edge].pop(0) if at_target and routes[edge][1:] else routes[edge][0]
        stretches = [(points[-1], points[-2])] if at_target else list(pairwise(points))
        width = ceil(measure(text, DETAIL))
        spots = (spot for ends in stretches for spot in _spots(*ends, width))
        for x, clear in spots:
            is_inside = frame.x < clear.x and clear.right < frame.right
            is_free = is_inside and not any(_overlap(clear, other) for other in taken)
            if is_free and (at_target or _is_apart(clear, edge, diagram)):
                labels.append(Label(text, x, clear.y + ASCENT, DETAIL, "muted"))
                taken.append(_area(labels[-1]))
                break
    return labels


def _is_apart(spot: Rect, edge: Edge, diagram: Diagram) -> bool:
    """From other boxes, or it might seem to name one of them or the wire into it."""
    wider = Rect(spot.x, spot.y - BEYOND, spot.width, spot.height + 2 * BEYOND)
    return not any(_overlap(wider, x.rect) for x in diagram.shapes if x.box not in edge[:2])


def _spots(start: Point, end: Point, width: int) -> Iterator[tuple[int, Rect]]:
    """Where the text might begin, nearest to `start` first, and what must then be empty."""
    (x, y), (last_x, last_y) = start, end
    if x == last_x:
        for offset in range(1, abs(last_y - y) - HEIGHT, STEP)[:MOST_STEPS]:
            top = y + offset if last_y > y else y - offset - HEIGHT
            yield x + BESIDE, Rect(x + BESIDE, top, width + BEYOND, HEIGHT)
            left = x - BESIDE - width
            yield left, Rect(left - BEYOND, top, width + BEYOND, HEIGHT)
    else:
        for offset in range(2 * BEYOND, abs(last_x - x) - width - BEYOND, STEP)[:MOST_STEPS]:
            left = x + offset if last_x > x else x - offset - width
            for top in (y - HEIGHT - 2, y + 2):
                yield left, Rect(left - 2 * BEYOND + 2, top, width + 3 * BEYOND, HEIGHT)


def _with_copies(rect: Rect, stacked: bool) -> Rect:
    return rect._replace(width=rect.width + 6, height=rect.height + 6) if stacked else rect


def _run(start: Point, end: Point) -> Rect:
    (left, right), (top, bottom) = map(sorted, zip(start, end, strict=True))
    return Rect(left - 1, top - 1, right - left + 2, bottom - top + 2)


def _area(label: Label) -> Rect:
    return Rect(label.x, label.y - ASCENT, ceil(measure(label.text, label.style)), HEIGHT)


def _overlap(a: Rect, b: Rect) -> bool:
    return a.y < b.y + b.height and b.y < a.y + a.height and a.x < b.right and b.x < a.right
