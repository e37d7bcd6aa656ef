"""Reads and writes checkpoint files. Nothing is unpickled beyond `weights_only=True`."""

from __future__ import annotations

import io
import json
import os
import re
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch

from nnspec.compiler.diagnostics import WeightsError, listing, suggest
from nnspec.compiler.runtime import hub
from nnspec.files import write_files

Source = Mapping[str, Any] | str | os.PathLike[str]
Fetch = Callable[[str], Path | None]  # a file of the same folder or repository, if there is one

_PICKLES = (".pt", ".pth", ".bin", ".ckpt")
_SUFFIXES = (".safetensors", *_PICKLES)
_USUAL_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "model.pt",
)
_WRAPPERS = ("state_dict", "model", "model_state_dict", "module")
_METADATA = "nnspec"  # safetensors stores only text, so this key holds JSON


class Checkpoint(NamedTuple):
    state: Mapping[str, Any]
    metadata: dict[str, Any]


def read_checkpoint(source: Source) -> Checkpoint:
    if isinstance(source, str | os.PathLike):
        state, metadata = _read_named(source)
    else:
        state, metadata = _unwrapped(source, "expected a state dict")
    if names := _class_names(metadata.pop("names", None)):
        metadata["names"] = names
    return Checkpoint(state, metadata)


def write_checkpoint(
    path: Path, state: dict[str, torch.Tensor], metadata: Mapping[str, Any] | None
) -> None:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise WeightsError(f"cannot write {path}: its suffix must be {listing(_SUFFIXES, 'or')}")
    metadata = dict(metadata or {})
    for key, value in metadata.items():
        if not _is_plain(value):
            allowed = "numbers, text, lists and dicts"
            raise WeightsError(f"the metadata `{key}` must be made of {allowed}, to load safely")
    state = {key: value.cpu() for key, value in state.items()}
    if suffix == ".safetensors":
        header = {"format": "pt"} | ({_METADATA: json.dumps(metadata)} if metadata else {})
        content = safetensors.torch.save({key: x.contiguous() for key, x in state.items()}, header)
    else:
        buffer = io.BytesIO()
        torch.save(metadata | {"model": state} if metadata else state, buffer)
        content = buffer.getvalue()
    write_files({path: content})


def _read_named(source: str | os.PathLike[str]) -> Checkpoint:
    path = Path(source).expanduser()
    fetch: Fetch
    try:
        if path.is_file():
            fetch = partial(_in_folder, path.parent)
        elif path.is_dir():
            fetch = partial(_in_folder, path)
            path = _usual_file(fetch) or _only_file(path)
        elif isinstance(source, str) and (repository := hub.repository(source)):
            fetch = partial(hub.download, repository)
            if (usual := _usual_file(fetch)) is None:
                wanted = listing(_USUAL_FILES, "or")
                raise WeightsError(f"{source} is no file here, and on Hugging Face has no {wanted}")
            path = usual
        else:
            raise WeightsError(_not_found(source, path))
        state, metadata = _read_shards(path, fetch) if path.suffix == ".json" else _read_file(path)
        return Checkpoint(state, _described(fetch) | metadata)
    except OSError as error:
        raise WeightsError(f"cannot read {source}: {error.strerror or error}") from None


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
    places = _read_json(index).get("weight_map")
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
        shard = _read_file(path).state
        for key in (key for key, place in places.items() if place == name):
            if key not in shard:
                raise WeightsError(f"{index} puts {key} in {name}, which lacks it")
            state[key] = shard[key]
    return Checkpoint(state, {})


def _read_file(path: Path) -> Checkpoint:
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
    return _unwrapped(content, f"{path} should hold a state dict")


def _read_safetensors(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            state = {key: file.get_tensor(key) for key in file.offset_keys()}
            metadata = dict(file.metadata() or {})
        metadata.pop("format", None)
        metadata.update(json.loads(metadata.pop(_METADATA, "{}")))
    except (safetensors.SafetensorError, ValueError, TypeError):
        raise WeightsError(f"{path} is truncated, damaged or no safetensors file") from None
    return Checkpoint(state, metadata)


def _unwrapped(content: object, expectation: str) -> Checkpoint:
    if not isinstance(content, Mapping):
        raise WeightsError(f"{expectation}, not a {type(content).__name__}")
    for wrapper in _WRAPPERS:
        if isinstance(content.get(wrapper), Mapping):
            state, inner = _unwrapped(content[wrapper], expectation)
            plain = {key: x for key, x in content.items() if key != wrapper and _is_plain(x)}
            return Checkpoint(state, plain | inner)
    return Checkpoint(content, {})


def _is_plain(value: object, depth: int = 0) -> bool:
    if depth > 16:  # it may hold itself
        return False
    if type(value) is dict:
        keys = all(type(key) in (str, int) for key in value)
        return keys and all(_is_plain(item, depth + 1) for item in value.values())
    if type(value) is list or type(value) is tuple:
        return all(_is_plain(item, depth + 1) for item in value)
    return value is None or type(value) in (bool, int, float, str)


def _described(fetch: Fetch) -> dict[str, Any]:
    """What transformers and timm record beside the weights."""
    config, preprocessor = (
        _read_json(path) if (path := fetch(name)) else {}
        for name in ("config.json", "preprocessor_config.json")
    )
    found = {
        "names": config.get("id2label") or config.get("label_names"),
        "thing_class_ids": config.get("thing_class_ids"),
        "preprocessor": preprocessor or config.get("pretrained_cfg"),
    }
    return {key: value for key, value in found.items() if value is not None}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise WeightsError(f"{path} is truncated, damaged or not JSON") from None
    return content if isinstance(content, dict) else {}


def _class_names(names: object) -> dict[int, str]:
    pairs = enumerate(names) if isinstance(names, list | tuple) else ()
    by_index = names if isinstance(names, dict) else dict(pairs)
    return dict(sorted((int(i), str(name)) for i, name in by_index.items() if str(i).isdecimal()))
