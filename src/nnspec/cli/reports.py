"""Prints diagnostics for people, for programs, and as GitHub annotations."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

from click.exceptions import Exit

from nnspec.core.diagnostics import Diagnostic, count, visible, visible_lines


def finish(
    diagnostics: Sequence[Diagnostic],
    form: str,
    passed: Sequence[str],
    strict: bool = False,
) -> NoReturn:
    """Prints the outcome and exits. `passed` holds a line for each thing that went well."""
    errors = sum(1 for diagnostic in diagnostics if diagnostic.severity == "error")
    ok = not (diagnostics if strict else errors)
    if form == "json":
        import json

        print(json.dumps({"ok": ok, "diagnostics": list(map(_data, diagnostics))}, indent=2))
    else:
        for line in passed:
            print(visible(line), flush=True)
        print_diagnostics(diagnostics, form)
    raise Exit(0 if ok else 1)


def print_diagnostics(diagnostics: Sequence[Diagnostic], form: str = "text") -> None:
    """Each one, and then how many there are."""
    for diagnostic in diagnostics:
        if form == "github":
            print(_annotation(diagnostic))
        else:
            print(diagnostic, end="\n\n", file=sys.stderr)
    totals = Counter(diagnostic.severity for diagnostic in diagnostics)
    if totals:
        print(", ".join(count(totals[kind], kind) for kind in sorted(totals)), file=sys.stderr)


def _data(diagnostic: Diagnostic) -> dict[str, Any]:
    keys = ("file", "line", "column", "severity", "code", "message", "hint", "variants")
    trail = [
        {"file": span.source.name, "line": span.line, "column": span.column, "message": text}
        for span, text in diagnostic.trail
    ]
    return {key: getattr(diagnostic, key) for key in keys} | {"trail": trail}


def _annotation(diagnostic: Diagnostic) -> str:
    def escaped(text: str, more: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{more}" else c for c in text)

    file, span = escaped(visible(diagnostic.file.replace("\\", "/")), ":,"), diagnostic.span
    place = f"file={file},line={span.line},col={span.column},endColumn={span.column + span.length}"
    message = escaped(visible_lines("\n".join([diagnostic.message, *diagnostic.details()])))
    return f"::{diagnostic.severity} {place},title=nnspec {diagnostic.code}::{message}"
