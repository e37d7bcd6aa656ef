"""Gives a pyramid's boxes their positions, and draws its bands and the frames of its parts."""

from __future__ import annotations

from math import ceil

from nnspec.core.tensors import Value, show_shape, tensors
from nnspec.renderers.figure.faces import equalise, face_of
from nnspec.renderers.figure.paper import HEADING, SMALL, SPACING, TITLE
from nnspec.renderers.figure.pyramid import ABOVE, DOWN, UP, Pyramid
from nnspec.renderers.figure.wiring import wire
from nnspec.renderers.layout.geometry import Diagram, Face, Label, Rect, Shape
from nnspec.renderers.poster.content import Box
from nnspec.renderers.typography import measure, wrap

GUTTER, WIDEST_GUTTER = 24, 64
PADDING = 8  # from a part's frame to its boxes
BAND_PADDING = 5
BAND_GAP = 4
LONGEST_STEP = 56  # by which each band of a U is set in


def add_widths(pyramid: Pyramid, values: dict[Box, Value]) -> None:
    """The bands tell a map's size, so a box adds only its channels, where it has set them."""
    for box in pyramid.section.boxes:
        shapes = {tensor.shape for tensor in tensors(values.get(box))}
        if len(shapes) != 1 or box.form != "box":
            continue
        (shape,) = shapes
        if shape[1:] not in pyramid.sizes:
            box.facts = (show_shape(shape), *box.facts) if shape else box.facts
        elif box.role == "input" or any(n.parameters for _, own in box.members for n in own):
            box.title += f", {shape[0]}"


