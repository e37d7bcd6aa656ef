"""What a closed block holds, in a line or two."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import prod

from nnspec.compiler.graph.checked import Call, Graph, Node
from nnspec.compiler.ops.activations import Activation
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.convolution import Convolution, Convolve
from nnspec.compiler.ops.padding import Pad
from nnspec.core.diagnostics import count
from nnspec.core.tensors import tensors
from nnspec.core.walks import period
from nnspec.renderers.poster.arguments import MOST_LISTED, step_captions
from nnspec.renderers.poster.chains import chain_text
from nnspec.renderers.poster.equations import equation
from nnspec.renderers.poster.heads import own_attentions, sampled_points
from nnspec.renderers.poster.kinds import (
    block_title,
    computed_kernel,
    grouped,
    is_depthwise,
    kind_of,
    step_count,
)
from nnspec.renderers.poster.remembering import per_graph
from nnspec.renderers.poster.roles import tells_role
from nnspec.renderers.poster.sketch import drawn_as, own_words, substance

MOST_STEPS = 100  # that are read in a closed block, whose nested calls may number millions
MOST_CLOSED = 4  # params, and settings of its steps, on a box that a hint has closed
PLUMBING = ("layout", "weights", "join", "math")
MOST_NAMED, MOST_ROLES = 6, 3
LONGEST_DOC = 100  # letters, beside what a closed box holds
LONGEST_BESIDE_A_DOC = 75  # letters
LARGEST_OPENED = 1000  # nodes
JOINS = ("Add", "Concat")
LAYERS = ("conv", "linear", "norm", "attention", "resample", "opaque")
# Steps without weights that a reader would look for.
NOTABLE = {"TopK", "Sort", "Gather", "Softmax", "Sin", "Cos", "Atan2", "Roll"}
NOTABLE |= {"Cumsum", "SolveTriangular"}
PARAMETRISATIONS = {  # by the names that PyTorch gives their weights
    frozenset({"weight_orig", "weight_u", "weight_v"}): "spectral norm",
    frozenset({"weight_g", "weight_v"}): "weight norm",
}


def closed_facts(block: Graph, title: str) -> list[str]:
    if inner := _layer_over_items(block):
        return inner
    if block.definition.hints.get("draw") == "box":
        return [*_summary(block, title), *_hidden_width(block)]
    return [equation(block)] if _adds_weights(block) else _inside(block, title, described=False)


def _hidden_width(block: Graph) -> list[str]:
    """Of a lone convolution whose result is reshaped, as a detector's is to a row for each box."""
    layers = substance(block)
    if len(layers) != 1 or not isinstance(op := layers[0].target, Convolution):
        return []
    shapes = [x.shape for wire in block.outputs.values() for x in tensors(block.value(wire))]
    is_shown = any(op.out_channels in shape for shape in shapes)
    return [] if is_shown else [f"{op.out_channels} channels, reshaped"]


def few_layers(block: Graph) -> list[str]:
    """Their names, if it is only a short chain of them."""
    calls = [call for node in block.nodes.values() for call in node.calls]
    is_chain = all(isinstance(call.target, Op) and len(call.operands) == 1 for call in calls)
    is_short = len(calls) <= MOST_CLOSED + 1 and len(substance(block)) > 1 and block.parameters
    return [call.name for call in calls] if is_chain and is_short else []


def unlike_convolutions(block: Graph) -> list[str]:
    """The window of each, if those differ."""
    ops = (call.target for node in block.nodes.values() for call in node.calls)
    windows = []
    for op in (op for op in ops if isinstance(op, Convolution)):
        dilation = max(op.each("dilation"))
        windows.append(f"{op.window()}, dilation={dilation}" if dilation > 1 else op.window())
    return windows if len(set(windows)) > 1 else []


