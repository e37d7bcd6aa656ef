"""Loads a state dict into a built model, under our keys or a checkpoint's.

Everything is checked before anything is copied, so a refusal leaves the model as it was.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import nn

from nnspec.compiler.diagnostics import NnspecError, WeightsError, count, listing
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
    if names not in get_args(Names):
        raise ValueError(f"`names` must be {listing(get_args(Names), 'or')}, not {names!r}")
    if not isinstance(checkpoint, Mapping):
        raise WeightsError(f"expected a state dict, not a {type(checkpoint).__name__}")
    state = module.state_dict()
    layout = _layout(model, list(state), checkpoint, names)
    loaded = {ours: theirs for ours, theirs in layout.items() if theirs in checkpoint}
    unused = sorted(map(str, checkpoint.keys() - set(loaded.values())))
    problems = {
        "missing": [layout[key] for key in state if key not in loaded and not _is_counter(key)],
        "unused": [key for key in unused if not is_ignored(model, key)],
        "unreadable": [],
        "wrong shape": [],
    }
    for ours, theirs in loaded.items():
        value, target = checkpoint[theirs], state[ours]
        if why := _unreadable(value, target):
            problems["unreadable"].append(f"{theirs} {why}")
        elif not _fits(ours, value.shape, target.shape):
            found, wanted = show_shape(value.shape), show_shape(target.shape)
            problems["wrong shape"].append(f"{theirs} is {found}, but the model's is {wanted}")
    if lines := [_summarise(what, keys) for what, keys in problems.items() if keys]:
        raise WeightsError("\n".join([f"the checkpoint does not fit {model.name}", *lines]))
    values = {
        ours: checkpoint[theirs].reshape(state[ours].shape) for ours, theirs in loaded.items()
    }
    _fill(module, state, values)
    return LoadReport(loaded, tuple(unused))


def _layout(
    model: Model, keys: list[str], checkpoint: Mapping[str, object], names: Names
) -> dict[str, str]:
    """The checkpoint's name for each of our keys."""
    own = {key: key for key in keys}
    if names == "own":
        return own
    try:
        renamed = renamed_keys(model, keys)
    except NnspecError:
        # Inherited rules may not suit an edited model, whose own checkpoints need no rules.
        if names == "auto" and all(key in checkpoint or _is_counter(key) for key in keys):
            return own
        raise
    if names == "renamed":
        return renamed
    if own != renamed and set(keys) == set(renamed.values()):
        raise WeightsError(
            "the rename rules only swap keys, so the checkpoint could be read either way;"
            ' pass names="own" or names="renamed"'
        )
    return max(own, renamed, key=lambda layout: sum(key in checkpoint for key in layout.values()))


def _is_counter(key: str) -> bool:
    """PyTorch itself accepts checkpoints from before BatchNorm counted its batches."""
    return key.endswith(".num_batches_tracked")


def _unreadable(value: object, target: torch.Tensor) -> str | None:
    if not isinstance(value, torch.Tensor):
        return f"is a {type(value).__name__}, not a tensor"
    if value.is_meta:
        return "is a meta tensor, which has no values"
    if value.layout != torch.strided:
        return "is not dense"
    if target.is_floating_point() and not value.is_floating_point():
        return f"is {value.dtype}, not floating point"  # quantised weights need their scales
    return None


def _fits(key: str, found: torch.Size, wanted: torch.Size) -> bool:
    """Axes of size 1 may come and go, but a 1 × 3 kernel is no 3 × 1 kernel."""
    if key.endswith(".weight") and len(found) == len(wanted) > 2:
        return found == wanted
    return [size for size in found if size != 1] == [size for size in wanted if size != 1]


def _fill(
    module: nn.Module, state: dict[str, torch.Tensor], values: dict[str, torch.Tensor]
) -> None:
    if not any(tensor.is_meta for tensor in state.values()):
        # A value that is one of the model's own tensors could be overwritten before it is read.
        own = {tensor.untyped_storage() for tensor in state.values()}
        copies = {key: x.clone() for key, x in values.items() if x.untyped_storage() in own}
        module.load_state_dict(state | values | copies)
        return
    # There is no storage to copy into, so the model gets new tensors, where the checkpoint is.
    home = next((value.device for value in values.values()), torch.get_default_device())
    fresh = {}
    for key, old in state.items():
        new = torch.zeros_like(old, device=home) if old.is_meta else old.clone()
        fresh[key] = new.copy_(values[key].detach()) if key in values else new
    module.load_state_dict(fresh, assign=True)


def _summarise(what: str, items: list[str]) -> str:
    more = f"; and {len(items) - 3:,} more" if len(items) > 3 else ""
    return f"  {what}: {'; '.join(items[:3])}{more}"
