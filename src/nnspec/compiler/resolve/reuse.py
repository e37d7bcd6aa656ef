"""Takes the blocks that new params leave alone from the last check of the same variant.

A block's graph is copied if it has the same arguments and inputs, the model params that it read
are unchanged, and each block that it calls still gives what it gave. It is a copy because a size
points to its own model's axes, which remember whether anything has built them in.

Blocks with a warning, or with a node that is shared, training-only, routed or scanned, are always
walked again, since their checks look beyond the block.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from nnspec.compiler.graph.checked import Call, Graph, Node
from nnspec.compiler.language.definitions import BlockDef
from nnspec.compiler.resolve.reporter import Reporter
from nnspec.compiler.resolve.scope import Globals, memo_key
from nnspec.core.tensors import Axis, Bundle, Measure, Size, Tensor, Value, axes_of, identity

Callees = Callable[[BlockDef, dict[str, Any], list[Value]], Reporter]
COSTS = ("flops", "counts")  # a graph's cached properties that hold no sizes


def call_key(block: BlockDef, arguments: dict[str, Any], inputs: Iterable[Value]) -> object:
    return block, tuple(arguments), memo_key(arguments), tuple(map(identity, inputs))


class Walked(NamedTuple):
    """A block's graph, with what making it read and did, apart from the blocks inside it."""

    graph: Graph
    arguments: dict[str, Any]
    params_read: set[str]
    effects: list[tuple[bool, int]]  # on each axis: whether it pinned it, and its largest stride
    steps: int
    calls: int
    has_problems: bool


class Record(NamedTuple):
    """What one check leaves for the next."""

    model: Globals
    blocks: list[Walked]


class _Changed(Exception):
    """A block that the graph calls has another result now."""


class Reuse:
    def __init__(self, record: Record, model: Globals) -> None:
        """`model` has its params and inputs, with as many axes as the record's."""
        self.axes = dict(zip(record.model.input_axes, model.input_axes, strict=True))
        self.moved: dict[int, Any] = {}  # by the original's `id`, which the record keeps valid
        self.originals: dict[object, Graph] = {}
        changed = {name for name in model.values if not self._same(name, record.model, model)}
        self.blocks = {
            call_key(
                old.graph.definition, old.arguments, map(self.move, old.graph.inputs.values())
            ): old
            for old in record.blocks
            if not old.has_problems and changed.isdisjoint(old.params_read)
        }

    def _same(self, name: str, old: Globals, new: Globals) -> bool:
        axes = {self.axes[axis] for axis in old.axes.get(name, ())}
        values = _exactly(old.values[name]) == _exactly(new.values[name])
        return values and axes == new.axes.get(name, set())

    def find(self, key: object, arguments: dict[str, Any], inputs: list[Value]) -> Walked | None:
        old = self.blocks.get(key)
        if old is None or repr(old.arguments) != repr(arguments):  # 0.0 equals -0.0
            return None
        if list(map(_strides, old.graph.inputs.values())) != list(map(_strides, inputs)):
            return None
        nodes = old.graph.nodes.values()
        return None if any(x.shared or x.training_only or x.control for x in nodes) else old

    def copy(self, old: Graph, inputs: list[Value], callees: Callees) -> Graph | None:
        graph = Graph(
            old.definition,
            old.params,
            dict(zip(old.inputs, inputs, strict=True)),
            {},
            old.outputs,
            old.prose,
            old.input_labels,
            old.read_wires,
        )
        calls: dict[Call, Call] = {}  # copies that are alike are one object
        for name, node in old.nodes.items():
            for call in node.calls:
                if call not in calls:
                    try:
                        calls[call] = self._call(call, callees)
                    except _Changed:
                        return None
                target = calls[call].target
                graph.size += 1 + target.size if type(target) is Graph else 1
            copies, result = tuple([calls[call] for call in node.calls]), self.move(node.result)
            graph.nodes[name] = Node(
                node.definition, node.mode, copies, node.wires, result, node.items, node.stands_for
            )
        self.originals[graph] = old
        blocks = [(a.target, b.target) for a, b in calls.items() if type(b.target) is Graph]
        if all(self.originals.get(new) is before for before, new in blocks):
            vars(graph).update({key: vars(old)[key] for key in COSTS if key in vars(old)})
        return graph

    def _call(self, old: Call, callees: Callees) -> Call:
        target, arguments = old.target, old.arguments
        inputs, result = [self.move(value) for value in old.inputs], self.move(old.result)
        if isinstance(target, Graph):
            target = self._callee(target, callees(target.definition, arguments, inputs), result)
        elif target.rereads and axes_of(tuple(arguments.values())):
            arguments = {name: self.move(value) for name, value in arguments.items()}
            target = target.of(**arguments)
        return Call(target, arguments, tuple(inputs), result, old.prose, old.frozen)

    def _callee(self, old: Graph, walk: Reporter, result: Value) -> Graph:
        new = walk.graph
        if self.originals.get(new) is old:
            return new
        if walk.problems or walk.failed or list(new.outputs) != list(old.outputs):
            raise _Changed
        if identity(new.result) != identity(result) or _strides(new.result) != _strides(result):
            raise _Changed
        if new.lacks_in_evaluation or old.lacks_in_evaluation:
            raise _Changed
        return new

    def move(self, value: Any) -> Any:
        """A tensor, a list or a number, with the new model's axes in place of the old."""
        if (moved := self.moved.get(id(value))) is not None:
            return moved
        kind = type(value)
        if kind is Tensor:
            shape = tuple([size if type(size) is int else self.move(size) for size in value.shape])
            moved = Tensor(shape, value.dtype, value.batched, value.bare)
        elif kind is Size or kind is Measure:
            moved = kind(value)
            vars(moved).update(vars(value))
            moved.axes = frozenset([self.axes.get(axis, axis) for axis in value.axes])
        elif kind is Bundle:
            moved = Bundle(self.move(value.items), value.names)
        elif kind is tuple:
            moved = tuple(map(self.move, value))
        else:
            return value
        self.moved[id(value)] = moved
        return moved


def _exactly(value: object) -> object:
    return memo_key({"": value}), repr(value)


def _strides(value: Value) -> object:
    if isinstance(value, Bundle):
        return list(map(_strides, value.items))
    return value and [getattr(size, "stride", 1) for size in value.shape]


def take_effects(axes: list[Axis]) -> list[tuple[bool, int]]:
    """What has been done to the axes, which start afresh."""
    effects = [(axis.pinned, axis.stride) for axis in axes]
    for axis in axes:
        axis.pinned, axis.stride = False, 1
    return effects


def apply_effects(axes: list[Axis], effects: list[tuple[bool, int]]) -> None:
    for axis, (pinned, stride) in zip(axes, effects, strict=True):
        if pinned:
            axis.pinned = True
        if stride > axis.stride:
            axis.stride = stride
