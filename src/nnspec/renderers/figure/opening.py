"""Which blocks open in place, and the sketch of a graph with those blocks open."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

from nnspec.compiler.graph.checked import Call, Graph, Model, Node, called_by
from nnspec.compiler.graph.flows import Flows
from nnspec.compiler.graph.modes import SINGLE
from nnspec.compiler.ops.base import Op
from nnspec.core.tensors import Value, tensors
from nnspec.core.walks import reachable
from nnspec.renderers.figure.detail import Detail
from nnspec.renderers.poster.kinds import kind_of
from nnspec.renderers.poster.listing import image_shapes
from nnspec.renderers.poster.panels import MOST_SECTIONS
from nnspec.renderers.poster.remembering import per_graph
from nnspec.renderers.poster.selecting import Selection
from nnspec.renderers.poster.sketch import Flow, Sketcher, drawn_as, is_empty, sketch, wiring

MOST_RUNS = 3  # frames for one repeat, whose copies are not all alike
MOST_STAGES = 3  # that repeat one block, each wired in its own way, and are all open
MOST_ITEMS = 1500  # beyond these, no further block opens
LARGE_SHARE = 0.3  # of the parameters, for a block to be a part wherever it is called
WHOLE_SHARE = 0.6  # and for it to be little but a wrapper round the model


class Scope(NamedTuple):
    """One frame: a block that is open, or the copies of an `each` side by side."""

    key: str
    graph: Graph  # that holds the node
    node: Node
    call: Call | None  # none for the copies of an `each`
    copies: int


@per_graph
def outline(block: Graph) -> Hashable:
    """Equal for the calls of a block that differ only in numbers."""
    return block.definition, wiring(sketch(block))


@per_graph
def likeness(block: Graph) -> Hashable:
    """Equal for those that one drawing, with its shapes, is true of."""
    return outline(block), tuple(str(item.value) for item in sketch(block).values())


def runs_of(node: Node) -> dict[int, int]:
    """The first copy of each run of alike copies, and the run's length."""
    runs: dict[int, int] = {}
    start = 0
    for index, call in enumerate(node.calls):
        first, block = node.calls[start].target, call.target
        assert isinstance(first, Graph) and isinstance(block, Graph)
        if node.mode.gathers or (block is not first and likeness(block) != likeness(first)):
            start = index
        runs[start] = runs.get(start, 0) + 1
    return runs


def can_open(node: Node) -> bool:
    """Experts and scans cannot: their block gets pieces of the tensors that their wires carry."""
    blocks = [call.target for call in set(node.calls)]
    if node.control or not all(isinstance(b, Graph) and not is_empty(b) for b in blocks):
        return False
    return len(runs_of(node)) <= (MOST_SECTIONS if node.mode.gathers else MOST_RUNS)


@per_graph
def valued_inputs(block: Graph) -> set[str]:
    """The inputs whose values reach an output. Of the others, only a shape is read."""

    def read_by(name: str) -> list[str]:
        node = block.nodes.get(name.partition(".")[0])
        return [wire.name for wire in without_shape_reads(node).reads()] if node else []

    ends = (plain.name for wire in block.outputs.values() if wire for plain in wire.plain())
    return set(reachable(ends, read_by)) & set(block.inputs)


def without_shape_reads(node: Node) -> Node:
    blocks = called_by([node])
    if node.control or not blocks or any(isinstance(c.target, Op) for c in set(node.calls)):
        return node
    used = {n for b in blocks for n, name in enumerate(b.inputs) if name in valued_inputs(b)}
    first = 1 if node.mode.gathers else 0
    wires = tuple(wire if n in used else None for n, wire in enumerate(node.wires, first))
    return node if wires == node.wires else replace(node, wires=wires)


class Opener(Sketcher):
    def __init__(self, opens: Callable[[Node, list[Scope]], bool], split_lists: bool) -> None:
        """With `split_lists`, each copy of a short `each` has a box of its own."""
        super().__init__()
        self.opens, self.split_lists = opens, split_lists
        self.scopes: list[Scope] = []
        self.homes: dict[str, tuple[Scope, ...]] = {}  # of each box

    def add_node(self, graph: Graph, key: str, node: Node, flows: Flows[Flow]) -> Flow:
        def opened(index: int, call: Call, inputs: list[Flow]) -> Flow:
            if index in runs:
                assert isinstance(call.target, Graph)
                own = f"{key}.{index}" if len(runs) > 1 else key
                self.scopes.append(Scope(own, graph, node, call, runs[index]))
                results.append(self.add_inside(call.target, own, inputs))
                self.scopes.pop()
            return results[-1]

        def alone(index: int, call: Call, inputs: list[Flow]) -> Flow:
            copy = replace(node, mode=SINGLE, calls=(call,), result=call.result)
            return self.add_box(graph, f"{key}.{index}", copy, inputs)

        if node.calls and len(self.items) < MOST_ITEMS and self.opens(node, self.scopes):
            runs = runs_of(node)
            results: list[Flow] = []
            return flows.run(node, opened)
        if self.split_lists and node.mode.gathers and 1 < len(node.calls) <= MOST_SECTIONS:
            framed = not self.scopes and node.parameters
            self.scopes += [Scope(key, graph, node, None, 1)] if framed else []
            result = flows.run(node, alone)
            self.scopes = [] if framed else self.scopes
            return result
        return super().add_node(graph, key, without_shape_reads(node), flows)

    def add_box(self, graph: Graph, key: str, node: Node, inputs: list[Flow]) -> Flow:
        self.homes[key] = tuple(self.scopes)
        return super().add_box(graph, key, node, inputs)


