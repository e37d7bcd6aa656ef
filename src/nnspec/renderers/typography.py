"""Measures and wraps text from the bundled font's advance widths.

Letters that the font lacks are given a generous estimate, never measured from a system font,
so that a poster has the same geometry on every machine.
"""

from __future__ import annotations

import json
import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

FAMILY = "Nnspec Sans"
FONTS = Path(__file__).parent / "fonts"
# XML cannot hold these, and nobody can read them.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

# Where a name may break: before a CamelCase word, and after `_`, `.` or `-`.
_JOINT = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[^\W_][_.-])(?=[^\W\d])")


class Style(NamedTuple):
    size: int
    bold: bool = False

    @property
    def leading(self) -> int:
        return round(self.size * 1.25)


SHEET_TITLE = Style(42, bold=True)
SUBTITLE = Style(18)
PANEL_TITLE = Style(21, bold=True)
SECTION_TITLE = Style(15, bold=True)
LABEL = Style(15, bold=True)
DETAIL = Style(12)
TAG = Style(13, bold=True)
NOTE = Style(13)
TABLE = Style(15)


class Lettering(NamedTuple):
    """The styles of the text in a box. The defaults are a poster's."""

    title: Style = LABEL
    detail: Style = DETAIL
    tag: Style = TAG
    symbol: Style = Style(20)


POSTER_LETTERING = Lettering()


@cache
def _advances(bold: bool) -> dict[str, float]:
    table = json.loads((FONTS / "widths.json").read_bytes())
    widths = table["bold" if bold else "regular"]
    return {c: width / table["em"] for c, width in zip(table["characters"], widths, strict=True)}


def foreign_characters(text: str) -> list[str]:
    """Those that need a font other than the bundled one."""
    known = _advances(False)
    unknown = sorted(set(text) - known.keys())
    return [c for c in unknown if unicodedata.category(c)[0] not in "CZ" and _estimate(c)]


def _estimate(character: str) -> float:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 1.3 if unicodedata.category(character) == "So" else 1.02


@lru_cache(maxsize=4096)
def measure(text: str, style: Style) -> float:
    advances = _advances(style.bold)
    return style.size * sum(advances[c] if c in advances else _estimate(c) for c in text)


@lru_cache(maxsize=4096)
def cleaned(text: str) -> str:
    """`text` on one line, in composed form, without control characters."""
    return " ".join(unicodedata.normalize("NFC", _CONTROL.sub("", text)).split())


def wrap(text: str, style: Style, width: float) -> list[str]:
    """Lines no wider than `width`. A name that is too long breaks between its words."""
    text = cleaned(text)
    if measure(text, style) <= width:
        return [text] if text else []
    lines = [""]
    # A shape stays in one piece if it can, and so do the last two words in brackets.
    for phrase in re.split(r"(?<![×/]) (?![×/]|[a-z]+\))", text):
        for word in [phrase] if measure(phrase, style) <= width else phrase.split():
            joined = f"{lines[-1]} {word}".lstrip()
            if measure(joined, style) <= width:
                lines[-1] = joined
            else:
                lines += _cut(word, style, width)
    return [line for line in lines if line]


def _cut(word: str, style: Style, width: float) -> list[str]:
    pieces, used = [""], 0.0
    for part in _JOINT.split(word):
        for unit in [part] if measure(part, style) <= width else list(part):
            advance = measure(unit, style)
            if used + advance > width and pieces[-1] and advance:
                pieces.append("")
                used = 0
            pieces[-1] += unit
            used += advance
    return pieces
