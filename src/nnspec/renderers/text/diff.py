"""A difference between two models: as text, as Markdown, as data, and as a heading."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from nnspec.compiler.graph.difference import Change, Difference
from nnspec.core.diagnostics import visible_lines
from nnspec.renderers.numbers import rounded
from nnspec.renderers.poster.views import title_of
from nnspec.renderers.text.tables import markdown_table, markdown_text, text_table

LINE = 60  # longer details go one to a line
SIGNS = {"added": "+", "removed": "-", "changed": "~", "reshaped": " "}


class Diff(dict[str, Any]):
    """The same data as `nnspec diff --format json`. It prints as a table."""

    def __init__(self, found: Difference) -> None:
        super().__init__(diff_data(found))
        self._found = found

    @property
    def same(self) -> bool:
        """Whether the two networks have the same fingerprint."""
        return not self["changes"]

    def __str__(self) -> str:
        return visible_lines(diff_text(self._found))

    def markdown(self) -> str:
        return visible_lines(diff_markdown(self._found))

    _repr_markdown_ = markdown


def _signed(number: int, exact: bool = False) -> str:
    if not number:
        return ""
    if exact:
        return f"{number:+,}"
    return f"+{rounded(number)}" if number > 0 else rounded(number)


def _totals(found: Difference) -> list[list[str]]:
    rows = [["", found.old.name, found.new.name, "Change"]]
    for label, name, exact in (("Parameters", "parameters", True), ("FLOPs", "flops", False)):
        before, after = getattr(found.old, name), getattr(found.new, name)
        share = f" ({(after - before) / before:+.1%})" if before and after != before else ""
        values = [f"{n:,}" if exact else rounded(n) for n in (before, after)]
        rows.append([label, *values, (_signed(after - before, exact) or "none") + share])
    return rows


def _row(change: Change) -> list[str]:
    place = change.path
    if change.places > 1:
        place = f"{change.block}.{change.node} ({change.places} places)"
    return [
        place,
        _signed(change.parameters, True),
        _signed(change.flops),
        "; ".join(change.details),
    ]


def _params(found: Difference) -> list[str]:
    return [f"{name}: {before} → {after}" for name, (before, after) in found.params.items()]


def diff_text(found: Difference) -> str:
    rows = []
    for change in found.changes:
        *cells, details = _row(change)
        first, *rest = [details] if len(details) <= LINE else change.details
        rows += [[SIGNS[change.kind], *cells, first], *(["", "", "", "", line] for line in rest)]
    heading = ["", "Node", "Parameters", "FLOPs", "Change"]
    nodes = text_table([heading, *rows], (2, 3)) if rows else "The networks are the same."
    params = "\n".join(f"param {line}" for line in _params(found))
    return "\n\n".join(filter(None, [text_table(_totals(found), (1, 2, 3)), params, nodes]))


def diff_markdown(found: Difference) -> str:
    def table(rows: list[list[str]], numeric: tuple[int, ...]) -> str:
        return markdown_table([[markdown_text(cell) for cell in row] for row in rows], numeric)

    heading = ["", "Node", "Parameters", "FLOPs", "Change"]
    edits = [[change.kind, *_row(change)] for change in found.changes if change.kind != "reshaped"]
    shapes = [["", *_row(change)] for change in found.changes if change.kind == "reshaped"]
    parts = [
        table(_totals(found), (1, 2, 3)),
        "\n".join(f"- {markdown_text(p)}" for p in _params(found)),
    ]
    parts += [table([heading, *edits], (2, 3))] if edits else []
    if shapes:
        summary = f"<details><summary>Shapes that follow ({len(shapes)})</summary>"
        parts += [summary, table([row[1:] for row in (heading, *shapes)], (1, 2)), "</details>"]
    if not found.changes:
        parts.append("The networks are the same.")
    return "\n\n".join(filter(None, parts))


def diff_data(found: Difference) -> dict[str, Any]:
    sides = {"old": found.old, "new": found.new}
    totals = {
        k: {"name": m.name, "parameters": m.parameters, "flops": m.flops} for k, m in sides.items()
    }
    return totals | {
        "params": found.params,
        "changes": [asdict(change, dict_factory=_public) for change in found.changes],
    }


def _public(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name != "shared"}


def diff_heading(found: Difference) -> tuple[str, str]:
    """The title and the subtitle of its poster."""
    titles = title_of(found.old), title_of(found.new)
    if titles[0] == titles[1]:
        titles = found.old.name, found.new.name
    changed = ", ".join(_params(found)[:3]) or "edited"
    title = f"{title_of(found.new)}, {changed}" if titles[0] == titles[1] else " → ".join(titles)
    totals = [f"{label}: {a} → {b}, {change}." for label, a, b, change in _totals(found)[1:]]
    if not found.changes:
        return title_of(found.new) if titles[0] == titles[
            1
        ] else title, "The networks are the same."
    return title, " ".join(totals)
