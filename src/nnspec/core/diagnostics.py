"""Positions in spec files, and the messages that point to them.

Inner code raises a `Fault`, which states a fact. The layer that knows the context turns it
into a `Diagnostic`, and a `SpecError` carries all of a spec's diagnostics to the user.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from yaml.reader import Reader, ReaderError

EXCERPT_WIDTH = 160
_SEARCHED = 400  # choices that are compared with a misspelt name
# What a terminal obeys, what ends a line, and what reorders the text around it.
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def visible(text: object) -> str:
    """`text` on one line, with each control character written as its escape."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


@dataclass(eq=False)
class Source:
    """A spec file, or an override such as `--set`."""

    name: str
    data: bytes = field(repr=False)
    # How far from the user: 0 for an override, 1 for the file they named, more for its parents.
    distance: int = 1

    @cached_property
    def lines(self) -> list[str]:
        try:
            text: str = Reader(self.data).buffer
        except ReaderError:
            return []
        return text.strip("\ufeff\0").splitlines()

    def line(self, number: int) -> str:
        return self.lines[number - 1] if number <= len(self.lines) else ""


class Span(NamedTuple):
    """A run of characters. Lines and columns count from 1."""

    source: Source
    line: int = 1
    column: int = 1
    length: int = 1

    def __str__(self) -> str:
        return f"{visible(self.source.name)}:{self.line}:{self.column}"

    def excerpt(self) -> list[str]:
        """The source line with carets under the span, cut to a readable width."""
        text = self.source.line(self.line)
        if not text.strip():
            return []
        start = max(0, self.column - 1 - EXCERPT_WIDTH * 3 // 4)
        shown = "".join(c if c.isprintable() else " " for c in text[start : start + EXCERPT_WIDTH])
        offset = self.column - 1 - start
        carets = "^" * max(1, _cells(shown[offset : offset + self.length]))
        gutter = f"{self.line:>5}"
        return [f"{gutter} | {shown}", f"{'':>5} | {' ' * _cells(shown[:offset])}{carets}"]


def nearest(spans: Iterable[Span]) -> Span:
    """The first of the spans that are in the file closest to the user."""
    return min(spans, key=lambda span: span.source.distance)


def _cells(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


@dataclass(frozen=True)
class Diagnostic:
    span: Span
    code: str
    message: str
    hint: str | None = None
    severity: Literal["error", "warning"] = "error"
    # The chain of calls and arguments between the span and where the fault showed.
    trail: tuple[tuple[Span, str], ...] = ()
    # Set when only some of the checked variants are affected.
    variants: tuple[str, ...] = ()

    @property
    def file(self) -> str:
        return self.span.source.name

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def column(self) -> int:
        return self.span.column

    def details(self) -> list[str]:
        lines = [f"{text} ({span})" for span, text in self.trail]
        if self.variants:
            lines.append(f"affects {plural(self.variants, 'variant')} {listing(self.variants)}")
        return [*lines, f"hint: {self.hint}"] if self.hint else lines

    def __str__(self) -> str:
        head = f"{self.span}: {self.severity}: {self.message} [{self.code}]"
        parts = [head, *self.span.excerpt(), *(f"      = {d}" for d in self.details())]
        # Quoted text never starts a line, where it could pass for a message or a CI command.
        return "\n".join(visible_lines(part).replace("\n", "\n      : ") for part in parts)


class Fault(Exception):
    """One mistake in a spec. `names` are the params whose values are to blame for it.

    If it is `exact`, the value is wrong, and not the expression that uses it.
    """

    def __init__(
        self,
        code: str,
        message: str,
        span: Span | None = None,
        hint: str | None = None,
        names: Iterable[str] = (),
        exact: bool = False,
    ) -> None:
        super().__init__(message)
        self.code, self.message, self.span, self.hint = code, message, span, hint
        self.names, self.exact = frozenset(names), exact

    def diagnostic(self, fallback: Span | None = None) -> Diagnostic:
        span = self.span or fallback
        assert span is not None
        return Diagnostic(span, self.code, self.message, self.hint)


class NnspecError(Exception):
    """Something that the user can put right. The message is complete without a traceback."""

    def __str__(self) -> str:
        return visible_lines(super().__str__())


class DiagnosticError(NnspecError):
    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class SpecError(DiagnosticError):
    """The spec is wrong."""


class VerificationError(DiagnosticError):
    """The module is not the network that the spec describes."""


class WeightsError(NnspecError):
    """The checkpoint does not fit the model, which is left as it was."""


class RenderError(NnspecError):
    """The picture cannot be made as asked."""


def suggest(name: str, choices: Iterable[str], what: str = "the choices are") -> str | None:
    """A hint that names the nearest choice, or else lists them."""
    known = tuple(dict.fromkeys(choices))
    if near := closest(name, known):
        return f"did you mean `{near}`?"
    return f"{what} {listing(known)}" if 0 < len(known) <= 24 and what else None


def closest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` is probably a misspelling of. Later choices are searched first."""
    return _closest(name[:100], tuple(choices)[-_SEARCHED:])


@lru_cache(maxsize=256)
def _closest(name: str, choices: tuple[str, ...]) -> str | None:
    from difflib import SequenceMatcher

    wanted = name.lower()
    matcher = SequenceMatcher(b=wanted)

    def overlap(choice: str) -> float:
        matcher.set_seq1(choice.lower()[:100])
        return matcher.quick_ratio()

    def likeness(choice: str) -> float:
        matcher.set_seq1(choice.lower()[:100])
        # Two swapped letters are a small slip, though they cost a short name half its match.
        if sorted(choice.lower()) == sorted(wanted):
            return max(matcher.ratio(), 0.8)
        return matcher.ratio()

    likely = sorted((c for c in choices if c != name), key=overlap, reverse=True)[:5]
    best = max(likely, key=likeness, default=None)
    return best if best is not None and likeness(best) >= 0.7 else None


def listing(names: Iterable[str], last: str = "and") -> str:
    *rest, final = [f"`{name}`" for name in names]
    return f"{', '.join(rest)} {last} {final}" if rest else final


def plural(items: int | tuple[object, ...], noun: str) -> str:
    one = (items if isinstance(items, int) else len(items)) == 1
    return noun if one else {"axis": "axes", "copy": "copies"}.get(noun, f"{noun}s")


def count(number: int, noun: str) -> str:
    return f"{number:,} {plural(number, noun)}"
