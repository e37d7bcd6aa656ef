"""The fullest figure that fits its paper. Nothing is ever scaled."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import floor
from typing import NamedTuple

from nnspec.compiler.graph.checked import Graph, Model
from nnspec.compiler.graph.difference import Difference
from nnspec.core.diagnostics import RenderError
from nnspec.renderers.figure.content import Subject, add_shapes, content_of
from nnspec.renderers.figure.detail import (
    FULL,
    LEVELS,
    MEDIUM,
    NARROW,
    NO_SHAPES,
    PLAIN,
    WIDE,
    WRAPS,
    Detail,
)
from nnspec.renderers.figure.grid import Grid, add_widths
from nnspec.renderers.figure.insets import MOST_INSETS, Inset, Insets, best_place, footprint
from nnspec.renderers.figure.opening import Policy
from nnspec.renderers.figure.paper import (
    DEFAULT_WIDTH,
    INCH,
    LETTERING,
    MARGIN,
    UNITS_PER_POINT,
    Paper,
)
from nnspec.renderers.figure.pyramid import find_pyramid
from nnspec.renderers.figure.stack import least_height, stacks
from nnspec.renderers.figure.strip import strips
from nnspec.renderers.layout.frames import Frame
from nnspec.renderers.layout.geometry import Diagram, Rect
from nnspec.renderers.layout.sheet import Sheet
from nnspec.renderers.poster.content import Panel, Poster, Section
from nnspec.renderers.poster.selecting import Selection
from nnspec.renderers.poster.views import block_named, title_of

NONE = "none"  # opens nothing but the main parts
# Without a limit, these are worth a figure that is so much taller than the goal.
PYRAMID_SLACK, SHAPES_SLACK, FIRST_INSET = 2 * INCH, INCH, INCH
HOPELESS = 1.5  # times the room: no loss of detail narrows a pyramid so much
CROWD = 300  # boxes: no page holds so many, however narrow they are


class Drawing(NamedTuple):
    section: Section
    diagram: Diagram
    rect: Rect  # its place in the figure


class Attempt(NamedTuple):
    section: Section
    diagram: Diagram
    detail: Detail
    slack: int = 0  # by which it may pass a goal that is no limit
    across: bool = False  # insets go under it, and never beside it


def figure_of(
    model: Model,
    width: str | None,
    opened: tuple[str, ...],
    highlight: tuple[str, ...],
    hide: tuple[str, ...],
    panel: str | None = None,
    difference: Difference | None = None,
) -> Sheet:
    paper = Paper.parse(width or DEFAULT_WIDTH)
    asked = Selection([model], [name for name in opened if name != NONE], "open")
    policy = Policy(model, asked if opened else None)
    highlighted, hidden = (
        Selection([model], highlight, "highlight"),
        Selection([model], hide, "hide"),
    )
    graph = model.graph if panel is None else block_named(model, panel)[0]
    fitter = _Fitter(Subject(policy, highlighted, hidden, difference), graph)
    drawings = fitter.fit(paper)
    if not drawings:
        size = width or DEFAULT_WIDTH
        raise RenderError(f"the figure of {model.name} does not fit {size}; {fitter.advice(paper)}")
    return _sheet(model, drawings, paper)


class _Fitter:
    def __init__(self, subject: Subject, graph: Graph) -> None:
        self.subject, self.graph, self.insets = subject, graph, Insets(subject)
        model = subject.policy.model
        self.name = model.spec.name if graph is model.graph else graph.name

    def fit(self, paper: Paper) -> list[Drawing]:
        """The first attempt that meets the goal. If that is no limit, then the first that comes
        near it, or else the shortest."""
        tall: list[tuple[int, Attempt]] = []
        for attempt in self.attempts(paper):
            if drawings := self.with_insets(attempt, paper, optional=False):
                height = _extent(drawings).height
                if height <= paper.goal + (attempt.slack if paper.limit is None else 0):
                    return self.with_insets(attempt, paper, optional=True)
                tall.append((height, attempt))
        if paper.limit is not None or not tall:
            return []
        least = min(height for height, _ in tall)
        attempt = next(attempt for height, attempt in tall if height <= 1.25 * least)
        return self.with_insets(attempt, paper, optional=False)

    def attempts(self, paper: Paper) -> Iterator[Attempt]:
        """Those that are narrow enough, from the fullest down."""
        yield from self.pyramids(paper)
        policy = self.subject.policy
        placings = (True, False) if policy.asked and policy.asked.calls else (True,)
        tried = set()
        for in_place, detail in product(placings, LEVELS):
            opens = partial(policy.in_stack, detail, in_place)
            content = content_of(self.subject, self.graph, self.name, detail, opens)
            section = content.section
            if not section.boxes and detail is FULL:
                raise RenderError("everything is hidden, so there is nothing to draw")
            if len(section.boxes) > CROWD and paper.limit is None and detail is not LEVELS[-1]:
                continue  # the barest level is the shortest, and none would meet the goal
            if detail.shapes:
                add_shapes(content)
            # A level may find nothing to drop.
            drawn = tuple((box.id, box.facts, len(box.groups)) for box in section.boxes)
            if drawn and drawn not in tried:
                tried.add(drawn)
                yield from self.flows(section, detail, paper)

    def pyramids(self, paper: Paper) -> Iterator[Attempt]:
        policy = self.subject.policy
        for detail in (FULL, PLAIN, NO_SHAPES) if len(policy.sizes) > 1 else ():
            content = content_of(
                self.subject, self.graph, self.name, detail, policy.in_pyramid, True
            )
            if not (pyramid := find_pyramid(content, policy)):
                return
            if detail.shapes:
                add_widths(pyramid, content.values)
            for grid in (Grid(pyramid, widest) for widest in WRAPS):
                if grid.width <= paper.room and (diagram := grid.draw(paper.room)):
                    yield Attempt(pyramid.section, diagram, detail, PYRAMID_SLACK)
            if grid.width > HOPELESS * paper.room:
                return

    def flows(self, section: Section, detail: Detail, paper: Paper) -> Iterator[Attempt]:
        for diagram in strips(section) if paper.is_wide else ():
            if diagram.bounds().width <= paper.room:
                yield Attempt(section, diagram, detail, across=True)
        # Frames leave a column no room for a fold, so its height is known without a layout.
        framed = not paper.is_wide and any(box.groups for box in section.boxes)
        if framed and detail.parts and least_height(section) > paper.goal:
            return
        slack = SHAPES_SLACK if detail.shapes and paper.is_wide else 0
        for widest in (WIDE, MEDIUM, NARROW):
            fitted = False
            for diagram in stacks(section, widest, paper.room):
                yield Attempt(section, diagram, detail, slack)
                if framed:  # narrower boxes would only be taller
                    return
                fitted = True
            if fitted and len(section.boxes) > CROWD:
                return

    def with_insets(self, attempt: Attempt, paper: Paper, optional: bool) -> list[Drawing]:
        """With those that were asked for, and if `optional`, with others that there is room for.

        Empty if one that was asked for is too wide.
        """
        bounds = attempt.diagram.bounds()
        drawings = [Drawing(attempt.section, attempt.diagram, bounds.moved(-bounds.x, -bounds.y))]
        if not (optional or self.subject.policy.asked):
            return drawings
        for drawing in drawings:  # each inset's own closed blocks get their turn too
            wanted = self.insets.wanted(drawing.section, [other.section for other in drawings])
            for inset in wanted:
                slight = inset.steps < 3 and inset is not wanted[0]
                if not inset.required and (slight or len(drawings) > MOST_INSETS):
                    continue
                best = self.placed(inset, attempt, drawings, paper)
                most = paper.goal
                # A block of a block is not worth a tall figure, unless it is the point of it.
                if drawing is not drawings[0] and not self.subject.has_focus:
                    most = max(_extent(drawings).height, most * 2 // 3)
                if paper.limit is None and (len(drawings) == 1 or self.subject.has_focus):
                    most += FIRST_INSET
                if best and (inset.required or best.rect.bottom <= most):
                    drawings.append(best)
                elif inset.required:
                    return []
        return drawings

    def placed(
        self, inset: Inset, attempt: Attempt, drawings: list[Drawing], paper: Paper
    ) -> Drawing | None:
        """The drawing of it that adds least to the figure's height."""
        name = inset.graph.name
        if any(drawing.section.id == name for drawing in drawings):
            name += f"-{len(drawings) + 1}"
        section = self.insets.section(inset, name, attempt.detail)
        taken = [*footprint(drawings[0].diagram), *(drawing.rect for drawing in drawings[1:])]
        if attempt.across:
            taken.append(drawings[0].rect._replace(width=paper.room))
        height = _extent(drawings).height
        best = None
        for diagram in self.insets.drawings(inset, section, paper.room) if section.boxes else ():
            place = best_place(taken, diagram.bounds(), paper.room)
            if place and (best is None or place.bottom < best.rect.bottom):
                best = Drawing(section, diagram, place)
                if place.bottom <= height:
                    break
        return best

    def advice(self, paper: Paper) -> str:
        """A size that has been tried, and works."""
        for limit in dict.fromkeys([paper.limit, None]):
            room = max(paper.room, 100)
            for _ in range(12):
                trial = Paper((room + 2 * MARGIN) / UNITS_PER_POINT, limit, paper.unit)
                if drawings := self.fit(trial):
                    size = _extent(drawings)
                    width = paper.length(max(size.width, paper.room) if limit is None else room)
                    if limit == paper.limit:
                        return f"a width of {width} would do"
                    return f"{width}x{paper.length(size.height)} would do"
                room = room * 5 // 4
        return "hide some of its nodes, or open fewer"


