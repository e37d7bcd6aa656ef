"""The whole comparison: on the usual inputs, on large ones, and in training mode.

It is made at a small size first, where `sizes` can carry the result over.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded
from nnspec.compiler.ops.sources import Parameter
from nnspec.core.diagnostics import Diagnostic, Fault, VerificationError, listing
from nnspec.core.tensors import Shape, show_shape
from nnspec.pytorch.build import load_module, refuse_opaque
from nnspec.pytorch.capture import RunError
from nnspec.pytorch.sensitive import sensitise
from nnspec.pytorch.verify.against.keys import find_keys
from nnspec.pytorch.verify.against.ours import (
    BATCH,
    SpecRun,
    SpecRunner,
    example_inputs,
    with_both_signs,
)
from nnspec.pytorch.verify.against.pairing import Pairing
from nnspec.pytorch.verify.against.replay import Replay
from nnspec.pytorch.verify.against.sizes import (
    declared_shapes,
    follows_values,
    pairs_more,
    record,
    small_shapes,
    takes_one_path,
)
from nnspec.pytorch.verify.against.theirs import (
    Inputs,
    ModuleRun,
    as_arguments,
    has_rounded_constants,
    inverts_saturation,
    measured_tolerances,
    nudged,
    run_module,
)
from nnspec.pytorch.verify.against.thresholds import check_thresholds
from nnspec.pytorch.verify.against.training import check_frozen, check_training_calls
from nnspec.pytorch.verify.against.verdict import Compared, Verdict, not_compared


def compare(model: Model, source: str, module: nn.Module, training: bool = True) -> Compared:
    """`source` is the spec's generated code. Raises `VerificationError` at the first difference."""
    refuse_opaque(model, "running it beside other code")
    try:
        comparison = _Comparison(model, source, module)
        found = comparison.on_small_inputs(training)
        return found or comparison.run(declared_shapes(comparison.expected), training)
    except Fault as fault:
        raise VerificationError([fault.diagnostic(model.graph.definition.span)]) from None


