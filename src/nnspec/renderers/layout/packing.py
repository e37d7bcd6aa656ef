"""Packs panels into shelves, and picks the sheet width that wastes least.

A shelf is a line of stacks, and a stack is a pile of rows of panels. Panels stretch to fill
their places, so that all edges line up. The main parts open the first shelf, in order, and
set its height. Each later shelf takes the first panel that is left, then whichever fit.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from math import log, sqrt
from typing import NamedTuple

from nnspec.renderers.layout.frames import Frame, Option
from nnspec.renderers.layout.geometry import Rect

GAP = 20
LOOKAHEAD = 16  # how many waiting panels a shelf may choose from
FOLD_COST = 0.16  # the share of a panel's area that each fold must save to be worth it
IDEAL_ASPECT = 0.8  # height over width

Choices = list[Option]


def _span(sizes: list[int]) -> int:
    return sum(sizes) + GAP * (len(sizes) - 1)


@dataclass(slots=True)
class Stack:
    rows: list[list[Option]]
    width: int
    height: int
    # Of the last row.
    row_width: int
    row_height: int

    @classmethod
    def of(cls, option: Option) -> Stack:
        return cls([[option]], option.width, option.height, option.width, option.height)

    def add(self, option: Option, most_width: int, most_height: int) -> bool:
        """Puts a panel beside the last one, or else below it."""
        width, height = self.row_width + GAP + option.width, max(self.row_height, option.height)
        if (
            len(self.rows) > 1
            and width <= most_width
            and self.height - self.row_height + height <= most_height
        ):
            self.rows[-1].append(option)
            self.height += height - self.row_height
        elif option.width <= most_width and self.height + GAP + option.height <= most_height:
            self.rows.append([option])
            width, height = option.width, option.height
            self.height += GAP + height
        else:
            return False
        self.width, self.row_width, self.row_height = max(self.width, width), width, height
        return True


@dataclass(slots=True)
class Shelf:
    height: int
    stacks: list[Stack] = field(default_factory=list)
    width: int = -GAP
    filled: float = 0
    mains: int = 0

    def add(self, choices: Choices, limit: int) -> bool:
        """Puts a panel under another if there is room, or else at the end of the shelf."""
        option = next((option for option in choices if option.height <= self.height), None)
        if option is None:
            return False
        spare, main = limit - self.width, option.panel.main
        room = GAP + option.width <= spare
        # A main part goes under another only when the shelf has no room for it.
        stacks = self.stacks
        if main:
            stacks = [] if room else self.stacks[-1:]
        for stack in stacks:
            before = stack.width
            # It may widen the stack, but by less than a stack of its own would cost.
            if stack.add(option, before + min(spare, option.width // 2), self.height):
                self.width += stack.width - before
                break
        else:
            if not room:
                return False
            self.stacks.append(Stack.of(option))
            self.width += GAP + option.width
        self.filled += _area(choices) * (1 - FOLD_COST * min(option.folds, 2))
        self.mains += main
        return True


def _area(choices: Choices) -> int:
    return (choices[0].width + GAP) * (choices[0].height + GAP)


class Packing(NamedTuple):
    cost: float
    width: int
    shelves: list[Shelf]


def pack(panels: list[Choices], least_width: int, extra_height: int) -> Packing:
    """`extra_height` is what the sheet adds above and below the panels."""
    mains = [choices for choices in panels if choices[0].panel.main]
    narrowest = max(least_width, *(choices[0].width for choices in panels))
    ideal = sqrt(sum(map(_area, panels)) / IDEAL_ASPECT)
    widths = {round(ideal * 1.08**step) for step in (range(-4, 7) if len(panels) <= 40 else [0])}
    widths |= {_span([choices[0].width for choices in mains]), 2 * narrowest}
    by_height = [*mains, *sorted(panels[len(mains) :], key=lambda choices: -choices[0].height)]

    def attempt(order: list[Choices], limit: int) -> Packing:
        shelves = _shelves(order, limit)
        width = max(least_width, *(shelf.width for shelf in shelves))
        height = sum(shelf.height + GAP for shelf in shelves)
        waste = log(width * height / sum(shelf.filled for shelf in shelves))
        aspect = abs(log((height + extra_height) / width / IDEAL_ASPECT))
        strays = len(mains) - sum(1 for stack in shelves[0].stacks if stack.rows[0][0].panel.main)
        disorder = 0.25 * strays
        if order is not panels:
            disorder += 0.04
        return Packing(waste + 0.12 * aspect + max(0, aspect - 0.55) + disorder, width, shelves)

    limits = sorted({max(narrowest, width) for width in widths})
    attempts = (attempt(order, limit) for order in (panels, by_height) for limit in limits)
    return min(attempts, key=lambda packing: packing.cost)


def _shelves(panels: list[Choices], limit: int) -> list[Shelf]:
    shelves, waiting = [], list(panels)
    while waiting:
        near = waiting[:LOOKAHEAD]
        heights = {option.height for choices in near for option in choices}
        if not near[0][0].panel.main:
            heights |= {a[0].height + GAP + b[0].height for a, b in pairwise(near[:4])}
        elif len(mains := [choices for choices in near if choices[0].panel.main]) > 1:
            tallest = max(choices[0].height for choices in mains)
            heights = {height for height in heights if height <= 1.25 * tallest}
        lowest = min(option.height for option in near[0] if option.width <= limit)
        tries = [_fill(near, height, limit) for height in sorted(heights) if height >= lowest]
        shelf, taken = max(tries, key=lambda found: _merit(found[0], len(found[1]) == len(waiting)))
        shelves.append(shelf)
        waiting = [choices for number, choices in enumerate(waiting) if number not in taken]
    return shelves


def _fill(panels: list[Choices], height: int, limit: int) -> tuple[Shelf, set[int]]:
    shelf, taken = Shelf(height), set()
    for number, choices in enumerate(panels):
        if shelf.add(choices, limit):
            taken.add(number)
        elif number == 0 or choices[0].panel.main:
            break  # nothing may come before a main part
    shelf.height = max((stack.height for stack in shelf.stacks), default=height)
    return shelf, taken


def _merit(shelf: Shelf, finishes: bool) -> tuple[int, float]:
    return shelf.mains, shelf.filled / (shelf.height + GAP) * (1.15 if finishes else 1)


def _places(start: int, sizes: list[int], total: int) -> list[tuple[int, int]]:
    """Where each of `sizes` starts and how large it is, grown evenly to fill `total`."""
    spare, places = total - _span(sizes), []
    for number, size in enumerate(sizes):
        places.append((start, size + (spare + number) // len(sizes)))
        start += places[-1][1] + GAP
    return places


def frames_of(shelves: list[Shelf], left: int, top: int, width: int) -> list[Frame]:
    frames = []
    for shelf in shelves:
        columns = _places(left, [stack.width for stack in shelf.stacks], width)
        for stack, (stack_x, stack_width) in zip(shelf.stacks, columns, strict=True):
            heights = [max(option.height for option in row) for row in stack.rows]
            for row, (y, height) in zip(
                stack.rows, _places(top, heights, shelf.height), strict=True
            ):
                cells = _places(stack_x, [option.width for option in row], stack_width)
                frames += [
                    o.placed(Rect(x, y, w, height)) for o, (x, w) in zip(row, cells, strict=True)
                ]
        top += shelf.height + GAP
    return frames
