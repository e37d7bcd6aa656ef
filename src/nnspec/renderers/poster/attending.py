"""What a box of attention says: its heads, whether it is across, and what its wires become."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from nnspec.compiler.graph.checked import Graph, Node, Wire, called_by
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.products import ScaledDotProductAttention
from nnspec.core.walks import reachable
from nnspec.renderers.poster.content import Box, Section
from nnspec.renderers.poster.heads import own_attentions, reach
from nnspec.renderers.poster.listing import Lister
from nnspec.renderers.poster.remembering import per_graph
from nnspec.renderers.poster.sketch import Item, drawn_as


def describe_attention(section: Section, listed: Mapping[Box, list[Item]], lister: Lister) -> None:
    """`listed` has the calls whose sizes each box gives."""
    for box in (x for x in section.boxes if x.role == "node" and x.form == "box"):
        said = " ".join([box.title, *box.facts]).lower()
        heads = [_heads(item) for item in listed[box]]
        is_tabulated = len(set(heads)) > 1 and lister.plain() is not lister
        if min(heads) > 1 and "heads" not in said and not is_tabulated:
            box.facts += (lister.text((f"{x} heads" for x in heads), ascending=False),)
        is_a_layer = box.members[0][1][-1].calls[0].parameters > 0
        if is_a_layer and attention_in(box) and "cross" not in said and _attends_across(box):
            box.facts += ("cross-attention",)
    _tell_reaches_apart(section)


def _tell_reaches_apart(section: Section) -> None:
    """Where layers of other classes take turns on one tensor, within windows and across it."""
    alike: dict[str, dict[Box, str]] = defaultdict(dict)
    for box in (x for x in section.boxes if x.role == "node" and x.kind in ("block", "attention")):
        blocks = called_by(node for _, nodes in box.members for node in nodes)
        if len(reaches := set(map(reach, blocks))) == 1 and all(reaches):
            alike[repr([*blocks[0].inputs.values()][:1])][box] = reaches.pop()
    for own in (x for x in alike.values() if len(set(x.values())) > 1):
        if len({box.title for box in own}) > 1:  # a class's own forms are told apart anyway
            for box, text in own.items():
                box.facts += (text,)


@per_graph
def parts_of_splits(graph: Graph) -> dict[Wire, str]:
    """Which result of a split becomes the queries, the keys and the values."""

    def sources(wire: Wire) -> list[Wire]:
        node = graph.nodes.get(wire.name)
        is_a_split = wire.path and node and node.calls and isinstance(node.calls[0].target, Op)
        return [*filter(None, map(graph.origin, node.wires))] if node and not is_a_split else []

    roles: dict[Wire, str] = defaultdict(str)
    for attention in own_attentions(graph):
        for role, wire in zip("qkv", map(graph.origin, attention.wires), strict=True):
            for source in (x for x in reachable(filter(None, [wire]), sources) if x.path):
                roles[source] += role
    return {wire: role for wire, role in roles.items() if len(role) == 1}


def attention_in(box: Box) -> Node | None:
    """Its own node, or the one attention of a closed block."""
    node = box.members[0][1][-1]
    if not isinstance(block := node.calls[0].target, Graph):
        return node if _attends(node) else None
    found = list(filter(_attends, block.nodes.values())) if drawn_as(block) == "box" else []
    return found[0] if len(found) == 1 else None


def _attends(node: Node) -> bool:
    return bool(node.calls) and isinstance(node.calls[0].target, ScaledDotProductAttention)


def parts_played(block: Graph, attention: Node) -> dict[str, str]:
    """For each input, what it becomes in the attention: `q, k`."""
    wires = zip("qkv", map(block.origin, attention.wires), strict=False)
    reached = {part: _made_from(wire.name, block) for part, wire in wires if wire}
    return {x: ", ".join(part for part in reached if x in reached[part]) for x in block.inputs}


def _made_from(name: str, graph: Graph) -> set[str]:
    def sources(name: str) -> list[str]:
        node = graph.nodes.get(name)
        wires = map(graph.origin, node.wires) if node and node.calls else ()
        return [wire.name for wire in wires if wire]

    return set(reachable([name], sources))


def _heads(item: Item) -> int:
    return next((x.heads for x in own_attentions(item.graph) if x.node is item.nodes[-1]), 0)


def _attends_across(box: Box) -> bool:
    """Whether its queries and its values come from different inputs of the panel."""
    (graph, nodes), attention = box.members[0], attention_in(box)
    block, roles = nodes[-1].calls[0].target, ["q", "k", "v"]
    if isinstance(block, Graph) and attention:
        roles = list(parts_played(block, attention).values())
    sources: dict[str, set[str]] = {"q": set(), "v": set()}
    for role, wire in zip(roles, map(graph.origin, nodes[-1].wires), strict=False):
        inputs = _made_from(wire.name, graph) & graph.inputs.keys() if wire else set()
        for part in sources.keys() & role.split(", "):
            sources[part] |= inputs
    return all(sources.values()) and sources["q"].isdisjoint(sources["v"])
