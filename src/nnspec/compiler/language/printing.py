"""Writes a spec as a person would: one aligned line for each node, and quotes only where needed.

A spec is given as plain data. A string is a scalar's text, whether prose or an expression.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from math import isinf
from typing import Any, NamedTuple

import yaml

from nnspec.compiler.language.expressions import literal

WIDTH = 100
_HEADING = ("nnspec", "name", "title", "label", "doc", "source", "proof", "notes")
_GRAPH = ("params", "variants", "inputs", "shared", "nodes", "outputs")
_ORDER = (*_HEADING, *_GRAPH, "expect", "task", "poster", "blocks", "weights")
_SET_APART = ("params", "inputs", "shared", "nodes", "blocks", "weights")
_TABLES = ("nodes", "shared", "rename", "constants")
_NULLS = ("null", "Null", "NULL")


class Verbatim(NamedTuple):
    """A scalar that is written as it is, such as `0x10`. Without text, its key stands alone."""

    text: str = ""


class Commented(NamedTuple):
    value: Any
    comment: str


def spec_text(spec: Mapping[str, Any], comments: Iterable[str] = ()) -> str:
    lines = [f"# {comment}" for comment in comments]
    for key in sorted(spec, key=_ORDER.index):
        if key in _SET_APART:
            lines.append("")
        if key == "blocks":
            lines += ["blocks:", *_indented(_blocks(spec[key]))]
        elif key == "inputs":
            lines += _table(key, spec[key])
        else:
            lines += _entry(key, spec[key], WIDTH)
    return "\n".join(lines) + "\n"


def flow(value: Any) -> str:
    """A value on one line."""
    if isinstance(value, Verbatim):
        return value.text
    if isinstance(value, Commented):
        return f"{flow(value.value)}  # {' '.join(value.comment.split())}"
    if isinstance(value, Mapping):
        return f"{{{', '.join(_pair(key, item) for key, item in value.items())}}}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, float) and isinf(value):
        return ".inf" if value > 0 else "-.inf"
    return _quoted(value) if isinstance(value, str) else literal(value)


def _blocks(blocks: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for number, (name, block) in enumerate(blocks.items()):
        if number:
            yield ""
        yield f"{name}:"
        for key, value in block.items():
            yield from _indented(_entry(key, value, WIDTH - 4))


def _entry(key: str, value: Any, width: int) -> list[str]:
    if key == "notes" and isinstance(value, list) and value:
        return ["notes:", *_indented(f"- {flow(note)}" for note in value)]
    if not isinstance(value, Mapping) or not value:
        return [f"{_quoted(key)}: {flow(value)}".rstrip()]
    if key in _TABLES:
        return _table(key, value)
    if key != "weights" and _suits_one_line(value) and len(line := _pair(key, value)) <= width:
        return [line]
    inner = (line for name, item in value.items() for line in _entry(name, item, width - 2))
    return [f"{_quoted(key)}:", *_indented(inner)]


def _suits_one_line(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return not isinstance(value, Commented)
    return not value.keys() & _TABLES and all(map(_suits_one_line, value.values()))


def _table(key: str, rows: Mapping[str, Any]) -> list[str]:
    names = [f"{_quoted(name)}:" for name in rows]
    width = max(map(len, names))
    cells = zip(names, map(flow, rows.values()), strict=True)
    return [f"{key}:", *_indented(f"{name:<{width}} {text}".rstrip() for name, text in cells)]


def _pair(key: str, value: Any) -> str:
    text = flow(value)
    return f"{_quoted(key)}: {text}" if text else _quoted(key)


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def _quoted(text: str) -> str:
    if re.fullmatch(r"-?\w[\w .*/+=%-]*(?<! )", text) and text not in _NULLS:
        return text
    return yaml.safe_dump(str(text), default_style='"', allow_unicode=True, width=2**30).rstrip()
