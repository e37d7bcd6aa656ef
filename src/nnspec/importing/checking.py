"""Compares the model that an imported spec builds with the module that it came from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import inf, nan
from typing import Any

import torch
from torch import nn

from nnspec.compiler.codegen import generate_source
from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import show_shape
from nnspec.importing.modules.batch import BATCH, Fold
from nnspec.importing.modules.partial import Boundary
from nnspec.importing.modules.trials import Trial
from nnspec.pytorch.build import build
from nnspec.pytorch.capture import flatten
from nnspec.pytorch.capture.recorder import same_draws
from nnspec.pytorch.differences import largest, largest_gap
from nnspec.pytorch.weights.loading import load_weights

TOLERANCE = 1e-8  # of an output's largest value


class MismatchError(NnspecError):
    """The spec that was made is not the module."""


def check(
    checked: Model,
    module: nn.Module,
    trials: list[Trial],
    stand_in: Callable[..., Any] | None = None,
) -> float:
    """The largest relative difference. Weights get in through the spec's own rules.

    `stand_in` runs in each opaque node.
    """
    device = trials[0].inputs[0].device
    # Loading weights is what takes a model off the meta device.
    start = "meta" if checked.weights() else device
    opaque = dict.fromkeys(checked.opaque, stand_in) if stand_in else {}
    model = build(checked, generate_source(checked), start, torch.float64, opaque).eval()
    loaded, worst = None, 0.0
    for trial in trials:
        if trial.weights is not loaded:
            state = {key: trial.weights.get(key, x) for key, x in module.state_dict().items()}
            load_weights(
                checked, model, state, strict=True, names="renamed", ema=False, check_config=False
            )
            model, loaded = model.to(device), trial.weights
        where = "for inputs of " + " and ".join(show_shape(x.shape) for x in trial.inputs)
        try:
            with torch.no_grad(), same_draws():
                found = flatten(model(*trial.inputs))
        except (RuntimeError, ValueError, IndexError) as error:
            raise MismatchError(f"the spec's model fails {where}: {error}") from None
        expected = trial.captured.results
        if len(found) != len(expected):
            raise MismatchError(f"the module returns other outputs {where}")
        for ours, (name, theirs) in zip(found.values(), expected.items(), strict=True):
            if not (gap := _difference(ours, theirs)) <= TOLERANCE:
                what = f"`{name}`" if name else "the output"
                raise MismatchError(f"{what} differs from the module's by {gap:.2g} {where}")
            worst = max(worst, gap)
    return worst


Recorded = tuple[list[torch.Tensor], list[torch.Tensor]]  # what some code took, and gave


def recorded_calls(
    boundaries: Sequence[Boundary], values: Mapping[str, torch.Tensor]
) -> list[Recorded]:
    def side(entries: list[tuple[str, Fold | None]]) -> list[torch.Tensor]:
        return [_batch_first(values[name], fold, BATCH) for name, fold in entries]

    return [(side(operands), side(results)) for operands, results in boundaries]


class StandIn:
    """Gives what the module's own code gave for the same inputs, and refuses any others."""

    def __init__(self, recorded: list[Recorded]) -> None:
        self.waiting = list(recorded)

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        for place, (taken, given) in enumerate(self.waiting):
            pairs = zip(inputs, taken, strict=False)
            if len(inputs) == len(taken) and all(_difference(*x) <= TOLERANCE for x in pairs):
                del self.waiting[place]
                return given
        raise MismatchError("an opaque node gets other inputs than the module's code does")


def _batch_first(real: torch.Tensor, fold: Fold | None, batch: int) -> torch.Tensor:
    """A tensor of the module's, as a spec has it."""
    if fold is None or fold == Fold():
        return real
    split = torch.unflatten(real, fold.axis, (fold.outer, batch, -1)).movedim(fold.axis + 1, 0)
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