def _extent(drawings: list[Drawing]) -> Rect:
    rects = [drawing.rect for drawing in drawings]
    return Rect(0, 0, max(rect.right for rect in rects), max(rect.bottom for rect in rects))


def _sheet(model: Model, drawings: list[Drawing], paper: Paper) -> Sheet:
    """Each shelf of drawings is centred on the paper."""
    panel = Panel(drawings[0].section.id, "", [drawing.section for drawing in drawings], main=True)
    poster = Poster(title_of(model), model.graph.prose.doc or "", [panel], bare=True)
    width, height = floor(paper.points * UNITS_PER_POINT), _extent(drawings).height + 2 * MARGIN
    whole = Diagram()
    shelves: list[list[Drawing]] = []
    for drawing in sorted(drawings, key=lambda drawing: drawing.rect.y):
        if not shelves or drawing.rect.y >= _extent(shelves[-1]).height:
            shelves.append([])
        shelves[-1].append(drawing)
    for shelf in shelves:
        left = (width - _extent(shelf).width) // 2
        for _, diagram, place in shelf:
            bounds = diagram.bounds()
            whole.extend(diagram.moved(place.x + left - bounds.x, place.y + MARGIN - bounds.y))
    frame = Frame(panel, Rect(0, 0, width, height), whole)
    return Sheet(poster, width, height, [frame], lettering=LETTERING, points=paper.points)
