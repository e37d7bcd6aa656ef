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
from nnspec.renderers.poster.sketch import Item, drawn_as, substance


class Words(NamedTuple):
    title: str
    kind: str
    facts: tuple[str, ...] = ()
    shows_shape: bool = True
    doc: str = ""
    op: str = ""  # what it is, if the title does not say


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
    definition = block.definition
    title, said = block.prose.label or block.name, set()
    if label := definition.prose.label:
        said = {
            name for part in label.parts if not isinstance(part, str) for name in names_in(part)
        }
    elif conv := sole_convolution(block):
        op, node = conv
        title = f"{title} {op.window()}"
        shown = [
            node.arguments[name] for name in ("kernel_size", "stride") if name in node.arguments
        ]
        said = {name for argument in shown for name in names_in(argument.formula.expr)}
    widths = {
        size for tensor in tensors(call.result)[:1] for size in tensor.shape[:1] + tensor.shape[-1:]
    }
    width = next(
        (
            name
            for name, value in block.params.items()
            if type(value) is int and value in widths and _sets_width(name, call)
        ),
        None,
    )
    facts = [
        f"{name}={show(value)}"
        for name, value in block.params.items()
        if name not in said and name != width and _worth_showing(name, call, block)
    ]
    closed = drawn_as(block) == "box"
    if (
        closed
        and len(inner := substance(block)) == 1
        and inner[0].parameters
        and inner[0].name.lower() not in title.lower()
    ):
        facts.insert(0, inner[0].name)
    return Words(title, kind_of(block), tuple(facts), doc=(block.prose.doc or "") * closed)


def _sets_width(name: str, call: Call) -> bool:
    """A small number that equals a size is more likely a count or a stride."""
    assert isinstance(call.target, Graph)
    return bool(call.target.params[name] > 7 or name.startswith(("out", "width", "channels")))


def _worth_showing(name: str, call: Call, block: Graph) -> bool:
    """An argument that the call gives, or a number that its default works out."""
    default = block.definition.params[name].value
    worked_out = default is not None and not isinstance(default.expr, Const)
    return name in call.arguments or (worked_out and not isinstance(block.params[name], str))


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
