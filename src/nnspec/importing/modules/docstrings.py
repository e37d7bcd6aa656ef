"""What a docstring says of a network, without what it says of the code."""

from __future__ import annotations

import re
from functools import lru_cache

LONGEST_DOC = 140
_OF_THE_CODE = re.compile(
    r"\w-compatible|\b(docstring|naming|original implementation|submodules?|wrapper)\b"
    r"|\b(backends?|configurable|frameworks?|native equivalent|portable|upstream)\b"
    r"|\b(is used in|to be used)\b"
    r"|\b(checkpoint|weight) keys|\bkey layout|\.\w+ (names|keys)|\w=(True|False)",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"[;,] | with | \(| — ")


def first_sentence(docstring: object) -> str:
    """Nothing if it is long, or only the heading of a list of arguments."""
    return _first_sentence(docstring) if isinstance(docstring, str) else ""


@lru_cache(maxsize=1024)  # every call of a module asks
def _first_sentence(docstring: str) -> str:
    paragraph = re.split(r"\n\s*\n|\n\s*(?=\w+:|:\w)", docstring.strip())[0]
    sentence = re.split(r"(?<=[A-Za-z0-9)/]{2}\.) (?=[A-Z])", " ".join(paragraph.split()))[0]
    sentence = re.sub(r"(?::\w+:|\[)?`+~?([^`]*)`+\]?", r"\1", sentence)  # markup round a name
    sentence = _before_remark(sentence)
    is_prose = " " in sentence and not re.match(r"\w+:|:|See ", sentence)
    return sentence if is_prose and len(sentence) <= LONGEST_DOC else ""


def _before_remark(sentence: str) -> str:
    """Up to the clause that speaks of the code, such as `with compatible parameter names`."""
    if not (remark := _OF_THE_CODE.search(sentence)):
        return sentence
    starts = [x.start() for x in _CLAUSE.finditer(sentence, 0, remark.start())]
    kept = [sentence[:start] for start in starts]
    return next((f"{x}." for x in reversed(kept) if x.count("(") == x.count(")")), "")
