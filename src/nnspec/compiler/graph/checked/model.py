"""One variant of a spec: its checked graph, with what holds for the model as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nnspec.compiler.graph.checked.graphs import Call, Counts, Graph, Node
from nnspec.compiler.language.definitions import Formula
from nnspec.compiler.language.spec import Spec
from nnspec.compiler.language.task import Task
from nnspec.compiler.ops.base import Weight
from nnspec.core.diagnostics import Diagnostic
from nnspec.core.tensors import Axis, Value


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
    # The paths that it returns in place of its outputs, and whether each is training-only.
    returned: dict[str, bool] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """`yolo9-t`, or the spec's name alone if it has no variants."""
        return f"{self.spec.name}-{self.variant}" if self.spec.has_variants else self.spec.name

    @property
    def counts(self) -> Counts:
        parts = [self.graph.counts]
        evaluated = self._shared_in_evaluation() if self.shared else set()
        for name, call in self.shared.items():
            counts = call.counts
            parts.append(
                counts if name in evaluated else counts._replace(training_only=counts.total)
            )
        return Counts.summed(parts)

    def _shared_in_evaluation(self) -> set[str | None]:
        graphs = [graph for graph, times in self.times_called().items() if times]
        nodes = (node for graph in graphs for node in graph.nodes.values())
        return {node.shared for node in nodes if node.calls and not node.training_only}

    @property
    def parameters(self) -> int:
        return self.counts.total

    @property
    def flops(self) -> int:
        return self.graph.flops

    @property
    def outputs(self) -> dict[str, Value]:
        """What the module returns in evaluation mode."""
        values = self.graph.outputs_in_evaluation
        return {name: value for name, value in values.items() if value is not None}

    @property
    def all_outputs(self) -> dict[str, Value]:
        """What it returns in training mode: the outputs that are not `none`."""
        values = {name: self.graph.value(wire) for name, wire in self.graph.outputs.items()}
        return {name: value for name, value in values.items() if value is not None}

    @cached_property
    def opaque(self) -> dict[str, Call]:
        """The call of each opaque node, by its module's path."""
        holders = set()
        for graph in self.graph.descendants():
            targets = (call.target for node in graph.nodes.values() for call in set(node.calls))
            if any(x in holders if isinstance(x, Graph) else x.kind == "opaque" for x in targets):
                holders.add(graph)

        def inside(graph: Graph, prefix: str) -> Iterator[tuple[str, Call]]:
            for node in graph.nodes.values() if graph in holders else ():
                for index, call in enumerate(node.calls):
                    if isinstance(call.target, Graph):
                        yield from inside(call.target, f"{node.path(prefix, index)}.")
                    elif call.target.kind == "opaque":
                        yield node.path(prefix, index), call

        return dict(inside(self.graph, ""))

    def is_opaque(self, key: str) -> bool:
        """Whether a state-dict key belongs to a module that was given for an opaque node."""
        return key.startswith(tuple(f"{path}." for path in self.opaque))

    def siblings(self) -> list[Model]:
        """It and the spec's other variants, under the same overrides."""
        return self.find_siblings(self)

    def times_called(self, training: bool = False) -> Counter[Graph]:
        """How often each graph runs for one sample. Every graph is a key."""
        return self._multiplied([self.graph], lambda node: node.times_called(training))

    def times_per_token(self, training: bool = False) -> Counter[Graph]:
        """As `times_called`, but inside experts for one token, and inside a scan for one step."""

        def calls_of(node: Node) -> Counter[Call]:
            times = node.times_called(training)
            if node.control and times.total():
                return Counter({node.calls[0]: node.chosen or 1})
            return times

        return self._multiplied([self.graph], calls_of)

    def times_built(self) -> Counter[Graph]:
        """How many sets of weights each graph has."""
        shared = [call.target for call in self.shared.values() if isinstance(call.target, Graph)]
        return self._multiplied([self.graph, *shared], lambda node: Counter(node.modules))

    def _multiplied(
        self, roots: list[Graph], calls_of: Callable[[Node], Counter[Call]]
    ) -> Counter[Graph]:
        times = Counter(roots)
        for graph in reversed(self.graph.descendants()):
            for node in graph.nodes.values():
                for call, number in calls_of(node).items():
                    if isinstance(call.target, Graph):
                        times[call.target] += number * times[graph]
        return times

    def weights(self) -> dict[str, Weight]:
        """The state dict's keys and shapes."""
        shared = (entry for name, call in self.shared.items() for entry in call.weights(name))
        return dict([*shared, *self.graph.weights()])
