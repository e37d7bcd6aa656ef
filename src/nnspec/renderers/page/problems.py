"""What a live page lists of an error or a warning, and which nodes it marks for it.

The poster may be older than the text that failed, so nodes go by their names and not their lines.
"""

from __future__ import annotations

from collections.abc import Iterable

from nnspec.compiler.language.definitions import BlockDef
from nnspec.compiler.language.spec import Spec
from nnspec.core.diagnostics import Diagnostic, Span, visible_lines
from nnspec.renderers.page.calls import Json
from nnspec.renderers.page.excerpts import MOST_COLUMNS, entry_lines, node_name, node_spans


def problem_data(diagnostics: Iterable[Diagnostic], spec: Spec | None) -> list[Json]:
    """Without a `spec`, the files could not be read as far as their nodes."""
    diagnostics = list(diagnostics)
    written = _written(spec) if spec and diagnostics else {}
    return [_problem(diagnostic, written) for diagnostic in diagnostics]


def _problem(diagnostic: Diagnostic, written: dict[Span, str]) -> Json:
    spans = [diagnostic.span, *(span for span, _ in diagnostic.trail)]
    return {
        "severity": diagnostic.severity,
        "place": str(diagnostic.span),
        "message": visible_lines(f"{diagnostic.message} [{diagnostic.code}]"),
        "excerpt": _excerpt(diagnostic.span),
        "details": list(map(visible_lines, diagnostic.details())),
        "nodes": [name for span in spans if (name := _node_at(span, written))],
    }


def _excerpt(span: Span) -> list[str]:
    """The line before, in and after the span. Carets would go astray when it wraps."""
    text, start = span.source.line(span.line), span.column - 1
    before, after = text[:start].lstrip(), text[start + span.length :]
    parts = [before[-MOST_COLUMNS:], text[start : start + span.length], after[:MOST_COLUMNS]]
    return list(map(visible_lines, parts))


def _written(spec: Spec) -> dict[Span, str]:
    """The name of the node that each part of an entry belongs to."""
    blocks: list[BlockDef] = [spec.graph] if spec.graph else []
    blocks += [b for library in set(spec.libraries.values()) for b in library.blocks.values()]
    return {
        span: node_name(block, node)
        for block in blocks
        for node in block.nodes.values()
        for span in node_spans(node, spec)
    }


def _node_at(span: Span, written: dict[Span, str]) -> str | None:
    before = [
        start
        for start in written
        if start.source is span.source and (start.line, start.column) <= (span.line, span.column)
    ]
    last = max(before, key=lambda start: (start.line, start.column), default=None)
    return written[last] if last and span.line in entry_lines(last) else None
