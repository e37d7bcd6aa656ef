"""One graph as the boxes of a panel, with plumbing folded away.

A run of reshapes is one box, a transpose belongs to the product that reads it, and a block
that only rearranges or rescales is a closed box without a panel.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nnspec.compiler.graph.checked import Call, Graph, Node, Wire, called_by, copies_of
from nnspec.compiler.graph.flows import Flows
from nnspec.compiler.graph.modes import SINGLE
from nnspec.compiler.ops.arithmetic import Add, Binary, Mul
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.joining import Slice
from nnspec.compiler.ops.products import MatMul
from nnspec.compiler.ops.reshaping import Flatten, Permute, Reshape, Transpose, Unflatten
from nnspec.compiler.ops.unused import Unused
from nnspec.core.tensors import Bundle, Value
from nnspec.renderers.poster.hidden import only_passes_on
from nnspec.renderers.poster.remembering import per_graph

RESHAPES = (Flatten, Unflatten, Reshape, Transpose, Permute)
LONG_SUM = 4  # additions
MOST_WIRES = 16  # more results that all go to one box, in order, are one wire


class Port(NamedTuple):
    key: str
    path: tuple[int, ...] = ()


Flow = Port | list[Any] | None


@dataclass(eq=False)
class Item:
    """A box of one call's sketch."""

    key: str
    role: Literal["input", "output", "node"]
    graph: Graph
    name: str
    value: Value
    nodes: list[Node] = field(default_factory=list)  # the last one gives the result
    feeds: list[Port] = field(default_factory=list)

    @property
    def call(self) -> Call:
        return self.nodes[-1].calls[0]

    @property
    def optional(self) -> bool:
        return self.role == "input" and self.graph.definition.inputs[self.name].optional

    @property
    def is_only_measured(self) -> bool:
        return self.role == "input" and self.name in only_measured(self.graph)

    @property
    def training_only(self) -> bool:
        if self.role == "output":
            return self.name in self.graph.training_outputs
        return any(node.training_only for node in self.nodes)


Sketch = dict[str, Item]


def substance(graph: Graph) -> list[Call]:
    """The calls that do more than rearrange a tensor or combine it with a constant."""
    found = []
    for node in graph.nodes.values():
        for call in node.calls[:2]:
            op = call.target
            if _has_own_marks(node):  # a closed box would hide them
                found += [call, call]
            elif isinstance(op, Graph):
                found += [call, call] if drawn_as(op) != "box" else substance(op)
            elif op.kind not in ("layout", "weights"):
                varying = sum(tensor.batched for tensor in call.operands)
                if not isinstance(op, Binary) or varying > 1:
                    found.append(call)
        if len(found) > 1:
            break
    return found


def _has_own_marks(node: Node) -> bool:
    """Whether its box says how it runs."""
    runs_otherwise = node.control is not None or node.mode.tied or node.training_only
    return runs_otherwise or any(call.frozen for call in node.calls)


@per_graph
def only_measured(graph: Graph) -> set[str]:
    """A block's further inputs whose values nothing takes: it has them for their sizes."""
    wires = [*graph.outputs.values()]
    for node in graph.nodes.values():
        wires += _carrying(node) if node.calls else [node.stands_for]
    taken = {plain.name for wire in wires if wire for plain in wire.plain()}
    is_block = not any(x.shape for x in graph.definition.inputs.values())
    # Beside a drawn block or a labelled one, the first input's wire says where it belongs.
    is_plumbing = graph.definition.hints.get("draw") == "box" and not own_words(graph)
    return set(list(graph.inputs)[not is_plumbing :]) - taken if is_block else set()


def _carrying(node: Node) -> list[Wire | None]:
    """Its wires, but for those that only bring a size."""
    if node.chosen:  # the route comes last, and in `TopK`'s order, which saves a crossing
        return [*node.wires, *reversed(node.items)]
    blocks = called_by([node])
    if node.control or not blocks or len(blocks[0].inputs) != len(node.first_wires):
        return [*node.items, *node.wires]
    idle = set.intersection(*map(only_measured, blocks))
    names = list(blocks[0].inputs)[len(node.first_wires) - len(node.wires) :]
    return [
        *node.items,
        *(None if x in idle else y for x, y in zip(names, node.wires, strict=True)),
    ]


def own_words(block: Graph) -> str:
    """Its label, unless that is only a part of its name, as `Attention` is of `Attention2`."""
    label = block.prose.label or ""
    return "" if label != block.name and label.partition(" (")[0] in block.name else label