def _summary(block: Graph, title: str) -> list[str]:
    """For a block that a hint has closed: its layer's settings, its heads, or its contents."""
    calls = [call for node in block.nodes.values() for call in node.calls]
    is_one_layer = len(substance(block)) <= 1 and not equation(block)
    if is_one_layer and 0 < len(inside := _inside(block, title, True)) <= MOST_CLOSED:
        return inside
    if kernel := computed_kernel(block):
        saved = (x.name for x in block.nodes.values() if x.calls and x.calls[0].name == "Parameter")
        names = [name for name in saved if name != "bias"]
        made = f"kernel computed from {', '.join(names) or 'constants'}"
        groups = [f"groups={kernel.groups}"] if kernel.groups > 1 else []
        return [*groups, PARAMETRISATIONS.get(frozenset(names), made)]
    if len(attentions := own_attentions(block)) == 1 and attentions[0].heads:
        is_causal = attentions[0].node.calls[0].arguments.get("is_causal")
        return [count(attentions[0].heads, "head"), *(["causal"] if is_causal else [])]
    if not own_words(block) and (sampled := sampled_points(block)):
        heads, points = count(sampled[0], "head"), count(sampled[1], "point")
        return [
            heads,
            f"each sums {points} of the maps, at offsets and with weights from the query",
        ]
    if own_words(block) or sum(call.name == "MatMul" for call in calls) > 2:  # its name says more
        return []
    has_doc = 0 < len(block.prose.doc or "") <= LONGEST_DOC  # a longer one is left out
    if (line := equation(block)) and not (has_doc and len(line) > LONGEST_BESIDE_A_DOC):
        return line.split("; ")
    is_said = step_count(block) == 1 or kind_of(block) in ("conv", "norm")
    return [] if is_said else layers_in(block)


def _adds_weights(block: Graph) -> bool:
    """Whether it adds or multiplies weights of its own round its one layer or activation."""
    layers = substance(block)
    has_more = len(layers) == 1 and layers[0].parameters < block.parameters
    return has_more and not own_words(block) and bool(equation(block))


def _layer_over_items(block: Graph) -> list[str]:
    """For a 2-d layer on several maps of one sample, which a spec writes as a 3-d one."""
    label, layers = block.prose.label or "", substance(block)
    if len(layers) != 1 or not isinstance(op := layers[0].target, Op):
        return []
    op = op.layer(layers[0].operands) if isinstance(op, Convolve) else op
    if not label.endswith("2d") or op.op_name != f"{label[:-2]}3d":
        return []
    window = [op.window().removeprefix("1×")] if isinstance(op, Convolution) else []
    return [*window, "on each map"]


def _short_title(call: Call) -> str:
    """With its kernel, if it is a convolution."""
    if isinstance(call.target, Convolution):
        return f"{'depthwise ' * is_depthwise(call.target)}{call.name} {call.target.window()}"
    title = (
        grouped(block_title(call.target)[0], call.target)
        if isinstance(call.target, Graph)
        else call.name
    )
    return title.partition(" (")[0].replace("ScaledDotProductAttention", "attention")


def _inside(block: Graph, title: str, described: bool) -> list[str]:
    """A closed block's steps and their settings, but for plumbing that its author has described."""
    layers, steps = substance(block), list(islice(_steps(block, described), MOST_STEPS))
    found: list[str] = []
    for step, caption in zip(steps, step_captions(steps), strict=True):
        if step not in layers:
            if caption.facts:
                word = caption.title.lower() if caption.title.istitle() else caption.title
                found.append(" ".join([word, *caption.facts]))
            continue
        name = caption.title
        if isinstance(op := step.target, Convolution) and op.window() in title:
            name = name.partition(f" {op.window()}")[0]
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
        elif not described or call.target.kind not in PLUMBING or _is_untold_pad(call, block):
            yield call


def _is_untold_pad(call: Call, block: Graph) -> bool:
    """A label that is only its class's name does not say that it pads."""
    return isinstance(call.target, Pad) and not (block.prose.doc or own_words(block))


