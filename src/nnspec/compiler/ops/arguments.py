"""The types of op arguments, with the words that errors and the reference use for them."""

from __future__ import annotations

from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import Field
from pydantic.fields import FieldInfo


@dataclass(frozen=True)
class Wants:
    text: str


_Positive = Annotated[int, Field(gt=0)]
_Natural = Annotated[int, Field(ge=0)]
_Scale = Annotated[float, Field(gt=0, allow_inf_nan=False)]

Integer = Annotated[int, Wants("an integer")]
Integers = Annotated[int | tuple[int, ...], Wants("an integer or a list of them")]
IntegerList = Annotated[tuple[int, ...], Wants("a list of integers")]
Count = Annotated[_Positive, Wants("a positive integer")]
Counts = Annotated[_Positive | tuple[_Positive, ...], Wants("a positive integer or a list of them")]
Margins = Annotated[_Natural | tuple[_Natural, ...], Wants("an integer from 0 or a list of them")]
Sizes = Annotated[tuple[_Positive, ...], Wants("a list of positive integers")]
Number = Annotated[int | float, Wants("a number")]
Finite = Annotated[float, Field(allow_inf_nan=False), Wants("a finite number")]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), Wants("a number from 0")]
Fraction = Annotated[float, Field(ge=0, le=1), Wants("a number from 0 to 1")]
Scales = Annotated[_Scale | tuple[_Scale, ...], Wants("a positive number or a list of them")]
Start = Finite | Literal["normal"] | None

# PyTorch gives an argument the same meaning wherever it appears, so one line serves all ops.
GLOSSARY = {
    "affine": "Whether it learns a scale and a shift for each channel.",
    "align_corners": "Whether the corner pixels of input and output are aligned.",
    "alpha": "The size of the negative limit.",
    "approximate": "`tanh` for the approximation; `none` for the exact form.",
    "beta": "The sharpness of the bend.",
    "bias": "Whether it learns an additive bias.",
    "bias_init": "The value that the bias starts at. Default: PyTorch's.",
    "ceil_mode": "Whether the output size is rounded up.",
    "chunks": "The number of equal parts.",
    "count_include_pad": "Whether padding counts towards the average.",
    "dilation": "The spacing between kernel elements.",
    "dim": "The axis. Axis 0 is the batch; negative numbers count from the end.",
    "dim0": "One axis to swap. Axis 0 is the batch.",
    "dim1": "The other axis to swap.",
    "dims": "The axes. Axis 0 is the batch.",
    "divisor_override": "Divides each window's sum by this, not by its size.",
    "downscale_factor": "How many times smaller each side becomes.",
    "dtype": "The kind of the values. `float` follows the model's precision. "
    "`precise` is at least float32, for angles: arithmetic keeps it, and `Sin` and `Cos` end it.",
    "elementwise_affine": "Whether it learns a scale for each element.",
    "embedding_dim": "The length of each vector.",
    "end": "The bound, which is left out.",
    "end_dim": "The last axis to merge.",
    "eps": "Added to the variance, for stability.",
    "equation": "Einstein notation, as plain text. Every term starts with the batch's letter.",
    "exponent": "The power.",
    "groups": "The number of channel groups that are convolved separately.",
    "in_channels": "Inferred from the input. If given, it must agree.",
    "in_features": "Inferred from the input. If given, it must agree.",
    "index": "The position. Negative numbers count from the end.",
    "init": "The starting value, one for each element, or `normal` for random ones.",
    "inplace": "Accepted and ignored, since another node may read the same tensor.",
    "input": "The value where the condition holds.",
    "is_causal": "Whether each query sees only the keys up to its own position.",
    "keepdim": "Whether reduced axes stay, with size 1.",
    "kernel_size": "The size of the window.",
    "max": "The upper limit.",
    "min": "The lower limit.",
    "mode": "How to interpolate.",
    "momentum": "How fast the running statistics follow each batch.",
    "negative_slope": "The slope below zero.",
    "normalized_shape": "The trailing axes to normalise over. Default: the last.",
    "num_channels": "Inferred from the input. If given, it must agree.",
    "num_embeddings": "The number of vectors in the table.",
    "num_features": "Inferred from the input. If given, it must agree.",
    "num_groups": "The number of channel groups that are normalised separately.",
    "other": "The second operand, when it is a number.",
    "out_channels": "The number of channels produced.",
    "out_features": "The size of the result's last axis.",
    "output_padding": "Extra size on one side of each output axis.",
    "output_size": "The spatial size of the result. `none` keeps an axis as it is.",
    "p": "The probability of dropping.",
    "padding": "How much to add at the edges.",
    "padding_idx": "An index whose vector starts at zero and gets no gradient.",
    "padding_mode": "What the padding holds.",
    "recompute_scale_factor": "Whether the scale is worked out again from the rounded size.",
    "return_indices": "Must be false: a pool has one result.",
    "scale": "Multiplies the scores. Default: one over the root of the head width.",
    "scale_factor": "Multiplies the spatial size.",
    "shape": "A shape, without the batch axis.",
    "shifts": "How far to roll along each of `dims`.",
    "size": "The spatial size of the result.",
    "sizes": "The size of each part.",
    "start": "Where to begin.",
    "start_dim": "The first axis to merge.",
    "std": "The standard deviation, for `init: normal`.",
    "step": "The distance between neighbours.",
    "stop": "Where to end; this index is left out.",
    "stride": "How far the window moves at each step.",
    "threshold": "Above this, the function is linear.",
    "track_running_stats": "Whether evaluation uses running statistics.",
    "trained": "If false, it gets no gradient. It still counts as a parameter.",
    "unflattened_size": "The sizes that the axis splits into; one may be -1.",
    "upscale_factor": "How many times larger each side becomes.",
    "value": "The value to fill with.",
    "weight_init": "The value that the weight starts at, or `normal`. Default: PyTorch's.",
    "weight_std": "The standard deviation, for `weight_init: normal`. Default: 1.",
}


def wants(field: FieldInfo) -> str:
    """What an argument must be, in words."""
    notes = [note.text for note in field.metadata if isinstance(note, Wants)]
    *rest, last = notes or _options(field.annotation)
    return f"{', '.join(rest)} or {last}" if rest else last


def choices(field: FieldInfo) -> list[str]:
    """The words that an argument accepts."""
    return [value for value in _literals(field.annotation) if isinstance(value, str)]


def _literals(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) in (Union, UnionType):
        return [value for member in get_args(annotation) for value in _literals(member)]
    return []


def _options(annotation: Any) -> list[str]:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return [note.text for note in members if isinstance(note, Wants)] or _options(members[0])
    if origin is Literal:
        return [f"`{str(value).lower()}`" for value in members]
    if origin in (Union, UnionType):
        return list(dict.fromkeys(option for member in members for option in _options(member)))
    if origin is tuple:
        return ["a list"]
    plain = {int: ["an integer"], float: ["a number"], str: ["text"], NoneType: ["`none`"]}
    return ["`true`", "`false`"] if annotation is bool else plain.get(annotation, ["a value"])
