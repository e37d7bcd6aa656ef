"""A closed row of convolutions in its order: `Conv 1×1 → depthwise 3×3 → 1×1, residual`."""

from __future__ import annotations

from nnspec.compiler.graph.checked import Call, Graph, Node, Wire
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.convolution import Convolution
from nnspec.renderers.poster.kinds import is_depthwise, kind_of, sole_convolution
from nnspec.renderers.poster.roles import shown_name

MOST_LINKS = 5
LIGHT = ("norm", "activation")


def chain_text(block: Graph) -> str:
    """Empty unless it is one such row, with at most a shortcut round it."""
    nodes = [node for node in block.nodes.values() if node.calls]
    joins = [node for node in nodes if len(node.wires) != 1]
    if len(block.inputs) != 1 or len(block.outputs) != 1 or joins[1:]:
        return ""
    if joins and (joins[0].calls[0].name != "Add" or len(joins[0].wires) != 2):
        return ""
    ends = joins[0].wires if joins else list(block.outputs.values())
    path = max((_path_to(wire, block) for wire in ends), key=len)
    calls = [call for node in path for call in node.calls if _kind(call) != "layout"]
    links = [call for call in calls if _kind(call) not in LIGHT and call.parameters]
    convolutions = [call for call in links if _convolution(call)]
    after = [x for x in nodes[nodes.index(joins[0]) + 1 :] if x.calls[0].flops] if joins else []
    if len(convolutions) < 2 or len(links) > MOST_LINKS or after:
        return ""
    if any(call.flops or _kind(call) == "resample" for call in calls if call not in links):
        return ""
    name = shown_name(convolutions[0])
    texts = [_link_text(call, name, is_first=call is convolutions[0]) for call in links]
    light = dict.fromkeys(shown_name(call) for call in calls if _kind(call) in LIGHT)
    parts = [" → ".join(texts), *([f"with {' and '.join(light)}"] if light else [])]
    return ", ".join([*parts, *(["residual"] if joins else [])])


def _path_to(wire: Wire | None, block: Graph) -> list[Node]:
    found: list[Node] = []
    while (wire := block.origin(wire)) and (node := block.nodes.get(wire.name)):
        found.insert(0, node)
        wire = next(iter(node.wires), None)
    return found


def _kind(call: Call) -> str:
    return call.target.kind if isinstance(call.target, Op) else kind_of(call.target)


def _convolution(call: Call) -> Convolution | None:
    if isinstance(call.target, Graph):
        return found[0] if (found := sole_convolution(call.target)) else None
    return call.target if isinstance(call.target, Convolution) else None


def _link_text(call: Call, usual_name: str, is_first: bool) -> str:
    if (op := _convolution(call)) is None:
        return shown_name(call).partition(" (")[0]
    grouping = "" if op.groups == 1 else "depthwise" if is_depthwise(op) else "grouped"
    name = shown_name(call) if is_first or shown_name(call) != usual_name else ""
    return " ".join(filter(None, [name, grouping, op.window().replace(",", "")]))
