"""Several networks in one table, with changes against the first.

JSON and CSV are exact, and hold everything. The tables for people are rounded, and move what all
the rows have in common to the notes.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.fusing import fused_parameters
from nnspec.compiler.graph.memory import peak_activation_bytes
from nnspec.core.diagnostics import visible
from nnspec.core.tensors import shape_data
from nnspec.renderers.numbers import counting_notes
from nnspec.renderers.text import tables
from nnspec.renderers.text.summary import Row, shape_text

Units = dict[str, float]
COUNTS: Units = {"": 1, "k": 1e3, "M": 1e6, "B": 1e9}


class Measure(NamedTuple):
    key: str  # in JSON and CSV
    heading: str
    units: Units
    counting: str


MEASURES = {
    "parameters": Measure(
        "parameters",
        "Params",
        COUNTS,
        "Parameters leave out buffers, and count shared weights once.",
    ),
    "trainable": Measure(
        "trainable_parameters", "Trainable", COUNTS, "Trainable parameters are not frozen."
    ),
    "active": Measure(
        "active_parameters",
        "Active",
        COUNTS,
        "Active parameters leave out the experts that a token skips.",
    ),
    "fused": Measure(
        "fused_parameters",
        "Fused",
        COUNTS,
        "Fused parameters are those of inference, with BatchNorm folded and parallel branches"
        " merged.",
    ),
    "flops": Measure(
        "flops",
        "FLOPs",
        {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12},
        "FLOPs are 2 × the multiply-adds of convolutions and matrix products, for one unfused"
        " sample.",
    ),
    "memory": Measure(
        "peak_activation_bytes",
        "Memory",
        {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9},
        "Memory is the peak of the activations of one unfused float32 sample, if each is freed"
        " after its last use.",
    ),
    "latency": Measure(
        "latency_ms",
        "Latency",
        {"ms": 1, "s": 1e3},
        "Latency is the median ± half the interquartile range, for one float32 sample.",
    ),
}
SHAPES = {"inputs": "Input", "outputs": "Output"}
COLUMNS = (*MEASURES, *SHAPES)
SPREAD, CHANGE = "Spread", "Δ"  # the headings of the columns that follow a number


class Timing(NamedTuple):
    seconds: list[list[float]]  # of each model, in each round
    method: str


class Column(NamedTuple):
    heading: str
    cells: list[str]
    numeric: bool = True


class Comparison(dict[str, Any]):
    """The same data as `nnspec compare --format json`. It prints as a table."""

    columns: Sequence[str] = ()  # those that the tables for people show, if the user chose them

    def __str__(self) -> str:
        rows, numeric, notes = self._table()
        return "\n".join([tables.text_table(rows, numeric), "", *map(visible, notes)])

    def markdown(self) -> str:
        rows, numeric, notes = self._table()
        table = tables.markdown_table([[*map(tables.markdown_text, row)] for row in rows], numeric)
        return f"{table}\n\n{tables.markdown_text(' '.join(notes))}"

    _repr_markdown_ = markdown

    def latex(self) -> str:
        """A `tabular` and its notes, for a `table` environment. It needs booktabs."""
        rows, numeric, notes = self._table()
        note = rf"\parbox{{\linewidth}}{{\footnotesize {tables.latex_text(' '.join(notes))}}}"
        minor = [place for place, heading in enumerate(rows[0]) if heading in (SPREAD, CHANGE)]
        return f"{tables.latex_table(rows, numeric, minor)}\n\\par\\smallskip\n{note}"

    def csv(self) -> str:
        counting = " ".join([*self["counting"].values(), *self["notes"]])
        records = []
        for row in self["models"]:
            record = {key: value for key, value in row.items() if key not in (*SHAPES, "change")}
            record |= {f"{key}_change": change for key, change in row["change"].items()}
            record |= {key: _shapes_text(row[key]) for key in SHAPES}
            records.append(record | {"counting": counting})
        return tables.csv_table([list(records[0]), *(list(record.values()) for record in records)])

    def _table(self) -> tuple[list[list[str]], list[int], list[str]]:
        """The rows, the places of the numeric columns, and the notes."""
        models, notes = self["models"], []
        columns = [Column("Model", [row["name"] for row in models], numeric=False)]
        for name in self.columns or self._telling_columns():
            if name in MEASURES:
                columns += _measure_columns(models, MEASURES[name])
                notes.append(self["counting"][MEASURES[name].key])
            else:
                common = {} if self.columns else _in_common(models, name)
                cells = [_shapes_text(row[name], without=common) for row in models]
                columns.append(Column(name.capitalize(), cells, numeric=False))
        notes += self["notes"]
        if not self.columns:
            notes += self._common_notes()
        elif "inputs" not in self.columns:  # FLOPs, memory and latency mean nothing without them
            notes += _shape_notes(models, "inputs")
        rows = zip(*([column.heading, *column.cells] for column in columns), strict=True)
        numeric = [place for place, column in enumerate(columns) if column.numeric]
        return [list(row) for row in rows], numeric, notes

    def _like_the_total(self) -> list[str]:
        return [
            name
            for name in ("trainable", "active")
            if all(row[MEASURES[name].key] == row["parameters"] for row in self["models"])
        ]

    def _telling_columns(self) -> list[str]:
        models, plain = self["models"], self._like_the_total()
        measured = [name for name, measure in MEASURES.items() if measure.key in models[0]]
        varied = [key for key in SHAPES if any(row[key] != models[0][key] for row in models)]
        return [name for name in measured if name not in plain] + varied

    def _common_notes(self) -> list[str]:
        notes = [note for key in SHAPES for note in _shape_notes(self["models"], key)]
        if plain := self._like_the_total():
            notes.insert(0, f"All parameters are {' and '.join(plain)}.")
        return notes


def compare(
    models: Sequence[Model],
    names: Sequence[str],
    timing: Timing | None = None,
    columns: Sequence[str] = (),
) -> Comparison:
    rows = [_row(model, name) for model, name in zip(models, names, strict=True)]
    for row, seconds in zip(rows, timing.seconds, strict=True) if timing else ():
        low, median, high = (1000 * quartile for quartile in statistics.quantiles(seconds))
        row |= {"latency_ms": median, "latency_q1_ms": low, "latency_q3_ms": high}
    counting = {m.key: m.counting for m in MEASURES.values() if m.key in rows[0]}
    if timing:
        counting["latency_ms"] += f" {timing.method}"
    for row in rows:
        row["change"] = {key: _change(rows[0][key], row[key]) for key in counting}
    notes = list(dict.fromkeys(note for model in models for note in counting_notes(model)))
    if any(model.opaque for model in models):
        notes.append("An opaque node is not fused, and the tensors inside it are not counted.")
    if len(rows) > 1:
        notes.append("Changes are relative to the first row.")
    comparison = Comparison(models=rows, counting=counting, notes=notes)
    comparison.columns = columns
    return comparison


def _row(model: Model, name: str) -> Row:
    counts = model.counts
    return {
        "name": name,
        "parameters": counts.total,
        "trainable_parameters": counts.trainable,
        "active_parameters": counts.active,
        "fused_parameters": fused_parameters(model),
        "flops": model.flops,
        "peak_activation_bytes": peak_activation_bytes(model),
        "inputs": {name: shape_data(value) for name, value in model.graph.inputs.items()},
        "outputs": {name: shape_data(value) for name, value in model.outputs.items()},
    }


def _change(first: float, value: float) -> float | None:
    if value == first:
        return 0.0
    return (value - first) / first if first else None


def _measure_columns(models: list[Row], measure: Measure) -> list[Column]:
    """The numbers, in one unit, and their changes."""
    values = [row[measure.key] for row in models]
    smallest = min(filter(None, values), default=0)
    fitting = [unit for unit, size in measure.units.items() if size <= smallest]
    unit = fitting[-1] if fitting else next(iter(measure.units))
    size = measure.units[unit]
    is_whole = size == 1 and isinstance(smallest, int)
    decimals = 0 if is_whole else _decimals([value / size for value in values])
    cells = [f"{value / size:,.{decimals}f}" for value in values]
    columns = [Column(f"{measure.heading} ({unit})" if unit else measure.heading, cells)]
    if measure is MEASURES["latency"]:
        spreads = [(row["latency_q3_ms"] - row["latency_q1_ms"]) / 2 / size for row in models]
        columns.append(Column(SPREAD, [f"±{spread:,.{decimals}f}" for spread in spreads]))
    if changes := [_change_text(row["change"][measure.key]) for row in models[1:]]:
        columns.append(Column(CHANGE, ["", *changes]))
    return columns


def _decimals(values: list[float]) -> int:
    """Three digits of the smallest, or four if that tells more of them apart."""
    usual = max(0, 3 - len(str(int(min(filter(None, values))))))
    return max(usual, usual + 1, key=lambda places: len({round(x, places) for x in values}))


def _change_text(change: float | None) -> str:
    if change is None:
        return "n/a"
    if change == 0:
        return "0%"
    if change >= 9:
        return f"×{change + 1:,.{0 if change >= 99 else 1}f}"
    decimals = 0 if change >= 1 else 1
    while round(100 * change, decimals) == 0:  # a small change must not read as none
        decimals += 1
    return f"{change:+.{decimals}%}".replace("-", "−")


def _in_common(models: list[Row], key: str) -> Row:
    shapes = models[0][key].items()
    return {n: shape for n, shape in shapes if all(row[key].get(n) == shape for row in models)}


def _shape_notes(models: list[Row], key: str) -> list[str]:
    shapes = _in_common(models, key).items()
    return [f"{SHAPES[key]} {name}: {shape_text(shape)}." for name, shape in shapes]


def _shapes_text(shapes: Row, without: Row | None = None) -> str:
    shown = [name for name in shapes if name not in (without or {})]
    return "; ".join(f"{name} {shape_text(shapes[name])}" for name in shown)
