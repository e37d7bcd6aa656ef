"""One caption for a box that stands for several calls: `16 / 24 / 32 channels`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from nnspec.compiler.graph import Call, Graph, Node
from nnspec.compiler.ops.base import STARTS, Op
from nnspec.compiler.tensors import Bundle, Shape, Tensor, Value, show_shape, tensors
from nnspec.renderers.poster.captions import MOST_LISTED, Words, brief, words_for
from nnspec.renderers.poster.content import Box
from nnspec.renderers.poster.sketch import Item
from nnspec.renderers.typography import cleaned

MOST = 5  # values side by side; more become a range
MOST_PHRASES = 3  # the same, for values with several numbers in them
NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e-?\d+)?(?![^\W×])")
_STRIDE = re.compile(r", s=[\d×]+$")
_TOKEN = re.compile(r"\[[^]]*\]|\d+(?:[.×]\d+)*|\w+|.")
Images = frozenset[Shape]


def side_by_side(texts: Iterable[str]) -> str:
    """The texts as one, with what they have in common said once."""
    distinct = dict.fromkeys(map(cleaned, texts))
    if len(distinct) <= 1:
        return "".join(distinct)
    rows = [_TOKEN.findall(text) for text in sorted(distinct, key=_numbers_in)]
    room = max(0, min(map(len, rows)) - 1)
    head = min(room, _in_common(rows))
    tail = min(room - head, _in_common([row[::-1] for row in rows]))
    middles = ["".join(row[head : len(row) - tail]).strip() for row in rows]
    phrases = any(len(_numbers_in(middle)) > 1 for middle in middles)
    joint = "; " if phrases and " to " in middles[0] else " / "
    fits = len(rows) <= (MOST_PHRASES if phrases else MOST)
    middle = joint.join(middles) if fits else f"{middles[0]} … {middles[-1]}"
    return "".join([*rows[0][:head], middle, *rows[0][len(rows[0]) - tail :]])


def _numbers_in(text: str) -> list[float]:
    return [float(number) for number in NUMBER.findall(text)]


def _in_common(rows: list[list[str]]) -> int:
    """How many tokens all rows start with."""
    columns = enumerate(zip(*rows, strict=False))
    return next((number for number, column in columns if len(set(column)) > 1), min(map(len, rows)))


def shape_facts(values: Sequence[Value], images: Images) -> list[str]:
    lists = [value.items for value in values if isinstance(value, Bundle)]
    if lists:
        columns = [shape_facts(column, images) for column in zip(*lists, strict=False)]
        texts = [" / ".join(column) for column in columns]
        texts = texts[:1] if len(set(texts)) == 1 else texts
        return texts if len(texts) <= MOST else [texts[0], "…", texts[-1]]
    shapes = list(dict.fromkeys(value.shape for value in values if isinstance(value, Tensor)))
    texts = [show_shape(shape) for shape in shapes]
    if len(shapes) <= 1:
        return texts
    if len({len(shape) for shape in shapes}) == 1:
        axes = [side_by_side(map(str, sizes)) for sizes in zip(*shapes, strict=True)]
        if not images.isdisjoint(shapes) and (len(shapes) > 2 or not axes[0].isdigit()):
            return [f"{axes[0]} channels"]
        if len(shapes) > 2 and sum(not axis.isdigit() for axis in axes) == 1:
            return [" × ".join(a if a.isdigit() or len(axes) == 1 else f"({a})" for a in axes)]
    return [f"{texts[0]} {'/' if len(shapes) == 2 else '…'} {texts[-1]}"]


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


def merged_box(box_id: str, items: list[Item], images: Images, read: set[tuple[int, ...]]) -> Box:
    """The box for one node, from each call of the block that holds it.

    `read` holds the paths of the results that other boxes use.
    """
    node = items[0].nodes[-1]
    calls = [(item, call) for item in items for call in dict.fromkeys(item.nodes[-1].calls)]
    words = [words_for(item, call) for item, call in calls]
    title, facts = _merged_words(words, calls)
    if len(items) == 1 and node.mode != "single":
        facts = [_copy_by_copy(fact, node) for fact in facts]
    if words[0].shows_shape:
        shapes = _result_facts(items, images, read)
        if shapes and facts and facts[-1].startswith(("per ", "in each ")):
            shapes[-1] += f" {facts.pop()}"
        facts = shapes + facts
    facts[:0] = filter(None, [side_by_side(word.op for word in words if word.op)])
    copies = side_by_side(str(len(item.nodes[-1].calls)) for item in items)
    if copies != "1":
        facts.append(f"repeats={copies}" if node.mode == "repeat" else f"each of {copies}")
    box = Box(box_id, title, words[0].kind, facts=(*facts, *["shared weights"] * bool(node.shared)))
    box.doc = side_by_side(word.doc for word in words if word.doc)
    box.stacked, box.shared = copies != "1", bool(node.shared)
    box.level = next((tensor.shape[1:] for tensor in tensors(items[0].value)), ())
    op, call = items[0].call.target, items[0].call
    plain = node.mode == "single" and not any(call.prose[:2])
    if isinstance(op, Op) and op.symbol and plain and 1 < len(items[0].feeds) <= 3:
        box.form, box.title = "circle", op.symbol  # it has three sides to spare
    return box


def _copy_by_copy(fact: str, node: Node) -> str:
    """A param that differs between the copies, in their order: `s=2, then 1` or `d=1, 2, 4`."""
    name, blocks = fact.partition("=")[0], [call.target for call in node.calls]
    values = [brief(b.params[name]) for b in blocks if isinstance(b, Graph) and name in b.params]
    if len(values) < len(blocks) or len(set(values)) == 1:
        return fact
    if len(set(values[1:])) == 1 and len(values) > 2:
        return f"{name}={values[0]}, then {values[1]}"
    listed = values if len(values) <= MOST_LISTED else [*values[:3], "…", values[-1]]
    return f"{name}={', '.join(listed)}"


def _result_facts(items: list[Item], images: Images, read: set[tuple[int, ...]]) -> list[str]:
    """The result's shape, or the names and shapes of the outputs that are used."""
    lists = [item.value for item in items if isinstance(item.value, Bundle)]
    if not lists or not lists[0].names or not read or () in read:
        return shape_facts([item.value for item in items], images)
    used = sorted({path[0] for path in read})
    shapes = {n: ", ".join(shape_facts([found.items[n] for found in lists], images)) for n in used}
    return [f"{lists[0].names[n]}: {shape}" for n, shape in shapes.items()]


