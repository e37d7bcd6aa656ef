"""Builds a config's module, in float32 and evaluation mode, with random weights and no cache."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn

from nnspec.core.diagnostics import NnspecError
from nnspec.importing.configs.reading import Config, Fields
from nnspec.pytorch.meta import parameters_on_meta

Changes = Mapping[str, Any]  # by dotted name, such as `text_config.hidden_size`


def changed(config: Config, changes: Changes) -> Config:
    """Fields that were not written down still follow the others, as the library derives them."""
    fields, completed = copy.deepcopy(config.fields), config.completed() if changes else {}
    for name, value in changes.items():
        *path, last = name.split(".")
        holder, whole = fields, completed
        for part in path:
            if not isinstance(whole.get(part), dict):
                raise NnspecError(f"the config has no sub-config `{part}`, for `{name}`")
            whole = whole[part]
            if not isinstance(holder.get(part), dict):
                holder[part] = copy.deepcopy(whole)
            holder = holder[part]
        holder[last] = value
    return Config(config.model_class, fields)


def sections(fields: Fields, prefix: str = "") -> Iterator[tuple[str, Fields]]:
    """The config and each dict within it, with the prefix of its fields' dotted names."""
    yield prefix, fields
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from sections(value, f"{prefix}{name}.")


def build(config: Config, changes: Changes | None = None, *, meta: bool = False) -> nn.Module:
    """With `meta`, parameters are on the meta device, while buffers have their values."""
    try:
        config = changed(config, changes or {})
        with parameters_on_meta() if meta else nullcontext():
            module: nn.Module = _constructed(config)
    except NnspecError:
        raise
    except Exception as error:  # whatever the library's own code raises
        name = config.model_class.__name__
        raise NnspecError(f"{name} does not build from this config: {error}") from error
    return module.eval()


def _constructed(config: Config) -> Any:
    if config.is_diffusers:
        return config.model_class.from_config(config.fields)
    settings = config.transformers_config()
    _for_one_pass(settings)
    return config.model_class(settings)


def _for_one_pass(settings: Any) -> None:
    settings.dtype = torch.float32
    if hasattr(settings, "use_cache"):
        settings.use_cache = False
    for name in settings.sub_configs:
        if hasattr(part := getattr(settings, name, None), "sub_configs"):
            _for_one_pass(part)
