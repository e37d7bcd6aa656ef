"""The figures that a spec keeps under `poster`, and how their sizes are written."""

from __future__ import annotations

import re
from typing import NamedTuple

from nnspec.core.diagnostics import Span

POINTS = {"in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "pt": 1}
LONGEST = 100 * POINTS["in"]
_LENGTH = rf"\s*(\d+\.?\d*|\.\d+)\s*({'|'.join(POINTS)})\s*"
_SIZE = re.compile(rf"{_LENGTH}(?:[x×]{_LENGTH})?")


class Figure(NamedTuple):
    span: Span  # of its name
    width: str | None = None
    theme: str | None = None
    open: tuple[str, ...] = ()
    highlight: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()


def points_in(size: str) -> tuple[float, float | None, str]:
    """The width and the height of `7inx5.5in`, and the width's unit."""
    if not (found := _SIZE.fullmatch(str(size))):
        raise ValueError(f"`{size}` is no size; write one like 3.3in, 85mm, 240pt or 7inx5.5in")
    width = float(found[1]) * POINTS[found[2]]
    height = float(found[3]) * POINTS[found[4]] if found[3] else None
    if not all(0 < length <= LONGEST for length in (width, height) if length is not None):
        raise ValueError(f"a figure's sides are more than 0 and at most 100in, unlike `{size}`")
    return width, height, found[2]
