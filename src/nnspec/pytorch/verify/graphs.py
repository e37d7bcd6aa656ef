"""The torch.fx graphs of what calling a module does.

A plain `symbolic_trace` misses things that change the result, so this one differs:

- It calls the module as a user would, so hooks, a patched `forward` and defaults all count.
- It records `x += y` as the overwrite that it is, where torch.fx records `x + y`.
- It records what is done to buffers, where torch.fx would really do it.
- It traces in both modes, because a trace shows only one side of `if self.training`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from torch import fx, nn

from nnspec.compiler.ops.custom import op_implemented_by
from nnspec.core.diagnostics import Fault
from nnspec.pytorch.private import part_tables
from nnspec.pytorch.tracer import WeightTracer, seen_in_mode
from nnspec.pytorch.verify.helpers import op_of_helper


class TracedGraph(NamedTuple):
    root: nn.Module  # holds whatever the graph names
    graph: fx.Graph
    mode: str | None = None  # set if the other mode has another graph, or should


def graphs_of(
    module: nn.Module, inputs: Sequence[str], apart: bool = False
) -> Iterator[TracedGraph]:
    """With `apart`, the two modes are expected to differ, so each has its own graph."""
    if isinstance(module, fx.GraphModule):
        # It may have been edited since it was compiled, so both the graph and the code count.
        yield TracedGraph(module, module.graph)
    training, evaluation = (trace_in_mode(module, inputs, mode) for mode in (True, False))
    if not apart and str(training.graph) == str(evaluation.graph):
        yield training
    else:
        yield training._replace(mode="training")
        yield evaluation._replace(mode="evaluation")


def trace_in_mode(module: nn.Module, inputs: Sequence[str], training: bool) -> TracedGraph:
    return trace_call(module, lambda new_input: module(*map(new_input, inputs)), training)


def trace_call(
    module: nn.Module, call: Callable[[Callable[[str], fx.Proxy]], Any], training: bool
) -> TracedGraph:
    """`call` runs the module or a part of it. It is given a maker of inputs."""
    tracer = _Tracer(module)
    caller = _Caller(module, lambda: call(tracer.input))
    try:
        with seen_in_mode(module, training):
            return TracedGraph(caller, tracer.trace(caller))
    except Exception as error:  # whatever the module's own code raises
        raise Fault("untraceable", f"torch.fx cannot trace the module: {error}") from None


class _Caller(nn.Module):
    """Has a module's parts under the same names, and takes the constants that tracing stores."""

    def __init__(self, module: nn.Module, call: Callable[[], Any]) -> None:
        super().__init__()
        for own, given in zip(part_tables(self), part_tables(module), strict=True):
            own.update(given)
        self.__call = call

    def forward(self) -> Any:
        return self.__call()


def _recorded(function: Callable[[Any, Any], Any]) -> Callable[[fx.Proxy, Any], fx.Proxy]:
    return lambda x, other: x.tracer.create_proxy("call_function", function, (x, other), {})


class _Proxy(fx.Proxy):
    __iadd__ = _recorded(operator.iadd)
    __isub__ = _recorded(operator.isub)
    __imul__ = _recorded(operator.imul)
    __itruediv__ = _recorded(operator.itruediv)


class _Tracer(WeightTracer):
    def input(self, name: str) -> fx.Proxy:
        return self.create_proxy("placeholder", name, (), {})

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        if super().is_leaf_module(m, module_qualified_name):
            return True
        return m is not self.module and bool(op_implemented_by(m) or op_of_helper(type(m)))
