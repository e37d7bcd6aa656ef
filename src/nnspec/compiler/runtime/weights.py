"""Loads a state dict into a built model, under our keys or a checkpoint's.

Everything is checked before anything is copied, so a refusal leaves the model as it was.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from nnspec.compiler.diagnostics import WeightsError, count
from nnspec.compiler.graph import Model
from nnspec.compiler.renaming import is_ignored, renamed_keys
from nnspec.compiler.tensors import show_shape

Names = Literal["auto", "own", "renamed"]


@dataclass(frozen=True)
class LoadReport:
    loaded: dict[str, str]  # our key, and the checkpoint's key that filled it
    ignored: tuple[str, ...]  # the checkpoint's keys that `weights.ignore` covers

    def __str__(self) -> str:
        return f"loaded {count(len(self.loaded), 'tensor')}, ignored {len(self.ignored)}"


def load_weights(
    model: Model, module: nn.Module, checkpoint: Mapping[str, torch.Tensor], names: Names = "auto"
) -> LoadReport:
    if not isinstance(checkpoint, Mapping):
        raise WeightsError(f"expected a state dict, not a {type(checkpoint).__name__}")
    state = module.state_dict()
    layout = _layout(model, list(state), checkpoint, names)
    loaded = {ours: theirs for ours, theirs in layout.items() if theirs in checkpoint}
    unused = sorted(map(str, checkpoint.keys() - set(loaded.values())))
    ignored = tuple(key for key in unused if is_ignored(model, key))
    # PyTorch itself accepts checkpoints from before BatchNorm counted its batches.
    missing = [
        k for o, k in layout.items() if o not in loaded and not o.endswith("num_batches_tracked")
    ]
    misfits = [
        f"{theirs} is {_describe(checkpoint[theirs])}, but {ours} is {_describe(state[ours])}"
        for ours, theirs in loaded.items()
        if _sizes(checkpoint[theirs]) != _sizes(state[ours])
    ]
    problems = {
        "missing": missing,
        "unused": [k for k in unused if k not in ignored],
        "wrong shape": misfits,
    }
    if lines := [_summarise(what, keys) for what, keys in problems.items() if keys]:
        raise WeightsError("\n".join([f"the checkpoint does not fit {model.name}", *lines]))
    values = {
        ours: checkpoint[theirs].reshape(state[ours].shape) for ours, theirs in loaded.items()
    }
    if meta := any(tensor.is_meta for tensor in state.values()):  # it has no storage to copy into
        fresh = {key: torch.zeros((), dtype=torch.long) for key in state if key not in values}
        values = fresh | {
            key: value.to(state[key].dtype, copy=True) for key, value in values.items()
        }
    module.load_state_dict(state | values, assign=meta)
    return LoadReport(loaded, ignored)


def _layout(
    model: Model, keys: list[str], checkpoint: Mapping[str, object], names: Names
) -> dict[str, str]:
    """The checkpoint's name for each of our keys."""
    own, renamed = {key: key for key in keys}, renamed_keys(model, keys)
    if names != "auto":
        return {"own": own, "renamed": renamed}[names]
    if own != renamed and set(keys) == set(renamed.values()):
        raise WeightsError(
            "the rename rules only swap keys, so the checkpoint could be read either way;"
            ' pass names="own" or names="renamed"'
        )
    return max(own, renamed, key=lambda layout: sum(key in checkpoint for key in layout.values()))


def _sizes(value: object) -> list[int] | None:
    """A tensor's sizes apart from its 1s, which a checkpoint may add or leave out."""
    return [size for size in value.shape if size != 1] if isinstance(value, torch.Tensor) else None


def _describe(value: object) -> str:
    return (
        show_shape(value.shape) if isinstance(value, torch.Tensor) else f"a {type(value).__name__}"
    )


def _summarise(what: str, items: list[str]) -> str:
    more = f"; and {len(items) - 3:,} more" if len(items) > 3 else ""
    return f"  {what}: {'; '.join(items[:3])}{more}"
