"""Draws an encoder and a decoder as a U, with a band for each level of resolution.

It applies to a graph that is one long path with nested skips, each at a smaller size than
the one before. A skip may pass through boxes (a feature pyramid's laterals), and chains may
hang off the way back up (its outputs). One chain may feed many boxes of the path (a diffusion
model's timestep), and runs down the middle. Any other graph is left to the layered layout.
"""

from __future__ import annotations

from itertools import groupby, pairwise
from math import prod
from typing import NamedTuple

from nnspec.core.tensors import show_shape
from nnspec.renderers.layout.geometry import Diagram, Face, Label, Rect, Route, Shape
from nnspec.renderers.poster.content import Box, Edge, Section
from nnspec.renderers.typography import DETAIL, NOTE, measure

ROW_GAP = 26
LINK = 44  # between boxes in a row


class Ladder(NamedTuple):
    path: list[Box]
    turn: int  # the last box of the way down
    rungs: dict[int, tuple[int, list[Box]]]  # by where each leaves: where it arrives, and its boxes
    tails: dict[int, list[Box]]
    condition: list[Box]  # the chain down the middle, if there is one


def find_ladder(section: Section) -> Ladder | None:
    feeds: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    readers: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    for source, target, _ in section.edges:
        if source in feeds[target]:
            return None
        feeds[target].append(source)
        readers[source].append(target)
    condition = _condition(feeds, readers)
    conditioned = readers[condition[-1]] if condition else []
    for box in conditioned:
        feeds[box].remove(condition[-1])
    depths: dict[Box, int] = {}
    for box in section.boxes:
        depths[box] = max((depths[other] + 1 for other in feeds[box]), default=0)
    path = [max((box for box in section.boxes if box not in condition), key=depths.__getitem__)]
    while feeds[path[-1]]:
        path.append(max(feeds[path[-1]], key=depths.__getitem__))
    path.reverse()
    places = {box: number for number, box in enumerate(path)}
    rungs: dict[int, tuple[int, list[Box]]] = {}
    tails: dict[int, list[Box]] = {}
    for number, box in enumerate(path):
        branches = [other for other in readers[box] if places.get(other) != number + 1]
        if len(branches) > 1:
            return None
        chain: list[Box] = []
        while branches and branches[0] not in places:
            chain.append(branches[0])
            branches = readers[chain[-1]]
            if len(branches) > 1 or len(feeds[chain[-1]]) > 1:
                return None
        if branches:
            rungs[number] = places[branches[0]], chain
        elif chain:
            tails[number] = chain
    laterals = sum(len(chain) for _, chain in rungs.values())
    if condition and (laterals or not places.keys() >= set(conditioned)):
        return None
    used = len(path) + laterals + sum(map(len, tails.values())) + len(condition)
    ends, sizes = [end for end, _ in rungs.values()], [prod(path[start].level) for start in rungs]
    nested = all(a > b for values in (ends, sizes) for a, b in pairwise(values))
    if len(rungs) < 2 or used < len(section.boxes) or not nested or max(rungs) + 1 >= ends[-1]:
        return None
    # The turn is in the middle of the smallest size, but before anything that has a tail.
    inner = range(max(rungs) + 1, ends[-1])
    smallest = [n for n in inner if prod(path[n].level) == min(prod(path[m].level) for m in inner)]
    turn = min([smallest[len(smallest) // 2], *(number - 1 for number in tails)])
    return Ladder(path, turn, rungs, tails, condition) if turn > max(rungs) else None


def _condition(feeds: dict[Box, list[Box]], readers: dict[Box, list[Box]]) -> list[Box]:
    """A plain chain from a source, whose end more boxes read than a path and a skip explain."""
    for source in (box for box in feeds if not feeds[box]):
        chain = [source]
        while len(following := readers[chain[-1]]) == 1 and len(feeds[following[0]]) == 1:
            chain += following
        if len(following) > 2 and all(box.form == "box" for box in following):
            return chain
    return []


def draw_ladder(ladder: Ladder, section: Section, faces: dict[Box, Face]) -> Diagram:
    path = ladder.path
    rows = _rows(ladder)
    width = max(face.width for face in faces.values())
    between = max(len(chain) for _, chain in ladder.rungs.values())
    right = width + (between * (width + LINK) + LINK if between else 3 * LINK)
    rects: dict[Box, Rect] = {}
    spans, y = [], 0

    def put(box: Box, x: int, middle: int) -> None:
        face = faces[box]
        rects[box] = Rect(x - face.width // 2, middle - face.height // 2, face.width, face.height)

    for box in ladder.condition:
        put(box, right // 2, y + faces[box].height // 2)
        y = rects[box].bottom + ROW_GAP
    gaps: dict[Box, int] = {}  # the middle of the gap above each row
    for down, up in rows:
        rung = ladder.rungs.get(down, (0, []))[1] if down is not None else []
        tail = ladder.tails.get(up, []) if up is not None else []
        rails = {x: path[n] for x, n in ((0, down), (right, up)) if n is not None}
        height = max(faces[box].height for box in (*rails.values(), *rung, *tail))
        for x, box in rails.items():
            put(box, x, y + height // 2)
            gaps[box] = y - ROW_GAP // 2
        for number, box in enumerate(rung, 1):
            put(box, number * (width + LINK), y + height // 2)
        x = right + width // 2
        for box in tail:
            put(box, x + LINK + faces[box].width // 2, y + height // 2)
            x = rects[box].right
        spans.append((next(iter(rails.values())).level, y, y + height))
        y += height + ROW_GAP
    diagram = Diagram([Shape(box, faces[box], rects[box]) for box in section.boxes])
    taps = [edge for edge in section.edges if edge.source in ladder.condition[-1:]]
    diagram.routes = [
        Route(edge, _link(rects[edge.source], rects[edge.target]))
        for edge in section.edges
        if edge not in taps
    ]
    _number_operands(diagram, section.edges, {path[end] for end, _ in ladder.rungs.values()})
    _add_taps(diagram, taps, rects, gaps)
    _add_bands(diagram, spans)
    return diagram


def _rows(ladder: Ladder) -> list[tuple[int | None, int | None]]:
    """The path's boxes on the way down and on the way up, row by row from the top."""
    path, rows = ladder.path, []
    # The first box of the way up shares the bottom row only if it is still at that size.
    same_size = path[ladder.turn].level == path[ladder.turn + 1].level
    anchors = [(start, end) for start, (end, _) in ladder.rungs.items()]
    beside = same_size and ladder.turn + 1 < anchors[-1][1]
    anchors.append((ladder.turn, ladder.turn + 1 if beside else ladder.turn))
    down, up = 0, len(path) - 1
    for start, end in anchors:
        stretch: list[tuple[int | None, int | None]] = []
        left, right = list(range(down, start)), list(range(up, end, -1))
        while left or right:  # from the bottom, and side by side wherever the sizes agree
            sizes = [prod(path[rail[-1]].level) if rail else None for rail in (left, right)]
            least = min(size for size in sizes if size is not None)
            stretch.append(
                (
                    left.pop() if sizes[0] == least else None,
                    right.pop() if sizes[1] == least else None,
                )
            )
        rows += [*reversed(stretch), (start, end if end > start else None)]
        down, up = start + 1, end - 1
    return rows


def _link(a: Rect, b: Rect) -> list[tuple[int, int]]:
    (x, y), (other_x, other_y) = a.centre, b.centre
    if y == other_y:
        return [(a.right, y), (b.x, y)]
    if x != other_x:
        return [(a.right, y), (other_x, y), (other_x, b.bottom)]
    return [(x, a.bottom), (x, b.y)] if y < other_y else [(x, a.y), (x, b.bottom)]


def _add_taps(
    diagram: Diagram, taps: list[Edge], rects: dict[Box, Rect], gaps: dict[Box, int]
) -> None:
    """Wires that share a trunk down the middle, and enter their boxes from above."""
    forks = []
    for edge in taps:
        source, target, y = rects[edge.source], rects[edge.target], gaps[edge.target]
        trunk, centre = source.centre[0], target.centre[0]
        x = centre + target.width // 4 if centre < trunk else centre - target.width // 4
        points = [(trunk, source.bottom), (trunk, y), (x, y), (x, target.y)]
        diagram.routes.append(Route(edge, points))
        forks.append((trunk, y))
    diagram.dots += sorted(set(sorted(forks)[:-1]))  # the lowest wire only turns a corner


def _number_operands(diagram: Diagram, edges: list[Edge], joins: set[Box]) -> None:
    """A skip always arrives from the left here, so numbers show the order of a join's inputs."""
    for edge, points in diagram.routes:
        (start_x, _), (x, y) = points[-2:]
        if edge.target in joins and edge.target.form == "box":
            number = [other for other in edges if other.target is edge.target].index(edge) + 1
            x, y = (x + 10, y + 17) if start_x == x else (x - 20, y - 7)
            diagram.labels.append(Label(str(number), x, y, DETAIL, "muted"))


def _add_bands(diagram: Diagram, spans: list[tuple[tuple[int, ...], int, int]]) -> None:
    bounds = diagram.bounds()
    margin = round(max(measure(show_shape(level), NOTE) for level, _, _ in spans)) + 28
    for level, run in groupby(spans, key=lambda span: span[0]):
        rows = list(run)
        top, bottom = rows[0][1] - 9, rows[-1][2] + 9
        diagram.bands.append(Rect(bounds.x - margin, top, bounds.width + margin + 14, bottom - top))
        if level:
            baseline = (top + bottom) // 2 + 5
            diagram.labels.append(
                Label(show_shape(level), bounds.x - margin + 12, baseline, NOTE, "muted")
            )
