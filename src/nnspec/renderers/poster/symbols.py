"""Letters for the sizes that differ between a block's calls, where lists would be ranges.

A size is a formula of the letters so far, such as `4C` or `H/2`, if that holds for every call.
Otherwise it gets a letter of its own, and a column in the panel's table of calls.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from math import prod

from nnspec.core.fitting import exact_offset, exact_ratio
from nnspec.core.tensors import Shape, show_shape
from nnspec.renderers.poster.content import Table
from nnspec.renderers.poster.listing import NUMBER, Images, Lister
from nnspec.renderers.typography import cleaned

Column = tuple[int, ...]  # one number, in each call

MOST_LETTERS = 8
MOST_ROWS = 12
QUARTER = 0.25  # of a map, whose sides are halved
# The letters for each kind of size, in order of use.
WIDTHS, HEIGHTS, ACROSS, COUNTS, SETTINGS = "CDEFG", "HPU", "WQV", "NLT", "ABRSKJ"
GROUPS = "MTL"  # of tokens, as windows are
HEADS = "heads"


class Symbols(Lister):
    def __init__(self, images: Images, calls: int, heads: Column = ()) -> None:
        super().__init__(images)
        self.heads, self.sides = heads, {shape[-2:] for shape in images}
        self.calls = calls
        self.columns: dict[str, Column] = {}
        self.written: dict[Shape, set[str]] = {}
        self.lister = Lister(images)

    def plain(self) -> Lister:
        return self.lister

    def text(self, texts: Iterable[str], ascending: bool = True) -> str:
        each = list(map(cleaned, texts))
        if len(each) != self.calls or len({NUMBER.sub("0", text) for text in each}) > 1:
            return self.lister.text(each, ascending)
        columns = list(zip(*map(NUMBER.findall, each), strict=True))
        if not all(len(set(texts)) == 1 or "".join(texts).isdigit() for texts in columns):
            return self.lister.text(each)
        written: list[str] = []
        for numbers in columns:
            if len(set(numbers)) == 1:
                written.append(numbers[0])
                continue
            column = tuple(map(int, numbers))
            letters = WIDTHS if min(column) >= 8 else SETTINGS
            # A choice of two, such as `shift=0 / 3`, reads well, and would double the table's rows.
            choice = letters == SETTINGS and len(set(column)) == 2
            if choice and column not in self.columns.values():
                return self.lister.text(each)
            if not (symbol := self.symbol(column, letters, written)):
                return self.lister.text(each)
            written.append(symbol)
        text = NUMBER.sub(lambda _: written.pop(0), each[0])
        return self.lister.text(each) if text.count(HEADS) > 1 else text

    def shape(self, shapes: Sequence[Shape]) -> str:
        texts = set.intersection(*(self.written.get(shape, set()) for shape in shapes))
        if len(shapes) != self.calls and len(set(shapes)) > 1 and len(texts) == 1:
            return texts.pop()  # for a step that only some calls have
        if len(shapes) != self.calls or len(set(shapes)) == 1 or not all(shapes):
            return self.lister.shape(shapes)
        if len({len(shape) for shape in shapes}) > 1:
            return self.broadcast(shapes)
        axes = [tuple(map(int, sizes)) for sizes in zip(*shapes, strict=True)]
        written: list[str] = []
        for size, column, letters in zip(
            shapes[0], axes, self.letters_for(shapes, axes), strict=True
        ):
            if len(set(column)) == 1:
                written.append(show_shape((size,)))
            elif symbol := self.symbol(column, letters, written):
                written.append(symbol)
            else:
                return self.lister.shape(shapes)
        for shape in shapes:
            self.written.setdefault(shape, set()).add(" × ".join(written))
        return " × ".join(written)

    def broadcast(self, shapes: Sequence[Shape]) -> str:
        """Shapes of several ranks, as a mask has, which line up at their last axes."""
        shortest = min(map(len, shapes))
        last = self.shape([shape[-shortest:] for shape in shapes])
        forms = []
        for rank in sorted({len(shape) for shape in shapes}):
            calls = [call for call, shape in enumerate(shapes) if len(shape) == rank]
            known = {x: tuple(column[n] for n in calls) for x, column in self.columns.items()}
            first = []
            for column in zip(*(shapes[n][:-shortest] for n in calls), strict=True):
                if len(set(column)) == 1:
                    first.append(show_shape(column[:1]))
                elif letter := next(_equals(column, known), None):
                    first.append(letter)
                else:
                    first.append(f"({self.lister.text(map(str, column))})")
            forms.append(" × ".join([*first, last]))
        return " / ".join(forms)

    def letters_for(self, shapes: Sequence[Shape], axes: list[Column]) -> list[str]:
        """What each axis seems to be."""
        if len(axes) == 3 and not self.images.isdisjoint(shapes):
            return [WIDTHS, HEIGHTS, ACROSS]
        leading = [GROUPS] * (len(axes) - 3)
        if leading and all(shape[-2:] in self.sides for shape in shapes) and _grow(*axes[-2:]):
            return [*leading, WIDTHS, HEIGHTS, ACROSS]
        if len(axes) >= 3 and _grow(*axes[-3:-1]):
            return [*leading, HEIGHTS, ACROSS, WIDTHS]
        return [*[GROUPS] * (len(axes) - 2), *[COUNTS][: len(axes) - 1], WIDTHS]

    def symbol(self, column: Column, letters: str, beside: list[str]) -> str | None:
        """A formula, or else a new letter. `beside` has those that the same text has used."""
        if column == self.heads and letters not in (HEIGHTS, ACROSS):
            self.columns[HEADS] = column
            return HEADS
        # A square map is still H × W.
        own = {letter: known for letter, known in self.columns.items() if letter in letters}
        others = {letter: known for letter, known in self.columns.items() if letter not in own}
        others.pop(HEADS, None)
        used = "".join(beside)
        unused = dict(sorted(others.items(), key=lambda pair: pair[0] in used))
        pools = [own] if letters in (HEIGHTS, ACROSS) else [own, unused]
        for formulas in (_equals, _multiples, _products, _offsets):
            for pool in pools:
                if found := next(formulas(column, pool), None):
                    return found
        free = [letter for letter in letters + SETTINGS if letter not in self.columns]
        if not free or len(self.columns) == MOST_LETTERS:
            return None
        self.columns[free[0]] = column
        return free[0]

    def table(self, runs: Sequence[int]) -> Table | None:
        """A row for each distinct call, with how often it runs."""
        if not self.columns:
            return None
        totals = Counter[Column]()
        for sizes, times in zip(zip(*self.columns.values(), strict=True), runs, strict=True):
            totals[sizes] += times
        rows = [[*map(str, sizes), str(times)] for sizes, times in totals.items()]
        if len(rows) > MOST_ROWS:
            rows[MOST_ROWS - 2 : -1] = [["…"] * len(rows[0])]
        return Table([[*self.columns, "Runs"], *rows], None)


def _grow(first: Column, second: Column) -> bool:
    """Whether they change in step, as the sides of a map do."""
    return len(set(first)) > 1 and exact_ratio(first, second) is not None


def _equals(column: Column, known: dict[str, Column]) -> Iterator[str]:
    return (letter for letter, other in known.items() if other == column)


def _multiples(column: Column, known: dict[str, Column]) -> Iterator[str]:
    """Two values fit a ratio by chance too often, so they are held to the commonest ones."""
    most = 9 if len(set(column)) > 2 else 4
    for letter, other in known.items():
        ratio = exact_ratio(column, other)
        if ratio and ratio.numerator * ratio.denominator <= most:
            factor = "" if ratio.numerator == 1 else str(ratio.numerator)
            divisor = "" if ratio.denominator == 1 else f"/{ratio.denominator}"
            yield f"{factor}{letter}{divisor}"


def _products(column: Column, known: dict[str, Column]) -> Iterator[str]:
    for a, b in combinations(known, 2):
        ratio = exact_ratio(column, tuple(map(prod, zip(known[a], known[b], strict=True))))
        if ratio == 1:
            yield a + b
        elif ratio == QUARTER and a in HEIGHTS and b in ACROSS:
            yield f"{a}{b}/4"


def _offsets(column: Column, known: dict[str, Column]) -> Iterator[str]:
    for letter, other in known.items():
        offset = exact_offset(column, other)
        if offset and abs(offset) <= 8 and len(set(column)) > 2:
            yield f"({letter}{offset:+})".replace("-", "−")
