"""Values that differ between the calls of a block, as a short list: `16 / 24 / 32 channels`."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence

from nnspec.compiler.graph.checked import Graph
from nnspec.core.tensors import Bundle, Shape, Tensor, Value, show_shape, tensors
from nnspec.renderers.typography import cleaned

MOST = 5  # values side by side; more become a range
MOST_PHRASES = 3  # the same, for values with several numbers in them
NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e-?\d+)?(?![^\W×])")
_TOKEN = re.compile(r"\[[^]]*\]|\d+(?:[.×]\d+)*|\w+|.")
_NUMBER_OR_PAIR = re.compile(r"\d+|\[\d+, \d+]")
_SETTINGS = re.compile(r", (?=\w+=)")
Images = frozenset[Shape]


class Lister:
    """Lists the values of one panel. Lists that pair off, call by call, come in one order."""

    def __init__(self, images: Images = frozenset()) -> None:
        self.images = images
        # For each way of grouping the calls: one call of each group, in the order of listing.
        self.orders: dict[tuple[int, ...], list[int]] = {}
        # What it could give only as a range.
        self.shape_ranges = self.channel_ranges = 0

    def plain(self) -> Lister:
        """The lister for values that are not one for each call of the panel's block."""
        return self

    def ordered(self, texts: Sequence[str], ascending: bool = True) -> list[str]:
        """The distinct texts, in the order of the first list that they pair off with."""
        groups = grouping(texts)
        if groups not in self.orders:
            firsts = list(dict.fromkeys(groups))
            if ascending:
                firsts.sort(key=lambda call: _numbers_in(texts[call]))
            self.orders[groups] = firsts
        return [texts[call] for call in self.orders[groups]]

    def text(self, texts: Iterable[str], ascending: bool = True) -> str:
        """The texts as one, with what they have in common said once."""
        each = list(map(cleaned, texts))
        if len(set(each)) <= 1:
            return "".join(each[:1])
        pieces = [_SETTINGS.split(text) for text in each]
        if len({len(own) for own in pieces}) == 1 < len(pieces[0]) and _pair_off(pieces):
            return ", ".join(map(self.text, zip(*pieces, strict=True)))
        rows = [_TOKEN.findall(text) for text in self.ordered(each, ascending)]
        room = max(0, min(map(len, rows)) - 1)
        head = min(room, _in_common(rows))
        tail = min(room - head, _in_common([row[::-1] for row in rows]))
        middles = ["".join(row[head : len(row) - tail]).strip() for row in rows]
        phrases = any(len(_numbers_in(middle)) > 1 for middle in middles)
        are_pairs = all(_NUMBER_OR_PAIR.fullmatch(middle) for middle in middles)  # in no order
        if len(rows) <= (MOST_PHRASES if phrases and not are_pairs else MOST):
            middle = ("; " if phrases and " to " in middles[0] else " / ").join(middles)
        else:
            middles.sort(key=_numbers_in)
            middle = f"{middles[0]} … {middles[-1]}"
        if middle == "1 / 2" and rows[0][:head][-2:] in (["s", "="], ["stride", "="]):
            middle = "1 or 2"  # and not a stride of a half
        return "".join([*rows[0][:head], middle, *rows[0][len(rows[0]) - tail :]])

    def values(self, values: Sequence[Value]) -> list[str]:
        """The shape of a tensor, or a shape for each item of a list."""
        lists = [value.items for value in values if isinstance(value, Bundle)]
        if not lists:
            given = [value for value in values if isinstance(value, Tensor)]
            shapes = [tensor.shape for tensor in given]
            is_a_row = all(len(x) == 1 for x in shapes) and not any(x.batched for x in given)
            unit = " value" + "s" * (set(shapes) != {(1,)})  # or `4` would seem to be its value
            return [self.shape(shapes) + unit * is_a_row] if shapes else []
        texts = [" / ".join(self.values(column)) for column in zip(*lists, strict=False)]
        texts = texts[:1] if len(set(texts)) == 1 else texts
        return texts if len(texts) <= MOST else [texts[0], "…", texts[-1]]

    def shape(self, shapes: Sequence[Shape]) -> str:
        distinct = list(dict.fromkeys(shapes))
        if len(distinct) == 1:
            return show_shape(distinct[0])
        if len({len(shape) for shape in shapes}) == 1:
            axes = [list(map(str, sizes)) for sizes in zip(*shapes, strict=True)]
            counts = [len(set(axis)) for axis in axes]
            if not self.images.isdisjoint(shapes) and (len(distinct) > 2 or counts[0] > 1):
                if counts[0] > MOST:
                    self.channel_ranges += 1
                return f"{self.text(axes[0])} channel{'s' * (set(axes[0]) != {'1'})}"
            if len(distinct) > 2 and counts.count(1) == len(axes) - 1:
                if len(distinct) > MOST:
                    self.shape_ranges += 1
                ascending = distinct != sorted(distinct, reverse=True)  # unlike a pyramid's levels
                form = "{}" if len(axes) == 1 else "({})"
                return " × ".join(
                    axis[0] if count == 1 else form.format(self.text(axis, ascending))
                    for axis, count in zip(axes, counts, strict=True)
                )
        if len(distinct) == 2:
            return " / ".join(self.ordered(list(map(show_shape, shapes)), ascending=False))
        self.shape_ranges += 1
        return f"{show_shape(distinct[0])} … {show_shape(distinct[-1])}"


def side_by_side(texts: Iterable[str]) -> str:
    """For a text that stands alone."""
    return Lister().text(texts)


def grouping(values: Sequence[Hashable]) -> tuple[int, ...]:
    """For each value, where it first occurs."""
    firsts: dict[Hashable, int] = {}
    return tuple(firsts.setdefault(value, index) for index, value in enumerate(values))


def _pair_off(pieces: list[list[str]]) -> bool:
    """Whether their settings can be listed one by one, with no doubt of what goes with what."""
    columns = list(zip(*pieces, strict=True))
    same_names = all(len({x.partition("=")[0] for x in column}) == 1 for column in columns[1:])
    return same_names and len({grouping(x) for x in columns if len(set(x)) > 1}) == 1


def _numbers_in(text: str) -> list[float]:
    return [float(number) for number in NUMBER.findall(text)]


def _in_common(rows: list[list[str]]) -> int:
    """How many tokens all rows start with."""
    columns = enumerate(zip(*rows, strict=False))
    return next((number for number, column in columns if len(set(column)) > 1), min(map(len, rows)))


def image_shapes(graphs: Iterable[Graph]) -> Images:
    """The shapes that the model's own layers show to be channels × height × width."""
    calls = (call for graph in graphs for node in graph.nodes.values() for call in set(node.calls))
    spatial = (call for call in calls if getattr(call.target, "spatial", 0) == 2)
    return frozenset(
        tensor.shape
        for call in spatial
        if getattr(call.target, "kind", "") != "layout"  # padding takes any last two axes
        for tensor in (*call.operands, *tensors(call.result))
    )
