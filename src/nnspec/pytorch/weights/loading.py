"""Loads a checkpoint into a built model, and saves one back.

Everything is checked before anything is copied, so a refusal leaves the model as it was.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.layouts import OWN
from nnspec.compiler.resolve.renaming import Stored, arrange
from nnspec.core.diagnostics import WeightsError, count
from nnspec.pytorch.dtypes import torch_dtype
from nnspec.pytorch.private import before_compiling
from nnspec.pytorch.weights.checkpoints import Source, read_checkpoint, write_checkpoint
from nnspec.pytorch.weights.choosing import Search, check_names
from nnspec.pytorch.weights.configs import config_of, is_foreign
from nnspec.pytorch.weights.matching import (
    Match,
    Misfit,
    filled,
    is_counter,
    unpacked,
)
from nnspec.pytorch.weights.refitting import advice

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True, repr=False)
class LoadReport:
    """Each of the model's keys is in one of `loaded`, `skipped` and `fresh`."""

    loaded: dict[str, str]  # our key, and the checkpoint's key that filled it
    skipped: dict[str, Misfit]  # our key, and the checkpoint's key with both shapes
    fresh: tuple[str, ...]  # our keys that the checkpoint lacks
    ignored: tuple[str, ...]  # the checkpoint's keys that the spec says the model does without
    unused: tuple[str, ...]  # the checkpoint's other keys that filled nothing
    layout: str  # `own`, `renamed` or a layout's name
    metadata: dict[str, Any]  # what the checkpoint records about itself
    ema: str | None = None  # the entry of averaged weights, if those were loaded
    into: str | None = None  # the path of the part that was loaded, if not the whole model

    def __repr__(self) -> str:
        return f"<LoadReport: {str(self).splitlines()[0]}>"

    def __str__(self) -> str:
        skipped = [str(misfit) for misfit in dict.fromkeys(self.skipped.values())]
        rest = {"skipped": skipped, "fresh": list(self.fresh), "unused": list(self.unused)}
        head = f"loaded {count(len(self.loaded), 'tensor')}, ignored {len(self.ignored)}"
        if self.ema:
            head += f", from the averaged weights in `{self.ema}`"
        head += "".join(f", {what} {len(items):,}" for what, items in rest.items() if items)
        return "\n".join([head, *(_summarise(what, keys) for what, keys in rest.items() if keys)])


def load_weights(
    model: Model,
    module: nn.Module,
    source: Source,
    *,
    strict: bool,
    names: str,
    ema: bool,
    check_config: bool,
    into: str | None = None,
) -> LoadReport:
    module = unwrapped(module)
    targets = _weights_of(model, module)
    shapes = {key: tuple(tensor.shape) for key, tensor in targets.items()}
    search = Search(model, shapes, names, into)
    checkpoint = read_checkpoint(source, ema)
    config = (checkpoint.config or checkpoint.beside.config) if check_config else {}
    found, into = search.best(checkpoint.state, config, strict)
    if found.problems(strict) or (targets and not found.fitting):
        name = "the checkpoint" if isinstance(source, Mapping) else source
        target = f"`{into}` of {model.name}" if into else model.name
        lines = [f"{name} does not fit {target}", *_refusal(model, found, strict)]
        if checkpoint.ema:
            lines.append(f"  hint: that is its `{checkpoint.ema}`; `ema=False` reads the other set")
        raise WeightsError("\n".join(lines))
    metadata = checkpoint.metadata
    if not is_foreign(found.arrangement.claims, checkpoint.beside.config):
        metadata = checkpoint.beside.metadata | metadata
    report = replace(_report(found, list(targets), metadata, checkpoint.ema), into=into)
    unset = (key for key in (*report.skipped, *report.fresh) if not is_counter(key))
    if empty := next((key for key in unset if targets[key].is_meta), None):
        raise WeightsError(
            f"the checkpoint does not fill `{empty}`, which has no initial values on the meta"
            " device; build the model on a real one"
        )
    values: Tensors = {}
    for key, stored in found.fitting.items():
        values |= unpacked(found.state[key], stored)
    _check_range(values, targets, report)
    _fill(module, targets, values)
    return report


def save_weights(
    model: Model,
    module: nn.Module,
    path: str | os.PathLike[str] | None,
    names: str,
    metadata: Mapping[str, Any] | None,
) -> Tensors:
    check_names(names, [OWN, *model.spec.layouts])
    ours = _weights_of(model, unwrapped(module))
    if any(tensor.is_meta for tensor in ours.values()):
        raise WeightsError("the model is on the meta device, so it has no values to save")
    state = dict(ours)
    arrangement = arrange(model, names, {key: tuple(x.shape) for key, x in ours.items()})
    if names != OWN:
        state = {key: _packed(ours, stored) for key, stored in arrangement.tensors.items()}
        # safetensors refuses tensors that share memory.
        state |= {key: _packed(ours, alias).clone() for key, alias in arrangement.aliases.items()}
        for key, (constant, filling) in arrangement.constants.items():
            state[key] = filled(filling, torch_dtype(constant.dtype))
        state = {model.spec.layouts[names].key_start + key: x for key, x in state.items()}
    if path is not None:
        write_checkpoint(Path(path).expanduser(), state, metadata, config_of(arrangement.claims))
    return state


