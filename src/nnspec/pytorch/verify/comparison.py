"""Matches a spec's steps with a trace's, and explains the first difference.

Every step on both sides gets a number, which is the same for steps that apply the same op,
with the same arguments and weights, to the same numbers in the same order. They match if each
side's numbers are all on the other side, and the outputs have theirs.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from nnspec.compiler.graph.expanded import Expanded, Flow, SpecStep, port_name
from nnspec.compiler.graph.flat import Port, Step
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.activations import Softmax
from nnspec.compiler.ops.draws import Draw
from nnspec.compiler.ops.products import ScaledDotProductAttention
from nnspec.core.diagnostics import Fault, Span, count
from nnspec.core.tensors import Tensor, show_shape
from nnspec.pytorch.verify.trace import Trace, TracedPort, TracedStep

Wiring = tuple[int, tuple[int, ...]]  # a step's number, and a path into its result


class Match(NamedTuple):
    expanded: Expanded
    steps: dict[TracedStep, list[SpecStep]]  # several, where the spec does one thing twice


def mismatch(message: str, span: Span | None = None) -> Fault:
    return Fault("model-mismatch", message, span)


def compare(expected: Expanded, trace: Trace, batch: int) -> Match:
    """Each block may have its attention fused or written out."""
    written_out: set[str] = set()
    while True:
        comparison = _Comparison(expected.with_written_out(written_out), trace, batch)
        step = comparison.first_missing()
        if step is None:
            comparison.check_the_rest()
            return comparison.match()
        traced = comparison.nearest(step)
        if step.fused_in is None or comparison.is_fused(traced):
            assert step.op is not None
            why = comparison.difference(step, traced)
            raise mismatch(f"`{step.path}` ({step.op.op_name}): {why}", step.span)
        written_out.add(step.fused_in)


class _Comparison:
    def __init__(self, expected: Expanded, trace: Trace, batch: int) -> None:
        self.model, self.expected, self.trace, self.batch = expected.model, expected, trace, batch
        self.table: dict[object, int] = {}
        self.numbers: dict[Step, int] = {}
        # Two equal draws give other values, so each side counts them off.
        self.draws: dict[object, dict[Step, int]] = {}
        self.matched: dict[
            int, SpecStep
        ] = {}  # the spec's step for each number that it has reached
        if len(trace.inputs) != len(expected.inputs):
            found = trace.failure or f"it takes {count(len(trace.inputs), 'input')}"
            wanted = count(len(expected.inputs), "input")
            raise mismatch(f"the module should take {wanted}: {found}")
        for step, traced in zip(expected.inputs, trace.inputs, strict=True):
            self.numbers[step] = self.numbers[traced] = self.table[step] = len(self.table)
            self.matched[self.numbers[step]] = step
        for traced in trace.steps:
            self.numbers[traced] = self.table.setdefault(self.key(traced), len(self.table))

    def first_missing(self) -> SpecStep | None:
        for step in self.expected.steps:
            if (number := self.table.get(self.key(step))) is None:
                return step
            self.numbers[step] = number
            self.matched.setdefault(number, step)
        return None

    def match(self) -> Match:
        numbered: dict[int, list[SpecStep]] = {}
        for step in (*self.expected.inputs, *self.expected.steps):
            numbered.setdefault(self.numbers[step], []).append(step)
        traced = (*self.trace.inputs, *self.trace.steps)
        return Match(self.expected, {x: numbered.get(self.numbers[x], []) for x in traced})

    def check_the_rest(self) -> None:
        """With all the spec's steps found: the outputs, and whatever else the module does."""
        if self.trace.failure:
            raise mismatch(f"the module has a step that the spec lacks, and {self.trace.failure}")
        self.check_outputs()
        for traced in self.trace.overwritten:
            raise mismatch(f"the module overwrites {traced.description}", self.span_of(traced))
        # No output depends on these, but they may still update statistics or weights.
        for traced in self.spare():
            if traced.operands:
                message = f"the module has a step that the spec lacks: {self.applied(traced)}"
                raise mismatch(message, self.span_of(traced.operands[0].step))

    def spare(self) -> list[TracedStep]:
        return [traced for traced in self.trace.steps if self.numbers[traced] not in self.matched]

    def span_of(self, traced: TracedStep) -> Span | None:
        step = self.matched.get(self.numbers[traced])
        return step.span if step else None

    def wires(self, item: Step) -> list[Wiring]:
        return [self.wire(operand) for operand in item.operands]

    def wire(self, operand: Port[Step]) -> Wiring:
        return self.numbers[operand.step], operand.path

    def settings(self, item: SpecStep | TracedStep) -> dict[str, Any] | None:
        if not self.expected.training and isinstance(item, SpecStep) and item.op:
            return _settings(Step(item.op.in_evaluation(), list(item.operands), item.result))
        return _settings(item)

    def key(self, item: SpecStep | TracedStep) -> object:
        if (settings := self.settings(item)) is None:
            return item
        key = type(item.op), *sorted(settings.items()), *self.wires(item), item.owner, item.result
        if not isinstance(item.op, Draw):
            return key
        alike = self.draws.setdefault((type(item), key), {})
        return key, alike.setdefault(item, len(alike))

    def name(self, port: TracedPort) -> str:
        if step := self.matched.get(self.numbers[port.step]):
            return port_name(Port(step, port.path))
        return ("the result of " if port.step.operands else "") + port.step.description

    def names(self, traced: TracedStep) -> str:
        return " and ".join(map(self.name, traced.operands))

    def applied(self, traced: TracedStep) -> str:
        return (
            f"{traced.description} of {self.names(traced)}"
            if traced.operands
            else traced.description
        )

    def nearest(self, step: SpecStep) -> TracedStep | None:
        """The unmatched step of the trace that was most likely meant to be `step`."""
        wires = set(self.wires(step))

        def sources(port: TracedPort) -> Sequence[TracedPort]:
            """What an operand would be without an extra step in between."""
            return [port] if self.numbers[port.step] in self.matched else port.step.operands

        def likeness(traced: TracedStep) -> tuple[bool, ...]:
            same_op, found = type(traced.op) is type(step.op), set(self.wires(traced))
            behind = {self.wire(source) for port in traced.operands for source in sources(port)}
            return (
                step.owner is not None and traced.owner == step.owner,
                same_op and found == wires,
                same_op and behind == wires,
                found == wires,
                same_op and bool(found & wires),
                # A run that stopped early explains more than so weak a likeness.
                bool(found & wires) and not self.trace.failure,
            )

        # Every weight is among the traced steps, but only its own can stand for a Parameter.
        spare = [t for t in self.spare() if t.operands or t.owner in (None, step.owner)]
        alike = [traced for traced in spare if any(likeness(traced))]
        return max(alike, key=lambda t: (likeness(t), t.result == step.result), default=None)

    def is_fused(self, traced: TracedStep | None) -> bool:
        """Whether `traced` is fused attention, and not one that follows some written out."""
        earlier = takewhile(lambda other: other is not traced, self.spare())
        fused = traced is not None and isinstance(traced.op, ScaledDotProductAttention)
        return fused and not any(isinstance(other.op, Softmax) for other in earlier)

    def difference(self, step: SpecStep, traced: TracedStep | None) -> str:
        if traced is None:
            failure = self.trace.failure
            return f"in the module, {failure}" if failure else "the module lacks it"
        if type(traced.op) is not type(step.op):
            return f"the module lacks it; in its place is {self.applied(traced)}"
        if (found := self.wires(traced)) != (wires := self.wires(step)):
            order = "in the order " if sorted(found) == sorted(wires) else ""
            reads = " and ".join(map(port_name, step.operands))
            return (
                f"the module's inputs are {order}{self.names(traced)}, but the spec's are {reads}"
            )
        if traced.owner and step.owner and traced.owner != step.owner:
            return f"the module uses `{traced.owner}`, but the spec uses `{step.owner}`"
        ours, theirs = self.settings(step) or {}, self.settings(traced)
        if theirs is None:
            return "the module gives it arguments that no spec could"
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                given, wanted = show(theirs.get(name)), show(ours.get(name))
                return f"`{name}` is {given} in the module, but {wanted} in the spec"
        if str(traced.result) == str(step.result):
            return "the module gives it another batch size or other weights than the spec"
        return f"the result is {traced.result} in the module, but {step.result} in the spec"

    def check_outputs(self) -> None:
        if part := self.expected.part:
            if why := self.output_difference(self.expected.outputs[part.path], self.trace.output):
                raise mismatch(f"the result of `{part.path}` {why}", part.node.definition.span)
            return
        declared, found = self.model.graph.definition.outputs, self.trace.output
        wanted = self.expected.outputs
        if len(self.model.graph.outputs) == 1:
            found = dict.fromkeys(self.model.graph.outputs, found)
        elif not isinstance(found, dict) or found.keys() != wanted.keys():
            span = next(iter(declared.values())).span
            raise mismatch(f"the module must return a dict of {', '.join(wanted)}", span)
        for name, flow in wanted.items():
            if why := self.output_difference(flow, found[name]):
                raise mismatch(f"the output `{name}` {why}", declared[name].span)

    def output_difference(self, flow: Flow, found: Any) -> str | None:
        if isinstance(flow, list):
            if not isinstance(found, list | tuple) or len(found) != len(flow):
                return f"must be a list of {len(flow)}"
            return next(filter(None, map(self.output_difference, flow, found)), None)
        if flow is None or not isinstance(found, TracedPort):
            return None if flow is found else f"must be {port_name(flow) if flow else 'None'}"
        if self.wire(found) != self.wire(flow):
            return f"is {self.name(found)} in the module, but {port_name(flow)} in the spec"
        tensor: Tensor = flow.tensor
        if found.cast:
            return f"is float in the module, but {tensor.dtype} in the spec"
        if found.shape != tensor.shape_at(self.batch):
            return f"is {show_shape(found.shape[1:])} in the module, but {tensor} in the spec"
        return None


def _settings(item: Step) -> dict[str, Any] | None:
    """An op's arguments in one spelling, or `None` if it breaks the rules, as a traced op may."""
    if item.op is None:
        return None
    try:
        settings = item.op.settings(item.inputs)
        hash(tuple(settings.values()))
    except (Fault, ArithmeticError, LookupError, TypeError, ValueError):
        return None
    return settings
