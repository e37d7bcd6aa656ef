"""Values as a spec writes them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from math import isinf
from typing import Any


@dataclass(frozen=True)
class Formula:
    text: str


def expression(value: Any) -> str:
    """A value inside an expression."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(expression, value))}]"
    if isinstance(value, Formula):
        return value.text
    if isinstance(value, float):
        text = f"{'-' * (value < 0)}1e999" if isinf(value) else repr(value)
        return re.sub(r"e([-+])0", r"e\1", text)
    return repr(value) if isinstance(value, str) else str(value).lower()


def flow(value: Any) -> str:
    """A value inside YAML's braces or brackets."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, float) and isinf(value):
        return f"{'-' * (value < 0)}.inf"
    return quoted(value if isinstance(value, str) else expression(value))


def quoted(text: str) -> str:
    return text if re.fullmatch(r"-?\w[\w .*/+=%-]*", text) and text != "null" else json.dumps(text)
