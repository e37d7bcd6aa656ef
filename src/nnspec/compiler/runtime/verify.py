"""Proves that a module is the network that a spec describes.

Every step on both sides gets a number, which is the same for steps that apply the same op,
with the same arguments and weights, to the same numbers in the same order. The module passes
if each of the spec's steps has its number in the trace, and the outputs have theirs.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count as integers
from typing import Any, NamedTuple

from torch import fx, nn

from nnspec.compiler.attention import fuse_attention
from nnspec.compiler.diagnostics import Diagnostic, Fault, Span, VerificationError, count
from nnspec.compiler.graph import Graph, Model
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.base import Op
from nnspec.compiler.runtime.expected import Expected, Flow, Port, Step
from nnspec.compiler.runtime.trace import Seen, Term, Trace, read_trace
from nnspec.compiler.tensors import Tensor, show_shape, tensors


class Verified(NamedTuple):
    """What was compared and found equal."""

    steps: int
    edges: int
    parameters: int

    def __str__(self) -> str:
        counts = (count(self.steps, "op"), count(self.edges, "edge"))
        return f"{', '.join(counts)} and {count(self.parameters, 'parameter')} match the spec"


def verify(model: Model, module: nn.Module) -> Verified:
    rewrites: list[Callable[[Graph], Graph]] = [cache(fuse_attention), lambda graph: graph]
    expected = Expected(model, rewrites[0])
    try:
        _check_ties(model, module, expected)
        for graph in _graphs(module, model.graph.definition.span):
            inputs = [x for step in expected.inputs for x in tensors(step.result)]
            trace = read_trace(module, graph, inputs, batch := _distinctive_batch(expected))
            if not any(term.description == "ScaledDotProductAttention" for term in trace.terms):
                expected = Expected(model, rewrites[1])  # attention may be written out
            _Comparison(model, expected, trace, batch).run()
        _check_state(model, module, expected)
    except Fault as fault:
        diagnostic = Diagnostic(
            fault.span or model.graph.definition.span, fault.code, fault.message
        )
        raise VerificationError([diagnostic]) from None
    edges = sum(len(step.operands) for step in expected.steps)
    return Verified(len(expected.steps), edges, model.parameters)


def _mismatch(message: str, span: Span | None = None) -> Fault:
    return Fault("model-mismatch", message, span)


def _graphs(module: nn.Module, span: Span) -> Iterator[fx.Graph]:
    if isinstance(module, fx.GraphModule):
        yield module.graph
        if module.graph.python_code("self").src == module.code:
            return  # otherwise it was edited and not recompiled, so what runs is checked too
    try:
        # A copy, because tracing stores any constants that it finds on the root.
        root = module if isinstance(module, fx.GraphModule) else copy.copy(module)
        graph = fx.Tracer().trace(root)
    except Exception as error:  # whatever the module's own code raises
        raise Fault("untraceable", f"torch.fx cannot trace the module: {error}", span) from None
    yield graph


def _distinctive_batch(expected: Expected) -> int:
    """A batch size that is no other size, so that a misplaced batch axis cannot pass."""
    results = (step.result for step in (*expected.inputs, *expected.steps))
    sizes = {size for result in results for tensor in tensors(result) for size in tensor.shape}
    return next(size for size in integers(2) if size not in sizes)


def _owner_span(key: str, expected: Expected) -> Span | None:
    owners = (key, key.rpartition(".")[0])
    return next((step.span for step in expected.steps if step.weights in owners), None)


def _check_ties(model: Model, module: nn.Module, expected: Expected) -> None:
    owners: dict[object, str] = {}
    wanted = model.weights()
    for key, weight in module.state_dict(keep_vars=True).items():
        place = weight.data_ptr() or ("meta", id(weight))
        if key in wanted and (first := owners.setdefault(place, key)) != key:
            message = f"`{key}` is the same tensor as `{first}`, but the spec does not share them"
            raise _mismatch(message, _owner_span(key, expected))


def _check_state(model: Model, module: nn.Module, expected: Expected) -> None:
    state, wanted = module.state_dict(), model.weights()
    trained = dict(module.named_parameters(remove_duplicate=False))
    for key, weight in wanted.items():
        if key not in state or (key in trained) != weight.trained:
            problem = f"has no {'parameter' if weight.trained else 'buffer'} `{key}`"
        elif tuple(state[key].shape) != weight.shape:
            problem = (
                f"has `{key}` as {show_shape(state[key].shape)}, not {show_shape(weight.shape)}"
            )
        else:
            continue
        raise _mismatch(f"the module {problem}", _owner_span(key, expected))
    for key in state.keys() - wanted.keys():
        raise _mismatch(f"the module has `{key}`, which the spec lacks", _owner_span(key, expected))


class _Comparison:
    def __init__(self, model: Model, expected: Expected, trace: Trace, batch: int) -> None:
        self.model, self.expected, self.trace, self.batch = model, expected, trace, batch
        self.table: dict[object, int] = {}
        self.numbers: dict[Step | Term, int] = {}
        self.names: dict[int, str] = {}  # the spec's name for each number that it has reached

    def run(self) -> None:
        expected, trace = self.expected, self.trace
        if len(trace.inputs) != len(expected.inputs):
            found = trace.failure or f"it takes {count(len(trace.inputs), 'input')}"
            raise _mismatch(
                f"the module should take {count(len(expected.inputs), 'input')}: {found}"
            )
        for step, term in zip(expected.inputs, trace.inputs, strict=True):
            self.numbers[step] = self.numbers[term] = self.table[step] = len(self.table)
            self.names[self.numbers[step]] = step.path
        for term in trace.terms:
            self.numbers[term] = self.table.setdefault(self.key(term), len(self.table))
        for step in expected.steps:
            if (number := self.table.get(self.key(step))) is None:
                assert step.op is not None
                raise _mismatch(
                    f"`{step.path}` ({step.op.op_name}): {self.explain(step)}", step.span
                )
            self.numbers[step] = number
            self.names.setdefault(number, step.path)
        if trace.failure:
            raise _mismatch(f"the module has a step that the spec lacks, and {trace.failure}")
        self.compare_outputs()

    def wires(self, item: Step | Term) -> list[tuple[int, int | None]]:
        return [self.wire(operand) for operand in item.operands]

    def wire(self, operand: Port | Seen) -> tuple[int, int | None]:
        return self.numbers[
            operand.step if isinstance(operand, Port) else operand.term
        ], operand.index

    def settings(self, item: Step | Term) -> dict[str, Any] | None:
        try:
            return (
                item.op.settings([operand.tensor for operand in item.operands]) if item.op else None
            )
        except (Fault, LookupError, TypeError):  # a traced op may break any of our rules
            return None

    def key(self, item: Step | Term) -> object:
        if item.op is None or (settings := self.settings(item)) is None:
            return item
        return (
            type(item.op),
            *sorted(settings.items()),
            *self.wires(item),
            item.weights,
            item.result,
        )

    def name(self, seen: Seen) -> str:
        known = self.names.get(self.numbers[seen.term])
        if known is None:
            return (
                f"the result of {seen.term.description}"
                if seen.term.operands
                else seen.term.description
            )
        return f"`{known}{'' if seen.index is None else f'.{seen.index}'}`"

    def explain(self, step: Step) -> str:
        """How the nearest thing in the trace differs from `step`."""
        wires = self.wires(step)

        def likeness(term: Term) -> tuple[bool, ...]:
            same_op, found = type(term.op) is type(step.op), self.wires(term)
            return (
                step.weights is not None and term.weights == step.weights,
                same_op and {*found} == {*wires},
                same_op and bool({*found} & {*wires}),
                bool(wires) and {*found} == {*wires},
                bool({*found} & {*wires}),
            )

        spare = [term for term in self.trace.terms if self.numbers[term] not in self.names]
        term = max(spare, key=likeness, default=None)
        if term is None or not any(likeness(term)):
            return (
                f"in the module, {self.trace.failure}"
                if self.trace.failure
                else "the module lacks it"
            )
        reads = " and ".join(map(str, step.operands))
        if type(term.op) is not type(step.op):
            if self.trace.failure and not any(likeness(term)[:4]):
                return f"in the module, {self.trace.failure}"
            found = " and ".join(map(self.name, term.operands))
            return (
                f"the module lacks it; in its place is {term.description} of {found or 'nothing'}"
            )
        if self.wires(term) != wires:
            found = " and ".join(map(self.name, term.operands))
            order = "in the order " * (sorted(self.wires(term), key=str) == sorted(wires, key=str))
            return f"the module's inputs are {order}{found}, but the spec's are {reads}"
        if term.weights != step.weights:
            return f"the module uses the weights of `{term.weights}`, but the spec `{step.weights}`"
        assert isinstance(step.op, Op)
        ours, theirs = self.settings(step) or {}, self.settings(term) or {}
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                found, wanted = show(theirs.get(name)), show(ours.get(name))
                return f"`{name}` is {found} in the module, but {wanted} in the spec"
        return f"the result is {term.result} in the module, but {step.result} in the spec"

    def compare_outputs(self) -> None:
        declared, found = self.model.graph.definition.outputs, self.trace.output
        wanted = self.expected.outputs
        if len(declared) == 1:
            found = dict.fromkeys(declared, found)
        elif not isinstance(found, dict) or found.keys() != wanted.keys():
            span = next(iter(declared.values())).span
            raise _mismatch(f"the module must return a dict of {', '.join(wanted)}", span)
        for name, flow in wanted.items():
            if why := self.output_difference(flow, found[name]):
                raise _mismatch(f"the output `{name}` {why}", declared[name].span)

    def output_difference(self, flow: Flow, found: Any) -> str | None:
        if isinstance(flow, list):
            if not isinstance(found, list | tuple) or len(found) != len(flow):
                return f"must be a list of {len(flow)}"
            return next(filter(None, map(self.output_difference, flow, found)), None)
        if flow is None or not isinstance(found, Seen):
            return None if flow is found else f"must be {flow or 'None'}"
        if self.wire(found) != self.wire(flow):
            return f"is {self.name(found)} in the module, but {flow} in the spec"
        tensor: Tensor = flow.tensor
        if found.shape != (self.batch if tensor.batched else 1, *tensor.shape):
            return f"is {show_shape(found.shape[1:])} in the module, but {tensor} in the spec"
        return None
