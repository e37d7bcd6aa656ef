"""The types of op arguments, and what each argument means."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from nnspec.core import rules
from nnspec.core.rules import COUNT, FINITE, INTEGER, NATURAL, NUMBER, POSITIVE, SHARE, Rule

Integer = Annotated[int, INTEGER]
Integers = Annotated[int | tuple[int, ...], INTEGER.or_listed("an integer or a list of them")]
IntegerList = Annotated[tuple[int, ...], INTEGER.listed("a list of integers")]
Count = Annotated[int, COUNT]
Counts = Annotated[int | tuple[int, ...], COUNT.or_listed("a positive integer or a list of them")]
Margins = Annotated[int | tuple[int, ...], NATURAL.or_listed("an integer from 0 or a list of them")]
Sizes = Annotated[tuple[int, ...], COUNT.listed("a list of positive integers")]
Number = Annotated[int | float, NUMBER]
Finite = Annotated[float, FINITE]
NonNegative = Annotated[float, FINITE.where("a number from 0", lambda v: v >= 0)]
Fraction = Annotated[float, SHARE]
Scales = Annotated[
    float | tuple[float, ...], POSITIVE.or_listed("a positive number or a list of them")
]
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


REQUIRED: Any = ...  # the default of an argument that has none


class Field(NamedTuple):
    """One argument of an op."""

    rule: Rule
    default: Any
    about: str


@cache
def rule_for(annotation: Any) -> Rule:
    found = list(_alternatives(annotation))
    return rules.either(*found) if found[1:] else found[0]


def _alternatives(annotation: Any) -> Iterator[Rule]:
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        own = [note for note in members if isinstance(note, Rule)]
        yield from own or _alternatives(members[0])
    elif origin in (Union, UnionType):
        yield from (rule for member in members for rule in _alternatives(member))
    elif origin in (Literal, bool, NoneType):
        yield from map(rules.exactly, members or ((True, False) if origin is bool else (None,)))
    else:
        yield _PLAIN.get(origin) or Rule("a value", lambda _: True)


_PLAIN = {
    int: INTEGER,
    float: NUMBER,
    str: rules.TEXT,
    tuple: Rule("a list", lambda v: isinstance(v, tuple)),
}
