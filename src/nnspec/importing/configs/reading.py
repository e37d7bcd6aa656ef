"""Finds a config.json, and the class of transformers or diffusers that it names."""

from __future__ import annotations

import importlib
import inspect
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nnspec.core.diagnostics import NnspecError, visible
from nnspec.pytorch.weights import hub

FILE = "config.json"
Fields = dict[str, Any]  # as in JSON, with a dict for each sub-config


@dataclass(frozen=True)
class Config:
    model_class: Any
    fields: Fields  # those that were written down

    @property
    def is_diffusers(self) -> bool:
        return not hasattr(self.model_class, "config_class")

    def completed(self) -> Fields:
        """All the fields, with the library's defaults and those that it derives."""
        if self.is_diffusers:
            parameters = inspect.signature(self.model_class.__init__).parameters.values()
            defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
            return dict(_copied(defaults)) | self.fields
        return dict(_copied(self.transformers_config().to_dict()))

    def transformers_config(self) -> Any:
        known = importlib.import_module("transformers").CONFIG_MAPPING
        config_class = known[self.fields["model_type"]]
        return config_class.from_dict(_copied(self.fields))  # it writes into what it is given


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list | tuple) else value


def read_config(source: str) -> Config:
    """`source` is `hf://OWNER/NAME[@REVISION][/FOLDER]`, a folder or a JSON file."""
    path = _downloaded(source) if source.startswith(hub.SCHEME) else _local(Path(source))
    try:
        fields = json.loads(path.read_bytes(), object_hook=_special_float)
    except OSError as error:
        raise NnspecError(f"cannot read {visible(str(path))}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise NnspecError(f"{visible(source)} is not valid JSON: {error}") from None
    return config_of(fields, visible(source))


def _special_float(found: Fields) -> Any:
    """transformers writes infinity as `{"__float__": "Infinity"}`."""
    return float(str(found["__float__"])) if list(found) == ["__float__"] else found


def _local(path: Path) -> Path:
    if not path.is_dir():
        return path
    if not (path / FILE).is_file():
        parts = [found.parent.name for found in path.glob(f"*/{FILE}")]
        raise _no_config(str(path), parts)
    return path / FILE


def _downloaded(source: str) -> Path:
    address = hub.parse(source)
    path = address.path if address.path.suffix == ".json" else address.path / FILE
    snapshot = hub.Snapshot(address, path.parent, [path.name])
    if found := snapshot.fetch(path.name):
        return found
    parts = [name.removesuffix(f"/{FILE}") for name in snapshot.published if f"/{FILE}" in name]
    raise snapshot.outage or _no_config(source, parts)


def _no_config(source: str, folders: list[str]) -> NnspecError:
    advice = f"; these folders of it have one: {', '.join(sorted(folders))}" if folders else ""
    return NnspecError(visible(f"{source} has no {FILE}{advice}"))


def config_of(fields: Any, source: str = "the config") -> Config:
    """From what a config.json holds."""
    if isinstance(fields, dict) and isinstance(fields.get("_class_name"), str):
        library = _library("diffusers", source)
        found = _subclass(library, fields["_class_name"], library.ModelMixin)
        if found is None:
            raise _unknown(library, fields["_class_name"], fields, source)
        return Config(found, fields)
    if isinstance(fields, dict) and isinstance(fields.get("model_type"), str):
        return _without_echoes(Config(_transformers_class(fields, source), fields))
    raise NnspecError(
        f"{source} is not a config of transformers or diffusers:"
        " it has no `model_type` and no `_class_name`"
    )


def _without_echoes(config: Config) -> Config:
    """A saved config also holds what its class worked out, which would then follow nothing."""
    with suppress(Exception):  # building it will say what is wrong
        taken = inspect.signature(type(config.transformers_config())).parameters
        extra = {key for key, x in config.fields.items() if key not in taken and type(x) is int}
        bare = replace(config, fields={k: x for k, x in config.fields.items() if k not in extra})
        derived = bare.completed()
        kept = {k: x for k, x in config.fields.items() if k not in extra or derived.get(k) != x}
        if (lean := replace(config, fields=kept)).completed() == config.completed():
            return lean
    return config


def _transformers_class(fields: Fields, source: str) -> Any:
    """The class that the checkpoint was saved from, or else the bare model of its type."""
    library, kind = _library("transformers", source), fields["model_type"]
    if kind not in library.CONFIG_MAPPING:
        raise _unknown(library, kind, fields, source)
    saved = fields.get("architectures")
    bare = library.models.auto.modeling_auto.MODEL_MAPPING_NAMES.get(kind, ())
    names = [
        *(saved if isinstance(saved, list) else ()),
        *([bare] if isinstance(bare, str) else bare),
    ]
    for name in names:
        if found := _subclass(library, str(name), library.PreTrainedModel):
            return found
    raise _unknown(library, str(next(iter(names), kind)), fields, source)


def _library(name: str, source: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise NnspecError(f"{source} needs {name}: pip install {name}") from None


def _subclass(library: Any, name: str, base: type) -> Any:
    found = getattr(library, name, None)
    return found if isinstance(found, type) and issubclass(found, base) else None


def _unknown(library: Any, name: str, fields: Fields, source: str) -> NnspecError:
    message = f"{source} names `{visible(name)}`, which is not a model of"
    advice = "a later release may have it"
    if "auto_map" in fields:
        advice = "nnspec never runs a repository's own code, so build it and call `from_module`"
    return NnspecError(f"{message} {library.__name__} {library.__version__}; {advice}")
