"""Adjusts a spec's task: the checkpoint's record of itself wins, and the caller over both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nnspec.compiler.diagnostics import Diagnostic, Fault, NnspecError, SpecError, suggest
from nnspec.compiler.graph import Model
from nnspec.compiler.task import Task, adjusted

ADJUSTABLE = (
    *("confidence", "iou", "nms", "multi_label", "max_detections", "top_k", "overlap", "things"),
    *("names", "anchor", "fill", "crop_fraction", "short_side", "long_side", "interpolation"),
)
PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def task_of(
    model: Model, settings: Mapping[str, Any], metadata: Mapping[str, Any] | None = None
) -> Task:
    task = model.task
    if task is None:
        raise NnspecError(f"`{model.name}` has no `task`, which says how to read its outputs")
    if isinstance(task, Diagnostic):
        raise SpecError([task])
    if task.switched_off:
        raise NnspecError(f"predicting needs `{task.switched_off}`, which these params leave out")
    for name in settings:
        if name not in ADJUSTABLE:
            hint = suggest(name, ADJUSTABLE, "the settings are")
            raise NnspecError(f"predict() has no setting `{name}`; {hint}")
    chosen = {name: value for name, value in settings.items() if value is not None}
    try:
        recorded = _recorded(task, metadata or {})
        task = adjusted(task, {name: recorded[name] for name in recorded if name not in chosen})
    except (Fault, TypeError, ValueError) as error:
        raise NnspecError(f"the checkpoint's metadata does not suit the task: {error}") from None
    try:
        task = adjusted(task, chosen)
    except Fault as fault:
        raise NnspecError(fault.message) from None
    return replace(task, names=task.names or tuple(map(str, range(task.classes))))


def _recorded(task: Task, metadata: Mapping[str, Any]) -> dict[str, Any]:
    found = _preprocessing(task, dict(metadata.get("preprocessor") or {}))
    if names := metadata.get("names"):
        found["names"] = _name_list(names, task.classes)
    if task.fit == "letterbox":
        found["anchor"] = metadata.get("letterbox_pad")
    if task.kind == "panoptic":
        found["things"] = metadata.get("thing_class_ids") or None
    return {name: value for name, value in found.items() if value is not None}


def _name_list(names: Mapping[Any, Any] | Sequence[Any], classes: int) -> list[str]:
    """Publishers leave gaps in their numbering, and some name the no-object class too."""
    pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
    known = {int(label): str(name) for label, name in pairs}
    return [known.get(label, str(label)) for label in range(classes)]


def _preprocessing(task: Task, config: dict[str, Any]) -> dict[str, Any]:
    """From a preprocessor config of transformers, or a pretrained config of timm."""
    found = {"interpolation": config.get("interpolation")}
    if "resample" in config:
        found["interpolation"] = PILLOW_FILTERS.get(config["resample"], config["resample"])
    # A task without these belongs to a model that normalises its own input.
    if task.mean or task.std:
        found["scale"] = config.get("rescale_factor") if config.get("do_rescale", True) else 1
        normalises = config.get("do_normalize", True)
        found["mean"] = config.get("image_mean", config.get("mean")) if normalises else 0
        found["std"] = config.get("image_std", config.get("std")) if normalises else 1
    if task.fit == "crop":
        found["crop_fraction"] = config.get("crop_pct")
        match config:
            case {"size": {"shortest_edge": int(short)}, "crop_size": {"height": int(kept)}}:
                found["crop_fraction"] = kept / max(1, short)
    return found
