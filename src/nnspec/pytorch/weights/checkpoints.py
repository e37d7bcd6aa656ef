"""Reads and writes checkpoint files. Nothing is unpickled beyond `weights_only=True`."""

from __future__ import annotations

import io
import json
import os
import re
import zipfile
from collections.abc import Mapping, ValuesView
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from nnspec.core.diagnostics import WeightsError, listing, suggest
from nnspec.core.files import write_files
from nnspec.pytorch.private import state_metadata, with_state_metadata
from nnspec.pytorch.weights import hub
from nnspec.pytorch.weights.sidecars import (
    SIDECARS,
    Fetch,
    Sidecars,
    class_names,
    json_object,
    read_sidecars,
)

Source = Mapping[str, Any] | str | os.PathLike[str]

_PICKLES = (".pt", ".pth", ".bin", ".ckpt")
_SUFFIXES = (".safetensors", *_PICKLES)
_USUAL_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "model.pt",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
)
_WRAPPERS = ("state_dict", "model", "model_state_dict", "module")
_WRAPPER_DEPTH = 5  # a dict may hold itself
_AVERAGE_COUNTERS = ("n_averaged",)  # of torch.optim.swa_utils
_METADATA = "nnspec"  # safetensors stores only text, so this key holds JSON
_CONFIG = "nnspec_config"  # JSON too
_LONGEST_INTEGER = 2000  # in bits; `weights_only` reads no longer one


@dataclass(frozen=True)
class Checkpoint:
    state: Mapping[str, Any]
    metadata: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)  # as `write_checkpoint` recorded it
    ema: str | None = None  # the entry that `state` is, if that holds averaged weights
    beside: Sidecars = field(default_factory=Sidecars)


def read_checkpoint(source: Source, ema: bool = True) -> Checkpoint:
    if isinstance(source, str | os.PathLike):
        found = _read_named(source, ema)
    else:
        found = _unwrapped(source, "expected a state dict", ema)
    if names := class_names(found.metadata.get("names")):
        return replace(found, metadata=found.metadata | {"names": names})
    return found


def write_checkpoint(
    path: Path,
    state: dict[str, torch.Tensor],
    metadata: Mapping[str, Any] | None,
    config: dict[str, Any],
) -> None:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise WeightsError(f"cannot write {path}: its suffix must be {listing(_SUFFIXES, 'or')}")
    metadata = dict(metadata or {})
    for key, value in metadata.items():
        if type(key) is not str:
            raise WeightsError(f"the metadata's keys must be text, not {key!r}")
        if not _is_plain(value):
            allowed = "numbers, text, lists and dicts"
            raise WeightsError(f"the metadata `{key}` must be made of {allowed}, to load safely")
    state = {key: value.cpu() for key, value in state.items()}
    encode = _as_safetensors if suffix == ".safetensors" else _as_pickle
    write_files({path: encode(state, metadata, config)})


def _as_safetensors(
    state: dict[str, torch.Tensor], metadata: dict[str, Any], config: dict[str, Any]
) -> bytes:
    records = {_METADATA: metadata, _CONFIG: config}
    header = {"format": "pt"} | {key: json.dumps(x) for key, x in records.items() if x}
    return safetensors.torch.save({key: x.contiguous() for key, x in state.items()}, header)


def _as_pickle(
    state: dict[str, torch.Tensor], metadata: dict[str, Any], config: dict[str, Any]
) -> bytes:
    if "model" in metadata:
        raise WeightsError("the metadata cannot be named `model`, which holds the weights")
    if config:
        # Where PyTorch keeps its modules' versions, so that other readers see only tensors.
        state = with_state_metadata(state, {"": {_CONFIG: json.dumps(config)}})
    buffer = io.BytesIO()
    torch.save(metadata | {"model": state} if metadata else state, buffer)
    return buffer.getvalue()


def _read_named(source: str | os.PathLike[str], ema: bool) -> Checkpoint:
    try:
        if isinstance(source, str) and source.startswith(hub.SCHEME):
            path, fetch = _on_hub(source)
        else:
            path, fetch = _on_disk(source)
        found = _read_shards(path, fetch) if path.suffix == ".json" else _read_file(path, ema)
        return replace(found, beside=read_sidecars(fetch))
    except OSError as error:
        raise WeightsError(f"cannot read {source}: {error.strerror or error}") from None


def _on_disk(source: str | os.PathLike[str]) -> tuple[Path, Fetch]:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown user)
    if path.is_file():
        return path, partial(_in_folder, path.parent)
    if not path.is_dir():
        raise WeightsError(_not_found(source, path))
    fetch = partial(_in_folder, path)
    return _usual_file(fetch) or _only_file(path), fetch


def _on_hub(source: str) -> tuple[Path, Fetch]:
    address = hub.parse(source)
    folder, wanted = address.path, list(_USUAL_FILES)
    if folder.name.lower().endswith((*_SUFFIXES, ".index.json")):
        folder, wanted = folder.parent, [folder.name]
    snapshot = hub.Snapshot(address, folder, SIDECARS)
    path = next(filter(None, map(snapshot.fetch, wanted)), None)
    if path is None and snapshot.outage:
        raise WeightsError(f"the cache has no weights of {source}, and {snapshot.outage}")
    if path is None:
        raise WeightsError(f"{source} has no {listing(wanted, 'or')}")
    return path, snapshot.fetch


def _not_found(source: str | os.PathLike[str], path: Path) -> str:
    lines = [f"there is no checkpoint {source}"]
    if hint := suggest(path.name, sorted(other.name for other in path.parent.glob("*")), ""):
        lines.append(hint)
    if isinstance(source, str) and hub.could_be_id(source):
        lines.append(f"for the Hugging Face model of that name, write `{hub.SCHEME}{source}`")
    return "\n  hint: ".join(lines)


