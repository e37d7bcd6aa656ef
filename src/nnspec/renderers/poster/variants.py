"""The variant table, and the family view, whose widths are symbols."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import permutations
from textwrap import shorten

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.expressions import names_in
from nnspec.core.fitting import exact_offset, exact_ratio
from nnspec.renderers.numbers import notable_subtotals, parameters_text, rounded, subtotals
from nnspec.renderers.poster.content import Panel, Table
from nnspec.renderers.poster.listing import NUMBER

MOST_COLUMNS, LONGEST_CELL = 14, 40


def table_params(models: list[Model]) -> list[str]:
    """Those that the spec asks for, or else those that its variants set."""
    spec = models[0].spec
    return list(spec.varied if spec.table is None else spec.table)[:MOST_COLUMNS]


def variant_table(models: list[Model], current: Model | None, symbols: dict[str, str]) -> Table:
    params = list(dict.fromkeys([*table_params(models), *symbols]))
    headings = [
        f"{name} ({symbols[name]})"
        if symbols.get(name, name) != name
        else _heading(name, models[0])
        for name in params
    ]
    counted = [model.counts for model in models]  # once, as each is a walk over the whole model
    notable = {name for counts in counted for name in notable_subtotals(counts)}
    parts = [name for name in subtotals(counted[0]) if name in notable]
    rows = [["Variant", *headings, "Parameters", *map(str.capitalize, parts), "FLOPs"]]
    for model, counts in zip(models, counted, strict=True):
        values = [
            shorten(show(model.params[name]), LONGEST_CELL, placeholder=" …") for name in params
        ]
        totals = [counts.total, *(subtotals(counts)[name] for name in parts)]
        rows.append([model.variant, *values, *map(parameters_text, totals), rounded(model.flops)])
    return Table(rows, None if current is None else models.index(current) + 1)


def _heading(name: str, model: Model) -> str:
    """`layer1_depth (and layer4)`, if it is named after one of the repeats that it counts."""
    if not name.endswith("_depth"):
        return name
    nodes = (
        node.definition for graph in model.graph.descendants() for node in graph.nodes.values()
    )
    users = list(dict.fromkeys(x.name for x in nodes if x.copies and x.copies.text == name))
    others = [user for user in users if user != name.removesuffix("_depth")]
    return f"{name} (and {others[0]})" if len(users) == 2 and len(others) == 1 else name


def unlisted_differences(models: list[Model], current: Model) -> str:
    """Variants whose layers differ by switches that the table leaves out."""
    hidden = set(current.spec.varied) - set(table_params(models))
    switches = [name for name in hidden if type(current.params[name]) is bool]
    others = [x for x in models if any(x.params[name] != current.params[name] for name in switches)]
    others = [x for x in others if _layers(x) != _layers(current)]
    if not others:
        return ""
    counts = (f"{x.variant} has {_layers(x)}" for x in others)
    return (
        f"Only {current.variant} is drawn. It has {_layers(current)} convolutions and linear"
        f" layers; {', '.join(counts)}, some in places that the table does not list."
    )


def _layers(model: Model) -> int:
    return sum(
        times * len(node.calls)
        for graph, times in model.times_per_token().items()
        for node in graph.nodes.values()
        if node.calls and getattr(node.calls[0].target, "kind", "") in ("conv", "linear")
    )


def outline(panels: list[Panel]) -> object:
    """Equal for variants that share their wiring."""
    return [
        (
            panel.name,
            [(box.id, box.kind, box.training_only) for box in part.boxes],
            [(a.id, b.id, p) for a, b, p in part.edges],
        )
        for panel in panels
        for part in panel.sections
    ]


class Family:
    """Rewrites the numbers that differ between variants as formulas that hold for all of them."""

    def __init__(self, models: list[Model]) -> None:
        spec = models[0].spec
        # A derived param would hide what it is made from: `hidden` says less than `4E`.
        basic = [
            name for name in table_params(models) if not names_in(models[0].formulas[name].expr)
        ]
        names = list(spec.symbols or basic)
        columns = {name: tuple(model.params[name] for model in models) for name in names}
        self.columns = {
            spec.symbols.get(name, name): values
            for name, values in columns.items()
            if len(set(values)) > 1 and all(type(value) is int and value for value in values)
        }
        self.symbols = spec.symbols

    def merge(self, versions: list[list[Panel]]) -> list[Panel]:
        """Changes the first variant's panels into the family's."""
        for panels in zip(*versions, strict=True):
            first = panels[0]
            first.title = self.text([panel.title for panel in panels])
            first.subtitle = (
                first.subtitle if len({panel.subtitle for panel in panels}) == 1 else ""
            )
            first.notes = self.texts([panel.notes for panel in panels])
            for boxes in zip(*(panel.boxes for panel in panels), strict=True):
                boxes[0].title = self.text([box.title for box in boxes])
                boxes[0].doc = self.text([box.doc for box in boxes])
                boxes[0].facts = tuple(self.texts([box.facts for box in boxes]))
        return versions[0]

    def texts(self, lists: Sequence[Sequence[str]]) -> list[str]:
        if len({len(texts) for texts in lists}) > 1:
            return [self.text(["; ".join(texts) for texts in lists])]
        return [self.text(column) for column in zip(*lists, strict=True)]

    def text(self, texts: Sequence[str]) -> str:
        if len(set(texts)) == 1:
            return texts[0]
        if len({NUMBER.sub("0", text) for text in texts}) > 1:
            return " | ".join(texts)
        columns = zip(*(NUMBER.findall(text) for text in texts), strict=True)
        return NUMBER.sub(lambda _: self.number(next(columns)), texts[0])

    def number(self, texts: tuple[str, ...]) -> str:
        if len(set(texts)) == 1:
            return texts[0]
        whole = all(text.isdigit() for text in texts)
        formulas = self.formulas([int(text) for text in texts]) if whole else iter(())
        return next(formulas, f"{{{' | '.join(texts)}}}")

    def formulas(self, values: list[int]) -> Iterator[str]:
        """Formulas that give `values`, simplest first."""
        multiples = []
        for symbol, column in self.columns.items():
            ratio = exact_ratio(values, column)
            if ratio is not None and ratio.denominator <= 8:
                dot = "·" if len(symbol) > 1 else ""
                factor = "" if ratio.numerator == 1 else f"{ratio.numerator}{dot}"
                divisor = "" if ratio.denominator == 1 else f"/{ratio.denominator}"
                multiples.append(
                    (ratio.numerator * ratio.denominator, f"{factor}{symbol}{divisor}")
                )
        yield from (text for _, text in sorted(multiples, key=lambda pair: pair[0]))
        for (a, left), (b, right) in permutations(self.columns.items(), 2):
            for sign, operation in (
                ("+", operator.add),
                ("−", operator.sub),
                ("/", operator.truediv),
            ):
                if list(map(operation, left, right)) == values:
                    yield f"({a}{sign}{b})"
        for symbol, column in self.columns.items():
            if (offset := exact_offset(values, column)) is not None:
                yield f"({symbol}{offset:+})"
