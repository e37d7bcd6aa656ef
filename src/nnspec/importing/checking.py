"""Compares the model that an imported spec builds with the module that it came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import inf, nan
from typing import Any, NamedTuple

import torch
from torch import nn

from nnspec.compiler.codegen import generate_source
from nnspec.compiler.graph.checked import Graph, Model
from nnspec.compiler.language.layouts import RENAMED
from nnspec.compiler.resolve.renaming import arrange
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import show_shape, tensors, without_ones
from nnspec.importing.modules.batch import Fold
from nnspec.importing.modules.partial import Boundary
from nnspec.importing.modules.saved import Saved
from nnspec.importing.modules.trials import Subject, Trial, Weights
from nnspec.importing.recover.steps import mapped
from nnspec.importing.thinning import PassOn
from nnspec.pytorch.build import build
from nnspec.pytorch.capture import flatten
from nnspec.pytorch.capture.conditions import same_draws
from nnspec.pytorch.differences import largest, largest_gap
from nnspec.pytorch.modules import typical_weight
from nnspec.pytorch.weights.loading import load_weights
from nnspec.pytorch.weights.matching import fits

TOLERANCE = 1e-8  # of an output's largest value, in float64


class MismatchError(NnspecError):
    """The spec that was made is not the module."""

    def __init__(self, message: str, gap: float = inf) -> None:
        super().__init__(message)
        self.gap = gap


class Proof(NamedTuple):
    """What a spec is held against."""

    subject: Subject
    saved: Saved
    trials: list[Trial]
    folds: Mapping[str, Fold]  # of the module's outputs
    stand_in: Callable[[], Any] | None = None  # makes what runs in the opaque nodes, for one run
    skipped: Mapping[str, str] = {}  # copies that pass their input on: the spec's and the module's


def precision(subject: Subject, trials: Sequence[Trial]) -> torch.dtype:
    """The coarsest type in which the module computes anything."""
    if not subject.float64:
        return typical_weight(subject.module).dtype
    return torch.float32 if any(trial.captured.narrowed for trial in trials) else torch.float64


def tolerance(dtype: torch.dtype) -> float:
    """About half of the digits."""
    return TOLERANCE if dtype == torch.float64 else float(torch.finfo(dtype).eps ** 0.5)


def built(checked: Model, proof: Proof, weights: Weights, dtype: torch.dtype) -> nn.Module:
    """The weights get in through the spec's own rules."""
    device = proof.trials[0].inputs[0].device
    # Loading weights is what takes a model off the meta device.
    start = "meta" if checked.weights() else device
    opaque = dict.fromkeys(checked.opaque, proof.stand_in()) if proof.stand_in else {}
    model = build(checked, generate_source(checked), start, dtype, opaque)
    for path in proof.skipped:
        model.set_submodule(path, PassOn())
    _load(checked, model, proof, weights)
    return model.to(device).eval()


def _load(checked: Model, model: nn.Module, proof: Proof, weights: Weights) -> None:
    state, layout = proof.saved.state_with(weights), checked.spec.layouts[RENAMED]
    # Random weights also replace buffers that the spec has built in.
    built_in = (layout.key_start + key for key in layout.constants)
    state |= {key: proof.saved.state[key] for key in built_in if key in state}
    load_weights(checked, model, state, strict=True, names=RENAMED, ema=False, check_config=False)


def check(checked: Model, proof: Proof) -> float:
    """The largest relative difference, which is NaN if the module has no values to compare."""
    subject, trials = proof.subject, proof.trials
    if not subject.has_values:
        check_shapes(checked, proof)
        return nan
    allowed = tolerance(precision(subject, trials))
    dtype = torch.float64 if subject.float64 else precision(subject, trials)
    loaded, worst = trials[0].weights, 0.0
    model = built(checked, proof, loaded, dtype)
    for trial in trials:
        if trial.weights is not loaded:
            _load(checked, model, proof, loaded := trial.weights)
        where = "for inputs of " + " and ".join(show_shape(x.shape) for x in trial.inputs)
        try:
            with torch.no_grad(), same_draws():
                found = flatten(model(*subject.batch_first(trial)))
        except (RuntimeError, ValueError, IndexError) as error:
            raise MismatchError(f"the spec's model fails {where}: {error}") from None
        expected = trial.captured.results
        if len(found) != len(expected):
            raise MismatchError(f"the module returns other outputs {where}")
        for ours, (name, theirs) in zip(found.values(), expected.items(), strict=True):
            fold = proof.folds.get(name)
            theirs = batch_first(theirs, fold and fold.of_batch(trial.batch))
            if not (gap := _difference(ours, theirs)) <= allowed:
                what = f"`{name}`" if name else "the output"
                raise MismatchError(f"{what} differs from the module's by {gap:.2g} {where}", gap)
            worst = max(worst, gap)
    return worst


