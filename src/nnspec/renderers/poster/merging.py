"""One caption for a box that stands for several calls: `16 / 24 / 32 channels`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from nnspec.compiler.graph import Call, Graph
from nnspec.compiler.ops.base import Op
from nnspec.compiler.tensors import Bundle, Tensor, Value, show_shape, tensors
from nnspec.renderers.poster.captions import Words, words_for
from nnspec.renderers.poster.content import Box
from nnspec.renderers.poster.sketch import Item
from nnspec.renderers.typography import cleaned

MOST = 5  # values side by side; more become a range
NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e-?\d+)?(?![^\W×])")
_TOKEN = re.compile(r"\d+(?:\.\d+)?|\w+|.")


def side_by_side(texts: Iterable[str]) -> str:
    """The texts as one, with what they have in common said once."""
    rows = [_TOKEN.findall(cleaned(text)) for text in dict.fromkeys(texts)]
    if len(rows) <= 1:
        return "".join(rows[0]) if rows else ""
    rows.sort(key=lambda row: [float(token) for token in row if NUMBER.fullmatch(token)])
    room = max(0, min(map(len, rows)) - 1)
    head = min(room, _in_common(rows))
    tail = min(room - head, _in_common([row[::-1] for row in rows]))
    middles = ["".join(row[head : len(row) - tail]).strip() for row in rows]
    joint = "; " if any(" to " in middle or "," in middle for middle in middles) else " / "
    middle = joint.join(middles) if len(rows) <= MOST else f"{middles[0]} … {middles[-1]}"
    return "".join([*rows[0][:head], middle, *rows[0][len(rows[0]) - tail :]])


def _in_common(rows: list[list[str]]) -> int:
    """How many tokens all rows start with."""
    columns = enumerate(zip(*rows, strict=False))
    return next((number for number, column in columns if len(set(column)) > 1), min(map(len, rows)))


def shape_facts(values: Sequence[Value], images: bool) -> list[str]:
    """`images` says that three axes mean channels × height × width."""
    lists = [value.items for value in values if isinstance(value, Bundle)]
    if lists:
        columns = [shape_facts(column, images) for column in zip(*lists, strict=False)]
        texts = [" / ".join(column) for column in columns]
        texts = texts[:1] if len(set(texts)) == 1 else texts
        return texts if len(texts) <= MOST else [texts[0], "…", texts[-1]]
    shapes = sorted({value.shape for value in values if isinstance(value, Tensor)})
    if len(shapes) <= 1:
        return [show_shape(shape) for shape in shapes]
    if len({len(shape) for shape in shapes}) > 1:
        return [side_by_side(map(show_shape, shapes))]
    axes = [side_by_side(map(str, sizes)) for sizes in zip(*shapes, strict=True)]
    if len(shapes) == 2 and (len(axes) < 3 or axes[0].isdigit()):
        return [" / ".join(map(show_shape, shapes))]
    if images and len(axes) == 3:
        return [f"{axes[0]} channels"]
    return [" × ".join(axis if axis.isdigit() else f"({axis})" for axis in axes)]


def merged_box(box_id: str, items: list[Item], images: bool, read: set[tuple[int, ...]]) -> Box:
    """The box for one node, from each call of the block that holds it.

    `read` holds the paths of the results that other boxes use.
    """
    node = items[0].nodes[-1]
    calls = [(item, call) for item in items for call in dict.fromkeys(item.nodes[-1].calls)]
    # Later copies of a repeat mostly differ in the stride and width that the first has changed.
    shown = [(item, item.call) for item in items] if node.mode == "repeat" else calls
    shown = calls if len({call.name for _, call in calls}) > 1 else shown
    words = [words_for(item, call) for item, call in shown]
    title, facts = _merged_words(words, shown)
    if words[0].shows_shape:
        shapes = _result_facts(items, images, read)
        if facts and facts[-1].startswith(("per ", "in each ")):
            shapes[-1] += f" {facts.pop()}"
        facts = shapes + facts
    facts[:0] = filter(None, [side_by_side(word.op for word in words if word.op)])
    copies = side_by_side(str(len(item.nodes[-1].calls)) for item in items)
    facts += {"repeat": [f"repeats={copies}"], "each": [f"each of {copies}"]}.get(node.mode, [])
    box = Box(box_id, title, words[0].kind, facts=(*facts, *["shared weights"] * bool(node.shared)))
    box.doc = side_by_side(word.doc for word in words if word.doc)
    box.stacked, box.shared = node.mode != "single" and copies != "1", bool(node.shared)
    box.level = next((tensor.shape[1:] for tensor in tensors(items[0].value)), ())
    op, call = items[0].call.target, items[0].call
    plain = node.mode == "single" and not any(call.prose[:2])
    if isinstance(op, Op) and op.symbol and plain and 1 < len(items[0].feeds) <= 3:
        box.form, box.title = "circle", op.symbol  # it has three sides to spare
    return box


def _result_facts(items: list[Item], images: bool, read: set[tuple[int, ...]]) -> list[str]:
    """The result's shape, or the names and shapes of the outputs that are used."""
    lists = [item.value for item in items if isinstance(item.value, Bundle)]
    if not lists or not lists[0].names or () in read:
        return shape_facts([item.value for item in items], images)
    used = sorted({path[0] for path in read})
    shapes = {n: ", ".join(shape_facts([found.items[n] for found in lists], images)) for n in used}
    return [f"{lists[0].names[n]}: {shape}" for n, shape in shapes.items()]


def _merged_words(words: list[Words], calls: list[tuple[Item, Call]]) -> tuple[str, list[str]]:
    def outline(word: Words) -> list[str]:
        return [NUMBER.sub("", fact).partition("=")[0] for fact in word.facts]

    titles = list(dict.fromkeys(word.title for word in words))
    names = list(dict.fromkeys(call.name for _, call in calls))
    alike = all(outline(word) == outline(words[0]) for word in words)
    item, first = calls[0]
    if alike and (
        len(titles) == 1 or len(names) > 1 or isinstance(first.target, Graph) or first.prose.label
    ):
        facts = [
            side_by_side(column) for column in zip(*(word.facts for word in words), strict=True)
        ]
        return (side_by_side(titles) if len(titles) <= 3 else " / ".join(names)), facts
    # The settings differ too much to list, so show the spec's own formulas.
    common = [fact for fact in words[0].facts if all(fact in word.facts for word in words)]
    formulas = [
        f"{name}={given.formula.text}"
        for name, given in item.nodes[-1].definition.arguments.items()
        if given.formula.text and not name.startswith("out")
        if len({repr(call.arguments.get(name)) for _, call in calls}) > 1
    ]
    stems = {title.partition(", ")[0] for title in titles}  # `Conv2d 3×3` of `Conv2d 3×3, s=2`
    title = titles[0] if len(titles) == 1 else stems.pop() if len(stems) == 1 else " / ".join(names)
    return title, formulas + common
