"""Matches a spec's steps with a trace's, and explains the first difference.

Every step on both sides gets a number, which is the same for steps that apply the same op,
with the same arguments and weights, to the same numbers in the same order. They match if each
side's numbers are all on the other side, and the outputs have theirs.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from nnspec.core.diagnostics import Fault, Span, count
from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.activations import Softmax
from nnspec.compiler.ops.products import ScaledDotProductAttention
from nnspec.compiler.graph.expanded import Expected, Flow, Port, Step
from nnspec.pytorch.verify.trace import Seen, Term, Trace
from nnspec.core.tensors import Tensor, show_shape


def mismatch(message: str, span: Span | None = None) -> Fault:
    return Fault("model-mismatch", message, span)


def compare(model: Model, trace: Trace, batch: int) -> Expected:
    """The steps that matched. Each block may have its attention fused or written out."""
    written_out: set[str] = set()
    while True:
        comparison = _Comparison(model, Expected(model, written_out), trace, batch)
        step = comparison.first_missing()
        if step is None:
            comparison.check_the_rest()
            return comparison.expected
        term = comparison.nearest(step)
        if step.fused_in is None or comparison.is_fused(term):
            assert step.op is not None
            why = comparison.difference(step, term)
            raise mismatch(f"`{step.path}` ({step.op.op_name}): {why}", step.span)
        written_out.add(step.fused_in)


class _Comparison:
    def __init__(self, model: Model, expected: Expected, trace: Trace, batch: int) -> None:
        self.model, self.expected, self.trace, self.batch = model, expected, trace, batch
        self.table: dict[object, int] = {}
        self.numbers: dict[Step | Term, int] = {}
        self.matched: dict[int, Step] = {}  # the spec's step for each number that it has reached
        if len(trace.inputs) != len(expected.inputs):
            found = trace.failure or f"it takes {count(len(trace.inputs), 'input')}"
            wanted = count(len(expected.inputs), "input")
            raise mismatch(f"the module should take {wanted}: {found}")
        for step, term in zip(expected.inputs, trace.inputs, strict=True):
            self.numbers[step] = self.numbers[term] = self.table[step] = len(self.table)
            self.matched[self.numbers[step]] = step
        for term in trace.terms:
            self.numbers[term] = self.table.setdefault(self.key(term), len(self.table))

    def first_missing(self) -> Step | None:
        for step in self.expected.steps:
            if (number := self.table.get(self.key(step))) is None:
                return step
            self.numbers[step] = number
            self.matched.setdefault(number, step)
        return None

    def check_the_rest(self) -> None:
        """With all the spec's steps found: the outputs, and whatever else the module does."""
        if self.trace.failure:
            raise mismatch(f"the module has a step that the spec lacks, and {self.trace.failure}")
        self.check_outputs()
        for term in self.trace.overwritten:
            raise mismatch(f"the module overwrites {term.description}", self.span_of(term))
        # No output depends on these, but they may still update statistics or weights.
        for term in self.spare():
            if term.operands:
                message = f"the module has a step that the spec lacks: {self.applied(term)}"
                raise mismatch(message, self.span_of(term.operands[0].term))

    def spare(self) -> list[Term]:
        return [term for term in self.trace.terms if self.numbers[term] not in self.matched]

    def span_of(self, term: Term) -> Span | None:
        step = self.matched.get(self.numbers[term])
        return step.span if step else None

    def wires(self, item: Step | Term) -> list[tuple[int, int | None]]:
        return [self.wire(operand) for operand in item.operands]

    def wire(self, operand: Port | Seen) -> tuple[int, int | None]:
        source = operand.step if isinstance(operand, Port) else operand.term
        return self.numbers[source], operand.index

    def key(self, item: Step | Term) -> object:
        if (settings := _settings(item)) is None:
            return item
        return type(item.op), *sorted(settings.items()), *self.wires(item), item.owner, item.result

    def name(self, seen: Seen) -> str:
        if step := self.matched.get(self.numbers[seen.term]):
            return str(Port(step, seen.index))
        return ("the result of " if seen.term.operands else "") + seen.term.description

    def names(self, term: Term) -> str:
        return " and ".join(map(self.name, term.operands))

    def applied(self, term: Term) -> str:
        return f"{term.description} of {self.names(term)}" if term.operands else term.description

    def nearest(self, step: Step) -> Term | None:
        """The unmatched step of the trace that was most likely meant to be `step`."""
        wires = set(self.wires(step))

        def sources(seen: Seen) -> Sequence[Seen]:
            """What an operand would be without an extra step in between."""
            return [seen] if self.numbers[seen.term] in self.matched else seen.term.operands

        def likeness(term: Term) -> tuple[bool, ...]:
            same_op, found = type(term.op) is type(step.op), set(self.wires(term))
            behind = {self.wire(source) for seen in term.operands for source in sources(seen)}
            return (
                step.owner is not None and term.owner == step.owner,
                same_op and found == wires,
                same_op and behind == wires,
                found == wires,
                same_op and bool(found & wires),
                # A run that stopped early explains more than so weak a likeness.
                bool(found & wires) and not self.trace.failure,
            )

        # Every weight is among the terms, but only its own can stand for a Parameter.
        spare = [t for t in self.spare() if t.operands or t.owner in (None, step.owner)]
        alike = [term for term in spare if any(likeness(term))]
        return max(alike, key=lambda t: (likeness(t), t.result == step.result), default=None)

    def is_fused(self, term: Term | None) -> bool:
        """Whether `term` is fused attention, and not one that follows some written out."""
        earlier = takewhile(lambda other: other is not term, self.spare())
        fused = term is not None and isinstance(term.op, ScaledDotProductAttention)
        return fused and not any(isinstance(other.op, Softmax) for other in earlier)

    def difference(self, step: Step, term: Term | None) -> str:
        if term is None:
            failure = self.trace.failure
            return f"in the module, {failure}" if failure else "the module lacks it"
        if type(term.op) is not type(step.op):
            return f"the module lacks it; in its place is {self.applied(term)}"
        if (found := self.wires(term)) != (wires := self.wires(step)):
            order = "in the order " * (sorted(found, key=str) == sorted(wires, key=str))
            reads = " and ".join(map(str, step.operands))
            return f"the module's inputs are {order}{self.names(term)}, but the spec's are {reads}"
        if term.owner and step.owner and term.owner != step.owner:
            return f"the module uses `{term.owner}`, but the spec uses `{step.owner}`"
        ours, theirs = _settings(step) or {}, _settings(term)
        if theirs is None:
            return "the module gives it arguments that no spec could"
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                given, wanted = show(theirs.get(name)), show(ours.get(name))
                return f"`{name}` is {given} in the module, but {wanted} in the spec"
        if str(term.result) == str(step.result):
            return "the module gives it another batch size or other weights than the spec"
        return f"the result is {term.result} in the module, but {step.result} in the spec"

    def check_outputs(self) -> None:
        declared, found = self.model.graph.definition.outputs, self.trace.output
        wanted = self.expected.outputs
        if len(declared) == 1:
            found = dict.fromkeys(declared, found)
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
        if flow is None or not isinstance(found, Seen):
            return None if flow is found else f"must be {flow or 'None'}"
        if self.wire(found) != self.wire(flow):
            return f"is {self.name(found)} in the module, but {flow} in the spec"
        tensor: Tensor = flow.tensor
        if found.cast:
            return f"is float in the module, but {tensor.dtype} in the spec"
        if found.shape != (self.batch if tensor.batched else 1, *tensor.shape):
            return f"is {show_shape(found.shape[1:])} in the module, but {tensor} in the spec"
        return None


def _settings(item: Step | Term) -> dict[str, Any] | None:
    """An op's arguments in one spelling, or `None` if it breaks the rules, as a traced op may."""
    if item.op is None:
        return None
    try:
        settings = item.op.settings([operand.tensor for operand in item.operands])
        hash(tuple(settings.values()))
    except (Fault, ArithmeticError, LookupError, TypeError, ValueError):
        return None
    return settings
