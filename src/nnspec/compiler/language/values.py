"""Reads one value of a document as an expression, as text or as one of a few words."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypeVar

from nnspec.compiler.language.definitions import Formula, Text
from nnspec.compiler.language.document import Item, Mapping, Sequence, as_scalar
from nnspec.compiler.language.expressions import Apply, Const
from nnspec.compiler.language.parser import number, parse_expression, parse_text
from nnspec.core.diagnostics import Fault, listing, suggest

Word = TypeVar("Word", bound=str)


def formula(item: Item) -> Formula:
    if isinstance(item, Sequence):
        return Formula(Apply("list", tuple(formula(part).expr for part in item.items)), item.span)
    if isinstance(item, Mapping):
        hint = "braces belong in text; here, write the expression alone"
        raise Fault("wrong-structure", "expected an expression, not a mapping", item.span, hint)
    value = item.value
    if isinstance(value, str):
        return Formula(parse_expression(item), item.span, item.text)
    return Formula(Const(None) if value is None else number(value, item.span), item.span, item.text)


def as_text(item: Item, what: str) -> Text:
    return Text(parse_text(as_scalar(item, what)), item.span)


def choice(item: Item, key: str, choices: Collection[Word]) -> Word:
    word = as_scalar(item, f"`{key}`").text
    if word not in choices:
        message = f"`{key}` must be {listing(choices, 'or')}, not `{word}`"
        raise Fault("bad-value", message, item.span, suggest(word, choices, ""))
    return next(known for known in choices if known == word)
