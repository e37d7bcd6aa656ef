"""Reads what transformers and timm record in the files beside a checkpoint.

Many programs write a config.json, so one that is not theirs must not get in the way.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nnspec.core.diagnostics import WeightsError

Fetch = Callable[[str], Path | None]  # a file of the same folder or repository, if there is one
SIDECARS = ("config.json", "preprocessor_config.json")
# Keys by which a damaged file still shows that it described a model.
_PUBLISHERS = re.compile(rb'"(architectures|model_type|pretrained_cfg|id2label|do_\w+|image_mean)"')


@dataclass(frozen=True)
class Sidecars:
    config: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)


def read_sidecars(fetch: Fetch) -> Sidecars:
    config, preprocessor = (_read(fetch(name)) for name in SIDECARS)
    found = {
        "names": class_names(config.get("id2label") or config.get("label_names")) or None,
        "thing_class_ids": config.get("thing_class_ids"),
        "preprocessor": preprocessor or config.get("pretrained_cfg"),
    }
    return Sidecars(config, {key: value for key, value in found.items() if value is not None})


def class_names(names: object) -> dict[int, str]:
    """From a list, or a dict by class number. Anything else names no class."""
    if isinstance(names, list | tuple):
        names = dict(enumerate(names))
    if not isinstance(names, Mapping):
        return {}
    numbered = (label for label in names if re.fullmatch("[0-9]{1,18}", str(label)))
    return {int(label): str(names[label]) for label in sorted(numbered, key=int)}


def json_object(text: str | bytes) -> dict[str, Any] | None:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else {}


def _read(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    text = path.read_bytes()
    content = json_object(text)
    if content is None and _PUBLISHERS.search(text):
        raise WeightsError(f"{path} describes a model, but is truncated, damaged or not JSON")
    return content or {}
