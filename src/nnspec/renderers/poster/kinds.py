"""What a block mostly is, which gives its box a colour and a title."""

from __future__ import annotations

from nnspec.compiler.graph.checked import Graph
from nnspec.compiler.language.definitions import NodeDef
from nnspec.compiler.language.expressions import names_in
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.convolution import Convolution, Convolve
from nnspec.core.tensors import tensors
from nnspec.renderers.poster.remembering import per_graph
from nnspec.renderers.poster.sketch import drawn_as, own_words, substance


def block_title(block: Graph) -> tuple[str, list[str]]:
    """The title, and the params that it shows."""
    if not own_words(block) and (kernel := computed_kernel(block)):
        return f"{block.prose.label or block.name} {kernel.window()}", []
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


@per_graph
def sole_convolution(block: Graph) -> tuple[Convolution, NodeDef] | None:
    """The convolution of a block that adds no more to it than a norm and an activation."""
    steps = [
        (call.target, node.definition) for node in block.nodes.values() for call in node.calls[:2]
    ]
    light = ("norm", "activation", "layout")
    heavy = [(op, node) for op, node in steps if _plain_kind(op) not in light]
    if len(heavy) != 1:
        return None
    [(target, node)] = heavy
    if isinstance(target, Graph) and drawn_as(target) == "box" and len(substance(target)) == 1:
        inner = sole_convolution(target)  # as one that pads its input is
        return inner and (inner[0], node)
    return (target, node) if isinstance(target, Convolution) else None


@per_graph
def computed_kernel(block: Graph) -> Convolution | None:
    """The layer that it amounts to, if all else in it only prepares weights."""
    calls = (call for node in block.nodes.values() for call in node.calls[:2])
    flowing = [call for call in calls if any(x.batched for x in tensors(call.result))]
    if len(flowing) == 1 and isinstance(op := flowing[0].target, Convolve):
        return op.layer(flowing[0].operands)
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
    if computed_kernel(block):
        return "conv"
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


@per_graph
def step_count(block: Graph) -> int:
    """The primitives that a block runs."""
    counts: dict[Graph, int] = {}
    for graph in block.descendants():
        targets = (call.target for node in graph.nodes.values() for call in node.calls)
        counts[graph] = sum(counts[x] if isinstance(x, Graph) else 1 for x in targets)
    return counts[block]


def grouped(title: str, block: Graph) -> str:
    """`Conv 3×3` is `Conv depthwise 3×3`, where no `groups` is shown."""
    conv = sole_convolution(block)
    if conv is None or conv[0].groups == 1:
        return title
    return title.replace(" ", " depthwise " if is_depthwise(conv[0]) else " grouped ", 1)


def is_depthwise(op: Convolution) -> bool:
    return op.groups == op.out_channels > 1