class Policy:
    """What opens in place: what the reader asks for, or else the parts and the repeated blocks."""

    def __init__(self, model: Model, asked: Selection | None) -> None:
        """`asked` is `None` if the choice is ours."""
        self.model, self.asked = model, asked
        graphs = model.graph.descendants()
        self.sizes = {shape[1:] for shape in image_shapes(graphs) if len(shape) == 3}
        for image in (x for value in model.graph.inputs.values() for x in tensors(value)):
            # An image that is cut into patches by a reshape never meets a convolution.
            if len(image.shape) == 3 and self.sizes and image.shape[1:] > max(self.sizes):
                self.sizes.add(image.shape[1:])
        nodes = [node for graph in graphs for node in graph.nodes.values()]
        self.callers = Counter(b for n in nodes for b in {g.definition for g in called_by([n])})
        self.repeaters: Counter[Hashable] = Counter()
        for graph in graphs:  # a stage of one copy counts too, beside one of several
            blocks = [(n, b) for n in graph.nodes.values() for b in called_by([n])[-1:]]
            repeated = {block.definition for node, block in blocks if _repeats(node)}
            stages = [block for _, block in blocks if block.definition in repeated]
            self.repeaters.update(map(outline, stages))
            self.repeaters.update(block.definition for block in stages)
        built = [node for node in model.graph.nodes.values() if node.calls]
        self.in_parts = 1 < len(built) <= MOST_SECTIONS and all(called_by([n]) for n in built)

    def size_of(self, value: Value) -> tuple[int, ...]:
        """The height and width of a feature map, or of several that have the same."""
        sizes = {tensor.shape[1:] for tensor in tensors(value)}
        return sizes.pop() if len(sizes) == 1 and sizes <= self.sizes else ()

    def _share(self, node: Node) -> float:
        return node.parameters / max(1, self.model.parameters)

    def _is_part(self, node: Node, scopes: list[Scope]) -> bool:
        if node.mode is not SINGLE or not node.parameters or not can_open(node):
            return False
        (block,) = called_by([node])
        if drawn_as(block) != "panel" or any(scope.copies > 1 for scope in scopes):
            return False
        if self.in_parts and node in self.model.graph.nodes.values():
            return self.callers[block.definition] == 1 or node.training_only
        return self.callers[block.definition] == 1 and self._share(node) >= LARGE_SHARE

    def in_pyramid(self, node: Node, scopes: list[Scope]) -> bool:
        """Only the parts that make feature maps, since the rest have no place in its rows."""
        sizes = {tensor.shape[1:] for tensor in tensors(node.result)}
        if len(sizes) > 1 and sizes <= self.sizes and node.mode is SINGLE and can_open(node):
            return drawn_as(called_by([node])[0]) == "panel"
        maps = sizes <= self.sizes and self.in_parts
        return self._is_part(node, scopes) and (maps or self._share(node) >= WHOLE_SHARE)

    def is_wrapper(self, scope: Scope) -> bool:
        """Whether a frame would hold nearly the whole model, and so tell nothing."""
        own = self.in_parts and scope.graph is self.model.graph
        asked = self.asked is not None and self.asked.names(scope.node)
        whole = scope.node.mode is SINGLE and self._share(scope.node) >= WHOLE_SHARE
        return whole and not (own or asked) and self._is_part(scope.node, [])

    def in_stack(self, detail: Detail, in_place: bool, node: Node, scopes: list[Scope]) -> bool:
        """Unless `in_place`, the blocks that were asked for are left to insets."""
        if self.asked and self.asked.reaches(node):
            return can_open(node) and (in_place or not self.asked.names(node))
        if detail.parts and self._is_part(node, scopes):
            return True
        if self.asked or not (detail.repeats and _repeats(node) and can_open(node)):
            return False
        # A block that several stages repeat is better drawn once, as an inset.
        block = called_by([node])[-1]
        once = self.repeaters[outline(block)] == 1 and len(runs_of(node)) == 1
        once = once and self.repeaters[block.definition] <= MOST_STAGES
        return once and drawn_as(block) == "panel" and kind_of(block) != "conv"


def _repeats(node: Node) -> bool:
    return node.mode.chains and len(node.calls) > 1
