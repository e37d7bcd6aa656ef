"""Graphs, their nodes and each node's calls, with what they cost and give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from nnspec.compiler.graph.modes import Mode
from nnspec.compiler.language.definitions import BlockDef, NodeDef
from nnspec.compiler.language.expressions import Read
from nnspec.compiler.ops.base import Op, Weight
from nnspec.compiler.ops.control import Control
from nnspec.core.tensors import Bundle, Tensor, Value, item_at, tensors
from nnspec.core.walks import innermost_first

COPIES = "copies"  # `body.copies` lists the result of every copy of a `repeat`


class Wire(NamedTuple):
    """A resolved reference: an input or node, and indices into its results."""

    name: str
    path: tuple[int, ...] = ()
    # With no name: the wires that a `many` input gathers into one list.
    members: tuple[Wire | None, ...] = ()

    def item(self, index: int) -> Wire:
        return Wire(self.name, (*self.path, index))

    def plain(self) -> list[Wire]:
        """Itself, or the wires that it gathers."""
        return [self] if self.name else [wire for wire in self.members if wire]


def copies_of(name: str) -> str:
    """The name under which wires find the results of all a node's copies."""
    return f"{name}.{COPIES}"


class Counts(NamedTuple):
    """Numbers of parameters."""

    total: int = 0
    trainable: int = 0
    active: int = 0  # all but the experts that one token skips
    training_only: int = 0

    @classmethod
    def summed(cls, parts: Iterable[Counts]) -> Counts:
        return cls(*map(sum, zip(*parts, strict=True)))

    def times(self, copies: int) -> Counts:
        return Counts(*(copies * number for number in self))


class Prose(NamedTuple):
    label: str | None = None
    doc: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(eq=False)
class Call:
    """One copy of a node: a primitive or a block, applied to its inputs."""

    target: Op | Graph
    arguments: dict[str, Any]  # those that the spec gives
    inputs: tuple[Value, ...]
    result: Value
    prose: Prose = field(default_factory=Prose)
    frozen: bool = False

    @property
    def name(self) -> str:
        return self.target.op_name if isinstance(self.target, Op) else self.target.name

    @property
    def operands(self) -> list[Tensor]:
        """A primitive's inputs, which are all tensors."""
        return [value for value in self.inputs if isinstance(value, Tensor)]

    @property
    def flops(self) -> int:
        if isinstance(self.target, Graph):
            return self.target.flops
        return int(self.target.flops(self.operands, tensors(self.result)[0]))

    @property
    def result_in_evaluation(self) -> Value:
        if not isinstance(self.target, Graph):
            return self.result
        return _packed(self.target.outputs_in_evaluation)

    @property
    def gives_several(self) -> bool:
        """Whether its result is a list of its own making, which its code unpacks."""
        if isinstance(self.target, Graph):
            return len(self.target.outputs) > 1
        return isinstance(self.result, Bundle)

    @property
    def counts(self) -> Counts:
        """It leaves out the shared weights that it only uses."""
        if isinstance(self.target, Graph):
            counts = self.target.counts
        else:
            total = trainable = self.target.unlisted_parameters
            for weight in self.target.weights(self.operands).values():
                size = prod(map(int, weight.shape)) if weight.trained else 0
                total += size
                trainable += 0 if weight.frozen else size
            counts = Counts(total, trainable, total)
        return counts._replace(trainable=0) if self.frozen else counts

    @property
    def parameters(self) -> int:
        return self.counts.total

    def weights(self, path: str) -> Iterator[tuple[str, Weight]]:
        """Its state-dict entries, if it sits at `path`."""
        if isinstance(self.target, Graph):
            entries = self.target.weights(f"{path}.")
        else:
            own = self.target.weights(self.operands).items()
            entries = ((f"{path}.{key}" if key else path, weight) for key, weight in own)
        for key, weight in entries:
            yield key, weight._replace(frozen=True) if self.frozen and weight.trained else weight