def layers_in(block: Graph) -> list[str]:
    """Its layers in their order, each kind once, and with their roles if those are few."""
    if line := _rounds(block) or chain_text(block):
        return [line]
    counts, roles = Counter[str](), dict[str, list[str]]()
    for node, holder in _telling(block):
        for call, times in Counter(node.calls).items():
            counts[name := _short_title(call).replace(",", "")] += times
        if call.parameters and tells_role(node.name, call, name, "linear", holder):
            roles.setdefault(name, []).append(node.name)
    names = [_with_count(name, count, roles.get(name, [])) for name, count in counts.items()]
    if not names:
        return []
    names = [*_regrouping(block), *names]
    listed = ", ".join([*names[:MOST_NAMED], "…"] if names[MOST_NAMED:] else names)
    if not _has_layers(block):
        return [f"with {listed}"]
    has_skip = any(is_residual(node, block) for node in block.nodes.values() if node.calls)
    return [f"{listed}, residual" if has_skip and "Add" not in counts else listed]


def _rounds(block: Graph) -> str:
    """`3 × (Conv2d 1×1, ReLU)`, if that is all of it."""
    calls = [call for node in block.nodes.values() for call in node.calls]
    is_a_row = all(len(x.operands) == 1 and not isinstance(x.target, Graph) for x in calls)
    if len(calls) > MOST_STEPS or not is_a_row:
        return ""
    names = [_short_title(call).replace(",", "") for call in calls]
    size = period(names)
    return f"{len(names) // size} × ({', '.join(names[:size])})" if 1 < size <= MOST_CLOSED else ""


def _regrouping(block: Graph) -> list[str]:
    """If it joins neighbouring tokens before its first layer, as patch merging does."""
    calls = (call for node in block.nodes.values() for call in node.calls[:1] if call.parameters)
    sources = [x for value in block.inputs.values() for x in tensors(value)]
    first = next(calls, None)
    if not (first and first.operands and sources) or first.name not in ("LayerNorm", "Linear"):
        return []
    old, new = sources[0].shape, first.operands[0].shape
    is_joined = old and new and prod(old) == prod(new) and new[-1] == 4 * old[-1]
    return ["join 4 neighbours"] if is_joined and 4 not in old[:-1] else []  # or it joins heads


def is_residual(node: Node, block: Graph) -> bool:
    """Whether it adds the block's first input back."""
    sources = (block.origin(wire) for wire in node.wires)
    first = list(block.inputs)[:1]
    return node.calls[0].name == "Add" and any(x and x.name in first for x in sources)


def _with_count(name: str, count: int, roles: list[str]) -> str:
    if len(roles) == count <= MOST_ROLES and name == "Linear":
        return f"{name} ({', '.join(roles)})"
    return name if count == 1 or name in NOTABLE else f"{count} × {name}"


def _has_layers(block: Graph) -> bool:
    return bool(block.parameters or block.flops)


def _telling(block: Graph) -> Iterator[tuple[Node, Graph]]:
    """A function without weights gives way to what it holds."""
    for node in (node for node in block.nodes.values() if node.calls):
        target = node.calls[0].target
        if isinstance(target, Graph):
            if drawn_as(target) == "inline" or not (target.parameters or shared_in(target)):
                yield from _telling(target) if target.size < LARGEST_OPENED else ()
            else:
                yield node, block
        elif (
            target.op_name in NOTABLE
            or target.kind in LAYERS
            or _is_nonlinear(target)
            or (target.op_name in JOINS and len(node.wires) > 1 and _merges_maps(block))
        ):
            yield node, block


def _merges_maps(block: Graph) -> bool:
    """Without its joins, a list of its layers would read as a chain."""
    maps = [x for value in block.inputs.values() for x in tensors(value) if len(x.shape) == 3]
    return len(maps) > 1 and block.parameters > 0


def _is_nonlinear(op: Op) -> bool:
    return isinstance(op, Activation) and op.op_name != "Identity"


@per_graph
def shared_in(block: Graph) -> Counter[str]:
    """How often it uses each set of shared weights, at any depth."""
    found = Counter[str]()
    for node in block.nodes.values():
        found += shared_by(node)
    return found


def shared_by(node: Node) -> Counter[str]:
    found = Counter([node.shared] * len(node.calls) if node.shared else ())
    for call, times in Counter(() if node.shared else node.calls).items():
        if isinstance(call.target, Graph):
            found.update({name: times * uses for name, uses in shared_in(call.target).items()})
    return found