def _merged_words(words: list[Words], calls: list[tuple[Item, Call]]) -> tuple[str, list[str]]:
    def outline(word: Words) -> list[str]:
        return [NUMBER.sub("", fact).partition("=")[0] for fact in word.facts]

    titles = list(dict.fromkeys(word.title for word in words))
    if any(_STRIDE.search(title) for title in titles):  # so that they merge as `3×3, s=1 / 2`
        titles = [title if _STRIDE.search(title) else f"{title}, s=1" for title in titles]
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
    if isinstance(first.target, Graph) and len(names) == 1:
        # A param that any of the calls shows is shown for them all.
        blocks = [call.target for _, call in calls if isinstance(call.target, Graph)]
        shown = dict.fromkeys(fact.partition("=")[0] for word in words for fact in word.facts)
        facts = [
            side_by_side(f"{name}={brief(block.params[name])}" for block in blocks)
            for name in shown
            if name in first.target.params
        ]
        return (side_by_side(titles) if len(titles) <= 3 else names[0]), facts
    # The settings differ too much to list, so show the spec's own formulas.
    common = [fact for fact in words[0].facts if all(fact in word.facts for word in words)]
    formulas = [
        f"{name} varies" if name == given.formula.text else f"{name}={given.formula.text}"
        for name, given in item.nodes[-1].definition.arguments.items()
        if given.formula.text and not name.startswith("out") and name not in STARTS
        if len({repr(call.arguments.get(name)) for _, call in calls}) > 1
    ]
    stems = {title.partition(", ")[0] for title in titles}  # `Conv2d 3×3` of `Conv2d 3×3, s=2`
    title = titles[0] if len(titles) == 1 else stems.pop() if len(stems) == 1 else " / ".join(names)
    return title, formulas + common
