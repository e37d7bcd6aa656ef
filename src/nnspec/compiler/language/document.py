"""YAML to a tree in which every value has its position.

The tree is built from libyaml's events, not by PyYAML's composer, so that the limits on
nesting and aliases apply before anything recurses. Scalars follow YAML 1.2's core schema.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import yaml

from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Source, Span


@dataclass(slots=True)
class Scalar:
    text: str
    span: Span
    quoted: bool = False
    implied: bool = False  # a default that was filled in, not written

    @property
    def value(self) -> Any:
        text = self.text
        if self.quoted:
            return text
        if text in _WORDS:
            return _WORDS[text]
        if text[0] not in "0123456789+-.":
            return text
        if _INTEGER.fullmatch(text):
            return int(text, 0) if text[:2] in ("0x", "0o") else decimal(text)
        return float(text) if _FLOAT.fullmatch(text) else text

    @property
    def empty(self) -> bool:
        return not self.text and not self.quoted


@dataclass(slots=True)
class Sequence:
    items: list[Item]
    span: Span


class Entry(NamedTuple):
    key: Scalar
    value: Item


@dataclass(slots=True)
class Mapping:
    """Aliases share their mappings, so changes go through `updated` and `without`."""

    entries: dict[str, Entry]
    span: Span

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries.values())

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def get(self, key: str) -> Item | None:
        """The value of `key`, where a null one counts as absent."""
        entry = self.entries.get(key)
        if entry is None or (isinstance(entry.value, Scalar) and entry.value.value is None):
            return None
        return entry.value

    def updated(self, other: Mapping) -> Mapping:
        return Mapping(self.entries | other.entries, self.span)

    def setting(self, key: str, value: Item) -> Mapping:
        written = self.entries[key].key if key in self.entries else Scalar(key, value.span)
        return Mapping(self.entries | {key: Entry(written, value)}, self.span)

    def without(self, *keys: str) -> Mapping:
        entries = dict(self.entries)
        for key in keys:
            entries.pop(key, None)
        return Mapping(entries, self.span)


Item: TypeAlias = Scalar | Sequence | Mapping

_INTEGER = re.compile(r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TERM = re.compile(r"\w{1,32}|\s{32}|\S")
_WORDS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **{f"{s}.{w}": float(f"{s}inf") for s in ("", "+", "-") for w in ("inf", "Inf", "INF")},
}
QUOTE_HINT = 'inside {} or [], quote a value that holds a comma, bracket or brace: "max(a, w[0])"'


def decimal(text: str) -> int:
    """An integer. Python refuses thousands of digits, and 30 are already past the limit."""
    magnitude = int(text.lstrip("+-0")[:30] or "0")
    return -magnitude if text[0] == "-" else magnitude


def describe(item: Item) -> str:
    if isinstance(item, Scalar):
        return "nothing" if item.empty else f"`{item.text[:60]}`"
    return "a list" if isinstance(item, Sequence) else "a mapping"


def as_mapping(item: Item, what: str) -> Mapping:
    if isinstance(item, Mapping):
        return item
    if isinstance(item, Scalar) and item.value is None:
        return Mapping({}, item.span)
    raise Fault("wrong-structure", f"{what} must be a mapping, not {describe(item)}", item.span)


def section(mapping: Mapping, key: str) -> Mapping:
    """The mapping under `key`, which is empty if the key is absent."""
    item = mapping.get(key)
    return Mapping({}, mapping.span) if item is None else as_mapping(item, f"`{key}`")


def as_scalar(item: Item, what: str) -> Scalar:
    if isinstance(item, Scalar) and not item.empty:
        return item
    hint = "quote text that starts with `{`" if isinstance(item, Mapping) else None
    raise Fault("wrong-structure", f"{what} must be text, not {describe(item)}", item.span, hint)


def as_items(item: Item | None) -> list[Item]:
    """The items of a list, where a lone value stands for a list of one."""
    if item is None:
        return []
    return item.items if isinstance(item, Sequence) else [item]


def as_names(item: Item, what: str) -> Mapping:
    """A mapping, where a list of names stands for those names without values."""
    if isinstance(item, Mapping):
        return item
    names = [as_scalar(name, f"each of {what}") for name in as_items(item)]
    return mapping_of([Entry(name, Scalar("", name.span)) for name in names], item.span)


def mapping_of(entries: list[Entry], span: Span) -> Mapping:
    found: dict[str, Entry] = {}
    for entry in entries:
        first = found.setdefault(entry.key.text, entry)
        if first is not entry:
            message = f"duplicate key `{entry.key.text}`"
            hint = f"it is already set on line {first.key.span.line}; remove or rename one"
            raise Fault("duplicate-key", message, entry.key.span, hint)
    return Mapping(found, span)


@dataclass(slots=True)
class _Collection:
    """A list or mapping whose end has not come yet."""

    start: Any
    span: Span
    values_before: int
    items: list[Item] = field(default_factory=list)
    height: int = 1


class Parser:
    """Reads the files of one spec, which share a budget of values."""

    def __init__(self) -> None:
        self.values = 0

    def parse(self, source: Source) -> Item:
        try:
            return self._compose(source)
        except yaml.MarkedYAMLError as error:
            raise _syntax_fault(error, source) from None
        except yaml.reader.ReaderError as error:
            line = source.data.count(b"\n", 0, error.position) + 1
            message = f"the file is not readable text: {error.reason}"
            raise Fault("encoding", message, Span(source, line), "save it as UTF-8") from None

    def _compose(self, source: Source) -> Item:
        stack = [_Collection(None, Span(source), 0)]
        anchors: dict[str, tuple[Item, int, int]] = {}
        event: Any
        item: Item
        for event in yaml.parse(source.data, Loader=yaml.CBaseLoader):
            kind, start, end = type(event), event.start_mark, event.end_mark
            length = end.column - start.column if end.line == start.line else 1
            span = Span(source, start.line + 1, start.column + 1, length)
            if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
                raise Fault("yaml-syntax", "YAML tags are not supported", span, "remove the tag")
            if kind is yaml.ScalarEvent:
                item = Scalar(event.value, span, bool(event.style or event.tag))
                anchor, size, height = event.anchor, _terms(event.value), 0
                self.values += size
            elif kind is yaml.AliasEvent:
                if event.anchor not in anchors:
                    message = f"the anchor `&{event.anchor}` is not defined above this alias"
                    raise Fault("yaml-syntax", message, span)
                anchor, (item, size, height) = None, anchors[event.anchor]
                self.values += size
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._check_limits(len(stack), span)
                stack.append(_Collection(event, span._replace(length=1), self.values))
                self.values += 1
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                done = stack.pop()
                if done.start.flow_style and done.span.line == end.line + 1:
                    done.span = done.span._replace(length=end.column + 1 - done.span.column)
                item, anchor, height = _finish(done), done.start.anchor, done.height
                size = self.values - done.values_before
            else:
                continue
            if height or self.values > limits.YAML_VALUES:
                self._check_limits(len(stack) - 1 + height, span)
                stack[-1].height = max(stack[-1].height, height + 1)
            if anchor:
                anchors[anchor] = item, size, height
            stack[-1].items.append(item)
        documents = [d for d in stack[0].items if not (isinstance(d, Scalar) and d.empty)]
        if not documents:
            raise Fault("wrong-structure", "the file is empty", Span(source))
        if len(documents) > 1:
            raise Fault("yaml-syntax", "a spec file holds one YAML document", documents[1].span)
        return documents[0]

    def _check_limits(self, depth: int, span: Span) -> None:
        if depth > limits.YAML_DEPTH:
            raise _too_deep(span)
        self.add_values(0, span)

    def add_values(self, number: int, span: Span) -> None:
        self.values += number
        if self.values > limits.YAML_VALUES:
            message = f"the spec holds more than {limits.YAML_VALUES:,} values"
            hint = "aliases, variants and edits count as all that they copy"
            raise Fault("limit", message, span, hint)


def _too_deep(span: Span) -> Fault:
    return Fault("limit", f"YAML is nested more than {limits.YAML_DEPTH} deep", span)


def _terms(text: str) -> int:
    """A string counts by its terms, since each has to be parsed wherever it is aliased."""
    return 1 if len(text) < 32 and text.isalnum() else len(_TERM.findall(text)) or 1


def _finish(collection: _Collection) -> Item:
    items, span = collection.items, collection.span
    if collection.start.flow_style:
        _refuse_split_calls(items)
    if isinstance(collection.start, yaml.SequenceStartEvent):
        return Sequence(items, span)
    entries: list[Entry] = []
    merged: dict[str, Entry] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        key = as_scalar(key, "a key")
        if key.text == "<<" and not key.quoted:
            for base in as_items(value):
                for entry in as_mapping(base, "the value of `<<`"):
                    merged.setdefault(entry.key.text, entry)
        else:
            entries.append(Entry(key, value))
    return Mapping(merged | mapping_of(entries, span).entries, span)


def _refuse_split_calls(items: list[Item]) -> None:
    """YAML reads `{out: max(a, b)}` as two entries, `out: max(a` and `b)`."""
    opened = None
    for item in items:
        if isinstance(item, Scalar) and not item.quoted and not item.text.isidentifier():
            balance = item.text.count("(") - item.text.count(")")
            if balance < 0 and opened:
                message = f"an unquoted comma ends the value after `{opened.text}`"
                raise Fault("needs-quotes", message, opened.span, QUOTE_HINT)
            if balance > 0:
                opened = opened or item


def _syntax_fault(error: yaml.MarkedYAMLError, source: Source) -> Fault:
    """Says what went wrong in the user's words, for the slips that people make most."""
    mark = error.problem_mark or error.context_mark
    assert mark is not None
    opened = error.context_mark or mark
    span, start = (Span(source, m.line + 1, m.column + 1) for m in (mark, opened))
    line, context, problem = source.line(span.line), error.context or "", error.problem or ""
    before, character = line[: mark.column], line[mark.column : mark.column + 1]
    if character == "\t" or "tab character" in problem:
        return Fault("tab", "YAML does not allow a tab as indentation", span, "indent with spaces")
    if line.startswith("```"):
        return Fault("yaml-syntax", "this is a Markdown fence, not YAML", span, "remove the line")
    if "nesting depth" in problem:  # libyaml's own limit, which its look-ahead may meet first
        return _too_deep(span)
    if "quoted scalar" in context and "unexpected" in problem:
        return Fault("yaml-syntax", "this quote is never closed", start)
    if brace := re.search(r"[:-] +(\{[^:{}]*\})[^:]*$", before[-200:]):
        span = Span(source, span.line, span.column - len(brace.string) + brace.start(1))
        hint = "quote text that starts with `{`"
        return Fault("needs-quotes", "YAML takes this `{` for the start of a mapping", span, hint)
    if "flow" in context and character in ("[", "{") and start.line == span.line:
        return Fault("needs-quotes", f"an unquoted `{character}` ends the value", span, QUOTE_HINT)
    if "flow" in context and "expected ','" in problem:
        bracket = "}" if "mapping" in context else "]"
        hint = f"add a comma, or close the bracket that opens on line {start.line}"
        return Fault(
            "yaml-syntax", f"a `,` or `{bracket}` is missing before this point", span, hint
        )
    for number in (span.line, max(span.line - 1, 1)):  # YAML notices it only at the next key
        if (column := source.line(number).find(":\xa0")) >= 0:
            span, hint = Span(source, number, column + 2), "replace it with an ordinary space"
            return Fault("yaml-syntax", "a no-break space follows this colon", span, hint)
    if "mapping values are not allowed" in problem:
        hint = "quote text that holds `: `, and check the indentation"
        return Fault("yaml-syntax", "YAML does not allow a key here", span, hint)
    if "block" in context and "did not find expected" in problem and not before.strip():
        hint = "items of one mapping or list start in the same column"
        return Fault("yaml-syntax", "this line does not line up with those above it", span, hint)
    return Fault("yaml-syntax", f"invalid YAML: {problem} {context}".strip(), span)
