"""Finds and replaces the names in a document's expressions, before they are parsed."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import partial

from nnspec.compiler.language.constructs import Claims, param_names
from nnspec.compiler.language.document import Entry, Item, Mapping, Scalar, Sequence
from nnspec.compiler.language.keys import TEXT_KEYS, WIRING_KEYS
from nnspec.compiler.language.parser import PLACEHOLDER

# Given a name or a quoted word, with the span of its string, it gives a replacement or `None`.
Rename = Callable[[Scalar], Scalar | None]
_NAME = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])[A-Za-z][\w.]*+(?!\s*\()""", re.ASCII)


def mapped(item: Item, change: Callable[[str, Item], Item]) -> Item:
    """Changes each value of a mapping. Anything else is left for the reader to refuse."""
    if not isinstance(item, Mapping):
        return item
    entries = {key.text: Entry(key, change(key.text, value)) for key, value in item}
    return Mapping(entries, item.span)


def in_expression(item: Item, rename: Rename) -> Item:
    if isinstance(item, Sequence):
        return Sequence([in_expression(part, rename) for part in item.items], item.span)
    if isinstance(item, Mapping):
        return mapped(item, lambda _, value: in_expression(value, rename))
    if not isinstance(item.value, str):
        return item
    if _NAME.fullmatch(item.text):  # the new name keeps its own place, and so its meaning
        return rename(item) or item
    return Scalar(_spliced(item.text, item, rename), item.span, item.quoted, item.implied)


def _spliced(text: str, within: Scalar, rename: Rename) -> str:
    def new(match: re.Match[str]) -> str:
        found = rename(Scalar(match[0], within.span))
        return found.text if found else match[0]

    return _NAME.sub(new, text)


def _in_text(item: Item, rename: Rename) -> Item:
    if isinstance(item, Sequence):
        return Sequence([_in_text(part, rename) for part in item.items], item.span)
    if isinstance(item, Mapping):
        return item
    text = PLACEHOLDER.sub(lambda match: _spliced(match[0], item, rename), item.text)
    return Scalar(text, item.span, item.quoted)


def in_node(node: Item, rename: Rename) -> Item:
    """It serves for an input or an output too, whose keys are among a node's."""
    plain = Claims().texts(node) if isinstance(node, Mapping) else ()

    def change(key: str, value: Item) -> Item:
        if key in TEXT_KEYS:
            return _in_text(value, rename)
        if key == "with":
            return mapped(value, lambda _, case: in_node(case, rename))
        return value if key in (*WIRING_KEYS, "use", *plain) else in_expression(value, rename)

    return mapped(node, change)


def in_model(document: Item, rename: Rename) -> Item:
    """The model's own graph and its params, but not its blocks."""

    def change(key: str, value: Item) -> Item:
        if key in ("nodes", "shared", "inputs", "outputs"):
            return mapped(value, lambda _, node: in_node(node, rename))
        if key in ("params", "variants") and isinstance(value, Mapping):
            return in_expression(value, rename)
        return _in_text(value, rename) if key in TEXT_KEYS else value

    return mapped(document, change)


def in_block(block: Item, rename: Rename) -> Item:
    """It leaves alone the names that mean the block's own params."""
    if not isinstance(block, Mapping):
        return block

    def unless_among(params: Collection[str], name: Scalar) -> Scalar | None:
        return None if name.text in params else rename(name)

    params = block.get("params")
    own = param_names(block)
    changed = in_model(block.without("params"), partial(unless_among, own))
    assert isinstance(changed, Mapping)
    if not isinstance(params, Mapping):
        return block.updated(changed)

    def default(name: str, value: Item) -> Item:  # it sees only the params before it
        return in_expression(value, partial(unless_among, own[: own.index(name)]))

    return block.updated(changed).setting("params", mapped(params, default))


def mentioned(visit: Callable[[Item, Rename], Item], item: Item) -> list[Scalar]:
    """The names and words that `visit`, such as `in_block`, finds in `item`, without quotes."""
    found: list[Scalar] = []
    visit(item, found.append)
    return [Scalar(unquoted(name), name.span) for name in found]


def unquoted(name: Scalar) -> str:
    """A quoted word may name an op. A lower-case one keeps its quotes, since it is no param."""
    return name.text[1:-1] if name.text[1:2].isupper() and name.text[0] in "'\"" else name.text