class Grid:
    def __init__(self, pyramid: Pyramid, widest: int) -> None:
        self.pyramid = pyramid
        self.faces = {box: face_of(box, widest) for box in pyramid.section.boxes}
        self.columns: list[list[Box]] = [
            [] for _ in range(1 + max(p.column for p in pyramid.passes))
        ]
        self.zones: dict[int, int] = {}
        for one in pyramid.passes:
            self.columns[one.column] += one.boxes
            self.zones[one.column] = one.zone
        for boxes in self.columns:
            equalise(self.faces, boxes)
        self.widths = [max(self.faces[box].width for box in boxes) for boxes in self.columns]
        self.captions = [_caption(size, pyramid.image) for size in pyramid.sizes]
        lines = [line for caption in self.captions for line in caption]
        self.left = ceil(max(measure(line, SMALL) for line in lines)) + 2 * PADDING + 4
        self.borders = [self._border(column) for column in range(1, len(self.columns))]
        # The least that it can be.
        self.width = self.left + sum(self.widths) + sum(self.borders) + PADDING + BAND_PADDING
        self.width += GUTTER * len(self.borders)

    def _border(self, column: int) -> int:
        """The room for the sides of frames, before a column."""
        zones = {self.zones[column - 1], self.zones[column]}
        framed = [zone for zone in zones if self.pyramid.zones[zone]]
        return PADDING // 2 * len(framed) if len(zones) > 1 else 0

    def draw(self, room: int) -> Diagram | None:
        """Spread out towards `room`. `None` if a wire finds no way."""
        spare, gaps = max(0, room - self.width), max(1, len(self.borders))
        gutter = min(WIDEST_GUTTER, GUTTER + spare // gaps)
        step = self._step(spare - (gutter - GUTTER) * gaps)
        lefts, x = [], self.left
        for width, border in zip(self.widths, [*self.borders, 0], strict=True):
            lefts.append(x)
            x += width + border + gutter + 2 * step * (len(self.pyramid.sizes) - 1)
        right = lefts[-1] + self.widths[-1] + PADDING + BAND_PADDING
        diagram = Diagram()
        middles, lanes = self._bands(diagram, right)
        for column, boxes in enumerate(self.columns):
            for box in boxes:
                inward = step * max(0, self.pyramid.spans[box][0]) * (-1 if column else 1)
                centre = lefts[column] + self.widths[column] // 2 + inward
                diagram.shapes.append(self._shape(box, centre, middles))
        gutters = [
            (lefts[n] + width, left)
            for n, (width, left) in enumerate(zip(self.widths, [*lefts[1:], right], strict=True))
        ]
        if not wire(diagram, self.pyramid.section.edges, gutters, lanes):
            return None
        self._frames(diagram, lefts)
        return diagram

    def _step(self, spare: int) -> int:
        """Two passes that face each other close in, band by band, if there is room."""
        ways = [(one.column, one.direction) for one in self.pyramid.passes if one.direction]
        if len(self.columns) != 2 or ways != [(0, DOWN), (1, UP)] or any(self.pyramid.zones):
            return 0
        overlap = min(self.widths) // 2 - SPACING.inset  # so that a wire between them is straight
        return max(0, min(LONGEST_STEP, overlap, spare // (2 * len(self.pyramid.sizes) - 2)))

    def _bands(self, diagram: Diagram, right: int) -> tuple[dict[Box, int], list[int]]:
        """The height of each box's middle, and the heights between rows that a wire may take."""
        spans, lanes, y = self.pyramid.spans, [], 0
        middles: dict[Box, int] = {}
        for band in range(ABOVE, len(self.pyramid.sizes)):
            rows: dict[int, list[Box]] = {}
            for box in self.faces:
                if spans[box] == (band, band):
                    rows.setdefault(self.pyramid.rows[box], []).append(box)
            if not rows:
                continue
            top, y = y, y + BAND_PADDING
            for _, boxes in sorted(rows.items()):
                height = max(self.faces[box].height for box in boxes)
                middles |= dict.fromkeys(boxes, y + height // 2)
                lanes.append(y + height + SPACING.row // 2 - 2)
                y += height + SPACING.row
            y += BAND_PADDING - SPACING.row
            if band != ABOVE:
                caption = self.captions[band]
                y = max(y, top + SMALL.leading * len(caption) + 2)
                diagram.bands.append(Rect(0, top, right, y - top))
                first = (top + y - SMALL.leading * len(caption)) // 2 + SMALL.size
                diagram.labels += [
                    Label(line, PADDING - 2, first + n * SMALL.leading, SMALL, "muted")
                    for n, line in enumerate(caption)
                ]
            y += BAND_GAP
        for box in self.faces:  # a box that spans bands is level with its sources
            if box not in middles and box.role != "output":
                heights = [middles[source] for source in self._sources(box)]
                middles[box] = (min(heights) + max(heights)) // 2
        return middles, lanes

    def _sources(self, box: Box) -> list[Box]:
        return [edge.source for edge in self.pyramid.section.edges if edge.target is box]

    def _shape(self, box: Box, centre: int, middles: dict[Box, int]) -> Shape:
        face, (first, last) = self.faces[box], self.pyramid.spans[box]
        if first != last and box.role == "output":
            above = self._shape(self._sources(box)[0], centre, middles).rect
            return Shape(
                box, face, _around(face, centre, above.bottom + SPACING.row + face.height // 2)
            )
        if first != last:
            reach = max(abs(middles[source] - middles[box]) for source in self._sources(box))
            face = face._replace(height=max(face.height, 2 * reach + TITLE.leading + 4))
        return Shape(box, face, _around(face, centre, middles[box]))

    def _frames(self, diagram: Diagram, lefts: list[int]) -> None:
        bounds, frames = diagram.bounds(), []
        for zone, group in enumerate(self.pyramid.zones):
            columns = sorted(column for column, own in self.zones.items() if own == zone)
            if group and columns:
                left = lefts[columns[0]] - PADDING
                width = lefts[columns[-1]] + self.widths[columns[-1]] + PADDING - left
                title = f"{group.title} ({group.tally})" if group.tally else group.title
                frames.append((group, left, width, wrap(title, HEADING, width - 6)))
        for group, left, width, lines in frames:
            top = bounds.y - HEADING.leading * max(len(frame[3]) for frame in frames) - 6
            diagram.outlines.append(
                (group, Rect(left, top, width, diagram.bands[-1].bottom + 4 - top))
            )
            diagram.labels += [
                Label(
                    line,
                    left + width // 2,
                    top + HEADING.size + 3 + n * HEADING.leading,
                    HEADING,
                    anchor="middle",
                )
                for n, line in enumerate(lines)
            ]


def _around(face: Face, x: int, y: int) -> Rect:
    return Rect(x - face.width // 2, y - face.height // 2, face.width, face.height)


def _caption(size: tuple[int, ...], image: tuple[int, ...]) -> list[str]:
    if not image:
        return [show_shape(size)]
    strides = {whole / part for whole, part in zip(image, size, strict=True)}
    stride = strides.pop()
    exact = not strides and stride.is_integer() and stride > 1
    return [show_shape(size), f"stride {stride:g}"] if exact else [show_shape(size)]
