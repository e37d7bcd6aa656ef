"""The comment on some lines of the source, where it says in a few plain words what they do."""

from __future__ import annotations

import linecache
import re
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

LONGEST_PARAGRAPH = 12  # lines
_TRAILING = re.compile(r"""[^#"']*\S\s+#\s(.*)""")
_BRANCH = re.compile(r"\s*(if|elif|else|for|while)\b")
_SHAPES = re.compile(r":? [(\[][^)\]]*,.*[)\]]$")  # that follow the words
_NUMBERING = re.compile(r"^(step )?\d+[.):] ", re.IGNORECASE)
_PLAIN = re.compile(r"[A-Za-z][A-Za-z-]+( [A-Za-z][A-Za-z-]*,?){1,10}:?")
_OF_THE_CODE = re.compile(
    r"\b(we|our|if|only|not|may|must|should|needs?|because|since|so|case|todo|fixme|note|hack"
    r"|noqa|type|cache|device|dtype|cast|float|contiguous|memory|onnx|export|trac\w+|compat\w*"
    r"|code|training|original|upstream|faster|shape|batch|dim\w*)\b",
    re.IGNORECASE,
)


class Comment(NamedTuple):
    line: int
    text: str


@lru_cache(maxsize=1 << 14)
def comment_on(code: CodeType, instruction: int) -> Comment | None:
    """The one at the end of its line, or else a single line that heads its paragraph."""
    number = next((x for start, end, x in code.co_lines() if start <= instruction < end), None)
    if number is None:
        return None
    first = max(code.co_firstlineno, number - LONGEST_PARAGRAPH)
    lines = [linecache.getline(code.co_filename, n).rstrip() for n in range(number, first - 1, -1)]
    if (trailing := _TRAILING.fullmatch(lines[0])) and (text := _sentence(trailing[1])):
        return Comment(number, text)
    for distance, (line, before) in enumerate(pairwise(lines)):
        branch = _BRANCH.match(line) if distance else None
        if branch and (branch[1] in ("elif", "else") or _indent(line) >= _indent(lines[0])):
            return None  # a comment above it would be about another branch
        if not line or line.lstrip().startswith("#"):
            text = "" if before.lstrip().startswith("#") else _sentence(line.lstrip()[1:])
            return Comment(number - distance, text) if text else None
    return None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _sentence(comment: str) -> str:
    text = _NUMBERING.sub("", comment.strip(" -=."))
    text = _SHAPES.sub("", text)
    if not _PLAIN.fullmatch(text) or _OF_THE_CODE.search(text):
        return ""
    return f"{text[0].upper()}{text[1:].rstrip(',:')}."
