"""The flat graph that a spec calls for, with every block and repeat written out."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from nnspec.compiler.graph.attention import fuse_attention
from nnspec.compiler.graph.checked import Call, Graph, Model, Node
from nnspec.compiler.graph.flat import Port, Step
from nnspec.compiler.graph.flows import Flows
from nnspec.core.diagnostics import Span
from nnspec.core.tensors import Bundle, Tensor, Value


class Part(NamedTuple):
    """One copy of a node, with its path in messages and among the weights."""

    node: Node
    call: Call
    path: str
    stored: str


@dataclass(eq=False)
class SpecStep(Step):
    path: str
    span: Span
    # The path of its module or parameter, if another with the same arguments would not do.
    owner: str | None = None
    fused_in: str | None = None  # the prefix of its block, if it stands for written-out attention
    inner: tuple[Part, ...] = ()  # what it runs, if its op is a `Control`


SpecPort = Port[SpecStep]
Flow = SpecPort | list[Any] | None


def port_name(port: SpecPort) -> str:
    """Such as `backbone.split.1`, in backticks."""
    return f"`{'.'.join([port.step.path, *map(str, port.path)])}`"


class Expanded:
    """The steps of a model, or of one `part` that experts or a scan run.

    Attention is fused, except in the blocks whose prefixes are in `written_out`.
    """

    def __init__(
        self,
        model: Model,
        training: bool = False,
        part: Part | None = None,
        written_out: Container[str] = (),
    ) -> None:
        self.model, self.training, self.part = model, training, part
        self.written_out, self.fuse = written_out, cache(fuse_attention)
        self.inputs: list[SpecStep] = []
        self.steps: list[SpecStep] = []
        self.outputs: dict[str, Flow]
        if part is None:
            graph = model.graph
            spans = [declared.span for declared in graph.definition.inputs.values()]
            inputs = list(map(self._input, graph.inputs, spans, graph.inputs.values()))
            flows = self._graph(graph, "", "", inputs)
            self.outputs = {name: flow for name, flow in flows.items() if flow is not None}
        else:
            span, values = part.node.definition.span, part.call.inputs
            names = getattr(part.call.target, "inputs", ["x"] * len(values))
            inputs = [self._input(name, span, x) for name, x in zip(names, values, strict=True)]
            self.outputs = {part.path: self._call(*part, inputs)}

    @property
    def output_ports(self) -> list[SpecPort]:
        return _spread(list(self.outputs.values()))

    def with_written_out(self, prefixes: Container[str]) -> Expanded:
        return Expanded(self.model, self.training, self.part, prefixes)

    def _input(self, name: str, span: Span, value: Value) -> Flow:
        if value is None:
            return None
        self.inputs.append(SpecStep(None, (), _as_traced(value), name, span))
        return Port(self.inputs[-1])

    def _graph(self, graph: Graph, shown: str, stored: str, inputs: list[Flow]) -> dict[str, Flow]:
        """`shown` and `stored` prefix node paths and weight paths, which part at a `use`."""
        written = graph.nodes
        if shown not in self.written_out:
            graph = self.fuse(graph)
        flows = Flows[Flow](graph.value, None)
        flows.named.update(zip(graph.inputs, inputs, strict=True))
        for name, node in graph.nodes.items():
            start = len(self.steps)
            self._node(node, flows, shown, stored)
            if node is not written.get(name):
                for step in self.steps[start:]:
                    step.fused_in = shown
        return {name: flows.at(wire) for name, wire in graph.outputs.items()}

    def _node(self, node: Node, flows: Flows[Flow], shown: str, stored: str) -> None:
        def copy(index: int, call: Call, inputs: list[Flow]) -> Flow:
            path = shown + node.copy_name(index)
            return self._call(node, call, path, node.path(stored, index), inputs)

        if node.training_only and not self.training:
            return
        if node.control is None:
            flows.run(node, copy)
            return
        assert node.result is not None
        operands, span = _spread(flows.all_at((*node.items, *node.wires))), node.definition.span
        path, owner = shown + node.name, stored + node.name
        step = SpecStep(node.control, operands, _as_traced(node.result), path, span, owner)
        step.inner = tuple(
            Part(node, call, shown + node.copy_name(index), node.path(stored, index))
            for index, call in enumerate(node.calls)
        )
        self.steps.append(step)
        flows.named[node.name] = step.flow()

    def _call(self, node: Node, call: Call, path: str, stored: str, inputs: list[Flow]) -> Flow:
        if isinstance(call.target, Graph):
            flows = list(self._graph(call.target, f"{path}.", f"{stored}.", inputs).values())
            return flows[0] if len(flows) == 1 else flows
        op, span = call.target.spelled(call.operands), node.definition.span
        ports = _spread(inputs)
        while op.pairwise and len(ports) > 2:  # a + b + c is two steps
            partial = op.infer([port.tensor for port in ports[:2]])
            self.steps.append(SpecStep(op, tuple(ports[:2]), partial, path, span))
            ports[:2] = [Port(self.steps[-1])]
        assert call.result is not None
        owner = stored if op.weights(call.operands) or (op.is_random and op.is_module) else None
        self.steps.append(SpecStep(op, tuple(ports), _as_traced(call.result), path, span, owner))
        flow: Flow = self.steps[-1].flow()
        return flow


def _as_traced(result: Tensor | Bundle) -> Tensor | Bundle:
    """A trace shows no names, and in a float32 model cannot tell `precise` from `float`."""
    if isinstance(result, Bundle):
        return Bundle(tuple(item and _as_traced(item) for item in result.items))
    return replace(result, dtype="float") if result.dtype == "precise" else result


def _spread(flow: Flow) -> list[SpecPort]:
    """A primitive takes the items of a list as inputs of their own."""
    if isinstance(flow, list):
        return [port for item in flow for port in _spread(item)]
    return [] if flow is None else [flow]