@dataclass(eq=False)
class Node:
    definition: NodeDef
    mode: Mode
    calls: tuple[Call, ...]
    # The inputs of the first copy, or under `each` the further inputs. `None` is `none`.
    wires: tuple[Wire | None, ...]
    result: Value
    # Under `each`, the first input of each copy; otherwise the `route`, or a scan's sequences.
    items: tuple[Wire | None, ...] = ()
    stands_for: Wire | None = None  # the result when there are no calls
    control: Control | None = None
    runs: int = 1  # under `control`, how often a call runs for one sample
    chosen: int = 0  # how many experts each token runs
    training_only: bool = False

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def shared(self) -> str | None:
        use = self.definition.use
        return use.name if use else None

    @property
    def flops(self) -> int:
        """In evaluation mode."""
        if len(self.calls) == 1 and not (self.control or self.training_only):
            return self.calls[0].flops
        # A long repeat is mostly one `Call`, whose cost is worked out once.
        return sum(times * call.flops for call, times in self.times_called().items())

    def times_called(self, training: bool = False) -> Counter[Call]:
        """How often each distinct call runs for one sample."""
        if self.training_only and not training:
            return Counter(dict.fromkeys(self.calls, 0))
        return Counter({self.calls[0]: self.runs} if self.control else self.calls)

    @property
    def modules(self) -> tuple[Call, ...]:
        """The calls that have weights of their own."""
        if self.shared:
            return ()
        return self.calls[:1] if self.mode.tied else self.calls

    @property
    def counts(self) -> Counts:
        calls = self.modules
        if len(calls) == 1:
            counts = calls[0].counts
        else:
            counts = Counts.summed(call.counts.times(n) for call, n in Counter(calls).items())
        if self.chosen:
            counts = counts._replace(active=self.chosen * calls[0].counts.active)
        return counts._replace(training_only=counts.total) if self.training_only else counts

    @property
    def parameters(self) -> int:
        return self.counts.total

    @property
    def first_wires(self) -> tuple[Wire | None, ...]:
        """Where each input of its first call comes from."""
        if self.mode.gathers:
            return (*self.items[:1], *self.wires)
        return self.wires if self.chosen else (*self.items, *self.wires)

    def path(self, prefix: str, index: int) -> str:
        """The module path of a copy, inside a graph whose keys start with `prefix`."""
        if self.shared:
            return self.shared
        return prefix + self.copy_name(index)

    def copy_name(self, index: int) -> str:
        return f"{self.name}.{index}" if self.mode.numbered else self.name

    def reads(self) -> list[Wire]:
        """Every wire that feeds it."""
        wires = (*self.items, *self.wires) if self.calls else (self.stands_for,)
        return [plain for wire in wires if wire for plain in wire.plain()]


def names_of(calls: Iterable[Call]) -> str:
    """`Conv`, or `Conv / Identity` if the calls differ."""
    return " / ".join(dict.fromkeys(call.name for call in calls))


def replaced(call: Call) -> int:
    """How many of the next copy's leading inputs a repeated call's results replace."""
    if isinstance(call.target, Graph):
        return len(call.target.outputs)
    return len(call.result.items) if isinstance(call.result, Bundle) else 1


