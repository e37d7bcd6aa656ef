"""The words on a box, for one call: derived from its op, or from the spec's labels."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from nnspec.compiler.graph.checked import Call, Graph
from nnspec.compiler.language.definitions import NodeDef
from nnspec.compiler.language.expressions import Const, names_in
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.convolution import Convolution
from nnspec.compiler.ops.products import MatMul, ScaledDotProductAttention
from nnspec.compiler.ops.sources import Parameter
from nnspec.core.diagnostics import count
from nnspec.core.tensors import tensors
from nnspec.renderers.poster.arguments import MOST_LISTED, brief, full_caption, step_captions
from nnspec.renderers.poster.roles import readable
from nnspec.renderers.poster.sketch import Item, drawn_as, own_words, per_graph, substance

MOST_STEPS = 100  # that are read in a closed block, whose nested calls may number millions
MOST_CLOSED = 4  # params, and settings of its steps, on a box that a hint has closed
NOTABLE = {"GridSample", "TopK", "Sort", "RoIAlign"}  # which a closed box would hide
PLUMBING = ("layout", "weights", "join", "math")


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
        words = _block_words(call, target, *_block_title(target))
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
        return Words(readable(item.name), op.kind, facts, op=title)
    return Words(title, op.kind, facts, shows_shape, after_shape)


def _folded_words(steps: list[Call], op: Op) -> Words:
    """For a run of reshapes, or a product with the transpose of its second input."""
    labelled = steps[-1].prose.label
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
    facts = tuple(f"{name}={brief(block.params[name])}" for name in params)
    in_title = tuple(name for name in said if name in block.params)
    words = Words(title, kind_of(block), facts, in_title=in_title, params=params)
    if drawn_as(block) != "box":
        return words
    # A closed box has no panel, so it says what is inside it and carries the block's doc.
    if hinted and not block.prose.doc and (layers := _few_layers(block)):
        shown = tuple(x for x in params if type(block.params[x]) in (int, float, tuple))
        facts = tuple(fact for x, fact in zip(params, facts, strict=True) if x in shown)
        return words._replace(params=shown, facts=facts, doc=", ".join(layers))
    inside = _summary(block, title) if hinted else _inside(block, title, described=False)
    inside = [fact for fact in inside if fact not in facts]
    return words._replace(inside=tuple(inside), doc=block.prose.doc or "")


@per_graph
def step_count(block: Graph) -> int:
    """The primitives that a block runs."""
    counts: dict[Graph, int] = {}
    for graph in block.descendants():
        targets = (call.target for node in graph.nodes.values() for call in node.calls)
        counts[graph] = sum(counts[x] if isinstance(x, Graph) else 1 for x in targets)
    return counts[block]


def _few_layers(block: Graph) -> list[str]:
    """Their names, if it is only a short chain of them."""
    calls = [call for node in block.nodes.values() for call in node.calls]
    is_chain = all(isinstance(call.target, Op) and len(call.operands) == 1 for call in calls)
    is_short = len(calls) <= MOST_CLOSED + 1 and len(substance(block)) > 1 and block.parameters
    return [call.name for call in calls] if is_chain and is_short else []


def _summary(block: Graph, title: str) -> list[str]:
    """For a block that a hint has closed: its layer's settings, its heads, or a count of steps."""
    calls = [call for node in block.nodes.values() for call in node.calls]
    if len(substance(block)) <= 1 and 0 < len(inside := _inside(block, title, True)) <= MOST_CLOSED:
        return inside
    queries = [x.operands[0] for x in calls if isinstance(x.target, ScaledDotProductAttention)]
    if len(queries) == 1 and len(queries[0].shape) > 2:
        return [count(queries[0].shape[-3], "head")]
    if own_words(block):
        return []
    if notable := _notable_steps(block):
        return [f"with {', '.join(sorted(notable))}"]
    is_said = block.prose.doc or step_count(block) == 1 or kind_of(block) in ("conv", "norm")
    return [] if is_said else [count(step_count(block), "step")]


@per_graph
def _notable_steps(block: Graph) -> set[str]:
    nodes = (node for graph in block.descendants() for node in graph.nodes.values())
    return NOTABLE.intersection(node.calls[0].name for node in nodes if node.calls)


def _inside(block: Graph, title: str, described: bool) -> list[str]:
    """A closed block's steps and their settings, but for plumbing that its author has described."""
    layers, steps = substance(block), list(islice(_steps(block, described), MOST_STEPS))
    found: list[str] = []
    for step, caption in zip(steps, step_captions(steps), strict=True):
        if step not in layers:
            if caption.facts:
                found.append(" ".join([caption.title.lower(), *caption.facts]))
            continue
        name = caption.title
        if isinstance(op := step.target, Convolution) and op.groups == 1 and op.window() in title:
            name = step.name
        worth_naming = step.parameters or caption.facts or name != step.name
        if worth_naming and name.lower() not in title.lower():
            found.append(name)
        found += caption.facts
    return found if len(found) <= MOST_LISTED else [*found[:MOST_LISTED], "…"]


def _steps(block: Graph, described: bool) -> Iterator[Call]:
    calls = [call for node in block.nodes.values() for call in dict.fromkeys(node.calls)]
    described = bool(described or block.prose.label or block.prose.doc) and len(calls) > 1
    for call in calls:
        if isinstance(call.target, Graph):
            if not described or substance(call.target):
                yield from _steps(call.target, described=False)
        elif not described or call.target.kind not in PLUMBING:
            yield call


def _block_title(block: Graph) -> tuple[str, list[str]]:
    """The title, and the params that it shows."""
    if label := block.definition.prose.label:
        exprs = [part for part in label.parts if not isinstance(part, str)]
        title = block.prose.label or block.name
        if own_words(block) or not sole_convolution(block):
            return title, [name for expr in exprs for name in names_in(expr)]
    if conv := sole_convolution(block):
        op, node = conv
        exprs = [
            a.formula.expr for key, a in node.arguments.items() if key in ("kernel_size", "stride")
        ]
        title = f"{block.prose.label or block.name} {op.window()}"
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


@per_graph
def sole_convolution(block: Graph) -> tuple[Convolution, NodeDef] | None:
    """The convolution of a block that adds no more to it than a norm and an activation."""
    steps = [
        (call.target, node.definition) for node in block.nodes.values() for call in node.calls[:2]
    ]
    light = ("norm", "activation", "layout")
    heavy = [(op, node) for op, node in steps if _plain_kind(op) not in light]
    if len(heavy) == 1 and isinstance(op := heavy[0][0], Convolution):
        return op, heavy[0][1]
    return None


def _plain_kind(target: Op | Graph) -> str:
    if isinstance(target, Op):
        return target.kind
    is_scaling = drawn_as(target) == "box" and kind_of(target) in ("norm", "math")
    return "norm" if is_scaling and target.parameters else "block"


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
    constant = not any(tensor.batched for tensor in tensors(block.result))
    if drawn_as(block) == "box" and len(inner := substance(block)) <= 1:
        if (
            inner
            and isinstance(op := inner[0].target, Op)
            and any(x.batched for x in inner[0].operands)
        ):
            return op.kind
        return (
            "weights" if constant else "math" if any(op.kind == "math" for op in ops) else "layout"
        )
    products = sum(1 for op in ops if op.kind == "attention")
    if "ScaledDotProductAttention" in names or ("Softmax" in names and products > 1):
        return "attention"
    if drawn_as(block) == "box" and constant:
        return "weights"
    if drawn_as(block) == "box" and not (block.parameters or block.flops):
        return "math"
    return "conv" if sole_convolution(block) else "block"