def check_shapes(checked: Model, proof: Proof) -> None:
    """Of the outputs at the example's size, and of each weight under its key. Nothing is built."""
    trial = proof.trials[0]
    outputs = [x for value in checked.outputs.values() for x in tensors(value)]
    for ours, (name, theirs) in zip(outputs, trial.captured.results.items(), strict=True):
        fold = proof.folds.get(name)
        theirs = batch_first(theirs, fold and fold.of_batch(trial.batch))
        wanted = without_ones(tuple(map(int, ours.shape)))
        if wanted not in (without_ones(theirs.shape[1:]), without_ones(theirs.shape)):
            raise MismatchError(f"the output `{name}` has another shape than the module's")
    state, prefix = proof.saved.state_with({}), checked.spec.layouts[RENAMED].key_start
    weights = checked.weights().items()
    shapes = {key: tuple(map(int, weight.shape)) for key, weight in weights}
    learned = {key for key, weight in weights if weight.trained}
    for key, stored in arrange(checked, RENAMED, shapes).tensors.items():
        if prefix + key not in state:
            if not learned.isdisjoint(stored.parts):
                raise MismatchError(f"the module has no `{key}`")
        elif not fits(key, tuple(state[prefix + key].shape), stored.shape):
            raise MismatchError(f"`{key}` has another shape than the module's")


def same_steps(general: Model, exact: Model) -> bool:
    """Whether a spec with formulas does what one that was made for just this setting does.

    Layouts are left out, since the two may spell them differently, and so is all that only
    training shows. The first may also work out some constants that the second has written down.
    """
    ours, theirs = _steps(general), _steps(exact)
    if (general.counts, general.flops) != (exact.counts, exact.flops) or theirs - ours:
        return False
    return not any(batched for batched, _ in ours - theirs)


def _steps(model: Model) -> Counter[tuple[bool, str]]:
    found: Counter[tuple[bool, str]] = Counter()
    for graph, times in model.times_built().items():
        for call in (call for node in graph.nodes.values() for call in node.calls):
            op = call.target
            if isinstance(op, Graph) or getattr(op, "training_only", op.op_name == "Detach"):
                continue
            shapes = [tuple(map(int, x.shape)) for x in (*call.operands, *tensors(call.result))]
            if op.kind in ("layout", "weights") or (op.kind == "join" and len(set(shapes)) == 1):
                continue
            given = op.in_evaluation().settings(call.operands).items()
            told = op.op_name, shapes, [(name, mapped(value, _rounded)) for name, value in given]
            found[any(x.batched for x in call.operands), str(told)] += times
    return found


def _rounded(value: Any) -> Any:
    return f"{value:.9g}" if isinstance(value, int | float) else value


def stand_in_for(
    boundaries: Sequence[Boundary], values: Mapping[str, torch.Tensor], batch: int, allowed: float
) -> Callable[..., list[torch.Tensor]]:
    """Gives what the module's own code gave for the same inputs, and refuses any others."""

    def side(entries: list[tuple[str, Fold | None]]) -> list[torch.Tensor]:
        return [batch_first(values[name], fold) for name, fold in entries]

    waiting = [(side(operands), side(results)) for operands, results in boundaries]

    def same(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
        # An input that has no batch comes once for each sample.
        shared = ours.shape != theirs.shape and ours.numel() == batch * theirs.numel()
        return _difference(ours[0] if shared else ours, theirs) <= allowed

    def stand_in(*inputs: torch.Tensor) -> list[torch.Tensor]:
        for place, (taken, given) in enumerate(waiting):
            if len(inputs) == len(taken) and all(map(same, inputs, taken)):
                del waiting[place]
                return given
        raise MismatchError("an opaque node gets other inputs than the module's code does")

    return stand_in


def batch_first(real: torch.Tensor, fold: Fold | None) -> torch.Tensor:
    """A tensor of the module's, as a spec has it."""
    if fold is None or fold == Fold() or real.dim() <= fold.axis:
        return real
    split = torch.unflatten(real, fold.axis, (fold.outer, fold.batch, -1)).movedim(fold.axis + 1, 0)
    rest = split.flatten(fold.axis + 1, fold.axis + 2)
    return rest if fold.rest > 1 else rest.squeeze(fold.axis + 1)


def _difference(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """Infinite or NaN if they cannot be compared."""
    if theirs.numel() and theirs.isnan().all():
        return nan
    if not (gap := largest_gap(ours.double(), theirs.double())):
        return 0.0
    scale = largest(theirs.double())
    return gap / scale if scale else inf
