"""Packs panels into shelves, and picks the sheet width that wastes least.

A shelf is a row of stacks, and its panels stretch to fill it, so that all edges line up.
The main parts open the first shelf, in order. The rest keep their order as far as they can:
each shelf takes the first panel that is left, then whichever later ones fit.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from math import log, sqrt

from nnspec.renderers.layout.frames import Frame, Option
from nnspec.renderers.layout.geometry import Rect

GAP = 20
LOOKAHEAD = 16  # how many waiting panels a shelf may choose from
FOLD_COST = 0.16  # the share of a panel's area that each fold must save to be worth it
IDEAL_ASPECT = 0.75  # height over width

Choices = list[Option]


@dataclass
class Shelf:
    height: int
    stacks: list[list[Option]] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)
    heights: list[int] = field(default_factory=list)
    filled: float = 0

    @property
    def width(self) -> int:
        return sum(self.widths) + GAP * (len(self.widths) - 1)

    def add(self, choices: Choices, limit: int) -> bool:
        """Puts a panel under one that is about as wide, or else at the end of the row."""
        option = next((option for option in choices if option.height <= self.height), None)
        if option is None:
            return False
        spare = limit - self.width
        for number, width in enumerate(self.widths):
            fits = self.heights[number] + GAP + option.height <= self.height
            alike = 0.55 * width <= option.width <= min(1.4 * width, width + spare)
            # A main part goes under another only when the row has no room for it.
            in_order = number == len(self.widths) - 1 and GAP + option.width > spare
            if fits and alike and (in_order or not option.panel.main):
                self.stacks[number].append(option)
                self.widths[number] = max(width, option.width)
                self.heights[number] += GAP + option.height
                break
        else:
            if GAP + option.width > spare:
                return False
            self.stacks.append([option])
            self.widths.append(option.width)
            self.heights.append(option.height)
        self.filled += _area(choices) * (1 - FOLD_COST * min(option.folds, 2))
        return True


def _area(choices: Choices) -> int:
    return (choices[0].width + GAP) * (choices[0].height + GAP)


def pack(panels: list[Choices], least_width: int, extra_height: int) -> tuple[int, list[Shelf]]:
    """The width and the shelves. `extra_height` is what the sheet adds above and below."""
    area = sum(map(_area, panels))
    narrowest = max(least_width, *(choices[0].width for choices in panels))
    ideal = sqrt(area / IDEAL_ASPECT)
    steps = range(-6, 9) if len(panels) <= 40 else [0]
    widths = sorted({max(narrowest, round(ideal * 1.07**step)) for step in steps} | {2 * narrowest})

    def attempt(limit: int) -> tuple[float, int, list[Shelf]]:
        shelves = _shelves(panels, limit)
        width = max(least_width, *(shelf.width for shelf in shelves))
        height = sum(shelf.height + GAP for shelf in shelves)
        waste = log(width * height / sum(shelf.filled for shelf in shelves))
        aspect = abs(log((height + extra_height) / width / IDEAL_ASPECT))
        mains = sum(choices[0].panel.main for choices in panels)
        strays = mains - sum(stack[0].panel.main for stack in shelves[0].stacks)
        return waste + 0.12 * aspect + max(0, aspect - 0.55) + 0.25 * strays, width, shelves

    _, width, shelves = min(map(attempt, widths), key=lambda found: found[0])
    return width, shelves


def _shelves(panels: list[Choices], limit: int) -> list[Shelf]:
    shelves, waiting = [], list(panels)
    while waiting:
        near = waiting[:LOOKAHEAD]
        heights = {option.height for choices in near for option in choices}
        heights |= {
            a[0].height + GAP + b[0].height for a, b in zip(near[:3], near[1:], strict=False)
        }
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
    shelf.height = max(shelf.heights, default=height)
    return shelf, taken


def _merit(shelf: Shelf, finishes: bool) -> tuple[int, float]:
    mains = sum(option.panel.main for stack in shelf.stacks for option in stack)
    return mains, shelf.filled / (shelf.height + GAP) * (1.15 if finishes else 1)


def _shares(sizes: list[int], total: int) -> list[int]:
    """`sizes`, grown evenly until they and the gaps between them make `total`."""
    spare, count = total - sum(sizes) - GAP * (len(sizes) - 1), len(sizes)
    return [size + (spare + number) // count for number, size in enumerate(sizes)]


def frames_of(shelves: list[Shelf], left: int, top: int, width: int) -> list[Frame]:
    frames = []
    for shelf in shelves:
        x = left
        for stack, stack_width in zip(shelf.stacks, _shares(shelf.widths, width), strict=True):
            y = top
            for option, height in zip(
                stack, _shares([o.height for o in stack], shelf.height), strict=True
            ):
                frames.append(option.placed(Rect(x, y, stack_width, height)))
                y += height + GAP
            x += stack_width + GAP
        top += shelf.height + GAP
    return frames
