"""The heading, the panels and the footer together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from nnspec.renderers.layout.frames import Frame, bottom_of, options_for, paragraph
from nnspec.renderers.layout.geometry import Label, Rect
from nnspec.renderers.layout.packing import GAP, Margins, Places, frames_of, pack
from nnspec.renderers.poster.content import Poster, Table
from nnspec.renderers.themes import KINDS, MARKS
from nnspec.renderers.typography import (
    LABEL,
    NOTE,
    SHEET_TITLE,
    SUBTITLE,
    TABLE,
    Lettering,
    cleaned,
    measure,
)

MARGIN = 34
LEAST_WIDTH = 620
COLUMN_WIDTH = 720  # of a page of documentation
ASPECTS = (0.4, 2.5)  # the least and most height for each unit of width
KEY_WIDTH = 460  # the least for the legend
LEGEND_HEIGHT = 130  # with the remarks, roughly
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
    lettering: Lettering = field(default_factory=Lettering)
    points: float | None = None  # its width on paper, which only a figure has


def lay_out(poster: Poster) -> Sheet:
    if poster.bare:
        return _bare(poster)
    table_width = sum(_column_widths(poster.table)) if poster.table else 0
    table_height = ROW * len(poster.table.rows) if poster.table else 0
    corner = max(KEY_WIDTH, table_width), table_height + LEGEND_HEIGHT + 60
    margins = Margins(max(LEAST_WIDTH, table_width), 180, max(table_height, LEGEND_HEIGHT), corner)
    _, width, places = pack([options_for(panel) for panel in poster.panels], margins)
    sheet = _compose(poster, places, width)
    if sheet.height > ASPECTS[1] * sheet.width:
        sheet = _compose(poster, places, ceil(sheet.height / ASPECTS[1]))
    sheet.height = max(sheet.height, ceil(ASPECTS[0] * sheet.width))
    return sheet


def _bare(poster: Poster) -> Sheet:
    """Panels one under another, as short as a docs column allows."""
    options = []
    for panel in poster.panels:
        first, *rest = options_for(panel)
        narrow = [option for option in rest if option.width <= COLUMN_WIDTH]
        options.append(narrow[-1] if narrow and first.height > 1.2 * COLUMN_WIDTH else first)
    height = sum(option.height + GAP for option in options) - GAP + 16
    width = max(ceil(height / ASPECTS[1]), *(option.width for option in options))
    sheet, y = Sheet(poster, width + 16, max(height, ceil(ASPECTS[0] * (width + 16)))), 8
    for option in options:
        sheet.frames.append(option.placed(Rect(8, y, min(width, option.widest), option.height)))
        y += option.height + GAP
    return sheet


def _compose(poster: Poster, places: Places, width: int) -> Sheet:
    sheet = Sheet(poster, width + 2 * MARGIN)
    labels = sheet.labels
    labels += paragraph(poster.title, SHEET_TITLE, "ink", MARGIN, MARGIN - 10, width)
    labels += paragraph(
        poster.subtitle, SUBTITLE, "muted", MARGIN, bottom_of(labels, MARGIN) + 4, width
    )
    sheet.frames = frames_of(places, MARGIN, bottom_of(labels, MARGIN) + 20, width)
    # The order of the frames is the order in which a keyboard and a screen reader meet them.
    order = {panel: number for number, panel in enumerate(poster.panels)}
    sheet.frames.sort(key=lambda frame: order[frame.panel])
    rects = [frame.rect for frame in sheet.frames]
    lowest = max(rect.bottom for rect in rects)
    key = min(_keys(sheet, rects), key=lambda key: max(key.height, lowest))
    labels += key.labels
    sheet.swatches, sheet.rules, sheet.highlights = key.swatches, key.rules, key.highlights
    y = max(key.height, lowest) + 16
    sheet.rules.append(Rect(MARGIN, y, width, 1))
    mark = f"Drawn by nnspec · fingerprint {poster.fingerprint}"
    labels.append(Label(mark, MARGIN + width, y + 10 + NOTE.size, NOTE, "muted", "end"))
    source = f"Source: {poster.source}" if poster.source else ""
    room = width - ceil(measure(mark, NOTE)) - 30
    labels += paragraph(source, NOTE, "muted", MARGIN, y + 10, room)
    sheet.height = bottom_of(labels, y) + MARGIN - 14
    return sheet


def _keys(sheet: Sheet, frames: list[Rect]) -> Iterator[Sheet]:
    """The key under all the panels, and in each corner that the last short ones leave."""
    table, edge = sheet.poster.table, sheet.width - MARGIN
    lowest = max(frame.bottom for frame in frames)
    yield _key(sheet, MARGIN, edge, lowest + 18)
    needed = max(KEY_WIDTH, sum(_column_widths(table)) if table else 0)
    corners = {(frame.right + 28, edge) for frame in frames}
    corners |= {(MARGIN, frame.x - 28) for frame in frames}
    for left, right in sorted(corners):
        above = [frame.bottom for frame in frames if frame.x < right and left < frame.right]
        if right - left >= needed and (top := max(above, default=lowest) + 28) < lowest:
            yield _key(sheet, left, right, top)


def _key(sheet: Sheet, left: int, right: int, top: int) -> Sheet:
    """The variant table, the legend and the remarks alone, on a sheet that ends with them."""
    poster = sheet.poster
    key = Sheet(poster, sheet.width, top)
    if poster.table:
        key.height = _add_table(key, poster.table, left, top)
        beside = left + sum(_column_widths(poster.table)) + 56
        left, top = (beside, top) if right - beside >= KEY_WIDTH else (left, key.height + 24)
    y = _add_legend(key, left, top, right)
    for remark in poster.remarks:
        lines = paragraph(remark, NOTE, "muted", left, y + 6, min(900, right - left))
        key.labels += lines
        y = bottom_of(lines, y)
    key.height = max(key.height, y)
    return key


def _column_widths(table: Table) -> list[int]:
    columns = zip(*table.rows, strict=True)
    return [ceil(max(measure(cleaned(cell), LABEL) for cell in column)) + 24 for column in columns]


def _add_table(sheet: Sheet, table: Table, left: int, top: int) -> int:
    widths = _column_widths(table)
    for number, row in enumerate(table.rows):
        y, x = top + number * ROW, left
        if number == table.current:
            sheet.highlights.append(Rect(x, y + 1, sum(widths), ROW - 1))
        style = LABEL if number in (0, table.current) else TABLE
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            at, anchor = (x + width - 12, "end") if column else (x + 12, "start")
            sheet.labels.append(
                Label(cleaned(cell), at, y + 20, style, "ink" if number else "muted", anchor)
            )
            x += width
        sheet.rules.append(Rect(left, y + ROW, sum(widths), 1))
    return top + ROW * len(table.rows)


def _add_legend(sheet: Sheet, left: int, top: int, right: int) -> int:
    boxes = sheet.poster.boxes
    kinds = {box.kind for box in boxes if box.form == "box"}
    entries = [(kind.legend, f"swatch k-{name}") for name, kind in KINDS.items() if name in kinds]
    if any(box.stacked for box in boxes):
        entries.append(("Several copies", "swatch k-layout stacked"))
    if any(box.shared for box in boxes):
        entries.append(("Shared weights", "swatch k-layout shared"))
    if any(box.optional and box.role == "node" for box in boxes):
        entries.append(("Not in every run", "swatch k-layout optional"))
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
