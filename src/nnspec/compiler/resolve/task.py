"""Checks a spec's `task` against its model, and fills in the defaults."""

from __future__ import annotations

from typing import Any

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.definitions import Argument
from nnspec.compiler.language.task import (
    KINDS,
    SETTINGS,
    Task,
    check_applies,
    check_lists,
    check_value,
)
from nnspec.core.diagnostics import Fault, Span, suggest
from nnspec.core.tensors import Shape, Tensor

_NOT_CLASSES = {"classes": 0, "classes + 1": 1, "4 + classes": 4}


def checked_task(written: dict[str, Argument], values: dict[str, Any], model: Model) -> Task:
    """Raises a `Fault` that points into `written` if the settings do not suit the model."""
    heading = next(iter(written.values())).key
    given = {name: value for name, value in values.items() if value is not None}
    for name, argument in written.items():
        if name not in SETTINGS:
            hint = suggest(name, SETTINGS, "the keys are")
            raise Fault("unknown-key", f"unknown key `{name}` in `task`", argument.key, hint)
        if name in given:
            check_value(name, given[name], argument.formula.span)
    if "kind" not in given:
        hint = f"the kinds are {', '.join(KINDS)}"
        raise Fault("missing-key", "`task` needs a `kind`", heading, hint)

    spans = dict.fromkeys(SETTINGS, written["kind"].formula.span)
    spans |= {name: argument.formula.span for name, argument in written.items()}
    kind = KINDS[given["kind"]]
    fit = given.get("fit", kind.fits[0])
    if fit not in kind.fits:
        message = f"`{given['kind']}` cannot use the fit `{fit}`"
        raise Fault("bad-value", message, spans["fit"], f"use one of {', '.join(kind.fits)}")
    for name in given:
        check_applies(name, given["kind"], fit, written[name].key)

    shape = _image_shape(model, fit, spans)
    if "output" in kind.outputs and len(model.outputs) == 1:
        given.setdefault("output", next(iter(model.outputs)))
    for name in (given.get(setting, "") for setting in kind.outputs):
        if name in model.graph.outputs and name not in model.outputs:
            return Task(given["kind"], shape, 0, fit, kind.confidence, switched_off=name)
    classes = _count_classes(given, model, spans)
    given |= check_lists(given, shape[0], classes, spans)
    defaults: dict[str, Any] = {"fit": fit, "confidence": kind.confidence}
    return Task(shape=shape, classes=classes, **defaults | given)


def _image_shape(model: Model, fit: str, spans: dict[str, Span]) -> Shape:
    (name, image), *others = model.graph.inputs.items()
    assert isinstance(image, Tensor)
    shape = tuple(map(int, image.shape))
    if others or image.dtype != "float" or len(shape) != 3 or shape[0] not in (1, 3):
        message = "a model with a `task` needs one float input, of 1 or 3 channels × height × width"
        raise Fault("bad-value", message, spans["kind"])
    if fit == "short_side" and any(axis.pinned for axis in model.axes[name][1:]):
        message = f"`short_side` needs a model that runs at any size, but `{name}` has a fixed one"
        raise Fault("bad-value", message, spans["fit"], "use `letterbox` or `stretch`")
    return shape


def _count_classes(given: dict[str, Any], model: Model, spans: dict[str, Span]) -> int:
    """Also checks that the named outputs exist, and have the shapes that the kind reads."""
    sizes = {"4": 4}
    for setting, axes in KINDS[given["kind"]].outputs.items():
        if setting not in given:
            message = f"`kind: {given['kind']}` needs `{setting}`, the name of an output"
            hint = f"the outputs are {', '.join(model.outputs)}"
            raise Fault("missing-key", message, spans["kind"], hint)
        name = given[setting]
        if name not in model.outputs:
            message = f"the model has no output `{name}`"
            close = suggest(name, model.outputs, "the outputs are")
            raise Fault("bad-value", message, spans[setting], close)
        output = model.outputs[name]
        wanted = f"`{setting}` must be a float tensor of [{', '.join(axes)}]"
        if not isinstance(output, Tensor) or output.dtype != "float":
            found = f"holds {output.dtype}s" if isinstance(output, Tensor) else "is a list"
            raise Fault("bad-value", f"{wanted}, but `{name}` {found}", spans[setting])
        shape = list(map(int, output.shape))
        if len(shape) != len(axes) or any(
            sizes.setdefault(axis, size) != size or size <= _NOT_CLASSES.get(axis, 0)
            for axis, size in zip(axes, shape, strict=True)
        ):
            raise Fault("bad-value", f"{wanted}, but `{name}` is {shape}", spans[setting])
    return next(sizes[axis] - extra for axis, extra in _NOT_CLASSES.items() if axis in sizes)
