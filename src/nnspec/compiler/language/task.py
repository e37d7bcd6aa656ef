"""What `predict` needs to know: how to prepare a photo, and how to read the outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from nnspec.core.diagnostics import Fault, Span, suggest
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.spec import Argument
from nnspec.core.rules import COUNT, FINITE, FLAG, NATURAL, POSITIVE, SHARE, TEXT, Rule
from nnspec.core.tensors import Shape, Tensor

if TYPE_CHECKING:
    from nnspec.compiler.graph.checked import Model


@dataclass(frozen=True)
class Task:
    """A spec's `task`, with its defaults filled in. `SETTINGS` describes the fields."""

    kind: str
    shape: Shape  # of the model's input: channels, height and width
    classes: int
    fit: str
    confidence: float
    switched_off: str | None = None  # an output that the task reads, if the params make it `none`
    output: str = ""
    logits: str = ""
    boxes: str = ""
    masks: str = ""
    anchor: str = "topleft"
    fill: int = 0
    rounding: str = "floor"
    crop_fraction: float = 0.875
    crop_mode: str = "center"
    crop_rounding: str = "nearest"
    short_side: int | None = None
    long_side: int | None = None
    multiple: int = 1
    resizer: str = "pillow"
    interpolation: str = "bilinear"
    channel_order: str = "rgb"
    scale: float = 1 / 255
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    names: tuple[str, ...] | None = None
    top_k: int = 5
    nms: bool = True
    iou: float = 0.45
    multi_label: bool = True
    max_detections: int = 300
    overlap: float = 0.8
    things: tuple[int, ...] | None = None


class Kind(NamedTuple):
    outputs: dict[str, tuple[str, ...]]  # the settings that name outputs, and the axes of each
    fits: tuple[str, ...]  # the first is the default
    confidence: float = 0


_WHOLE = ("letterbox", "stretch", "short_side")  # the model sees all of the photo at once
_QUERY_LOGITS = ("queries", "classes + 1")
_QUERY_MASKS = {"logits": _QUERY_LOGITS, "masks": ("queries", "rows", "columns")}
KINDS = {
    "classify": Kind({"output": ("classes",)}, ("crop", *_WHOLE)),
    "detect": Kind({"output": ("4 + classes", "candidates")}, _WHOLE, 0.25),
    "detect_queries": Kind({"logits": _QUERY_LOGITS, "boxes": ("queries", "4")}, _WHOLE, 0.5),
    "segment": Kind({"output": ("classes", "rows", "columns")}, (*_WHOLE, "tiles")),
    "instance": Kind(_QUERY_MASKS, _WHOLE, 0.25),
    "panoptic": Kind(_QUERY_MASKS, _WHOLE, 0.8),
}
_NOT_CLASSES = {"classes": 0, "classes + 1": 1, "4 + classes": 4}


def _one_of(*words: str) -> Rule:
    return Rule(f"one of {', '.join(words)}", lambda value: value in words)


_OUTPUT = TEXT._replace(wants="the name of an output")
_CROP = FINITE.where("a number from 0.1 to 1", lambda v: 0.1 <= v <= 1)
_LEVEL = NATURAL.where("an integer from 0 to 255", lambda v: v <= 255)
_MEANS = FINITE.or_listed("a number, or one for each channel")
_SPREADS = POSITIVE.or_listed("a positive number, or one for each channel")
_IDS = NATURAL.or_listed("a count of classes, or a list of class numbers")
_WORDS = TEXT.listed("a list of words")


class Setting(NamedTuple):
    rule: Rule
    about: str
    only: tuple[str, ...] = ()  # the kinds or fits that read it, if not all do


