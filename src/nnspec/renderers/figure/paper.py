"""Sizes on paper. A figure's unit is half a point, so that its geometry is in whole numbers."""

from __future__ import annotations

from math import ceil, floor
from typing import NamedTuple

from nnspec.compiler.language.figures import POINTS, points_in
from nnspec.core.diagnostics import RenderError
from nnspec.renderers.layout.geometry import Spacing
from nnspec.renderers.typography import Lettering, Style

UNITS_PER_POINT = 2
INCH = 72 * UNITS_PER_POINT
DEFAULT_WIDTH = "7in"
MARGIN = 3  # for the strokes at the edge

TITLE = Style(7 * UNITS_PER_POINT)
HEADING = Style(7 * UNITS_PER_POINT, bold=True)
SMALL = Style(6 * UNITS_PER_POINT)
LETTERING = Lettering(title=TITLE, detail=SMALL, tag=TITLE, symbol=Style(15))
SPACING = Spacing(
    row=14, track=7, first_track=7, last_track=12, box=12, lane=11, stub=16, pitch=10, inset=9,
    widening=0,
)  # fmt: skip


class Paper(NamedTuple):
    points: float  # its width, exactly as it was asked for
    limit: int | None  # the most height that the drawing may take
    unit: str

    @classmethod
    def parse(cls, size: str) -> Paper:
        try:
            width, height, unit = points_in(size)
        except ValueError as error:
            raise RenderError(str(error)) from None
        limit = floor(height * UNITS_PER_POINT) - 2 * MARGIN - 2 if height else None
        return cls(width, limit, unit)

    @property
    def room(self) -> int:
        """The most width that the drawing may take. Rounding down keeps the type at its size."""
        return floor(self.points * UNITS_PER_POINT) - 2 * MARGIN

    @property
    def is_wide(self) -> bool:
        return self.room >= 5 * INCH

    @property
    def goal(self) -> int:
        """Without a limit, a column's figure aims at most of a page, and a wide one at less."""
        if self.limit is not None:
            return self.limit
        return 6 * INCH if self.is_wide else 8 * INCH

    def length(self, units: int) -> str:
        """The least round length, in this paper's unit, that has room for so much drawing."""
        steps = 10 if POINTS[self.unit] > 10 else 1
        size = (units + 2 * MARGIN + 3) / UNITS_PER_POINT / POINTS[self.unit]
        return f"{ceil(size * steps) / steps:g}{self.unit}"