def is_empty(graph: Graph) -> bool:
    """Whether every node is switched off, which leaves nothing to draw."""
    return not any(node.calls for node in graph.nodes.values())


@per_graph
def drawn_as(graph: Graph) -> str:
    """`panel`, `inline` or `box`."""
    if is_empty(graph):
        return "box"
    if hint := graph.definition.hints.get("draw"):
        return "panel" if hint == "once" else hint
    return (
        "box"
        if len(graph.inputs) <= 1 == len(graph.outputs) and len(substance(graph)) <= 1
        else "panel"
    )


def sketch(graph: Graph) -> Sketch:
    return Sketcher().sketch(graph)


class Sketcher:
    """A figure's subclass opens more blocks in place than those with `draw: inline`."""

    def __init__(self) -> None:
        self.items: Sketch = {}

    def sketch(self, graph: Graph) -> Sketch:
        items = self.items
        for name, value in graph.inputs.items():
            if value is not None:
                items[f"in-{name}"] = Item(f"in-{name}", "input", graph, name, value)
        inputs: list[Flow] = [
            None if v is None else Port(f"in-{name}") for name, v in graph.inputs.items()
        ]
        for name, flow in self.add_nodes(graph, "", inputs).items():
            if feeds := _ports([flow], items):
                key, value = f"out-{name}", graph.value(graph.outputs[name])
                items[key] = Item(key, "output", graph, name, value, feeds=feeds)
        _fold(items)
        _drop_reshapes_beside_blocks(items)
        _fold_sums(items)
        return items

    def add_nodes(self, graph: Graph, prefix: str, inputs: list[Flow]) -> dict[str, Flow]:
        flows = Flows[Flow](graph.value, None, _picked)
        flows.named.update(zip(graph.inputs, inputs, strict=True))
        for name, node in graph.nodes.items():
            result = self.add_node(graph, prefix + name, node, flows)
            flows.named[name], flows.named[copies_of(name)] = result, [result] * len(node.calls)
        return {name: _at(flows, wire) for name, wire in graph.outputs.items()}

    def add_node(self, graph: Graph, key: str, node: Node, flows: Flows[Flow]) -> Flow:
        if not node.calls:
            return _at(flows, node.stands_for)
        if isinstance(node.calls[0].target, Unused) and len(graph.nodes) > 1:
            return None  # a note says so
        if only_passes_on(node, graph):
            return _at(flows, node.wires[0])
        wires = _carrying(node)
        block = node.calls[0].target if node.mode is SINGLE and not node.shared else None
        if isinstance(block, Graph) and drawn_as(block) == "inline" and not _has_own_marks(node):
            return self.add_inside(block, key, [_at(flows, wire) for wire in wires])
        wires = [plain for wire in wires if wire for plain in wire.plain()]
        return self.add_box(graph, key, node, [_at(flows, wire) for wire in wires])

    def add_inside(self, block: Graph, key: str, inputs: list[Flow]) -> Flow:
        results = list(self.add_nodes(block, f"{key}.", inputs).values())
        return results[0] if len(results) == 1 else results

    def add_box(self, graph: Graph, key: str, node: Node, inputs: list[Flow]) -> Flow:
        """One box stands for all the copies."""
        ports = _ports(inputs, self.items)
        self.items[key] = Item(key, "node", graph, node.name, node.result, [node], ports)
        return Port(key)


def _at(flows: Flows[Flow], wire: Wire | None) -> Flow:
    return None if flows.value_at(wire) is None else flows.at(wire)


def _picked(flow: Flow, index: int) -> Flow:
    assert isinstance(flow, Port)
    return Port(flow.key, (*flow.path, index))


def _ports(flows: list[Flow], items: Sketch) -> list[Port]:
    """One wire for each flow, and for each list whose items all travel together."""
    ports: list[Port] = []
    for flow in flows:
        ports += (
            list(dict.fromkeys(_ports(flow, items)))
            if isinstance(flow, list)
            else filter(None, [flow])
        )
        if ports and ports[-1].path:
            owner = items[ports[-1].key]
            size = len(owner.value.items) if isinstance(owner.value, Bundle) else 0
            listed = owner.role == "input" or owner.nodes[-1].mode.gathers or size > MOST_WIRES
            last = listed and ports[-1].path == (size - 1,)
            if last and ports[-size:] == [Port(owner.key, (n,)) for n in range(size)]:
                ports[-size:] = [Port(owner.key)]
    return ports