def _in_folder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _usual_file(fetch: Fetch) -> Path | None:
    return next(filter(None, map(fetch, _USUAL_FILES)), None)


def _only_file(folder: Path) -> Path:
    files = sorted(folder.glob("*.index.json")) or sorted(
        path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES
    )
    if not files:
        raise WeightsError(f"the folder {folder} holds no checkpoint")
    if len(files) > 1:
        some = listing([file.name for file in files[:5]])
        raise WeightsError(
            f"the folder {folder} holds several checkpoints, such as {some}; name one"
        )
    return files[0]


def _read_shards(index: Path, fetch: Fetch) -> Checkpoint:
    places = (json_object(index.read_bytes()) or {}).get("weight_map")
    if not isinstance(places, dict) or not all(
        isinstance(name, str) and name == Path(name).name for name in places.values()
    ):
        raise WeightsError(
            f"{index} is no index of shards: it must map keys to the files beside it"
        )
    state = {}
    for name in dict.fromkeys(places.values()):
        if (path := fetch(name)) is None:
            raise WeightsError(f"{index} lists the shard {name}, which is missing")
        shard = _read_file(path, ema=False).state
        for key in (key for key, place in places.items() if place == name):
            if key not in shard:
                raise WeightsError(f"{index} puts {key} in {name}, which lacks it")
            state[key] = shard[key]
    return Checkpoint(state)


def _read_file(path: Path, ema: bool) -> Checkpoint:
    with path.open("rb"):  # so that a file that cannot be opened is not called damaged
        pass
    if path.suffix.lower() == ".safetensors":
        return _read_safetensors(path)
    try:
        mapped = zipfile.is_zipfile(path)  # the older format cannot be mapped
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except Exception as error:  # a damaged pickle can raise anything
        if found := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise WeightsError(
                f"{path} holds a pickled `{found[1]}`, and unpickling that could run any code"
                "\n  hint: where you trust the file, save its state dict alone"
            ) from None
        raise WeightsError(f"{path} is truncated, damaged or no PyTorch checkpoint") from None
    return _unwrapped(content, f"{path} should hold a state dict", ema)


def _read_safetensors(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            state = {key: file.get_tensor(key) for key in file.offset_keys()}
            metadata = dict(file.metadata() or {})
        metadata.pop("format", None)
        config = json_object(metadata.pop(_CONFIG, "{}")) or {}
        metadata.update(json.loads(metadata.pop(_METADATA, "{}")))
    except (safetensors.SafetensorError, ValueError, TypeError):
        raise WeightsError(f"{path} is truncated, damaged or no safetensors file") from None
    return Checkpoint(state, metadata, config)


def _unwrapped(content: object, expectation: str, ema: bool, depth: int = 0) -> Checkpoint:
    if not isinstance(content, Mapping):
        raise WeightsError(f"{expectation}, not a {type(content).__name__}")
    # Metadata may have a wrapper's name too, but it holds no tensors.
    wrappers = [key for key in _WRAPPERS if isinstance(content.get(key), Mapping)]
    entries = [key for key in wrappers if _holds_tensors(content[key])]
    averages = [key for key in content if ema and _is_average(key, content[key])]
    if len(averages) > 1:
        raise WeightsError(
            f"the checkpoint has several averages of its weights: {listing(averages)}"
            "\n  hint: pass the state dict of one, or `ema=False` for the trained weights"
        )
    entry = next(iter(averages or entries), None)
    if entry is None and not _holds_tensors(content) and content.get("model") == {}:
        entry = "model"  # of a network without weights
    if entry is None or depth > _WRAPPER_DEPTH:
        return Checkpoint(content, config=_recorded_config(content))
    if not isinstance(content[entry], Mapping):
        raise WeightsError(
            f"the checkpoint's averaged weights, in `{entry}`, are no state dict"
            "\n  hint: `ema=False` reads the trained weights"
        )
    inner = _unwrapped(content[entry], expectation, ema, depth + 1)
    plain = {key: x for key, x in content.items() if key != entry and _is_plain(x)}
    found = replace(inner, metadata=plain | inner.metadata)
    if not averages:
        return found
    state = {key: x for key, x in found.state.items() if key not in _AVERAGE_COUNTERS}
    return replace(found, state=state, ema=entry)


def _is_average(key: object, value: object) -> bool:
    """Trainers call it `ema`, `model_ema`, `state_dict_ema`, `ema_state_dict` and so on."""
    named = isinstance(key, str) and "ema" in key.lower().split("_")
    return named and isinstance(value, Mapping | list) and _holds_tensors(value)


def _holds_tensors(value: object, depth: int = 0) -> bool:
    items = value.values() if isinstance(value, Mapping) else value
    if isinstance(items, ValuesView | list) and depth < _WRAPPER_DEPTH:
        return any(_holds_tensors(item, depth + 1) for item in items)
    return isinstance(value, torch.Tensor)


def _recorded_config(state: Mapping[str, Any]) -> dict[str, Any]:
    match state_metadata(state):
        case {"": {**root}} if isinstance(text := root.get(_CONFIG), str):
            return json_object(text) or {}
    return {}


def _is_plain(value: object, depth: int = 0) -> bool:
    if depth > 16:  # it may hold itself
        return False
    if type(value) is dict:
        keys = all(type(key) in (str, int) and _is_plain(key) for key in value)
        return keys and all(_is_plain(item, depth + 1) for item in value.values())
    if type(value) is list or type(value) is tuple:
        return all(_is_plain(item, depth + 1) for item in value)
    if type(value) is int:
        return value.bit_length() <= _LONGEST_INTEGER
    return value is None or type(value) in (bool, float, str)
