"""The heading, the panels and the footer together."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from nnspec.renderers.layout.frames import Frame, bottom_of, options_for, paragraph
from nnspec.renderers.layout.geometry import Label, Rect
from nnspec.renderers.layout.packing import GAP, Shelf, Stack, frames_of, pack
from nnspec.renderers.poster.content import Poster, Table
from nnspec.renderers.themes import KINDS, MARKS
from nnspec.renderers.typography import (
    LABEL,
    NOTE,
    SHEET_TITLE,
    SUBTITLE,
    TABLE,
    cleaned,
    measure,
)

MARGIN = 40
LEAST_WIDTH = 620
COLUMN_WIDTH = 720  # of a page of documentation
ASPECTS = (0.4, 2.5)  # the least and most height for each unit of width
ROW = 28


class Swatch(NamedTuple):
    rect: Rect
    classes: str
    stacked: bool = False


@dataclass
class Sheet:
    poster: Poster
    width: int
    height: int = 0
    frames: list[Frame] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    swatches: list[Swatch] = field(default_factory=list)
    rules: list[Rect] = field(default_factory=list)
    highlights: list[Rect] = field(default_factory=list)


def lay_out(poster: Poster) -> Sheet:
    if poster.bare:
        return _bare(poster)
    table_width = sum(_column_widths(poster.table)) if poster.table else 0
    footer = 130 + (ROW * len(poster.table.rows) if poster.table else 60)
    options = [options_for(panel) for panel in poster.panels]
    _, width, shelves = pack(options, max(LEAST_WIDTH, table_width), 150 + footer)
    sheet = _compose(poster, shelves, width)
    if sheet.height > ASPECTS[1] * sheet.width:
        sheet = _compose(poster, shelves, ceil(sheet.height / ASPECTS[1]))
    if (short := ceil(ASPECTS[0] * sheet.width) - sheet.height) > 0:
        shelves[-1].height += short
        sheet = _compose(poster, shelves, width)
    return sheet


def _bare(poster: Poster) -> Sheet:
    """Panels one under another, as short as a docs column allows."""
    shelves = []
    for panel in poster.panels:
        first, *rest = options_for(panel)
        narrow = [option for option in rest if option.width <= COLUMN_WIDTH]
        option = narrow[-1] if narrow and first.height > 1.2 * COLUMN_WIDTH else first
        shelves.append(Shelf(option.height, [Stack.of(option)], option.width))
    height = sum(shelf.height + GAP for shelf in shelves) - GAP + 16
    width = max(ceil(height / ASPECTS[1]), *(shelf.width for shelf in shelves))
    extra = max(0, ceil(ASPECTS[0] * (width + 16)) - height)
    shelves[-1].height += extra
    return Sheet(poster, width + 16, height + extra, frames_of(shelves, 8, 8, width))


def _compose(poster: Poster, shelves: list[Shelf], width: int) -> Sheet:
    sheet = Sheet(poster, width + 2 * MARGIN)
    labels = sheet.labels
    labels += paragraph(poster.title, SHEET_TITLE, "ink", MARGIN, MARGIN - 10, width)
    labels += paragraph(
        poster.subtitle, SUBTITLE, "muted", MARGIN, bottom_of(labels, MARGIN) + 4, width
    )
    sheet.frames = frames_of(shelves, MARGIN, bottom_of(labels, MARGIN) + 24, width)
    top = sheet.frames[-1].rect.bottom + 28
    # The order of the frames is the order in which a keyboard and a screen reader meet them.
    places = {panel: number for number, panel in enumerate(poster.panels)}
    sheet.frames.sort(key=lambda frame: places[frame.panel])
    left, bottom = MARGIN, top
    if poster.table:
        bottom = _add_table(sheet, poster.table, top)
        beside = MARGIN + sum(_column_widths(poster.table)) + 56
        left, top = (beside, top) if MARGIN + width - beside >= 460 else (MARGIN, bottom + 24)
    y = _add_legend(sheet, left, top, MARGIN + width)
    for remark in poster.remarks:
        labels += (
            lines := paragraph(remark, NOTE, "muted", left, y + 6, min(900, MARGIN + width - left))
        )
        y = bottom_of(lines, y)
    y = max(y, bottom) + 20
    sheet.rules.append(Rect(MARGIN, y, width, 1))
    mark = f"Drawn by nnspec · fingerprint {poster.fingerprint}"
    labels.append(Label(mark, MARGIN + width, y + 10 + NOTE.size, NOTE, "muted", "end"))
    source = f"Source: {poster.source}" if poster.source else ""
    room = width - ceil(measure(mark, NOTE)) - 30
    labels += paragraph(source, NOTE, "muted", MARGIN, y + 10, room)
    sheet.height = bottom_of(labels, y) + MARGIN - 14
    return sheet


def _column_widths(table: Table) -> list[int]:
    columns = zip(*table.rows, strict=True)
    return [ceil(max(measure(cleaned(cell), LABEL) for cell in column)) + 24 for column in columns]


def _add_table(sheet: Sheet, table: Table, top: int) -> int:
    widths = _column_widths(table)
    for number, row in enumerate(table.rows):
        y, x = top + number * ROW, MARGIN
        if number == table.current:
            sheet.highlights.append(Rect(x, y + 1, sum(widths), ROW - 1))
        style = LABEL if number in (0, table.current) else TABLE
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            at, anchor = (x + width - 12, "end") if column else (x + 12, "start")
            sheet.labels.append(
                Label(cleaned(cell), at, y + 20, style, "ink" if number else "muted", anchor)
            )
            x += width
        sheet.rules.append(Rect(MARGIN, y + ROW, sum(widths), 1))
    return top + ROW * len(table.rows)


def _add_legend(sheet: Sheet, left: int, top: int, right: int) -> int:
    boxes = sheet.poster.boxes
    kinds = {box.kind for box in boxes if box.form == "box"}
    entries = [(kind.legend, f"swatch k-{name}") for name, kind in KINDS.items() if name in kinds]
    if any(box.stacked for box in boxes):
        entries.append(("Several copies", "swatch k-layout stacked"))
    if any(box.shared for box in boxes):
        entries.append(("Shared weights", "swatch k-layout shared"))
    if any(box.training_only for box in boxes):
        entries.append(("Training only", "swatch k-layout training"))
    entries += [
        (mark.capitalize(), f"swatch k-input {mark}")
        for mark in MARKS
        if any(box.mark == mark for box in boxes)
    ]
    pitch = ceil(max((measure(text, NOTE) for text, _ in entries), default=0)) + 56
    across = max(1, min(6, (right - left) // pitch))
    for number, (text, classes) in enumerate(entries):
        x, y = left + number % across * pitch, top + 6 + number // across * 26
        sheet.swatches.append(Swatch(Rect(x, y, 26, 16), classes, "stacked" in classes))
        sheet.labels.append(Label(text, x + 36, y + 13, NOTE))
    return top + 6 + ceil(len(entries) / across) * 26
