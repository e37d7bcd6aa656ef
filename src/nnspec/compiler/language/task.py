"""What `predict` needs to know: how to prepare a photo, and how to read the outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nnspec.compiler.language.evaluate import show
from nnspec.core.diagnostics import Fault, Span
from nnspec.core.rules import COUNT, FINITE, FLAG, NATURAL, POSITIVE, SHARE, TEXT, Rule
from nnspec.core.tensors import Shape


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


def adjusted(task: Task, settings: dict[str, Any]) -> Task:
    """The task with other values for some settings, which pass the same checks as in a spec."""
    for name, value in settings.items():
        check_applies(name, task.kind, task.fit)
        check_value(name, value)
    settings = settings | check_lists(settings, task.shape[0], task.classes, {})
    return replace(task, **settings)


def applies(name: str, task: Task) -> bool:
    """Whether the task's kind and fit read the setting."""
    only = SETTINGS[name].only
    return not only or task.kind in only or task.fit in only


def check_value(name: str, value: Any, span: Span | None = None) -> None:
    rule = SETTINGS[name].rule
    if not rule.accepts(value):
        raise Fault("bad-value", f"`{name}` must be {rule.wants}, not {show(value)}", span)


def check_applies(name: str, kind: str, fit: str, span: Span | None = None) -> None:
    only = SETTINGS[name].only
    if only and kind not in only and fit not in only:
        current = f"`kind: {kind}`" if only[0] in KINDS else f"`fit: {fit}`"
        hint = f"it is for {', '.join(only)}"
        raise Fault("unknown-key", f"`{name}` means nothing with {current}", span, hint)


def check_lists(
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
