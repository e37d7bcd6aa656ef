"""Shapes, parameters and FLOPs, block by block."""

from __future__ import annotations

import html
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from nnspec.compiler.graph.checked import Call, Counts, Graph, Model, Node, names_of
from nnspec.core.diagnostics import visible
from nnspec.core.tensors import Value, shape_data, show_shape
from nnspec.renderers.numbers import cost_text, counting_notes, notable_subtotals, rounded
from nnspec.renderers.poster.constructs import frozen_fact, tally
from nnspec.renderers.text.tables import html_table, markdown_table, markdown_text, text_table

Row = dict[str, Any]
COUNTING = (
    "Parameters leave out buffers, and count shared weights once."
    " FLOPs are 2 × the multiply-adds of convolutions and matrix products, for one sample."
)


class Summary(dict[str, Any]):
    """The same data as `nnspec summary --format json`. It prints as a table."""

    @property
    def parameters(self) -> int:
        return int(self["parameters"])

    @property
    def flops(self) -> int:
        return int(self["flops"])

    @property
    def _counts(self) -> Counts:
        parts = self["trainable_parameters"], self["active_parameters"]
        return Counts(self.parameters, *parts, self.get("training_only_parameters", 0))

    @property
    def _counting(self) -> str:
        return " ".join([COUNTING, *self.get("notes", [])])

    def _rows(self, indent: str) -> list[list[str]]:
        rows = [["Node", "Op", "Output", "Parameters", "FLOPs"]]
        for row in self["nodes"]:
            op = row["op"]
            if "runs" in row:
                op += f" ({row['runs']})"
            elif row["copies"] != 1:
                op += f" ×{row['copies']}"
            if row["shared"]:
                op += " (shared)"
            if "frozen" in row:
                op += f" ({row['frozen']})"
            if "training_only" in row:
                op += " (training only)"
            costs = [
                f"{row['parameters']:,}" if row["parameters"] else "",
                rounded(row["flops"]) if row["flops"] else "",
            ]
            rows.append([indent * row["depth"] + row["path"], op, shape_text(row["shape"]), *costs])
        rows.append(["Total", "", "", f"{self.parameters:,}", rounded(self.flops)])
        for name, text in notable_subtotals(self._counts, "{:,}".format).items():
            rows.append([name.capitalize(), "", "", text, ""])
        return rows

    def _ends(self) -> list[str]:
        ends = (("Input", "inputs"), ("Output", "outputs"), ("Training output", "training_outputs"))
        return [
            f"{what} {name}: {shape_text(s)}"
            for what, key in ends
            for name, s in self.get(key, {}).items()
        ]

    def __str__(self) -> str:
        head = f"{visible(self['title'])}: {cost_text(self._counts, self.flops)}"
        table = text_table(self._rows("  "), (3, 4))
        return "\n".join([head, "", table, "", self._counting, "", *self._ends()])

    def markdown(self) -> str:
        head = f"**{markdown_text(self['title'])}**: {cost_text(self._counts, self.flops)}"
        rows = [[markdown_text(cell) for cell in row] for row in self._rows("")]
        ends = [f"- {markdown_text(line)}" for line in self._ends()]
        return "\n".join([head, "", markdown_table(rows, (3, 4)), "", self._counting, "", *ends])

    _repr_markdown_ = markdown

    def html(self, table_class: str = "") -> str:
        title, cost = html.escape(visible(self["title"])), cost_text(self._counts, self.flops)
        table = html_table(self._rows(""), (3, 4), table_class)
        ends = "".join(f"<li>{html.escape(line)}</li>" for line in self._ends())
        head = f"<p><strong>{title}</strong>: {cost}</p>"
        return "\n".join([head, table, f"<p>{self._counting}</p>", f"<ul>{ends}</ul>"])


def shape_text(shape: Any) -> str:
    if shape is None:
        return "none"
    if all(isinstance(size, int | str) for size in shape):
        return show_shape(shape)
    texts = [shape_text(item) for item in shape]
    return f"{len(texts)} of {texts[0]}" if len(set(texts)) == 1 < len(texts) else ", ".join(texts)


def summarise(model: Model, depth: int) -> Summary:
    counts = model.counts
    summary = Summary(
        name=model.spec.name,
        variant=model.variant,
        title=model.title,
        parameters=counts.total,
        trainable_parameters=counts.trainable,
        active_parameters=counts.active,
        flops=model.flops,
        inputs={name: shape_data(value) for name, value in model.graph.inputs.items()},
        outputs={name: shape_data(value) for name, value in model.outputs.items()},
        nodes=[*_graph_rows(model.graph, "", 0, depth), *_shared_rows(model, depth)],
    )
    if counts.training_only:
        summary["training_only_parameters"] = counts.training_only
    if names := model.graph.training_outputs:
        summary["training_outputs"] = {name: shape_data(model.all_outputs[name]) for name in names}
    if notes := counting_notes(model):
        summary["notes"] = notes
    return summary


def _row(path: str, depth: int, calls: tuple[Call, ...], result: Value) -> Row:
    return {
        "path": path,
        "depth": depth,
        "op": names_of(dict.fromkeys(calls)),
        "copies": len(calls),
        "shared": None,
        "shape": shape_data(result),
    }


def _node_row(path: str, depth: int, node: Node, shared: str | None) -> Row:
    row = _row(path, depth, node.calls, node.result)
    row |= {"shared": shared, "parameters": 0 if shared else node.parameters, "flops": node.flops}
    if node.control or node.mode.tied:
        row["runs"] = tally(node)
    if frozen := frozen_fact([node]):
        row["frozen"] = frozen
    if node.training_only:
        row["training_only"] = True
    return row


def _shared_rows(model: Model, most: int) -> Iterator[Row]:
    """Shared weights have rows of their own, and their work counts where they are called."""
    for name, call in model.shared.items():
        rows = [_row(name, 0, (call,), call.result) | {"parameters": call.parameters}]
        if isinstance(call.target, Graph):
            rows += _graph_rows(call.target, f"{name}.", 1, most)
        yield from (row | {"shared": name, "flops": 0} for row in rows if row["parameters"])


def _graph_rows(
    graph: Graph, prefix: str, depth: int, most: int, shared: str | None = None
) -> Iterator[Row]:
    for node in graph.nodes.values() if depth < most else ():
        if node.calls:
            path, owner = prefix + node.name, node.shared or shared
            yield _node_row(path, depth, node, owner)
            for row in _inner_rows(node, path, depth + 1, most, owner):
                yield row | {"flops": 0, "training_only": True} if node.training_only else row


def _inner_rows(node: Node, path: str, depth: int, most: int, shared: str | None) -> Iterator[Row]:
    """They show one copy, and of an expert or a scan, one token or step."""
    if not node.mode.numbered and isinstance(block := node.calls[0].target, Graph):
        yield from _graph_rows(block, f"{path}.", depth, most, shared)
    elif node.mode.numbered and depth < most:
        runs = [tuple(run) for _, run in groupby(node.calls, lambda c: (c.target, c.result))]
        start = 0
        for run in runs:  # identical copies share a row, and the first shows what is inside
            span = f"{start}-{start + len(run) - 1}" if len(run) > 1 else str(start)
            if len(runs) > 1:
                copies = replace(node, calls=run, result=run[-1].result)
                yield _node_row(f"{path}.{span}", depth, copies, shared)
            if isinstance(block := run[0].target, Graph):
                inner = depth + 1 if len(runs) > 1 else depth
                yield from _graph_rows(block, f"{path}.{start}.", inner, most, shared)
            start += len(run)