@dataclass(eq=False)
class Graph:
    definition: BlockDef
    params: dict[str, Any]
    inputs: dict[str, Value]
    nodes: dict[str, Node] = field(default_factory=dict)
    outputs: dict[str, Wire | None] = field(default_factory=dict)
    prose: Prose = field(default_factory=Prose)
    input_labels: dict[str, str] = field(default_factory=dict)
    # Where each `x.shape` and the like in its expressions looks.
    read_wires: dict[Read, Wire | None] = field(default_factory=dict)
    size: int = 0  # the number of nodes, with every block and repeat written out
    kept: dict[str, Wire] = field(default_factory=dict)  # for the model to return, by their paths

    @property
    def name(self) -> str:
        return self.definition.name

    def value(self, wire: Wire | None) -> Value:
        if wire is None:
            return None
        value: Value
        if not wire.name:
            value = Bundle(tuple(map(self.value, wire.members)))
        elif wire.name in self.inputs:
            value = self.inputs[wire.name]
        elif wire.name in self.nodes:
            value = self.nodes[wire.name].result
        else:
            copies = self.nodes[wire.name.removesuffix(f".{COPIES}")].calls
            value = Bundle(tuple(call.result for call in copies))
        return item_at(value, wire.path)

    def origin(self, wire: Wire | None) -> Wire | None:
        """`wire`, followed back through the nodes that only stand for another."""
        while wire is not None and (node := self.nodes.get(wire.name)) and not node.calls:
            if node.mode.gathers:
                break
            source = node.stands_for
            wire = source and Wire(source.name, source.path + wire.path)
        return wire

    def value_in_evaluation(self, wire: Wire | None) -> Value:
        """With `None` in place of whatever only training computes."""
        wire = self.origin(wire)
        node = self.nodes.get(wire.name.partition(".")[0]) if wire else None
        if wire is None or node is None or not node.calls:
            return self.value(wire)
        if node.training_only:
            return None
        if not any(block.lacks_in_evaluation for block in called_by([node])):
            return self.value(wire)
        # Only a lone call or `each` may run such a block.
        results = [call.result_in_evaluation for call in node.calls]
        value = (
            Bundle(tuple(results), getattr(node.result, "names", ()))
            if node.mode.gathers
            else results[0]
        )
        for index in wire.path:
            value = None if value is None else item_at(value, (index,))
        return value

    def is_training_only(self, wire: Wire | None, wholly: bool = True) -> bool:
        """Whether all of what a wire carries, or else any of it, is missing in evaluation mode."""
        value, left = self.value(wire), self.value_in_evaluation(wire)
        if left is value or left is None:
            return left is not value
        return len(tensors(left)) < len(tensors(value)) and not (wholly and tensors(left))

    @cached_property
    def lacks_in_evaluation(self) -> bool:
        """Whether any part of an output is training-only."""
        return any(self.is_training_only(wire, wholly=False) for wire in self.outputs.values())

    @cached_property
    def outputs_in_evaluation(self) -> dict[str, Value]:
        return {
            name: None if name in self.training_outputs else self.value_in_evaluation(wire)
            for name, wire in self.outputs.items()
        }

    @cached_property
    def training_outputs(self) -> list[str]:
        """The outputs that are `None` in evaluation mode alone."""
        return [name for name, wire in self.outputs.items() if self.is_training_only(wire)]

    @cached_property
    def result(self) -> Value:
        return _packed({name: self.value(wire) for name, wire in self.outputs.items()})

    @cached_property
    def flops(self) -> int:
        return sum(node.flops for node in self.nodes.values())

    @cached_property
    def counts(self) -> Counts:
        return Counts.summed(node.counts for node in self.nodes.values())

    @property
    def parameters(self) -> int:
        return self.counts.total

    def weights(self, prefix: str = "") -> Iterator[tuple[str, Weight]]:
        for node in self.nodes.values():
            for index, call in enumerate(node.modules):
                yield from call.weights(node.path(prefix, index))

    def children(self) -> list[Graph]:
        return called_by(self.nodes.values())

    def descendants(self) -> list[Graph]:
        """Every distinct graph from here down, each after those that it calls."""
        return innermost_first(self, Graph.children)


def _packed(outputs: dict[str, Value]) -> Value:
    values = tuple(outputs.values())
    return values[0] if len(values) == 1 else Bundle(values, tuple(outputs))


def called_by(nodes: Iterable[Node]) -> list[Graph]:
    """The distinct blocks that the nodes call."""
    targets = [call.target for node in nodes for call in node.calls]
    return list({target: None for target in targets if isinstance(target, Graph)})
