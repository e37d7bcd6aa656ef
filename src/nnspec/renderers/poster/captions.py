"""The words on a box, for one call: derived from its op, or from the spec's labels."""

from __future__ import annotations

import re
from typing import NamedTuple

from nnspec.compiler.graph.checked import Call, Graph
from nnspec.compiler.language.expressions import Const
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.products import MatMul
from nnspec.compiler.ops.sources import Constant, Parameter
from nnspec.core.tensors import tensors
from nnspec.renderers.poster.arguments import brief, full_caption, step_captions
from nnspec.renderers.poster.contents import (
    LONGEST_DOC,
    MOST_CLOSED,
    closed_facts,
    few_layers,
    unlike_convolutions,
)
from nnspec.renderers.poster.kinds import block_title, is_depthwise, kind_of, sole_convolution
from nnspec.renderers.poster.roles import readable
from nnspec.renderers.poster.sketch import Item, drawn_as, own_words


class Words(NamedTuple):
    title: str
    kind: str
    facts: tuple[str, ...] = ()
    shows_shape: bool = True
    after_shape: str = ""
    doc: str = ""
    op: str = ""  # what it is, if the title does not say
    tag: str = ""  # its result's name
    in_title: tuple[str, ...] = ()  # the params of a block that its title shows
    params: tuple[str, ...] = ()  # and the param that each of its facts shows
    inside: tuple[str, ...] = ()  # what a closed block holds


def is_tag(label: str) -> bool:
    """Whether a label names a tensor, as `B3` does, rather than describing a step."""
    return len(label) <= 5 and " " not in label and (label.isupper() or label[-1:].isdigit())


def words_for(item: Item, call: Call) -> Words:
    """The words for one copy of an item's node."""
    target, label = call.target, call.prose.label
    if isinstance(target, Graph):
        words = _block_words(call, target, *block_title(target))
    else:
        words = _op_words(item, call, target)
    if call.prose.doc:
        words = words._replace(doc=call.prose.doc)
    if not label:
        return words
    if is_tag(label):
        return words._replace(title=f"{words.title} ({label})", tag=label)
    # A box with a label of its own still says what it is, and keeps the settings in its title.
    own, given = ({w.rstrip("s,") for w in text.lower().split()} for text in (words.title, label))
    if own <= given:
        return words._replace(title=label)
    if isinstance(target, Graph) and (given <= own or drawn_as(target) == "box"):
        return _block_words(call, target, label, [])._replace(doc=words.doc)
    return words._replace(title=label, op=words.title)


def _op_words(item: Item, call: Call, op: Op) -> Words:
    if len(item.nodes) > 1:
        return _folded_words([node.calls[0] for node in item.nodes], op)
    title, facts, shows_shape, _, after_shape = full_caption(op, call.operands)
    if isinstance(op, Parameter) and not call.prose.label:
        facts = tuple(fact for fact in facts if fact != "buffer=true")
        return Words(readable(item.name), op.kind, facts, op="Buffer" if op.buffer else title)
    if isinstance(op, Constant):  # its shape has the count
        facts = tuple(fact for fact in facts if not re.fullmatch(r"value=\d+ values", fact))
        if op.value == 0 and facts[:1] in (("0",), ("0.0",)):
            title, facts = "Zeros", facts[1:]
        if op.value == 1 and op.shape and facts[:1] in (("1",), ("1.0",)):
            title, facts = "Ones", facts[1:]
    return Words(title, op.kind, facts, shows_shape, after_shape)


def _folded_words(steps: list[Call], op: Op) -> Words:
    """For a run of reshapes, `1 − x`, or a product with the transpose of its second input."""
    labelled = steps[-1].prose.label
    if [step.name for step in steps] == ["Mul", "Add"]:
        return Words(f"{brief(getattr(op, 'other', 0))} − x", op.kind)
    if isinstance(op, MatMul):
        rows, columns = steps[0].operands[0].shape[-2:]
        shapes_tell = rows != columns
        return Words("MatMul" if labelled and shapes_tell else "MatMul, second transposed", op.kind)
    first, *rest = dict.fromkeys(step.name for step in steps)
    title = ", ".join([first, *map(str.lower, rest)]) if len(rest) < 3 else "Rearrange"
    facts = tuple(fact for caption in step_captions(steps) for fact in caption.facts)
    return Words(title, op.kind, facts)


def _block_words(call: Call, block: Graph, title: str, said: list[str]) -> Words:
    hidden, allowed = (*said, _width_param(call, block)), block.definition.shown_params
    offered = (name for name in block.params if allowed is None or name in allowed)
    params = tuple(x for x in offered if x not in hidden and _worth_showing(x, call, block))
    hinted = block.definition.hints.get("draw") == "box"
    if hinted and len(params) > MOST_CLOSED:
        params = ()  # they are too many for one box, and the page lists them
    facts = tuple(_param_text(name, block) for name in params)
    in_title = tuple(name for name in said if name in block.params)
    words = Words(title, kind_of(block), facts, in_title=in_title, params=params)
    is_unclear = len(params) > 1 and {*params} <= {"kernel_size", "dilation"}  # whose each is
    if is_unclear and few_layers(block) and (apart := unlike_convolutions(block)):
        return words._replace(params=(), facts=(), inside=(" → ".join(apart),))
    if drawn_as(block) != "box":
        return words
    # A closed box has no panel, so it says what is inside it and carries the block's doc.
    if hinted and not block.prose.doc and (layers := few_layers(block)):
        shown = tuple(x for x in params if type(block.params[x]) in (int, float, tuple))
        facts = tuple(fact for x, fact in zip(params, facts, strict=True) if x in shown)
        return words._replace(params=shown, facts=facts, doc=", ".join(layers))
    inside = closed_facts(block, title)
    inside = [fact for fact in inside if fact not in facts]
    doc = block.prose.doc or (_remarks_in(block) if hinted else "")
    is_cut_off = hinted and inside and len(doc) > LONGEST_DOC and not own_words(block)
    return words._replace(inside=tuple(inside), doc="" if is_cut_off else doc)


def _param_text(name: str, block: Graph) -> str:
    if name == "groups" and (conv := sole_convolution(block)) and is_depthwise(conv[0]):
        return "depthwise"
    return f"{name}={brief(block.params[name])}"


def _remarks_in(block: Graph) -> str:
    """The docs of its steps, if they are few."""
    docs = dict.fromkeys(x.calls[0].prose.doc for x in block.nodes.values() if x.calls)
    text = " ".join(filter(None, docs))
    return text if len(text) <= LONGEST_DOC else ""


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
