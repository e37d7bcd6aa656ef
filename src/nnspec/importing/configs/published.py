"""The keys of a config's published checkpoint, which need not be those of its module."""

from __future__ import annotations

import importlib
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn

from nnspec.importing.configs.reading import FILE
from nnspec.pytorch.weights import hub

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
# The last part of a key, as older checkpoints have it.
OLD_NAMES = {
    "gamma": "weight",
    "beta": "bias",
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
}


def published_keys(source: str) -> list[str]:
    """From the index or the header alone. Empty if there is neither."""
    with suppress(Exception):  # the spec is of use without them
        if not source.startswith(hub.SCHEME):
            folder = Path(source) if Path(source).is_dir() else Path(source).parent
            if (folder / INDEX).is_file():
                return _listed(folder / INDEX)
            with safe_open(folder / SINGLE, "pt") as file:
                return list(file.keys())
        address = hub.parse(source)
        folder_ = address.path.parent if address.path.suffix == ".json" else address.path
        snapshot = hub.Snapshot(address, folder_, [FILE, INDEX])
        if index := snapshot.fetch(INDEX):
            return _listed(index)
        return snapshot.tensor_names(SINGLE)
    return []


def _listed(index: Path) -> list[str]:
    return list(json.loads(index.read_bytes())["weight_map"])


def published_names(module: nn.Module, keys: Collection[str]) -> dict[str, str]:
    """The published key for each of the module's that has one."""
    state, start = module.state_dict(keep_vars=True), f"{getattr(module, 'base_model_prefix', '')}."
    known = {}
    for key in keys:
        path, _, last = key.removeprefix(start).rpartition(".")
        known[f"{path}.{OLD_NAMES.get(last, last)}"] = key
    known |= {key.removeprefix(start): key for key in keys}
    of_tensor: dict[int, str] = {}  # a tied tensor is published under one of its keys
    for name, tensor in (*state.items(), *_as_saved(module, state).items()):
        if name.removeprefix(start) in known:
            of_tensor.setdefault(id(tensor), known[name.removeprefix(start)])
    return {name: of_tensor[id(x)] for name, x in state.items() if id(x) in of_tensor}


def _as_saved(module: nn.Module, state: Mapping[str, Any]) -> Mapping[str, Any]:
    """transformers renames some keys when it loads a checkpoint, and back when it saves one."""
    with suppress(Exception):  # only some of its releases do
        loading = importlib.import_module("transformers.core_model_loading")
        return dict(loading.revert_weight_conversion(module, dict(state)))
    return {}


def published_experts(module: nn.Module, keys: Collection[str]) -> dict[str, list[list[str]]]:
    """For each weight that stacks experts which are published apart: their keys, in its order.

    Each row is given a number of its own, which shows where saving puts it.
    """
    start, found = f"{getattr(module, 'base_model_prefix', '')}.", {}
    known = {key.removeprefix(start): key for key in keys}
    for name, weight in module.state_dict().items():
        if weight.dim() != 3 or name.removeprefix(start) in known:
            continue
        count, rows, _ = weight.shape
        marked = torch.arange(count * rows).view(count, rows, 1).repeat(1, 1, 2)
        saved = _as_saved(module, {name: marked})
        by_expert: list[list[str]] = [[] for _ in range(count)]
        for key, part in sorted(saved.items(), key=lambda item: int(item[1].min())):
            if part.shape[1:] == (2,) and (own := known.get(key.removeprefix(start))):
                by_expert[int(part.min()) // rows].append(own)
        if saved and sum(map(len, by_expert)) == len(saved):
            found[name] = by_expert
    return found
