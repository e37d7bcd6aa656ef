"""The input size and the fit that a checkpoint records, as libreyolo, timm and transformers do.

A size that the caller set wins. A recorded one that the built model cannot take is refused.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.expressions import names_in
from nnspec.compiler.language.task import KINDS, Task, applies
from nnspec.compiler.resolve import override, resolve
from nnspec.core.diagnostics import NnspecError, SpecError
from nnspec.core.walks import reachable

Size = tuple[int, int]
Settings = dict[str, Any]
_FLOOR = {"crop_rounding": "floor"}  # transformers, unlike torchvision, rounds a crop's corner down
_UNCROPPED_FROM = 384  # transformers' processors with a `crop_pct` stretch at this size and above


class Record(NamedTuple):
    size: Size | None
    fit: str
    settings: Settings


def fitted(
    model: Model, task: Task, metadata: Mapping[str, Any], chosen: Settings
) -> tuple[Task, Settings]:
    """The task with the recorded size and fit, and the recorded settings of that fit."""
    size, fit, settings = _record(task, metadata)
    sized_by_caller = _is_sized_by_caller(model)
    refitted = replace(task, fit=fit)
    # A caller who sets `crop_fraction` wants a crop, and one who sets a size wants that size.
    wanted = all(applies(name, refitted) for name in chosen if applies(name, task))
    if fit in KINDS[task.kind].fits and wanted and not (sized_by_caller and fit == "short_side"):
        task = refitted
    if task.fit == "short_side" and "short_side" in settings:
        if _is_pinned(model):
            raise NnspecError(
                f"the checkpoint keeps each photo's aspect, but {model.name} takes one size only"
                f"\n  hint: to fit photos as the spec does, {_setting(model, task.shape[1:])}"
            )
        task = replace(task, long_side=None)  # the spec's cap is not the checkpoint's
    elif size and size != task.shape[1:] and not sized_by_caller:
        _check_takes(model, task, size)
        task = replace(task, shape=(task.shape[0], *size))
    return task, {name: value for name, value in settings.items() if value is not None}


def _record(task: Task, metadata: Mapping[str, Any]) -> Record:
    config = dict(metadata.get("preprocessor") or {})
    if "imgsz_h" in metadata and "imgsz_w" in metadata:
        size = _size([metadata["imgsz_h"], metadata["imgsz_w"]])
    else:
        size = _size(metadata.get("imgsz"))
    if config.get("size") is not None and config.get("do_resize", True):
        found = _of_transformers(task, config)
    else:
        found = _of_timm(task, config)
    return found._replace(size=found.size or size)


def _of_timm(task: Task, config: Settings) -> Record:
    shape = config.get("input_size")  # with the channels first
    size = None if shape is None else _size(shape[-2:])
    if config.get("crop_pct") is None:
        return Record(size, task.fit, {})
    settings = {"crop_fraction": config["crop_pct"], "crop_mode": config.get("crop_mode")}
    return Record(size, "crop", settings)


def _of_transformers(task: Task, config: Settings) -> Record:
    resized, kept = config["size"], config.get("crop_size")
    crops = kept is not None and config.get("do_center_crop") is not False
    # Older configs give one number, which means what the spec's own fit would make of it.
    if isinstance(resized, int) and (task.fit in ("crop", "short_side") or "crop_pct" in config):
        resized = {"shortest_edge": resized, "longest_edge": config.get("max_size")}
    match resized:
        case {"shortest_edge": int(short)} if short > 0:
            if crops:
                return _crop(kept, (short, short), "center")
            return _by_short_side(task, short, resized.get("longest_edge"), config)
        case {"max_height": int(side), "max_width": int(other)} if side == other > 0:
            return _by_short_side(task, side, side, config)
    size = _size(resized)
    assert size is not None
    if crops:
        return _crop(kept, size, "squash")
    return Record(size, "stretch" if task.fit in ("crop", "short_side") else task.fit, {})


def _crop(kept: object, resized: Size, mode: str) -> Record:
    size = _size(kept)
    assert size is not None
    if size[0] * resized[1] != size[1] * resized[0]:
        raise ValueError(f"no fit crops {_shown(size)} out of {_shown(resized)}")
    fraction = size[0] / resized[0]
    return Record(size, "crop", {"crop_fraction": fraction, "crop_mode": mode, **_FLOOR})


def _by_short_side(task: Task, short: int, long: int | None, config: Settings) -> Record:
    square = (short, short)
    if config.get("crop_pct") is not None:
        if short >= _UNCROPPED_FROM:
            return Record(square, "stretch", {})
        return Record(square, "crop", {"crop_fraction": config["crop_pct"], **_FLOOR})
    if task.fit == "tiles" or (task.fit == "letterbox" and long == short):
        return Record(square, task.fit, {})
    return Record(None, "short_side", {"short_side": short, "long_side": long})


def _size(written: object) -> Size | None:
    match written:
        case None:
            return None
        case int(side) if side > 0:
            return side, side
        case [int(height), int(width)] | {"height": int(height), "width": int(width)}:
            if height > 0 and width > 0:
                return height, width
    raise ValueError(f"{written!r} is no size")


def _is_sized_by_caller(model: Model) -> bool:
    (image,) = model.graph.definition.inputs.values()
    assert image.shape is not None

    def params_in(names: list[str]) -> list[str]:
        return [name for name in names if name in model.params]

    (axes,) = model.axes.values()
    named = [name for name in names_in(image.shape.expr) if name != axes[0].name]
    behind = reachable(
        params_in(named), lambda name: params_in(names_in(model.formulas[name].expr))
    )
    return any(name in model.overrides for name in behind)


def _is_pinned(model: Model) -> bool:
    (axes,) = model.axes.values()
    return any(axis.pinned for axis in axes[1:])


def _check_takes(model: Model, task: Task, size: Size) -> None:
    recorded = f"the checkpoint records an input of {_shown(size)}"
    sides = _side_params(model, size)
    keep = f"to keep the spec's size, {_setting(model, task.shape[1:])}"
    if sides:
        try:
            overrides = {name: override(name, side) for name, side in sides.items()}
            resolve(model.spec, model.variant, model.overrides | overrides)
        except SpecError as error:
            reason = error.diagnostics[0].message
            message = f"{recorded}, which {model.name} cannot take: {reason}"
            raise NnspecError(f"{message}\n  hint: {keep}") from None
    (axes,) = model.axes.values()
    if any(axis.pinned and axis.size != side for axis, side in zip(axes[1:], size, strict=True)):
        raise NnspecError(
            f"{recorded}, but {model.name} is built for {_shown(task.shape[1:])}"
            f"\n  hint: {_setting(model, size)}"
        )


def _side_params(model: Model, size: tuple[int, ...]) -> dict[str, int]:
    """The params that would give the input this size, if there are any."""
    (axes,) = model.axes.values()
    pairs = [(axis.name, side) for axis, side in zip(axes[1:], size, strict=True)]
    sides = dict(pairs)
    fits = all(name in model.params and sides[name] == side for name, side in pairs)
    return sides if fits else {}


def _setting(model: Model, size: tuple[int, ...]) -> str:
    if sides := _side_params(model, size):
        return f"use `{' '.join(f'--set {name}={side}' for name, side in sides.items())}`"
    return f"give the input's sides params, and set them to {_shown(size)}"


def _shown(size: tuple[int, ...]) -> str:
    return " × ".join(map(str, size))