def _plain_op(item: Item) -> Op | None:
    """The op of a box that is one call of a primitive."""
    if item.role != "node" or item.nodes[-1].mode is not SINGLE:
        return None
    return item.call.target if isinstance(item.call.target, Op) else None


def _fold(items: Sketch) -> None:
    readers = Counter(port.key for item in items.values() for port in item.feeds)
    for item in list(items.values()):
        op = _plain_op(item)
        for position, port in enumerate(item.feeds):
            above = items[port.key]
            inner = _plain_op(above)
            if readers[port.key] > 1 or inner is None or any(above.call.prose):
                continue
            transposes = (
                isinstance(inner, Transpose) and len(above.nodes) == 1 and _swaps_last(above.call)
            )
            if (
                (isinstance(op, RESHAPES) and isinstance(inner, RESHAPES))
                or (isinstance(op, Slice) and isinstance(inner, Slice))
                or (isinstance(op, MatMul) and transposes and position == 1)
                or (_subtracts(inner, op) and not any(item.call.prose))
            ):
                item.nodes[:0] = above.nodes
                item.feeds[position] = above.feeds[0]
                del items[port.key]


def _drop_reshapes_beside_blocks(items: Sketch) -> None:
    """In a row of rearrangements that has a named one, shapes say all that a `Flatten` does."""
    readers = Counter(port.key for item in items.values() for port in item.feeds)
    rows: dict[str, list[Item]] = {}  # by the last of each
    for item in (x for x in items.values() if len(x.feeds) == 1 and _only_rearranges(x)):
        above = item.feeds[0].key
        rows[item.key] = [*(rows.pop(above, ()) if readers[above] == 1 else ()), item]
    gone: dict[Port, Port] = {}
    for row in (row for row in rows.values() if not all(map(_plain_op, row))):
        for item in row:
            is_plain = len(item.nodes) == 1 and isinstance(_plain_op(item), Flatten | Unflatten)
            if is_plain and not any(item.call.prose) and readers[item.key]:
                gone[Port(item.key)] = gone.get(item.feeds[0], item.feeds[0])
    ends = {port for item in items.values() if item.role == "output" for port in item.feeds}
    gone = {old: new for old, new in gone.items() if old not in ends}
    for port in gone:
        del items[port.key]
    for item in items.values() if gone else ():
        item.feeds = [gone.get(port, port) for port in item.feeds]


def _only_rearranges(item: Item) -> bool:
    if item.role != "node" or item.nodes[-1].mode is not SINGLE or item.call.gives_several:
        return False
    if isinstance(target := item.call.target, Op):
        return target.kind == "layout"
    inner = (call.target for node in target.nodes.values() for call in node.calls)
    return drawn_as(target) == "box" and all(getattr(x, "kind", "") == "layout" for x in inner)


def _subtracts(first: Op, second: Op | None) -> bool:
    """`1 − x` has no op of its own."""
    negates = isinstance(first, Mul) and first.other == -1
    return negates and isinstance(second, Add) and second.other is not None


def _fold_sums(items: Sketch) -> None:
    """A running total of many terms is one box."""
    readers = Counter(port.key for item in items.values() for port in item.feeds)

    def is_sum(item: Item) -> bool:
        return (
            isinstance(_plain_op(item), Add) and len(item.feeds) == 2 and not any(item.call.prose)
        )

    for item in reversed(list(items.values())):
        chain = [item] if item.key in items and is_sum(item) else []
        while chain and is_sum(above := items[chain[-1].feeds[0].key]) and readers[above.key] == 1:
            chain.append(above)
        if len(chain) >= LONG_SUM:
            item.nodes = [part.nodes[0] for part in reversed(chain)]
            item.feeds = [chain[-1].feeds[0], *(part.feeds[1] for part in reversed(chain))]
            for part in chain[1:]:
                del items[part.key]


def _swaps_last(call: Call) -> bool:
    assert isinstance(call.target, Transpose)
    order = call.target.order(call.operands[0])
    return order[-2:] == [len(order) - 1, len(order) - 2]


def wiring(items: Sketch) -> tuple[object, ...]:
    """Equal for sketches that one panel can show: they may differ in numbers, in their
    activations, and in optional inputs that they only pass on."""

    def what(call: Call) -> object:
        if isinstance(call.target, Graph):
            return call.target.definition
        return call.target.kind if call.target.kind == "activation" else type(call.target)

    return tuple(
        (
            item.key,
            tuple(port for port in item.feeds if not items[port.key].optional),
            tuple(frozenset(map(what, set(node.calls))) for node in item.nodes),
            item.training_only,
        )
        for item in items.values()
        if not item.optional
    )
