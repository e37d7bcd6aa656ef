"""The primitive steps that a spec calls for, with every block and repeat written out."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from nnspec.compiler.graph.attention import fuse_attention
from nnspec.core.diagnostics import Span
from nnspec.compiler.graph.checked import Call, Graph, Model, Node, Wire, copies_of, replaced
from nnspec.compiler.ops.arithmetic import Binary
from nnspec.compiler.ops.base import Op
from nnspec.compiler.ops.normalization import Dropout
from nnspec.core.tensors import Bundle, Tensor


@dataclass(eq=False)
class Step:
    """A model input, which has no op, or one application of a primitive."""

    path: str
    span: Span
    result: Tensor | Bundle
    op: Op | None = None
    operands: tuple[Port, ...] = ()
    # The path of its module or parameter, if another with the same arguments would not do.
    owner: str | None = None
    fused_in: str | None = None  # the prefix of its block, if it stands for written-out attention


def is_random(op: Op | None) -> bool:
    return isinstance(op, Dropout) and op.p > 0


@dataclass(frozen=True)
class Port:
    step: Step
    index: int | None = None  # which of several results

    @property
    def tensor(self) -> Tensor:
        result = self.step.result
        value = result.items[self.index or 0] if isinstance(result, Bundle) else result
        assert isinstance(value, Tensor)
        return value

    def __str__(self) -> str:
        return f"`{self.step.path}{'' if self.index is None else f'.{self.index}'}`"


Flow = Port | list[Any] | None


class Expected:
    """Attention is fused, except in the blocks whose prefixes are in `written_out`."""

    def __init__(self, model: Model, written_out: Container[str] = ()) -> None:
        self.written_out, self.fuse = written_out, cache(fuse_attention)
        graph = model.graph
        self.inputs = [
            Step(name, graph.definition.inputs[name].span, value)
            for name, value in graph.inputs.items()
            if value is not None
        ]
        self.steps: list[Step] = []
        flows = self._graph(graph, "", "", [Port(step) for step in self.inputs])
        self.outputs = {name: flow for name, flow in flows.items() if flow is not None}

    def _graph(self, graph: Graph, shown: str, stored: str, inputs: list[Flow]) -> dict[str, Flow]:
        """`shown` and `stored` prefix node paths and weight paths, which part at a `use`."""
        written = graph.nodes
        if shown not in self.written_out:
            graph = self.fuse(graph)
        flows: dict[str, Flow] = dict(zip(graph.inputs, inputs, strict=True))

        def at(wire: Wire | None) -> Flow:
            flow = flows[wire.name] if wire else None
            for index in wire.path if wire else ():
                assert isinstance(flow, list)
                flow = flow[index]
            return flow

        for name, node in graph.nodes.items():
            feeds, results = [at(wire) for wire in node.wires], []
            start = len(self.steps)
            for index, call in enumerate(node.calls):
                path = shown + name + ("" if node.mode == "single" else f".{index}")
                first = [at(wire) for wire in node.items[index : index + 1]]
                result = self._call(node, call, path, node.path(stored, index), first + feeds)
                results.append(result)
                if node.mode == "repeat":
                    leading = (
                        result if replaced(call) > 1 and isinstance(result, list) else [result]
                    )
                    feeds = leading + feeds[len(leading) :]
            if node is not written.get(name):
                for step in self.steps[start:]:
                    step.fused_in = shown
            flows[copies_of(name)] = results
            flows[name] = (
                results if node.mode == "each" else results[-1] if results else at(node.stands_for)
            )
        return {name: at(wire) for name, wire in graph.outputs.items()}

    def _call(self, node: Node, call: Call, path: str, stored: str, inputs: list[Flow]) -> Flow:
        if isinstance(call.target, Graph):
            flows = list(self._graph(call.target, f"{path}.", f"{stored}.", inputs).values())
            return flows[0] if len(flows) == 1 else flows
        op, span = call.target.spelled(call.operands), node.definition.span
        ports = _spread(inputs)
        while isinstance(op, Binary) and len(ports) > 2:  # a + b + c is two steps
            partial = op.infer([port.tensor for port in ports[:2]])
            self.steps.append(Step(path, span, partial, op, tuple(ports[:2])))
            ports[:2] = [Port(self.steps[-1])]
        assert call.result is not None
        owner = stored if op.weights(call.operands) or is_random(op) else None
        self.steps.append(
            step := Step(path, span, _as_traced(call.result), op, tuple(ports), owner)
        )
        if isinstance(call.result, Bundle):
            return [Port(step, index) for index in range(len(call.result.items))]
        return Port(step)


def _as_traced(result: Tensor | Bundle) -> Tensor | Bundle:
    """In a float32 model, a trace cannot tell `precise` from `float`."""
    if isinstance(result, Bundle):
        return Bundle(tuple(item and _as_traced(item) for item in result.items))
    return replace(result, dtype="float") if result.dtype == "precise" else result


def _spread(flow: Flow) -> list[Port]:
    """A primitive takes the items of a list as inputs of their own."""
    if isinstance(flow, list):
        return [port for item in flow for port in _spread(item)]
    return [] if flow is None else [flow]
