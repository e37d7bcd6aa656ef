"""Tables as aligned text and as Markdown."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from nnspec.core.diagnostics import visible

Rows = Sequence[Sequence[str]]


def text_table(rows: Rows, numeric: Collection[int] = ()) -> str:
    """The first row is the heading. `numeric` columns are aligned right."""
    rows = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        pairs = enumerate(zip(cells, widths, strict=True))
        return "  ".join(c.rjust(w) if n in numeric else c.ljust(w) for n, (c, w) in pairs).rstrip()

    return "\n".join(map(line, [rows[0], ["-" * min(width, 60) for width in widths], *rows[1:]]))


def markdown_text(text: str) -> str:
    """`text` on one line, with nothing in it that Markdown would act on."""
    escaped = re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", visible(" ".join(text.split())))
    escaped = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)  # these two would open a list
    return re.sub(r"^([-+])(?=[- ]|$)", r"\\\1", escaped)


def markdown_table(rows: Rows, numeric: Collection[int] = ()) -> str:
    """The cells are Markdown already."""
    rule = ["--:" if column in numeric else "---" for column in range(len(rows[0]))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (rows[0], rule, *rows[1:]))
