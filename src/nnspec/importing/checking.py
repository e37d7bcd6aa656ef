"""Compares the model that an imported spec builds with the module that it came from."""

from __future__ import annotations

from math import inf, nan

import torch
from torch import nn

from nnspec.compiler.codegen import generate_source
from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import show_shape
from nnspec.importing.modules.trials import Trial
from nnspec.pytorch.build import load_module
from nnspec.pytorch.capture import flatten
from nnspec.pytorch.capture.recorder import same_draws
from nnspec.pytorch.differences import largest, largest_gap
from nnspec.pytorch.weights.loading import load_weights

TOLERANCE = 1e-8  # of an output's largest value


class MismatchError(NnspecError):
    """The spec that was made is not the module."""


def check(checked: Model, module: nn.Module, trials: list[Trial]) -> float:
    """The largest relative difference. Weights get in through the spec's own rules."""
    device = trials[0].inputs[0].device
    # Loading weights is what takes a model off the meta device.
    start = "meta" if checked.weights() else device
    model = load_module(generate_source(checked)).build(start, torch.float64).eval()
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
        except (RuntimeError, ValueError) as error:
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


def _difference(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """Infinite or NaN if they cannot be compared."""
    if not theirs.isfinite().any():
        return nan
    if not (gap := largest_gap(ours.double(), theirs.double())):
        return 0.0
    scale = largest(theirs.double())
    return gap / scale if scale else inf
