"""The lines of a spec that define a node or a block.

A file is known by its base name alone, so that a page is the same in any folder.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import PurePath
from textwrap import dedent
from typing import TypedDict

from nnspec.compiler.language.definitions import BlockDef, NodeDef
from nnspec.compiler.language.spec import Spec
from nnspec.core.diagnostics import Source, Span
from nnspec.renderers.page.comments import uncommented

MOST_LINES = 60
MOST_COLUMNS = 400


class Excerpt(TypedDict):
    file: str
    line: int
    lines: list[str]


def node_name(block: BlockDef, node: NodeDef) -> str:
    """What a node is known by from one save to the next."""
    return f"{block.name}.{node.name}"


def node_spans(node: NodeDef, spec: Spec) -> list[Span]:
    """Where a node is written. Edits and aliases put parts of it far from its name."""
    parts = (node.op, node.repeat, node.when, *node.sources, node.prose.label, node.prose.doc)
    spans = [node.span, *(part.span for part in parts if part is not None)]
    spans += [argument.key for argument in node.arguments.values()]
    if node.use and node.use.name in spec.shared:  # a spec with errors may lack it
        spans += node_spans(spec.shared[node.use.name], spec)
    return spans


def excerpts(spans: Iterable[Span]) -> list[Excerpt]:
    """The entries that start at `spans`, as runs of adjacent lines."""
    wanted: dict[Source, set[int]] = {}
    for span in spans:
        wanted.setdefault(span.source, set()).update(entry_lines(span))
    return [_excerpt(source, run) for source, lines in wanted.items() for run in _runs(lines)]


def entry_lines(span: Span) -> range:
    """The span's line, and those under it that are indented further than the span."""
    last = span.line
    for number, line in enumerate(uncommented(span.source)[span.line :], span.line + 1):
        if text := line.lstrip():
            if len(line) - len(text) < span.column:
                break
            last = number
    return range(span.line, last + 1)


def _runs(numbers: set[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if number - 1 not in numbers:
            runs.append([])
        runs[-1].append(number)
    return runs


def _excerpt(source: Source, run: list[int]) -> Excerpt:
    text = dedent("\n".join(uncommented(source)[run[0] - 1 : run[-1]][:MOST_LINES]))
    lines = [
        f"{line[:MOST_COLUMNS]}…" if len(line) > MOST_COLUMNS else line for line in text.split("\n")
    ]
    if len(run) > MOST_LINES:
        lines.append("…")
    return {"file": PurePath(source.name).name, "line": run[0], "lines": lines}
