"""A panel's possible sizes, and its geometry once the sheet has given it a place."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, sqrt
from typing import NamedTuple

from nnspec.renderers.layout.folding import folded, without_bundles
from nnspec.renderers.layout.geometry import Diagram, Face, Label, Rect
from nnspec.renderers.layout.ladder import draw_ladder, find_ladder
from nnspec.renderers.layout.lettering import wire_labels
from nnspec.renderers.layout.routing import layered
from nnspec.renderers.layout.sizing import faces
from nnspec.renderers.poster.content import Box, Panel, Section, Table
from nnspec.renderers.typography import NOTE, PANEL_TITLE, SECTION_TITLE, TAG, Style, measure, wrap

PADDING = 22
SECTION_GAP = 26
LOOSEST = 26  # the most that rows move apart to fill a tall frame
STRETCH, SLACK = 1.25, 50  # a frame grows round its content by this factor and these pixels
TABLE_ROW = 19
FOLD_GAIN = 0.8  # a fold leaves no more than this of the height
FOLD_HEIGHT = 420  # no column of a folded diagram is much shorter than this


class Frame(NamedTuple):
    panel: Panel
    rect: Rect
    diagram: Diagram  # its labels include the panel's title and notes


def paragraph(text: str, style: Style, role: str, x: int, top: int, width: int) -> list[Label]:
    lines = enumerate(wrap(text, style, width))
    return [Label(line, x, top + style.size + n * style.leading, style, role) for n, line in lines]


def bottom_of(labels: list[Label], otherwise: int) -> int:
    return labels[-1].y + labels[-1].style.leading - labels[-1].style.size if labels else otherwise


@dataclass(eq=False)
class Option:
    """One way to draw a panel, at its smallest."""

    panel: Panel
    diagrams: list[Diagram]
    folds: int = 0

    def __post_init__(self) -> None:
        panel, self.bounds = self.panel, [diagram.bounds() for diagram in self.diagrams]
        texts = [measure(panel.title, PANEL_TITLE), measure(panel.subtitle, NOTE)]
        texts += [measure(note, NOTE) * 0.4 for note in panel.notes]
        self.table = _table(panel.table) if panel.table else Diagram()
        widths = [rect.width for rect in (*self.bounds, *self.table.bands)]
        self.width = ceil(max(min(max(texts), 380), *widths)) + 2 * PADDING
        self.height = 0
        head, notes = self._heading(0, 0, self.width), self._notes(0, 0, self.width)
        titles = [self._section_title(section, 0, 0, self.width) for section in panel.sections]
        body = sum(
            b.height + bottom_of(t, -8) + 8 for b, t in zip(self.bounds, titles, strict=True)
        )
        body += SECTION_GAP * (len(self.bounds) - 1)
        if self.table.labels:
            body += SECTION_GAP + bottom_of(self.table.labels, 0)
        self.height = bottom_of(head, 0) + 18 + body + bottom_of(notes, -18) + 18 + PADDING
        # The largest frame that does not look hollow.
        rows = sum(len(diagram.cuts) + 1 for diagram in self.diagrams if diagram.cuts)
        self.widest = round(STRETCH * self.width) + SLACK
        self.tallest = max(round(STRETCH * self.height), self.height + LOOSEST * rows) + SLACK
        self.leads = panel.main and not panel.training_only  # it belongs in the top row

    def _heading(self, x: int, y: int, width: int) -> list[Label]:
        x, y, width = x + PADDING, y + PADDING - 6, width - 2 * PADDING
        title = paragraph(self.panel.title, PANEL_TITLE, "ink", x, y, width)
        return title + paragraph(
            self.panel.subtitle, NOTE, "muted", x, bottom_of(title, y) + 1, width
        )

    def _section_title(self, section: Section, x: int, y: int, width: int) -> list[Label]:
        return paragraph(section.title, SECTION_TITLE, "muted", x + PADDING, y, width - 2 * PADDING)

    def _notes(self, x: int, y: int, width: int) -> list[Label]:
        labels: list[Label] = []
        for note in self.panel.notes:
            top = bottom_of(labels, y - 4) + 4
            labels += paragraph(note, NOTE, "muted", x + PADDING, top, width - 2 * PADDING)
        return labels

    def placed(self, rect: Rect) -> Frame:
        """In a frame at least as large as it needs. Notes stay at the foot."""
        whole = Diagram(labels=self._heading(rect.x, rect.y, rect.width))
        y = bottom_of(whole.labels, rect.y) + 18
        spare = (rect.height - self.height) // len(self.diagrams) if len(self.diagrams) > 1 else 0
        for section, diagram, bounds in zip(
            self.panel.sections, self.diagrams, self.bounds, strict=True
        ):
            title = self._section_title(section, rect.x, y + spare // 3, rect.width)
            y = bottom_of(title, y + spare // 3 - 8) + 8
            whole.labels += title
            x = rect.x + (rect.width - bounds.width) // 2
            if diagram.cuts and len(self.diagrams) == 1:
                extra = min(LOOSEST, (rect.height - self.height) // (len(diagram.cuts) + 1))
                diagram = diagram.loosened(extra)
                bounds = diagram.bounds()
            diagram = diagram.moved(x - bounds.x, y - bounds.y)
            whole.extend(diagram)
            whole.labels += wire_labels(section.wire_names, diagram, rect)
            y += bounds.height + SECTION_GAP + spare - spare // 3
        for heading in self.table.bands:
            whole.extend(self.table.moved(rect.x + (rect.width - heading.width) // 2, y))
        top = rect.bottom - PADDING + 4 - bottom_of(self._notes(0, 0, rect.width), 0)
        whole.labels += self._notes(rect.x, top, rect.width)
        return Frame(self.panel, rect, whole)


def _table(table: Table) -> Diagram:
    """Columns of numbers, under a band that holds their headings."""
    drawn, right = Diagram(), 0
    for column in zip(*table.rows, strict=True):
        right += ceil(max(measure(cell, TAG) for cell in column)) + 16
        for row, cell in enumerate(column):
            y = TABLE_ROW * row + (18 if row else 15)
            drawn.labels.append(Label(cell, right - 6, y, NOTE if row else TAG, "ink", "end"))
    drawn.bands.append(Rect(0, 0, right + 4, TABLE_ROW + 2))
    return drawn


def options_for(panel: Panel) -> list[Option]:
    """The panel as it is, and then folded into more and more columns."""
    sized = faces(panel.sections)
    diagrams = [_diagram(part, {box: sized[box] for box in part.boxes}) for part in panel.sections]
    found = [Option(panel, diagrams)]
    if len(diagrams) == 1 and (whole := without_bundles(diagrams[0])).cuts:
        size = found[0].bounds[0]
        square = ceil(sqrt(size.height / (size.width + 60)))
        counts = sorted({*range(max(2, square - 1), square + 2), 2, square * 4 // 3})
        for columns in (
            n for n in counts if 1 < n <= size.height / FOLD_HEIGHT and square <= 3 * n
        ):
            option = Option(panel, [folded(whole, columns)], columns - 1)
            if option.height < FOLD_GAIN * found[0].height:
                found.append(option)
    return found


def _diagram(section: Section, sized: dict[Box, Face]) -> Diagram:
    if not section.flow and (ladder := find_ladder(section)):
        return draw_ladder(ladder, section, sized)
    return layered(section, sized, sideways=section.flow == "right")
