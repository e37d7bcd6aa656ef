"""A box's size, from its text."""

from __future__ import annotations

from collections import Counter
from math import ceil

from nnspec.renderers.layout.geometry import Face
from nnspec.renderers.poster.content import Box, Section
from nnspec.renderers.typography import DETAIL, LABEL, TAG, cleaned, measure, wrap

PADDING = 12
CIRCLE = 30
LOOP = 26  # the room for a loop's arrow, to the right of a box's text
TAG_HEIGHT = 26
DOC_LINES = 3  # the page's inspector shows the rest


def even(size: float) -> int:
    """Even sizes have their centres on whole pixels."""
    return 2 * ceil(size / 2)


def faces(sections: list[Section]) -> dict[Box, Face]:
    """The boxes of a panel. Those that flow down share one width, apart from side inputs.

    Those that flow sideways are as narrow as they can be, but equal at each step.
    """
    groups: dict[Box, str] = {}
    widths: dict[str, float] = {}
    for section in sections:
        sideways = section.flow == "right"
        least, comfortable, most = (88, 130, 170) if sideways else (150, 214, 264)
        steps = dict.fromkeys(section.boxes, 0)
        for source, target, _ in section.edges:
            steps[target] = max(steps[target], steps[source] + 1)
        # The first input heads a column, unless it only ever joins other tensors.
        wires = Counter(target for _, target, _ in section.edges)
        is_alone = sum(box.kind == "input" for box in section.boxes) == 1
        heads = [x for x, target, _ in section.edges if is_alone or wires[target] == 1]
        for box in section.boxes:
            is_head = box is section.boxes[0] and box in heads
            is_source = box.kind == "weights" or (box.kind == "input" and not is_head)
            aside = is_source and not box.doc and not steps[box] and not sideways
            group = groups[box] = box.id if aside else str(steps[box]) if sideways else ""
            natural = (
                _natural_width(box, 0 if aside else comfortable, most) if box.form == "box" else 0
            )
            if box.looped:
                natural += LOOP
            widths[group] = max(widths.get(group, 0), natural, 88 if aside else least)
    return {box: box_face(box, even(widths[group])) for box, group in groups.items()}


def _natural_width(box: Box, comfortable: int, most: int) -> float:
    line = measure("; ".join(box.facts), DETAIL)
    needed = [
        measure(cleaned(box.title), LABEL),
        *(measure(f"{fact};", DETAIL) for fact in box.facts),
    ]
    liked = max(line, measure(cleaned(box.doc), DETAIL))
    width = max(*needed, min(liked, comfortable - 2 * PADDING)) + 2 * PADDING
    if width > most:  # it will wrap, so it need be no wider than its longest line
        lines = [measure(text, LABEL) for text in wrap(box.title, LABEL, most - 2 * PADDING)]
        width = max([*lines, *needed[1:], min(liked, comfortable - 2 * PADDING)]) + 2 * PADDING
    return min(most, width)


def box_face(box: Box, width: int) -> Face:
    if box.form == "circle":
        return Face(CIRCLE, CIRCLE, [box.title], [])
    if box.form == "tag":
        lines = wrap(box.title, TAG, 200)
        width = even(max([24, *(measure(line, TAG) for line in lines)]) + 2 * PADDING)
        return Face(width, TAG_HEIGHT + TAG.leading * (len(lines) - 1), lines, [])
    room = width - 2 * PADDING
    if box.looped:
        room -= LOOP
    details: list[str] = []
    for fact in box.facts:
        if details and measure(joined := f"{details[-1]}; {cleaned(fact)}", DETAIL) <= room:
            details[-1] = joined
        else:
            details += wrap(fact, DETAIL, room)
    doc = wrap(box.doc, DETAIL, room)
    if len(doc) > DOC_LINES:
        doc[DOC_LINES - 1 :] = [doc[DOC_LINES - 1][:-3] + "…"]
    title = wrap(box.title, LABEL, room)
    height = 12 + LABEL.leading * len(title) + DETAIL.leading * len(details + doc)
    return Face(width, even(max(height, 34)), title, details + doc)