def _weights_of(model: Model, module: nn.Module) -> Tensors:
    if not isinstance(module, nn.Module):
        raise WeightsError(f"expected a model, not a {type(module).__name__}")
    state = module.state_dict()
    if isinstance(module, fx.GraphModule) and state.keys() != model.weights().keys():
        raise WeightsError(
            "an optimised copy has merged its weights, so it can neither save nor load any"
            "\n  hint: use the original model, and optimise it again after loading"
        )
    return {key: tensor for key, tensor in state.items() if not model.is_opaque(key)}


def unwrapped(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    compiled = before_compiling(module)
    return module if compiled is None else unwrapped(compiled)


def _packed(ours: Tensors, stored: Stored) -> torch.Tensor:
    copies = []
    for keys in stored.copies:
        parts = [ours[key] for key in keys]
        copy = torch.cat(parts) if len(parts) > 1 else parts[0]
        copies.append(copy.T.contiguous() if stored.transposed else copy)
    value = torch.stack(copies) if stored.stacked else copies[0]
    return value[None] if stored.batched else value


def _refusal(model: Model, found: Match, strict: bool) -> list[str]:
    if not found.recognised:
        return [
            _summarise("its keys are", list(found.state) or ["none"]),
            _summarise("the model's are", list(found.arrangement.tensors) or ["none"]),
            "  hint: they share none, so it is another network's, or `weights.rename` lacks rules",
        ]
    problems = found.problems(strict) or found.problems()
    lines = [_summarise(what, items) for what, items in problems.items()]
    if found.unreadable:
        return lines
    if found.arrangement.others is None:
        lines.append(f"  hint: {advice(model, found, strict)}")
    else:
        lines.append(
            "  hint: give the part the checkpoint's sizes, as with `imports: [NAME:VARIANT]`"
        )
    if found.contradictions:
        lines.append("  hint: if the difference is meant, `check_config=False` loads it")
    elif found.fitting and not found.contrary:
        lines.append(
            f"  hint: `strict=False` loads the {count(len(found.fitting), 'tensor')} that match"
        )
    return lines


def _report(found: Match, keys: list[str], metadata: dict[str, Any], ema: str | None) -> LoadReport:
    stored = found.arrangement.tensors | found.arrangement.aliases
    loaded = {ours: key for key, entry in found.fitting.items() for ours in entry.parts}
    misfits = [misfit for misfit in found.misfits if misfit.key in stored]
    skipped = {ours: misfit for misfit in misfits for ours in stored[misfit.key].parts}
    resized_constants = [misfit.key for misfit in found.misfits if misfit.key not in stored]
    return LoadReport(
        loaded=loaded,
        skipped=skipped,
        fresh=tuple(key for key in keys if key not in loaded and key not in skipped),
        ignored=tuple(found.ignored),
        unused=tuple(sorted([*found.unused, *found.outside, *found.untied, *resized_constants])),
        layout=found.arrangement.name,
        metadata=metadata,
        ema=ema,
    )


def _check_range(values: Tensors, targets: Tensors, report: LoadReport) -> None:
    """Casting would turn a value that is too large for the model's dtype into inf."""
    beyond = []
    for key, value in values.items():
        dtype = targets[key].dtype
        if not (dtype.is_floating_point and value.is_floating_point() and value.numel()):
            continue
        if torch.finfo(value.dtype).max <= torch.finfo(dtype).max:
            continue
        # What is infinite already is meant, as in a mask.
        largest = value.detach().nan_to_num(0, 0, 0).abs_().max()
        if not largest.to(dtype).float().isfinite():
            beyond.append(f"{report.loaded[key]} reaches {largest.item():.3g}, beyond {dtype}")
    if beyond:
        raise WeightsError(
            f"the checkpoint holds values that the model's dtype cannot\n"
            f"{_summarise('too large', beyond)}\n"
            "  hint: build the model in a dtype of wider range, such as the checkpoint's"
        )


@torch.no_grad()
def _fill(module: nn.Module, targets: Tensors, values: Tensors) -> None:
    if not any(tensor.is_meta for tensor in targets.values()):
        # A value that is one of the model's own tensors could be overwritten before it is read.
        own = {tensor.untyped_storage() for tensor in targets.values()}
        copies = {key: x.clone() for key, x in values.items() if x.untyped_storage() in own}
        for key, value in (values | copies).items():
            targets[key].copy_(value)
        return
    # There is no storage to copy into, so the model gets new tensors, where the checkpoint is.
    home = next((value.device for value in values.values()), torch.get_default_device())
    fresh = {}
    for key, old in targets.items():
        new = torch.zeros(old.shape, dtype=old.dtype, device=home) if old.is_meta else old.clone()
        fresh[key] = new.copy_(values[key]) if key in values else new
    module.load_state_dict(fresh, assign=True)


def _summarise(what: str, items: list[str]) -> str:
    more = f"; and {len(items) - 3:,} more" if len(items) > 3 else ""
    return f"  {what}: {'; '.join(items[:3])}{more}"
