"""Adjusts a spec's task: the checkpoint's record of itself wins, and the caller over both."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded
from nnspec.compiler.language.task import Task, adjusted, applies
from nnspec.compiler.ops.activations import Identity
from nnspec.core.diagnostics import Diagnostic, Fault, NnspecError, SpecError, suggest
from nnspec.pytorch.predict.sizing import fitted
from nnspec.pytorch.weights.sidecars import class_names

ADJUSTABLE = (
    *("confidence", "iou", "nms", "multi_label", "max_detections", "top_k", "overlap", "things"),
    *("names", "anchor", "fill", "crop_fraction", "short_side", "long_side", "interpolation"),
    "crop_mode",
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
        task, recorded = fitted(model, task, metadata or {}, chosen)
        recorded |= _recorded(model, task, metadata or {})
        kept = [name for name in recorded if name not in chosen and applies(name, task)]
        task = adjusted(task, {name: recorded[name] for name in kept})
    except (Fault, TypeError, ValueError) as error:
        raise NnspecError(f"the checkpoint's metadata does not suit the task: {error}") from None
    try:
        task = adjusted(task, chosen)
    except Fault as fault:
        raise NnspecError(fault.message) from None
    return replace(task, names=task.names or tuple(map(str, range(task.classes))))


def _recorded(model: Model, task: Task, metadata: Mapping[str, Any]) -> dict[str, Any]:
    found = _preprocessing(model, task, dict(metadata.get("preprocessor") or {}))
    if names := class_names(metadata.get("names")):
        # Publishers leave gaps in their numbering, and some name the no-object class too.
        found["names"] = [names.get(label, str(label)) for label in range(task.classes)]
    found["anchor"] = metadata.get("letterbox_pad")
    found["things"] = metadata.get("thing_class_ids") or None
    return {name: value for name, value in found.items() if value is not None}


def _preprocessing(model: Model, task: Task, config: dict[str, Any]) -> dict[str, Any]:
    """From a preprocessor config of transformers, or a pretrained config of timm."""
    found = {"interpolation": config.get("interpolation")}
    if "resample" in config:
        found["interpolation"] = PILLOW_FILTERS.get(config["resample"], config["resample"])
    if task.mean or task.std or (config and not _adjusts_its_input(model)):
        found["scale"] = config.get("rescale_factor") if config.get("do_rescale", True) else 1
        normalises = config.get("do_normalize", True)
        found["mean"] = config.get("image_mean", config.get("mean")) if normalises else 0
        found["std"] = config.get("image_std", config.get("std")) if normalises else 1
    return found


def _adjusts_its_input(model: Model) -> bool:
    """Whether it does arithmetic on the pixels before any layer, as a normalisation would."""
    expected = Expanded(model)
    pixels = set(expected.inputs)
    for step in expected.steps:
        if step.op and not step.owner and any(port.step in pixels for port in step.operands):
            if step.op.kind not in ("layout", "resample") and not isinstance(step.op, Identity):
                return True
            pixels.add(step)
    return False
