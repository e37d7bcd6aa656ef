"""The words on a box, for one call: derived from its op, or from the spec's labels."""

from __future__ import annotations

from typing import NamedTuple

from nnspec.compiler.graph import Call, Graph
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.expressions import Const, names_in
from nnspec.compiler.language.spec import NodeDef
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.convolution import Convolution
from nnspec.compiler.ops.products import MatMul
from nnspec.compiler.ops.sources import Parameter
from nnspec.compiler.tensors import tensors
from nnspec.renderers.poster.sketch import Item, drawn_as, per_graph, substance

MOST_LISTED = 12


class Words(NamedTuple):
    title: str
    kind: str
    facts: tuple[str, ...] = ()
    shows_shape: bool = True
    doc: str = ""
    op: str = ""  # what it is, if the title does not say


def brief(value: object) -> str:
    """A param's value. A long list is only counted, as it would fill its box."""
    count = _count(value)
    return show(value) if count <= MOST_LISTED else f"{count} values"


def _count(value: object) -> int:
    return sum(map(_count, value)) if isinstance(value, tuple) else 1


def is_tag(label: str) -> bool:
    """Whether a label names a tensor, as `B3` does, rather than describing a step."""
    return len(label) <= 5 and " " not in label and (label.isupper() or label[-1:].isdigit())


def words_for(item: Item, call: Call) -> Words:
    """The words for one copy of an item's node."""
    target, label = call.target, call.prose.label
    words = (
        _block_words(item, call, target)
        if isinstance(target, Graph)
        else _op_words(item, call, target)
    )
    if call.prose.doc:
        words = words._replace(doc=call.prose.doc)
    if not label:
        return words
    if is_tag(label):
        return words._replace(title=f"{words.title} ({label})")
    # A box with a label of its own still says what it is.
    name = (
        words.title if isinstance(target, Graph) or words.title.startswith(call.name) else call.name
    )
    own, given = ({word.rstrip("s,") for word in text.lower().split()} for text in (name, label))
    closed = isinstance(target, Graph) and drawn_as(target) == "box"
    return words._replace(title=label, op="" if own <= given or given <= own or closed else name)


def _op_words(item: Item, call: Call, op: Op) -> Words:
    title, facts, shows_shape = op.caption(call.operands)
    if isinstance(op, Parameter) and not call.prose.label:
        return Words(item.name.replace("_", " ").capitalize(), op.kind, op=title)
    if len(item.nodes) > 1 and isinstance(op, MatMul):
        return Words(f"{title}, second transposed" if not call.prose.label else title, op.kind)
    if len(item.nodes) > 1:
        first, *rest = dict.fromkeys(node.calls[0].name for node in item.nodes)
        title = ", ".join([first, *map(str.lower, rest)]) if len(rest) < 3 else "Rearrange"
    return Words(title, op.kind, facts, shows_shape)


def _block_words(item: Item, call: Call, block: Graph) -> Words:
    title, said = _block_title(block)
    hidden = (*said, _width_param(call, block))
    facts = [
        f"{name}={brief(value)}"
        for name, value in block.params.items()
        if name not in hidden and _worth_showing(name, call, block)
    ]
    if drawn_as(block) != "box":
        return Words(title, kind_of(block), tuple(facts))
    # A closed box has no panel, so it names the layer inside it and carries the block's doc.
    layers = [inner.name for inner in substance(block) if inner.parameters]
    unsaid = layers if len(layers) == 1 and layers[0].lower() not in title.lower() else []
    return Words(title, kind_of(block), (*unsaid, *facts), doc=block.prose.doc or "")


def _block_title(block: Graph) -> tuple[str, list[str]]:
    """The title, and the params that it shows."""
    if label := block.definition.prose.label:
        exprs = [part for part in label.parts if not isinstance(part, str)]
        title = block.prose.label or block.name
    elif conv := sole_convolution(block):
        op, node = conv
        exprs = [
            a.formula.expr for key, a in node.arguments.items() if key in ("kernel_size", "stride")
        ]
        title = f"{block.name} {op.window()}"
    else:
        return block.name, []
    return title, [name for expr in exprs for name in names_in(expr)]


def _width_param(call: Call, block: Graph) -> str | None:
    """The param that only repeats the result's width, which the box shows anyway."""
    widths = [size for x in tensors(call.result)[:1] for size in (*x.shape[:1], *x.shape[-1:])]
    for name, value in block.params.items():
        # A small number that equals a size is more likely a count or a stride.
        named = name.startswith(("out", "width", "channels"))
        if type(value) is int and value in widths and (named or value > 7):
            return name
    return None


def _worth_showing(name: str, call: Call, block: Graph) -> bool:
    """An argument that is not the default, or a number that the default works out."""
    default, value = block.definition.params[name].value, block.params[name]
    if default is not None and isinstance(default.expr, Const):
        return bool(value != default.expr.value)
    return name in call.arguments or type(value) in (int, float, tuple)


def sole_convolution(block: Graph) -> tuple[Convolution, NodeDef] | None:
    """The convolution of a block that adds no more to it than a norm and an activation."""
    steps = [
        (call.target, node.definition) for node in block.nodes.values() for call in node.calls[:2]
    ]
    heavy = [
        (op, node)
        for op, node in steps
        if getattr(op, "kind", "") not in ("norm", "activation", "layout")
    ]
    if len(heavy) == 1 and isinstance(op := heavy[0][0], Convolution):
        return op, heavy[0][1]
    return None


@per_graph
def kind_of(block: Graph) -> str:
    """A block takes the colour of what it mostly is."""
    if hint := block.definition.hints.get("kind"):
        return hint
    ops = [
        call.target
        for node in block.nodes.values()
        for call in node.calls[:1]
        if isinstance(call.target, Op)
    ]
    names = {op.op_name for op in ops}
    if drawn_as(block) == "box" and len(inner := substance(block)) <= 1:
        if (
            inner
            and isinstance(op := inner[0].target, Op)
            and any(x.batched for x in inner[0].operands)
        ):
            return op.kind
        constant = not any(tensor.batched for tensor in tensors(block.result))
        return (
            "weights" if constant else "math" if any(op.kind == "math" for op in ops) else "layout"
        )
    products = sum(op.kind == "attention" for op in ops)
    if "ScaledDotProductAttention" in names or ("Softmax" in names and products > 1):
        return "attention"
    return "conv" if sole_convolution(block) else "block"
