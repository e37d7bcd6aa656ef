"""Draws an encoder and a decoder as a U, with a band for each level of resolution.

It applies to a graph that is one long path with nested skips, at sizes that
fall as they go in. A skip may pass through boxes (a feature pyramid's laterals), and chains may
hang off the way back up (its outputs). Tags, such as a diffusion model's timestep, stand on
the outside, and what makes them goes on top. Any other graph is left to the layered layout.
"""

from __future__ import annotations

from itertools import groupby, pairwise
from math import prod
from typing import NamedTuple

from nnspec.core.tensors import show_shape
from nnspec.core.walks import reachable
from nnspec.renderers.layout.geometry import (
    POSTER_SPACING,
    Diagram,
    Face,
    Label,
    Rect,
    Route,
    Shape,
)
from nnspec.renderers.layout.routing import layered
from nnspec.renderers.poster.content import Box, Edge, Section
from nnspec.renderers.typography import DETAIL, NOTE, measure

ROW_GAP = 26
LINK = 44  # between boxes in a row
PILE_GAP = 6


class Ladder(NamedTuple):
    path: list[Box]
    turn: int  # the last box of the way down
    rungs: dict[int, tuple[int, list[Box]]]  # by where each leaves: where it arrives, and its boxes
    tails: dict[int, list[Box]]
    stubs: dict[Box, list[Box]]  # the tags and further inputs of the path's boxes
    apart: list[Box]  # what no wire joins to the U


def find_ladder(section: Section) -> Ladder | None:
    feeds: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    readers: dict[Box, list[Box]] = {box: [] for box in section.boxes}
    for source, target, _ in section.edges:
        if source in feeds[target]:
            return None
        feeds[target].append(source)
        readers[source].append(target)
    stubs: dict[Box, list[Box]] = {}
    for box, sources in feeds.items():
        further = [x for x in sources[1:] if x.kind == "input" and not feeds[x]]
        if own := [source for source in further if readers[source] == [box]]:
            stubs[box], feeds[box] = own, [source for source in sources if source not in own]
    depths: dict[Box, int] = {}
    for box in section.boxes:
        depths[box] = max((depths[other] + 1 for other in feeds[box]), default=0)
    path = [max(section.boxes, key=depths.__getitem__)]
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
    joined = set(reachable(path, lambda box: [*feeds[box], *readers[box]]))
    stubs = {box: own for box, own in stubs.items() if box in joined}
    for box, own in stubs.items():
        if box not in places or places[box] in tails or (box.form != "box" and len(own) > 1):
            return None
    used = len(path) + sum(len(chain) for _, chain in rungs.values())
    used += sum(map(len, tails.values()))
    ends, sizes = [end for end, _ in rungs.values()], [prod(path[start].level) for start in rungs]
    nested = all(a > b for a, b in pairwise(ends)) and sizes == sorted(sizes, reverse=True)
    if len(set(sizes)) < 2 or used < len(joined) or not nested or max(rungs) + 1 >= ends[-1]:
        return None
    # The turn is in the middle of the smallest size, but before anything that has a tail.
    inner = range(max(rungs) + 1, ends[-1])
    smallest = [n for n in inner if prod(path[n].level) == min(prod(path[m].level) for m in inner)]
    turn = min([smallest[len(smallest) // 2], *(number - 1 for number in tails)])
    joined.update(*stubs.values())
    apart = [box for box in section.boxes if box not in joined]
    return Ladder(path, turn, rungs, tails, stubs, apart) if turn > max(rungs) else None


def draw_ladder(ladder: Ladder, section: Section, faces: dict[Box, Face]) -> Diagram:
    path = ladder.path
    rows = _rows(ladder)
    faces = faces | {
        box: faces[box]._replace(height=max(faces[box].height, _pile(own, faces)))
        for box, own in ladder.stubs.items()
        if len(own) > 1
    }
    width = max(face.width for box, face in faces.items() if box not in ladder.apart)
    between = max(len(chain) for _, chain in ladder.rungs.values())
    right = width + (between * (width + LINK) + LINK if between else 3 * LINK)
    rects: dict[Box, Rect] = {}
    spans, y = [], 0

    def put(box: Box, x: int, middle: int) -> None:
        face = faces[box]
        rects[box] = Rect(x - face.width // 2, middle - face.height // 2, face.width, face.height)

    for down, up in rows:
        rung = ladder.rungs.get(down, (0, []))[1] if down is not None else []
        tail = ladder.tails.get(up, []) if up is not None else []
        rails = {x: path[n] for x, n in ((0, down), (right, up)) if n is not None}
        stubs = [stub for box in rails.values() for stub in ladder.stubs.get(box, ())]
        height = max(faces[box].height for box in (*rails.values(), *rung, *tail, *stubs))
        for x, box in rails.items():
            put(box, x, y + height // 2)
            own = ladder.stubs.get(box, [])
            top = y + height // 2 - _pile(own, faces) // 2
            for stub in own:
                reach = faces[box].width // 2 + POSTER_SPACING.stub + faces[stub].width // 2
                put(stub, x + reach if x else -reach, top + faces[stub].height // 2)
                top = rects[stub].bottom + PILE_GAP
        for number, box in enumerate(rung, 1):
            put(box, number * (width + LINK), y + height // 2)
        x = right + width // 2
        for box in tail:
            put(box, x + LINK + faces[box].width // 2, y + height // 2)
            x = rects[box].right
        spans.append((next(iter(rails.values())).level, y, y + height))
        y += height + ROW_GAP
    diagram = Diagram([Shape(box, faces[box], rects[box]) for box in section.boxes if box in rects])
    aside = [edge for edge in section.edges if edge.source in ladder.stubs.get(edge.target, ())]
    diagram.routes = [
        Route(edge, _link(rects[edge.source], rects[edge.target]))
        for edge in section.edges
        if edge.source in rects and edge not in aside
    ]
    _number_operands(diagram, section.edges, {path[end] for end, _ in ladder.rungs.values()})
    diagram.routes += [Route(e, _level_link(rects[e.source], rects[e.target])) for e in aside]
    _add_bands(diagram, spans)
    if not ladder.apart:
        return diagram
    edges = [edge for edge in section.edges if edge.source not in rects]
    above = layered(Section(ladder.apart, edges), {box: faces[box] for box in ladder.apart})
    bounds = above.bounds()
    whole = Diagram()  # it has no cuts, so it is neither folded nor loosened
    whole.extend(above.moved(right // 2 - bounds.centre[0], -bounds.bottom - ROW_GAP))
    whole.extend(diagram)
    return whole


def _pile(stubs: list[Box], faces: dict[Box, Face]) -> int:
    """The height of stubs that stand one above another."""
    return sum(faces[stub].height + PILE_GAP for stub in stubs) - PILE_GAP


def _level_link(stub: Rect, box: Rect) -> list[tuple[int, int]]:
    y = stub.centre[1]
    return [(stub.right, y), (box.x, y)] if stub.x < box.x else [(stub.x, y), (box.right, y)]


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