class _Comparison:
    def __init__(self, model: Model, source: str, module: nn.Module) -> None:
        self.model, self.module = model, module
        with torch.random.fork_rng(devices=[]):
            self.built = load_module(source).build("cpu", torch.float32)
        self.runner, self.keys = SpecRunner(model, self.built), find_keys(model, module)
        self.expected = self.runner.expected
        self.input_names = [step.path for step in self.expected.inputs]
        self.keys.check(self.expected)
        _draw_buffers(self.built, self.expected)
        held = (x.device for x in self.keys.held.values() if not x.is_meta)
        self.device = next(held, torch.device("cpu"))

    def on_small_inputs(self, training: bool) -> Compared | None:
        """None unless it proves the two equal. A fault is thus reported at the spec's own size."""
        shapes = small_shapes(self.model, self.expected)
        if shapes is None:
            return None
        # PyTorch raises the last two if the spec refuses a small input.
        with suppress(Fault, RunError, RuntimeError, ValueError):
            found = self.run(shapes, training)
            if found.training == training and self.holds_at_full_size():
                return found
        return None

    def holds_at_full_size(self) -> bool:
        usual = self.usual
        if len(usual.usable) < len(usual.ours.results) or follows_values(usual.theirs.captured):
            return False
        inputs = [torch.empty(BATCH, *x, device="meta") for x in declared_shapes(self.expected)]
        given = as_arguments(self.module, self.input_names, inputs)
        theirs = record(self.module, given, self.weights)
        if follows_values(theirs) or not takes_one_path(usual.theirs.captured, theirs):
            return False
        if self.trained:
            trained = record(self.module, given, self.weights, training=True)
            if not takes_one_path(self.trained.captured, trained):
                return False
        ours = record(self.built, inputs, {})
        if len(ours.outputs) != len(usual.ours.results):
            return False
        # The built model returns a lone output without its name.
        ours.outputs = dict(zip(usual.ours.results, ours.outputs.values(), strict=True))
        if follows_values(ours) or pairs_more(ours, theirs, usual.pairs):
            return False
        replay = Replay(ours, theirs, self.keys.as_captured())
        return replay.layers_agree() and all(
            replay.agree(ours.outputs[pair.ours], theirs.outputs[pair.theirs])
            for pair in usual.pairs
        )

    def run(self, shapes: list[Shape], training: bool) -> Compared:
        self.inputs = example_inputs(self.expected, shapes)
        sensitise(self.built, *self.inputs)
        # Widened once, or every run would hold a copy of its own.
        stored = self.keys.converted(self.built, self.device)
        self.weights = {k: x.double() if x.is_floating_point() else x for k, x in stored.items()}
        self.warnings: list[Diagnostic] = []
        self.trained: ModuleRun | None = None
        ours, theirs = self.run_both(self.inputs)
        if theirs.failure and not theirs.captured.graph.find_nodes(op="get_attr"):
            raise Fault("untraceable", theirs.failure, hint=_how_it_was_called(self.inputs))
        self.usual, found = self.judge(ours, theirs, self.inputs)
        self.warnings += check_thresholds([self.usual, *self.with_large_inputs()])
        if training:
            with _in_context("in training mode", "`--eval-only` leaves training mode out"):
                training = self.check_training(self.usual)
        return found._replace(warnings=(*found.warnings, *self.warnings), training=training)

    def arguments(self, inputs: list[torch.Tensor]) -> Inputs:
        return as_arguments(self.module, self.input_names, [x.to(self.device) for x in inputs])

    def run_both(self, inputs: list[torch.Tensor]) -> tuple[SpecRun, ModuleRun]:
        ours = self.runner.run(inputs)
        return ours, run_module(self.module, self.arguments(inputs), self.weights)

    def verdict(self, ours: SpecRun, theirs: ModuleRun) -> Verdict:
        pairing = Pairing(ours, theirs, self.keys.as_captured())
        return Verdict(self.model, pairing, self.keys.extra())

    def judge(
        self, ours: SpecRun, theirs: ModuleRun, inputs: list[torch.Tensor]
    ) -> tuple[Verdict, Compared]:
        verdict = self.verdict(ours, theirs)
        try:
            return verdict, verdict.reach()
        except Fault:
            if not self.allow_for_rounding(theirs, inputs):
                raise
        verdict = self.verdict(ours, theirs)
        return verdict, verdict.reach()

    def allow_for_rounding(
        self, theirs: ModuleRun, inputs: list[torch.Tensor], training: bool = False
    ) -> bool:
        """If the module keeps constants in float32, allows what their rounding is seen to cause."""
        if not has_rounded_constants(theirs, self.keys.as_captured().values()):
            return False
        again = run_module(self.module, self.arguments(inputs), self.weights, nudged, training)
        theirs.tolerances = measured_tolerances(theirs, again)
        return True

    def with_large_inputs(self) -> list[Verdict]:
        if not any(x.is_floating_point() for x in self.inputs):
            return []
        inputs = with_both_signs(self.inputs)
        ours, theirs = self.run_both(inputs)
        if theirs.failure:
            self.warn(f"large and negative inputs, since {theirs.failure}")
            return []
        if inverts_saturation(theirs) or all(x.isnan().any() for x in ours.results.values()):
            return []  # the results are rounding error, or outside the network's domain
        with _in_context("for large and negative inputs"):
            return [self.judge(ours, theirs, inputs)[0]]

    def check_training(self, usual: Verdict) -> bool:
        """Whether it could be compared."""
        self.warnings += check_frozen(self.expected, self.keys, self.built)
        theirs = run_module(self.module, self.arguments(self.inputs), self.weights, training=True)
        if theirs.failure:
            self.warn(f"training mode, since {theirs.failure}")
            return False
        self.trained = theirs
        if usual.theirs.tolerances:
            self.allow_for_rounding(theirs, self.inputs, training=True)
        verdict = self.verdict(usual.ours, theirs)
        check_training_calls(verdict, usual.needed)
        verdict.check_steps(only=usual.needed & verdict.pairing.partners.keys())
        equal = {pair.ours for pair in verdict.pairs if pair.equal}
        if other := [pair.ours for pair in usual.pairs if pair.ours not in equal]:
            self.warn(f"{listing(other)} in training mode, where the module returns something else")
        return True

    def warn(self, what: str) -> None:
        self.warnings.append(not_compared(what, self.model.graph.definition.span))


def _draw_buffers(built: nn.Module, expected: Expanded) -> None:
    """Their starting values, often zeros, would hide how they are used."""
    generator = torch.Generator().manual_seed(0)
    for step in expected.steps:
        if isinstance(step.op, Parameter) and step.op.buffer and step.owner:
            built.get_buffer(step.owner).uniform_(0.2, 0.6, generator=generator)


@contextmanager
def _in_context(when: str, hint: str | None = None) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise Fault(
            fault.code, f"{fault.message}, {when}", fault.span, fault.hint or hint
        ) from None


def _how_it_was_called(inputs: list[torch.Tensor]) -> str:
    shapes = " and ".join(show_shape(x.shape) for x in inputs)
    return f"it was given the spec's inputs, {shapes}; wrap a module that takes anything else"
