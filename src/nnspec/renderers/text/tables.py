"""Tables as aligned text, Markdown, HTML, LaTeX and CSV."""

from __future__ import annotations

import csv
import html
import io
import re
from collections.abc import Collection, Sequence
from itertools import starmap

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


def html_table(rows: Rows, numeric: Collection[int] = (), css_class: str = "") -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        parts = []
        for column, cell in enumerate(cells):
            side = "right" if column in numeric else "left"
            parts.append(f'<{tag} style="text-align:{side}">{html.escape(visible(cell))}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>\n"

    opening = f'<table class="{css_class}">' if css_class else "<table>"
    body = "".join(line(cells, "td") for cells in rows[1:])
    return f"{opening}\n<thead>{line(rows[0], 'th')}</thead>\n<tbody>{body}</tbody>\n</table>"


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After the end of a row, `[` and `*` would be taken for its arguments.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "×": r"$\times$",
        "−": "$-$",
        "±": r"$\pm$",
    }
)


def latex_text(text: str) -> str:
    """`text` on one line, with nothing in it that LaTeX would act on."""
    escaped = visible(" ".join(text.split())).translate(_LATEX)
    escaped = escaped.replace(r" $\times$ ", r"~$\times$~")  # a shape stays on one line
    return re.sub(r"-(?=-)", "-{}", escaped)  # two would be set as a dash


def latex_table(rows: Rows, numeric: Collection[int] = (), minor: Collection[int] = ()) -> str:
    """A `tabular` with the rules of booktabs.

    To save width, a `minor` column is set small, and under the heading of the one before it.
    """
    sides = ""
    spans: list[list[str]] = []
    for column, heading in enumerate(rows[0]):
        if column in minor:
            sides += r"@{\enspace}r"
            spans[-1].append(heading)
        else:
            sides += "r" if column in numeric else "l"
            spans.append([latex_text(heading)])
    headings = [
        rf"\multicolumn{{{len(span)}}}{{c}}{{{span[0]}}}" if span[1:] else span[0] for span in spans
    ]

    def cell(column: int, text: str) -> str:
        return rf"\scriptsize {latex_text(text)}" if text and column in minor else latex_text(text)

    body = [" & ".join(starmap(cell, enumerate(cells))) + r" \\" for cells in rows[1:]]
    lines = [r"\toprule", " & ".join(headings) + r" \\", r"\midrule", *body, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}", *lines, r"\end{tabular}"])


def csv_table(rows: Sequence[Sequence[object]]) -> str:
    """Text that a spreadsheet might take for a formula or a number starts with an apostrophe."""

    def guarded(cell: object) -> object:
        if not isinstance(cell, str) or not cell:
            return cell
        return visible(cell) if cell[0].isalpha() else f"'{visible(cell)}"

    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(guarded, cells) for cells in rows)
    return text.getvalue().removesuffix("\n")
