"""The types of op arguments.

An argument's annotation holds the `Rule` for its values and, as a string, what it means:
`chunks: Annotated[Count, "The number of equal parts."]`. Arguments that several families of ops
share have a type here that says both. An op that redeclares an argument inherits its meaning.
"""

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

Dim = Annotated[Integer, "The axis. Axis 0 is the batch; negative numbers count from the end."]
Dims = Annotated[Integers, "The axes. Axis 0 is the batch; negative numbers count from the end."]
Keepdim = Annotated[bool, "Whether reduced axes stay, with size 1."]
Inplace = Annotated[bool, "Accepted and ignored, since another node may read the same tensor."]
InferredWidth = Annotated[Count | None, "Inferred from the input. If given, it must agree."]
Eps = Annotated[NonNegative, "Added to the variance, for stability."]

KernelSize = Annotated[Counts, "The size of the window."]
Stride = Annotated[Counts, "How far the window moves at each step."]
Padding = Annotated[Margins, "How much to add at the edges."]
Dilation = Annotated[Counts, "The spacing between kernel elements."]
Groups = Annotated[Count, "The number of channel groups that are convolved separately."]

Bias = Annotated[bool, "Whether it learns an additive bias."]
WeightInit = Annotated[
    Finite | Literal["normal"] | None,
    "The value that the weight starts at, or `normal`. Default: PyTorch's.",
]
WeightStd = Annotated[
    NonNegative | None, "The standard deviation, for `weight_init: normal`. Default: 1."
]
BiasInit = Annotated[Finite | None, "The value that the bias starts at. Default: PyTorch's."]


REQUIRED: Any = ...  # the default of an argument that has none


class Field(NamedTuple):
    """One argument of an op."""

    rule: Rule
    default: Any
    about: str


def meaning_of(annotation: Any) -> str:
    """The last string in an `Annotated`, which may be one member of a union."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        notes = [note for note in members if isinstance(note, str)]
        return notes[-1] if notes else meaning_of(members[0])
    if origin in (Union, UnionType):
        return next(filter(None, map(meaning_of, members)), "")
    return ""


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
