"""Decides whether two runs are of one network, and lists what the comparison left out.

A result of the spec may be absent from the module, if one that follows from it is present: the
module then spells that part in another way. A layer that both call alike has no such excuse.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from math import isfinite
from typing import NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import SpecStep, port_name
from nnspec.core.diagnostics import Diagnostic, Fault, Span, count, listing
from nnspec.core.tensors import show_shape
from nnspec.core.walks import reachable
from nnspec.pytorch.capture import facts
from nnspec.pytorch.verify.against.blame import argument_difference, blame, fault_at, reordering
from nnspec.pytorch.verify.against.outputs import Pair, out_of_order, pair_outputs
from nnspec.pytorch.verify.against.pairing import Pairing, own_keys, upstream
from nnspec.pytorch.verify.against.theirs import describe, place
from nnspec.pytorch.verify.comparison import mismatch


class Compared(NamedTuple):
    """What was compared and found equal, and a warning for each kind of thing that was not."""

    steps: int  # those with weights
    outputs: dict[str, str]  # the module's name for each of the spec's
    difference: float  # the largest in any output, relative to its RMS
    warnings: tuple[Diagnostic, ...]
    training: bool = False  # whether training mode was compared too

    @property
    def headline(self) -> str:
        steps, outputs = count(self.steps, "weighted step"), count(len(self.outputs), "output")
        modes = "evaluation and training mode" if self.training else "evaluation mode"
        return f"{steps} and {outputs} match the spec in {modes}"

    def __str__(self) -> str:
        return "\n  ".join([self.headline, *(warning.message for warning in self.warnings)])


class Verdict:
    def __init__(self, model: Model, pairing: Pairing, extra: list[str]) -> None:
        """`extra` are the module's parameters that the spec lacks."""
        self.model, self.pairing, self.extra = model, pairing, extra
        self.ours, self.theirs = pairing.ours, pairing.theirs
        self.returned = self.theirs.captured.outputs
        # Two runs that both overflow agree, but that shows nothing.
        self.usable = {k: x for k, x in self.ours.results.items() if not x.isnan().any()}
        self.pairs = pair_outputs(
            self.usable,
            self.theirs.captured.results,
            lambda name: pairing.index.tolerance(self.returned[name]),
        )
        # An output that no input reaches in the module has no fingerprint there.
        equal = (self.ours.outputs[pair.ours] for pair in self.pairs if pair.equal)
        shown = [x.step for x in equal if x in self.ours.prints and self.ours.prints[x].distinctive]
        self.settled = upstream([*pairing.evidence(), *shown])
        self.needed = upstream(self.ours.outputs[pair.ours].step for pair in self.pairs)
        ends = (self.returned[pair.theirs] for pair in self.pairs)
        self.feeding = set(reachable(ends, lambda node: node.all_input_nodes))
        self.skipped = self._skipped()

    def reach(self) -> Compared:
        """Raises a fault at the first difference."""
        try:
            self.check_steps()
            if self.theirs.failure or not self.pairs:
                self._fail_without_outputs()
        except Fault as fault:
            fault.hint = self.theirs.failure or fault.hint or self._branch()
            raise
        for pair in self.pairs:
            self._check_output(pair)
        if swapped := out_of_order(self.pairs):
            first, second = (pair.ours for pair in swapped)
            raise mismatch(f"the module returns `{second}` before `{first}`", self._span(first))
        self._check_extra_weights()
        steps = len(self.pairing.keys.keys() - self.skipped)
        outputs = {pair.ours: pair.theirs for pair in self.pairs}
        worst = max(pair.difference for pair in self.pairs)
        return Compared(steps, outputs, worst, tuple(self._warnings()))

    def check_steps(self, only: Container[SpecStep] | None = None) -> None:
        for step in self.pairing.keys:
            if step not in self.skipped and (only is None or step in only):
                self._check_step(step)

    def _branch(self) -> str | None:
        read = next((x for x in self.theirs.captured.reads if x.from_inputs), None)
        if read is None:
            return None
        return f"the module may branch on the values that it reads {place(read)}"

    def _skipped(self) -> set[SpecStep]:
        """The steps of a branch that the module has but did not run, such as a training head."""
        if self.theirs.failure or not self.pairs:
            return set()
        used, skipped = set().union(*self.pairing.call_keys.values()), set()
        for step in self.ours.expected.steps:
            idle = step in self.pairing.keys and self.pairing.keys[step][0] not in used
            if step not in self.needed and (idle or any(x.step in skipped for x in step.operands)):
                skipped.add(step)
        return skipped

    def _check_step(self, step: SpecStep) -> None:
        pairing = self.pairing
        if not pairing.found(step) and (step not in self.settled or pairing.spelt_alike(step)):
            raise blame(pairing, step, self.settled)
        # Another eps may move the values less than the rounding of a constant does.
        call = pairing.partners.get(step)
        if call and (why := argument_difference(pairing, step, call, only="eps")):
            raise fault_at(step, why)

    def _fail_without_outputs(self) -> None:
        for port in self.ours.outputs.values():
            if port.step.op and port in self.pairing.matches and not self.pairing.found(port.step):
                raise blame(self.pairing, port.step, self.settled)
        if self.theirs.failure:
            raise mismatch("the module goes on past the spec's last step, and fails")
        name = next(iter(self.ours.outputs), None)
        if name is None:
            raise mismatch("the spec has no output to compare")
        if not self.usable:
            message = "the spec's outputs are NaN under random weights, so they cannot be compared"
            raise mismatch(message, self._span(name))
        ours, theirs = (
            " and ".join(show_shape(x.shape) for x in results.values()) or "no tensor"
            for results in (self.ours.results, self.theirs.captured.results)
        )
        message = f"no output matches: the module returns {theirs}, but the spec gives {ours}"
        raise mismatch(message, self._span(name))

    def _check_output(self, pair: Pair) -> None:
        if pair.equal:
            return
        port, node = self.ours.outputs[pair.ours], self.returned[pair.theirs]
        if port in self.pairing.matches and port.step.op:
            if not self.pairing.matches[port]:
                raise blame(self.pairing, port.step, self.settled - {port.step})
            if node in self.pairing.matches[port] and (fault := reordering(self.pairing, [port])):
                raise fault
        if isfinite(pair.difference):
            how = f"differs by {pair.difference:.2g} of its size"
        else:
            ours, theirs = self.ours.results[pair.ours], self.theirs.captured.results[pair.theirs]
            shapes = f"is {show_shape(theirs.shape)}, not {show_shape(ours.shape)}"
            how = "is not finite" if ours.shape == theirs.shape else shapes
        source = (
            self.pairing.named.get(node) if node not in self.pairing.matches.get(port, ()) else None
        )
        found = port_name(source) if source else f"the result of {describe(node)}"
        sides = f"{port_name(port)} in the spec, but {found} in the module"
        message = f"the output `{pair.ours}` {how}: it is {sides}"
        raise mismatch(message, self._span(pair.ours))

    def _check_extra_weights(self) -> None:
        """They keep their own values, at which they may happen to do nothing."""
        for call, keys in self.pairing.call_keys.items():
            if call in self.feeding and (extra := sorted(keys.intersection(self.extra))):
                why = f"the module has `{extra[0]}`, which the spec lacks; see {describe(call)}"
                steps = [step for step, other in self.pairing.partners.items() if other is call]
                near = (self.pairing.named.get(x) for x in (call, *call.all_input_nodes))
                steps += [port.step for port in near if port and port.step.op]
                raise fault_at(steps[0], why) if steps else mismatch(why)

    def _span(self, output: str) -> Span:
        definition = self.model.graph.definition
        declared = definition.outputs.get(output.partition(".")[0])
        return declared.span if declared else definition.span

    def _warnings(self) -> Iterator[Diagnostic]:
        for message, span in self._gaps():
            yield not_compared(message, span or self.model.graph.definition.span)

    def _gaps(self) -> Iterator[tuple[str, Span | None]]:
        captured = self.theirs.captured
        if void := [x for x in self.ours.outputs if x not in self.usable]:
            yield f"the spec's {_some(void, 'output')}, where it gives NaN", self._span(void[0])
        if ours := [x for x in self.usable if all(x != pair.ours for pair in self.pairs)]:
            yield f"the spec's {_some(ours, 'output')}, which the module lacks", self._span(ours[0])
        if theirs := [x for x in self.returned if all(x != pair.theirs for pair in self.pairs)]:
            yield f"the module's {_some(theirs, 'output')}, which the spec lacks", None
        if steps := [step for step in self.pairing.keys if step in self.skipped]:
            names = _some([step.path for step in steps], "step")
            yield f"the spec's {names}, which the module did not run", steps[0].span
        checked = (step for step in self.pairing.keys if step not in self.skipped)
        if steps := [step for step in checked if own_keys(step) and not self.pairing.found(step)]:
            names = _some([step.path for step in steps], "step")
            yield f"the result of {names}; the module has only what follows from it", steps[0].span
        if self.extra:
            yield (
                f"the module's {_some(self.extra, 'weight')}, which no output of the spec needs",
                None,
            )
        if self.theirs.idle:
            yield f"the module's {_some(self.theirs.idle, 'part')}, which did not run", None
        places = {place(read): read.how for read in captured.reads if read.from_inputs}
        for where, how in places.items():
            yield f"what other inputs would do {where}, where `{how}` reads a tensor's values", None
        places = {
            place(x): x.how
            for x in captured.reads
            if facts(x.node).from_weights and not x.from_inputs
        }
        for where, how in places.items():
            yield f"what other weights would do {where}, where `{how}` reads their values", None


def not_compared(what: str, span: Span) -> Diagnostic:
    return Diagnostic(span, "not-compared", f"not compared: {what}", severity="warning")


def _some(names: Iterable[str], noun: str) -> str:
    first, *rest = names
    if len(rest) > 3:
        return f"{noun}s `{first}`, `{rest[0]}` and {len(rest) - 1:,} more"
    if rest:
        return f"{noun}s {listing([first, *rest])}"
    return f"{noun} {listing([first])}"