_OBJECTS = ("detect", "detect_queries", "instance")
_MASKED = ("instance", "panoptic")
SETTINGS = {
    "kind": Setting(_one_of(*KINDS), "How the outputs are read."),
    "output": Setting(_OUTPUT, "The output to read.", ("classify", "detect", "segment")),
    "logits": Setting(_OUTPUT, "The queries' class logits.", ("detect_queries", *_MASKED)),
    "boxes": Setting(_OUTPUT, "The queries' relative cxcywh boxes.", ("detect_queries",)),
    "masks": Setting(_OUTPUT, "The queries' mask logits.", _MASKED),
    "fit": Setting(_one_of(*_WHOLE, "crop", "tiles"), "How a photo gets the input's size."),
    "anchor": Setting(_one_of("topleft", "center"), "Where the photo sits.", ("letterbox",)),
    "fill": Setting(_LEVEL, "The grey of the padding.", ("letterbox",)),
    "rounding": Setting(_one_of("floor", "nearest"), "Of the padded side.", ("letterbox",)),
    "crop_fraction": Setting(_CROP, "The share of the short side that is kept.", ("crop",)),
    "crop_mode": Setting(_one_of("center", "squash"), "`squash` drops the aspect.", ("crop",)),
    "crop_rounding": Setting(_one_of("nearest", "floor"), "Of the crop's corner.", ("crop",)),
    "short_side": Setting(COUNT, "The short side's new length.", ("short_side",)),
    "long_side": Setting(COUNT, "A cap on the long side.", ("short_side",)),
    "multiple": Setting(COUNT, "Both sides become multiples of this.", ("short_side",)),
    "resizer": Setting(_one_of("pillow", "torch", "opencv"), "Whose resampling to use."),
    "interpolation": Setting(_one_of("bilinear", "bicubic", "nearest"), "The resampling filter."),
    "channel_order": Setting(_one_of("rgb", "bgr"), "The order of the input's channels."),
    "scale": Setting(POSITIVE, "Multiplies pixels, which run from 0 to 255."),
    "mean": Setting(_MEANS, "Subtracted after `scale`."),
    "std": Setting(_SPREADS, "Divides after `mean`."),
    "names": Setting(_WORDS, "A name for each class."),
    "top_k": Setting(COUNT, "How many classes to report.", ("classify",)),
    "confidence": Setting(SHARE, "The score that a find must exceed.", (*_OBJECTS, "panoptic")),
    "nms": Setting(FLAG, "Whether to suppress overlapping boxes of a class.", ("detect",)),
    "iou": Setting(SHARE, "The overlap above which NMS drops a box.", ("detect",)),
    "multi_label": Setting(FLAG, "Whether a candidate may have several classes.", ("detect",)),
    "max_detections": Setting(COUNT, "The most finds to report.", _OBJECTS),
    "overlap": Setting(SHARE, "The share of its mask that a segment must win.", ("panoptic",)),
    "things": Setting(_IDS, "The countable classes; the rest are stuff.", ("panoptic",)),
}


def checked_task(written: dict[str, Argument], values: dict[str, Any], model: Model) -> Task:
    """Raises a `Fault` that points into `written` if the settings do not suit the model."""
    heading = next(iter(written.values())).key
    given = {name: value for name, value in values.items() if value is not None}
    for name, argument in written.items():
        if name not in SETTINGS:
            hint = suggest(name, SETTINGS, "the keys are")
            raise Fault("unknown-key", f"unknown key `{name}` in `task`", argument.key, hint)
        if name in given:
            _check_value(name, given[name], argument.formula.span)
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
        _check_applies(name, given["kind"], fit, written[name].key)

    shape = _image_shape(model, fit, spans)
    if "output" in kind.outputs and len(model.outputs) == 1:
        given.setdefault("output", next(iter(model.outputs)))
    for name in (given.get(setting, "") for setting in kind.outputs):
        if name in model.graph.outputs and name not in model.outputs:
            return Task(given["kind"], shape, 0, fit, kind.confidence, switched_off=name)
    classes = _count_classes(given, model, spans)
    given |= _lists(given, shape[0], classes, spans)
    defaults: dict[str, Any] = {"fit": fit, "confidence": kind.confidence}
    return Task(shape=shape, classes=classes, **defaults | given)


def adjusted(task: Task, settings: dict[str, Any]) -> Task:
    """The task with other values for some settings, which pass the same checks as in a spec."""
    for name, value in settings.items():
        _check_applies(name, task.kind, task.fit)
        _check_value(name, value)
    settings = settings | _lists(settings, task.shape[0], task.classes, {})
    return replace(task, **settings)


def applies(name: str, task: Task) -> bool:
    """Whether the task's kind and fit read the setting."""
    only = SETTINGS[name].only
    return not only or task.kind in only or task.fit in only


def _check_value(name: str, value: Any, span: Span | None = None) -> None:
    rule = SETTINGS[name].rule
    if not rule.accepts(value):
        raise Fault("bad-value", f"`{name}` must be {rule.wants}, not {show(value)}", span)


def _check_applies(name: str, kind: str, fit: str, span: Span | None = None) -> None:
    only = SETTINGS[name].only
    if only and kind not in only and fit not in only:
        current = f"`kind: {kind}`" if only[0] in KINDS else f"`fit: {fit}`"
        hint = f"it is for {', '.join(only)}"
        raise Fault("unknown-key", f"`{name}` means nothing with {current}", span, hint)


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


def _lists(
    given: dict[str, Any], channels: int, classes: int, spans: dict[str, Span]
) -> dict[str, tuple[Any, ...]]:
    """The settings that are lists, written out in full."""
    lists: dict[str, tuple[Any, ...]] = {}
    lengths = {"mean": channels, "std": channels, "names": classes}
    for name, length in lengths.items():
        if (value := given.get(name)) is not None:
            lists[name] = (value,) * length if FINITE.accepts(value) else tuple(value)
            if len(lists[name]) != length:
                each = "class" if name == "names" else "channel"
                message = f"`{name}` needs one item for each {each}: {length}, not {len(value)}"
                raise Fault("bad-value", message, spans.get(name))
    if (things := given.get("things")) is not None:
        counted = isinstance(things, int)
        if things > classes if counted else any(thing >= classes for thing in things):
            message = f"`things` goes past the model's {classes} classes"
            raise Fault("bad-value", message, spans.get("things"))
        lists["things"] = tuple(range(things) if counted else things)
    return lists
