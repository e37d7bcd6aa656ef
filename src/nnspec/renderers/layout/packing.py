"""Packs the panels, and picks the sheet that wastes least and keeps each near its caller.

The main parts open the top row, in order. Then the highest gap takes the first waiting panel that
fits it, again and again. Frames then grow a little into the room that is left, so that their edges
line up, but never so far that they look hollow.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import inf, log, sqrt
from typing import NamedTuple

from nnspec.renderers.layout.frames import Frame, Option
from nnspec.renderers.layout.geometry import Rect
from nnspec.renderers.poster.content import Panel

GAP = 16
SNAP = 70  # a gap that starts this little above its neighbour starts level with it instead
FOLD_COST = 0.16  # the share of a panel's area that each fold must save to be worth it
STRAY_COST = 0.25  # for each main part that is not in the top row
DISORDER_COST = 0.03  # for panels that are not in reading order
SCATTER_COST = 0.5  # for panels that are, on average, a whole sheet from their callers
FEW = 12  # panels, among which none is hard to find
MOST_TO_SHUFFLE, SHUFFLED = 40, 4  # panels, and the best plans of which to try other orders
IDEAL_ASPECT = 0.8  # height over width

Choices = list[Option]
Places = dict[Option, Rect]
Callers = dict[Panel, Panel]  # the first that has a box for each panel's block


class Packing(NamedTuple):
    cost: float
    width: int
    places: Places


class Margins(NamedTuple):
    """What the sheet adds to the panels."""

    least_width: int
    height: int
    # The key's, which go under the panels, or more narrowly into a corner.
    key_height: int
    corner: tuple[int, int]


class Plan(NamedTuple):
    mains: list[Option]
    others: list[Option]  # in the order in which gaps are offered to them
    limit: int  # of the width
    cost: float  # of its folds and its order


def pack(panels: list[Choices], margins: Margins) -> Packing:
    callers = _callers([choices[0].panel for choices in panels]) if len(panels) > FEW else {}

    def attempt(plan: Plan) -> tuple[Packing, Plan]:
        places = _skyline(plan.mains, plan.others, plan.limit)
        return _judged(places, margins, plan.cost + SCATTER_COST * _scatter(places, callers)), plan

    def cost(tried: tuple[Packing, Plan]) -> float:
        return tried[0].cost

    tried = sorted(map(attempt, _plans(panels, margins.least_width, callers)), key=cost)
    if len(panels) <= MOST_TO_SHUFFLE:  # a greedy packing often gains by one panel's going first
        for _, plan in tried[:SHUFFLED]:
            for first in plan.others[1:]:
                others = [first, *(option for option in plan.others if option is not first)]
                tried.append(attempt(plan._replace(others=others, cost=plan.cost + 0.01)))
    return min(tried, key=cost)[0]


def _callers(panels: list[Panel]) -> Callers:
    named, found = {panel.name: panel for panel in panels if not panel.main}, Callers()
    for panel in panels:
        for name in (name for box in panel.boxes for name in box.defined_in if name in named):
            found.setdefault(named.pop(name), panel)
        named.pop(panel.name, None)  # so that no two are each other's caller
    return found


def _scatter(places: Places, callers: Callers) -> float:
    """How far panels are from their callers, as a share of the sheet. Above counts twice."""
    rects = {option.panel: rect for option, rect in places.items()}
    total = 0
    for panel, caller in callers.items():
        own, other = rects[panel], rects[caller]
        total += max(0, own.x - other.right, other.x - own.right)
        total += max(0, own.y - other.bottom, 2 * (other.y - own.y))
    side = sqrt(sum(rect.width * rect.height for rect in rects.values()))
    return total / side / (len(callers) or 1)


def _by_branch(options: list[Option], callers: Callers) -> list[Option]:
    """Each panel is followed by all that it calls."""
    places = {option.panel: place for place, option in enumerate(options)}

    def path(panel: Panel) -> list[int]:
        return [*(path(callers[panel]) if panel in callers else ()), places[panel]]

    return sorted(options, key=lambda option: path(option.panel))


def _plans(panels: list[Choices], least_width: int, callers: Callers) -> Iterator[Plan]:
    area = sum(_area(choices[0]) for choices in panels)
    ideal = sqrt(area / IDEAL_ASPECT)
    steps = range(-6, 6) if len(panels) <= MOST_TO_SHUFFLE else range(-1, 2)
    for options in _foldings(panels, ideal * IDEAL_ASPECT):
        mains = [option for option in options if option.panel.main]
        others = options[len(mains) :]
        least = max(least_width, *(option.width for option in options))
        row = sum(option.width + GAP for option in mains if option.leads) - GAP
        widths = {row, *(round(ideal * 1.07**step) for step in steps)}
        folds = sum(_area(option) * FOLD_COST * min(option.folds, 2) for option in options) / area
        tallest = sorted(others, key=lambda option: -option.height)
        widest = sorted(others, key=lambda option: -option.width)
        branches = [option for option in _by_branch(options, callers) if option in others]
        # A top row that nearly fits is not worth breaking.
        for limit in sorted({max(least, row if x < row < 1.2 * x else x) for x in widths}):
            yield Plan(mains, others, limit, folds)
            if branches != others:
                yield Plan(mains, branches, limit, folds)
            yield Plan(mains, tallest, limit, folds + DISORDER_COST)
            yield Plan(mains, widest, limit, folds + DISORDER_COST)


def _area(option: Option) -> int:
    return (option.width + GAP) * (option.height + GAP)


def _foldings(panels: list[Choices], height: float) -> Iterator[list[Option]]:
    """The panels, folded as little as keeps them under each of a few heights."""
    found: dict[tuple[Option, ...], None] = {}
    for most in (inf, 1.4 * height, height, 0.7 * height, 0.5 * height):
        fitting = (next((o for o in each if o.height <= most), each[-1]) for each in panels)
        found[tuple(fitting)] = None
    return map(list, found)


def _skyline(mains: list[Option], others: list[Option], limit: int) -> Places:
    places: Places = {}
    # The lower edge of what is placed, as the left end and the depth of each level stretch.
    lefts, depths = [0], [0]
    waiting, end = [*mains, *others], limit + GAP
    while waiting:
        at = depths.index(min(depths))
        x, y = lefts[at], depths[at]
        right = lefts[at + 1] if at + 1 < len(lefts) else end
        beside = min(depths[max(at - 1, 0) : at] + depths[at + 1 : at + 2], default=inf)
        option = None
        if beside - y > SNAP:
            for other in waiting:
                if other.width + GAP <= right - x:
                    option = other
                    break
                if other.leads:
                    break  # nothing may come before a main part
        if option is None:  # the gap stays empty, down to its nearer neighbour
            depths[at] = int(beside)
        else:
            waiting.remove(option)
            places[option] = Rect(x, y, option.width, option.height)
            depths[at] = y + option.height + GAP
            if x + option.width + GAP < right:
                lefts.insert(at + 1, x + option.width + GAP)
                depths.insert(at + 1, y)
        for step in (at + 1, at):
            if 0 < step < len(depths) and depths[step] == depths[step - 1]:
                del lefts[step], depths[step]
    return places


def _judged(places: Places, margins: Margins, cost: float) -> Packing:
    rects = places.values()
    width = max(margins.least_width, *(x + across for x, _, across, _ in rects))
    bottom = max(y + down for _, y, _, down in rects)
    reach = margins.corner[0]
    corner = min(
        max((y + down for x, y, across, down in rects if x + across > width - reach), default=0),
        max(y + down for x, y, _, down in rects if x < reach),
    )
    height = min(bottom + margins.key_height, max(bottom, corner + margins.corner[1]))
    height += margins.height
    aspect = abs(log(height / width / IDEAL_ASPECT))
    strays = sum(1 for option, rect in places.items() if rect.y and option.leads)
    cost += log(width * height) + 0.12 * aspect + max(0, aspect - 0.7) + STRAY_COST * strays
    return Packing(cost, width, places)


def frames_of(places: Places, left: int, top: int, width: int) -> list[Frame]:
    grown = _widened(_deepened(places), width)
    return [option.placed(rect.moved(left, top)) for option, rect in grown.items()]


def _deepened(places: Places) -> Places:
    """Each frame reaches the next one down, or else the foot of one beside it, if it can."""
    feet = {rect.bottom for rect in places.values()} | {rect.y - GAP for rect in places.values()}
    grown = {}
    for option, rect in places.items():
        below = [
            other.y - GAP
            for other in places.values()
            if other.y > rect.y and other.x < rect.right + GAP and rect.x < other.right + GAP
        ]
        floor = min(below, default=max(feet))
        most = floor if floor <= rect.y + option.tallest + SNAP // 2 else rect.y + option.tallest
        grown[option] = rect._replace(height=max(y for y in feet if y <= most) - rect.y)
    return grown


def _widened(places: Places, width: int) -> Places:
    """The frames that stand side by side share the room to their right, by their widths."""
    options = sorted(places, key=lambda option: places[option].x)

    def level(a: Option, b: Option) -> bool:
        return places[a].y < places[b].bottom + GAP and places[b].y < places[a].bottom + GAP

    after = {a: [b for b in options[n + 1 :] if level(a, b)] for n, a in enumerate(options)}
    spans: dict[Option, int] = {}  # from its left edge to the last right edge that it pushes
    for option in reversed(options):
        spans[option] = option.width + max((GAP + spans[b] for b in after[option]), default=0)
    lefts, widths = dict.fromkeys(options, 0), {}
    for option in options:
        share = (width - lefts[option]) * option.width // spans[option]
        widths[option] = min(share, option.widest)
        for other in after[option]:
            lefts[other] = max(lefts[other], lefts[option] + widths[option] + GAP)
    grown = {}
    for option in options:
        room = min((lefts[other] - GAP for other in after[option]), default=width) - lefts[option]
        across = room if room <= option.widest else widths[option]
        grown[option] = places[option]._replace(x=lefts[option], width=across)
    return grown
