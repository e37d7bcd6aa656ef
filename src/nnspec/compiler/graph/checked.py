"""The checked graph: one variant of a spec, with every value and shape known.

It keeps the spec's hierarchy. A `Graph` is one way of calling a block; identical calls
share one `Graph`, so a model of any depth is only as large as its distinct parts.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, Literal, NamedTuple

from nnspec.compiler.graph.modes import Mode
from nnspec.compiler.language.definitions import BlockDef, Formula, NodeDef
from nnspec.compiler.language.expressions import Read
from nnspec.compiler.language.spec import Spec
from nnspec.compiler.language.task import Task
from nnspec.compiler.ops.base import Op, Weight
from nnspec.core.diagnostics import Diagnostic
from nnspec.core.tensors import Axis, Bundle, Tensor, Value, item_at, tensors
from nnspec.core.walks import innermost_first

COPIES = "copies"  # `body.copies` lists the result of every copy of a `repeat`


class Wire(NamedTuple):
    """A resolved reference: an input or node, and indices into its results."""

    name: str
    path: tuple[int, ...] = ()

    def item(self, index: int) -> Wire:
        return Wire(self.name, (*self.path, index))


def copies_of(name: str) -> str:
    """The name under which wires find the results of all a node's copies."""
    return f"{name}.{COPIES}"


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
    def gives_several(self) -> bool:
        """Whether its result is a list of its own making, which its code unpacks."""
        if isinstance(self.target, Graph):
            return len(self.target.outputs) > 1
        return isinstance(self.result, Bundle)

    @property
    def parameters(self) -> int:
        """The number of trained values, leaving out shared ones that it only uses."""
        if isinstance(self.target, Graph):
            return self.target.parameters
        weights = self.target.weights(self.operands).values()
        return sum(prod(map(int, weight.shape)) for weight in weights if weight.trained)

    def weights(self, path: str) -> Iterator[tuple[str, Weight]]:
        """Its state-dict entries, if it sits at `path`."""
        if isinstance(self.target, Graph):
            yield from self.target.weights(f"{path}.")
        else:
            for key, weight in self.target.weights(self.operands).items():
                yield f"{path}.{key}" if key else path, weight


@dataclass(eq=False)
class Node:
    definition: NodeDef
    mode: Mode
    calls: tuple[Call, ...]
    # The inputs of the first copy, or under `each` the further inputs. `None` is `none`.
    wires: tuple[Wire | None, ...]
    result: Value
    items: tuple[Wire | None, ...] = ()  # under `each`: the first input of each copy
    stands_for: Wire | None = None  # the result when there are no calls

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def shared(self) -> str | None:
        use = self.definition.use
        return use.name if use else None

    @property
    def flops(self) -> int:
        return _total(self.calls, "flops")

    @property
    def parameters(self) -> int:
        return 0 if self.shared else _total(self.calls, "parameters")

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
        return [wire for wire in wires if wire is not None]


def _total(calls: tuple[Call, ...], cost: Literal["flops", "parameters"]) -> int:
    """A long repeat is mostly one `Call`, whose cost is worked out once."""
    total, each, previous = 0, 0, None
    for call in calls:
        if call is not previous:
            each, previous = getattr(call, cost), call
        total += each
    return total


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

    @property
    def name(self) -> str:
        return self.definition.name

    def value(self, wire: Wire | None) -> Value:
        if wire is None:
            return None
        if wire.name in self.inputs:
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

    @cached_property
    def result(self) -> Value:
        values = tuple(map(self.value, self.outputs.values()))
        return values[0] if len(values) == 1 else Bundle(values, tuple(self.outputs))

    @cached_property
    def flops(self) -> int:
        return sum(node.flops for node in self.nodes.values())

    @cached_property
    def parameters(self) -> int:
        return sum(node.parameters for node in self.nodes.values())

    def weights(self, prefix: str = "") -> Iterator[tuple[str, Weight]]:
        for node in self.nodes.values():
            if not node.shared:
                for index, call in enumerate(node.calls):
                    yield from call.weights(node.path(prefix, index))

    def children(self) -> list[Graph]:
        return called_by(self.nodes.values())

    def descendants(self) -> list[Graph]:
        """Every distinct graph from here down, each after those that it calls."""
        return innermost_first(self, Graph.children)


def called_by(nodes: Iterable[Node]) -> list[Graph]:
    """The distinct blocks that the nodes call."""
    targets = [call.target for node in nodes for call in node.calls]
    return list({target: None for target in targets if isinstance(target, Graph)})


@dataclass(eq=False)
class Model:
    spec: Spec
    variant: str
    formulas: dict[str, Formula]  # of each model param, after the variant and the overrides
    params: dict[str, Any]  # each after those that it is worked out from
    overrides: dict[str, Formula]
    graph: Graph
    shared: dict[str, Call]  # the first call of each shared entry that is used
    axes: dict[str, tuple[Axis, ...]]  # of each input
    title: str
    source: str | None
    warnings: list[Diagnostic]
    find_siblings: Callable[[Model], list[Model]]
    task: Task | Diagnostic | None = None  # a diagnostic, if an inherited one does not fit

    @property
    def name(self) -> str:
        """`yolo9-t`, or the spec's name alone if it has no variants."""
        return f"{self.spec.name}-{self.variant}" if self.spec.has_variants else self.spec.name

    @property
    def parameters(self) -> int:
        return self.graph.parameters + sum(call.parameters for call in self.shared.values())

    @property
    def flops(self) -> int:
        return self.graph.flops

    @property
    def outputs(self) -> dict[str, Value]:
        """What the module returns: the outputs that are not `none`."""
        values = {name: self.graph.value(wire) for name, wire in self.graph.outputs.items()}
        return {name: value for name, value in values.items() if value is not None}

    def siblings(self) -> list[Model]:
        """It and the spec's other variants, under the same overrides."""
        return self.find_siblings(self)

    def times_called(self, built: bool = False) -> Counter[Graph]:
        """How often each graph runs in one pass, or if `built`, how many sets of weights it has."""
        shared = [call.target for call in self.shared.values()] if built else []
        times = Counter([self.graph, *(block for block in shared if isinstance(block, Graph))])
        for graph in reversed(self.graph.descendants()):
            for node in graph.nodes.values():
                for call in () if built and node.shared else node.calls:
                    if isinstance(call.target, Graph):
                        times[call.target] += times[graph]
        return times

    def weights(self) -> dict[str, Weight]:
        """The state dict's keys and shapes."""
        shared = (entry for name, call in self.shared.items() for entry in call.weights(name))
        return dict([*shared, *self.graph.weights()])
