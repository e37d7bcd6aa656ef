"""A box's size in a figure, from its text."""

from __future__ import annotations

from collections.abc import Iterable

from nnspec.renderers.figure.paper import SMALL, TITLE
from nnspec.renderers.layout.geometry import Face
from nnspec.renderers.layout.sizing import even
from nnspec.renderers.poster.content import Box
from nnspec.renderers.typography import measure, wrap

PADDING = 6
TAG_PADDING = 9
CIRCLE = 20
LEAST_WIDTH = 40
LONGEST_WORD = 150  # a box grows this far to keep a word or a shape whole


def face_of(box: Box, widest: int) -> Face:
    """As narrow as its text allows."""
    if box.form == "circle":
        return Face(CIRCLE, CIRCLE, [box.title], [])
    padding = TAG_PADDING if box.form == "tag" else PADDING
    word = max((measure(word, TITLE) for word in box.title.split()), default=0)
    word = max([word, *(measure(fact, SMALL) for fact in box.facts)])
    room = max(widest - 2 * padding, min(word, LONGEST_WORD) + 1)
    title = wrap(box.title, TITLE, room)
    details = [line for fact in box.facts for line in wrap(fact, SMALL, room)]
    if len(details) > 1 and measure(joined := "; ".join(box.facts), SMALL) <= room:
        details = [joined]
    widths = [*(measure(line, TITLE) for line in title), *(measure(x, SMALL) for x in details)]
    height = 4 + TITLE.leading * max(1, len(title)) + SMALL.leading * len(details)
    return Face(even(max([LEAST_WIDTH, *widths]) + 2 * padding), even(height), title, details)


def equalise(faces: dict[Box, Face], boxes: Iterable[Box]) -> None:
    """Gives the rectangles among some boxes one width."""
    alike = [box for box in boxes if box.form == "box"]
    width = max((faces[box].width for box in alike), default=0)
    for box in alike:
        faces[box] = faces[box]._replace(width=width)
