"""A plain chain across a wide page, from left to right, in one line or two."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, pairwise
from math import ceil

from nnspec.renderers.figure.detail import MEDIUM, NARROW
from nnspec.renderers.figure.faces import face_of
from nnspec.renderers.figure.paper import HEADING, SPACING
from nnspec.renderers.layout.geometry import Diagram, Face, Label, Rect, Route, Shape
from nnspec.renderers.poster.content import Box, Section
from nnspec.renderers.typography import measure

SHORTEST = 8  # boxes; fewer look better in a column
PADDING = 7  # from a part's frame to its boxes
TURN = 12  # from the end of a line to the wire that goes round


def strips(section: Section) -> Iterator[Diagram]:
    """Nothing, unless every box reads only the one before it, and only main parts are open."""
    boxes = section.boxes
    chain = [edge[:2] for edge in section.edges] == list(pairwise(boxes))
    flat = all(len(box.groups) <= 1 and all(group.part for group in box.groups) for box in boxes)
    if not (chain and flat and len(boxes) >= SHORTEST):
        return
    half = ceil(len(boxes) / 2)
    for lines, widest in (([boxes], NARROW), ([boxes[:half], boxes[half:]], MEDIUM)):
        yield _drawn(section, lines, {box: face_of(box, widest) for box in boxes})


def _drawn(section: Section, lines: list[list[Box]], faces: dict[Box, Face]) -> Diagram:
    diagram, top, floors = Diagram(), 0, {}
    for line in lines:
        _add_line(diagram, line, faces, top)
        floors[line[-1]] = diagram.bounds().bottom + TURN
        top = floors[line[-1]] + TURN
    rects = {shape.box: shape.rect for shape in diagram.shapes}
    bounds = diagram.bounds()
    for edge in section.edges:
        a, b = rects[edge.source], rects[edge.target]
        start, end = (a.right, a.centre[1]), (b.x, b.centre[1])
        turns = []
        if edge.source in floors:
            right, left, y = bounds.right + TURN, bounds.x - TURN, floors[edge.source]
            turns = [(right, start[1]), (right, y), (left, y), (left, end[1])]
        diagram.routes.append(Route(edge, [start, *turns, end]))
    return diagram


def _add_line(diagram: Diagram, line: list[Box], faces: dict[Box, Face], top: int) -> None:
    height = max(faces[box].height for box in line)
    heading = HEADING.leading + PADDING if any(box.groups for box in line) else 0
    x, middle = 0, top + heading + height // 2
    for groups, boxes in groupby(line, key=lambda box: box.groups):
        left = x
        x += PADDING if groups else 0
        for box in boxes:
            face = faces[box]._replace(height=height) if box.form == "box" else faces[box]
            rect = Rect(x, middle - face.height // 2, face.width, face.height)
            diagram.shapes.append(Shape(box, face, rect))
            x = rect.right + SPACING.row + (3 if box.stacked else 0)
        for group in groups:
            title = f"{group.title} ({group.tally})" if group.tally else group.title
            width = max(x - SPACING.row - left, ceil(measure(title, HEADING)) + PADDING) + PADDING
            diagram.outlines.append((group, Rect(left, top, width, heading + height + PADDING + 2)))
            diagram.labels.append(Label(title, left + PADDING, top + HEADING.size + 3, HEADING))
            x = left + width + SPACING.row - 2
