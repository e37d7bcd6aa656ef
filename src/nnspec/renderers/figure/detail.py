"""The levels of detail that are tried in turn. docs/figures.md lists them in the same order."""

from __future__ import annotations

from typing import NamedTuple

WIDE, MEDIUM, NARROW = 230, 140, 100  # the widest that a box is before its title wraps


class Detail(NamedTuple):
    asides: bool = True  # reshapes and slices that have a name, and what only training runs
    shapes: bool = True
    frames: bool = True  # round the main parts; without them, a fold may cut a part
    repeats: bool = True  # repeated blocks are open
    light_layers: bool = True  # norms and activations
    parts: bool = True  # main parts are open


FULL = Detail()
PLAIN = FULL._replace(asides=False)
NO_SHAPES = PLAIN._replace(shapes=False)
UNFRAMED = NO_SHAPES._replace(frames=False)
CLOSED = UNFRAMED._replace(repeats=False)
HEAVY = CLOSED._replace(light_layers=False)
OUTLINE = HEAVY._replace(parts=False)
LEVELS = (FULL, PLAIN, NO_SHAPES, UNFRAMED, CLOSED, HEAVY, OUTLINE)
WRAPS = (WIDE, 180, MEDIUM, NARROW)
