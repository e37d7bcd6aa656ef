"""Resolves a whole model: its params, its inputs, its graph and its own assertions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from nnspec.compiler.graph.checked import Graph, Model
from nnspec.compiler.language.definitions import Formula, Input
from nnspec.compiler.language.evaluate import describe, misspelling
from nnspec.compiler.language.expressions import Apply, Const, Name, names_in
from nnspec.compiler.language.reader import gave_up
from nnspec.compiler.language.spec import Spec
from nnspec.compiler.language.task import Task
from nnspec.compiler.resolve.advice import Side, with_size_advice
from nnspec.compiler.resolve.graphs import GraphWalk, walk_block
from nnspec.compiler.resolve.lints import lint, misspelt_calls
from nnspec.compiler.resolve.problems import Place, traced_to_param
from nnspec.compiler.resolve.resolver import Resolver
from nnspec.compiler.resolve.reuse import Record, Reuse
from nnspec.compiler.resolve.scope import UNKNOWN, Globals
from nnspec.compiler.resolve.task import checked_task
from nnspec.compiler.resolve.waste import wasted_work
from nnspec.core import limits
from nnspec.core.diagnostics import Diagnostic, Fault, Span, SpecError, nearest, suggest
from nnspec.core.tensors import Axis, Tensor, varying
from nnspec.core.walks import reachable

Overrides = Mapping[str, Formula]
NEIGHBOURS = 24  # the most variants that are shown together


class Checked(NamedTuple):
    models: list[Model]  # the variants without errors
    diagnostics: list[Diagnostic]

    @property
    def failed(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)


def resolve(spec: Spec, variant: str | None = None, overrides: Overrides | None = None) -> Model:
    """One variant, by default the first. Raises `SpecError` with all of its mistakes."""
    if spec.graph is None:
        message = f"`{spec.name}` holds only blocks, so it is no model"
        hint = f"use its blocks from another spec, with `imports: [{spec.name}]`"
        raise SpecError([Diagnostic(spec.span, "missing-key", message, hint)])
    model, found = _resolve(spec, variant or next(iter(spec.variants)), overrides or {})
    if model is None:  # a hidden block often explains the errors
        raise SpecError(_in_order(d for d in found if d.severity == "error" or d in spec.warnings))
    return model


def check(spec: Spec, variant: str | None = None, overrides: Overrides | None = None) -> Checked:
    """Every variant, unless one is named, with each mistake reported once."""
    names = [variant] if variant else list(spec.variants)
    models: list[Model] = []
    reports: dict[tuple[Span, str], tuple[Diagnostic, list[str]]] = {}
    for name in names if spec.graph else ():
        model, found = _resolve(spec, name, overrides or {})
        models += [model] if model else []
        for diagnostic in found:
            reports.setdefault((diagnostic.span, diagnostic.code), (diagnostic, []))[1].append(name)
        if any(diagnostic.code in ("limit", "cycle") for diagnostic in found):
            names = names[: names.index(name) + 1]  # each further try could take as long
            break
    diagnostics = [
        replace(diagnostic, variants=tuple(affected)) if len(affected) < len(names) else diagnostic
        for diagnostic, affected in reports.values()
    ]
    diagnostics = diagnostics if spec.graph else [*spec.diagnostics, *misspelt_calls(spec)]
    # A mistake often leaves something unused, which is not worth a second report.
    if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
        diagnostics += lint(spec)
    return Checked(models, _in_order(diagnostics))


def _siblings(model: Model) -> list[Model]:
    """The spec's variants under the same overrides, leaving out any that those break."""
    names = list(model.spec.variants)
    start = max(0, min(names.index(model.variant) - NEIGHBOURS // 2, len(names) - NEIGHBOURS))
    found = []
    for name in names[start : start + NEIGHBOURS]:
        with suppress(SpecError):
            same = name == model.variant
            found.append(model if same else resolve(model.spec, name, model.overrides))
    return found


def _in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(diagnostics, key=lambda d: (d.span.source.distance, d.file, d.line, d.column))


def _resolve(
    spec: Spec, variant: str, overrides: Overrides
) -> tuple[Model | None, list[Diagnostic]]:
    if known := spec.checked.get(key := (variant, *overrides.items())):
        return known, known.warnings
    try:
        walk, model = _walk(spec, variant, overrides)
    except Fault as fault:
        return None, [*spec.diagnostics, fault.diagnostic()]
    except SpecError as error:
        return None, [*spec.diagnostics, *error.diagnostics]
    problems = [traced_to_param(problem, walk.formulas) for problem in walk.problems.values()]
    if walk.failed:
        problems = with_size_advice(problems, walk)
    unique = {(p.span, p.diagnostic.code): p.diagnostic for p in reversed(problems)}
    found = [*spec.diagnostics, *spec.warnings, *reversed(unique.values())]
    if walk.errors >= limits.REPORTS:
        found.append(gave_up(_in_order(found)[-1].span))
    if walk.failed or spec.diagnostics:
        return None, found
    model.warnings = [*found, *wasted_work(model)]
    spec.checked[key] = model
    spec.records[variant] = Record(walk.resolver.model, walk.resolver.walked)
    return model, model.warnings


def _walk(spec: Spec, variant: str, overrides: Overrides) -> tuple[ModelWalk, Model]:
    """Mistakes are always reported by a walk that has reused nothing."""
    if record := spec.records.get(variant):
        with suppress(Fault, SpecError):
            walk = ModelWalk(spec, variant, overrides)
            model = walk.model(record)
            if not walk.failed and walk.resolver.work <= limits.DISTINCT_NODES:
                return walk, model
    walk = ModelWalk(spec, variant, overrides)
    return walk, walk.model()


class ModelWalk(GraphWalk):
    def __init__(self, spec: Spec, variant: str, overrides: Overrides) -> None:
        assert spec.graph is not None
        resolver = Resolver(Globals(spec, variant), walk_block)
        super().__init__(resolver, Graph(spec.graph, {}, {}), root=True)
        self.spec, self.variant, self.overrides = spec, variant, dict(overrides)
        self.formulas = self.choose_formulas()
        self.axes: dict[str, tuple[Axis, ...]] = {}
        self.sides: dict[str, Side] = {}  # by a param's name, or as "axis 2 of `image`"
        self.trial_sizes: dict[str, int] = {}

    def resized(self, sizes: dict[str, int]) -> ModelWalk:
        """The same walk, done again with other sizes for some of its `sides`."""
        params = {
            name: Formula(Const(size), self.sides[name].span)
            for name, size in sizes.items()
            if name in self.formulas
        }
        trial = ModelWalk(self.spec, self.variant, self.overrides | params)
        trial.trial_sizes = sizes
        trial.model()
        return trial

    def model(self, record: Record | None = None) -> Model:
        spec, graph, scope = self.spec, self.graph, self.scope
        params = self.evaluate_params()
        for name, declared in graph.definition.inputs.items():
            graph.inputs[name] = self.attempt(UNKNOWN, self.declare_input, name, declared)
        self.link_params_to_axes(params)
        scope.model.input_axes = [axis for axes in self.axes.values() for axis in axes]
        if (
            record
            and not self.failed
            and len(record.model.input_axes) == len(scope.model.input_axes)
        ):
            self.resolver.reuse = Reuse(record, scope.model)
        self.run({})
        self.resolver.settle_axes()
        title = self.attempt(None, scope.show, spec.title)
        used = self.resolver.shared
        model = Model(
            spec=spec,
            variant=self.variant,
            formulas=self.formulas,
            params=params,
            overrides=self.overrides,
            graph=graph,
            shared={name: used[name] for name in spec.shared if name in used},
            axes=self.axes,
            title="",
            source=self.attempt(None, scope.show, spec.source),
            warnings=[],
            find_siblings=_siblings,
        )
        model.title = title or model.name
        if not self.failed and not spec.diagnostics:
            self.attempt(None, self.check_assertions, model)
            model.task = self.attempt(None, self.read_task, model) if spec.task else None
            for layout in spec.layouts.values():
                for rule in layout.rename:
                    self.attempt(None, rule.check, params)
                for constant in layout.constants.values():
                    self.attempt(None, constant.filling, scope.peek)
                for setting in layout.config:
                    self.attempt(None, setting.check, scope.peek)
        return model

    def read_task(self, model: Model) -> Task | Diagnostic:
        """A child may change its parent's inputs and outputs freely. If the task that it
        inherits no longer fits, that matters only to `predict`."""
        written = self.spec.task
        try:
            values = {name: self.scope.peek(given.formula) for name, given in written.items()}
            return checked_task(written, values, model)
        except Fault as fault:
            if any(given.key.source is self.spec.file for given in written.values()):
                raise
            return replace(fault.diagnostic(), hint=f"give `{self.spec.name}` a `task` of its own")

    def choose_formulas(self) -> dict[str, Formula]:
        spec = self.spec
        if self.variant not in spec.variants:
            choices = suggest(self.variant, spec.variants, "the variants are")
            span, hint = spec.variants_key or spec.span, choices if spec.has_variants else None
            raise Fault(
                "unknown-variant", f"`{spec.name}` has no variant `{self.variant}`", span, hint
            )
        params = spec.variants[self.variant]
        for name, formula in self.overrides.items():
            if name not in params:
                span = formula.span._replace(column=1, length=len(name))
                hint = suggest(name, params, "its params are")
                raise Fault("unknown-param", f"`{spec.name}` has no param `{name}`", span, hint)
        formulas = {}
        for name, param in params.items():
            if (chosen := self.overrides.get(name, param.value)) is None:
                hint = f"give it one here, in the variant, or with `--set {name}=...`"
                raise Fault(
                    "missing-argument", f"the param `{name}` has no value", param.span, hint
                )
            formulas[name] = chosen
        return formulas

    def evaluate_params(self) -> dict[str, Any]:
        needs = {
            name: [other for other in names_in(formula.expr) if other in self.formulas]
            for name, formula in self.formulas.items()
        }
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            span = nearest(self.formulas[name].span for name in cycle)
            shown = cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]]
            message = f"params depend on each other: {' → '.join(shown)}"
            hint = "a param cannot build on the value that it replaces" if len(cycle) == 2 else None
            raise Fault("cycle", message, span, hint) from None
        values = self.scope.model.values
        values.update(dict.fromkeys(self.formulas, UNKNOWN))
        for name in order:
            self.place = Place(f"param `{name}`")
            values[name] = self.attempt(UNKNOWN, self.scope.peek, self.formulas[name])
        return {name: values[name] for name in order}

    def declare_input(self, name: str, declared: Input) -> Tensor:
        assert declared.shape is not None
        self.place = Place(f"input `{name}`")
        shape, parts = self.scope.peek(declared.shape), _axis_formulas(declared.shape)
        if not isinstance(shape, tuple) or len(shape) > limits.AXES:
            wanted = f"a list of up to {limits.AXES} sizes"
            message = f"the shape of `{name}` must be {wanted}, not {describe(shape)}"
            raise self.refuse("bad-value", message, declared.shape, misspelling(shape))
        parts = parts if len(parts) == len(shape) else [declared.shape] * len(shape)
        axes = []
        for number, (size, part) in enumerate(zip(shape, parts, strict=True), 1):
            if type(size) is not int or size < 1:
                hint = "leave the batch axis out" if number == 1 and size in (None, -1) else None
                message = f"the sizes of `{name}` must be positive integers, not {describe(size)}"
                raise self.refuse("bad-value", message, part, hint or misspelling(size))
            param = (
                part.expr.id if isinstance(part.expr, Name) and part is not declared.shape else ""
            )
            side = param or f"axis {number} of `{name}`"
            axes.append(Axis(param or f"axis {number}", self.trial_sizes.get(side, size)))
            span = self.formulas.get(param, part).span
            self.sides.setdefault(side, Side(size, span, [])).axes.append(axes[-1])
            for ancestor in self.ancestry(names_in(part.expr)):
                self.scope.model.axes.setdefault(ancestor, set()).add(axes[-1])
        self.axes[name] = tuple(axes)
        if declared.max_shape is not None:
            self.limit_axes(name, axes, declared.max_shape)
        return Tensor(tuple(varying(axis.size, [axis]) for axis in axes), declared.dtype)

    def limit_axes(self, name: str, axes: list[Axis], formula: Formula) -> None:
        sizes = self.scope.peek(formula)
        listed = isinstance(sizes, tuple) and len(sizes) == len(axes)
        if not listed or not all(size is None or type(size) is int for size in sizes):
            wanted = f"an integer or `none` for each axis of `{name}`"
            message = f"`max_shape` must list {wanted}, not {describe(sizes)}"
            raise self.refuse("bad-value", message, formula, misspelling(sizes))
        for axis, largest in zip(axes, sizes, strict=True):
            axis.largest = largest
            if largest is not None and axis.size > largest:
                message = f"`{name}` has {axis.name}={axis.size}, but takes at most {largest}"
                raise Fault("bad-value", message, formula.span)

    def ancestry(self, names: Iterable[str]) -> list[str]:
        """The params among `names`, and all that they are worked out from."""

        def sources(name: str) -> list[str]:
            others = names_in(self.formulas[name].expr)
            self.scope.spend(2 + len(others))
            return [other for other in others if other in self.formulas]

        return reachable((name for name in names if name in self.formulas), sources)

    def link_params_to_axes(self, order: Iterable[str]) -> None:
        """A param that is worked out from an input's size carries that axis with it."""
        linked = self.scope.model.axes
        for name in order:
            for other in linked.keys() & names_in(self.formulas[name].expr):
                self.scope.spend(len(linked[other]) // 16)
                linked.setdefault(name, set()).update(linked[other])

    def check_assertions(self, model: Model) -> None:
        graph, expect = self.graph, self.spec.expect
        if not model.all_outputs:
            span = next(iter(graph.definition.outputs.values())).span
            raise Fault("missing-input", "every output of the model is `none`", span)
        for name, wanted in expect.outputs.items():
            value = graph.value(graph.outputs.get(name))
            if value is not None:
                self.attempt(None, self.expect, wanted.formula, f"the output `{name}`", value)
        for key, formula in expect.budgets.items():
            budget = self.scope.peek(formula)
            if isinstance(budget, bool) or not isinstance(budget, int | float):
                message = f"`{key}` must be a number, not {describe(budget)}"
                raise self.refuse("bad-value", message, formula, misspelling(budget))
            what, used = (
                ("FLOPs", model.flops) if key == "max_flops" else ("parameters", model.parameters)
            )
            if used > budget:
                message = f"the model has {used:,} {what}, over the budget of {budget:,.0f}"
                self.report(Fault("over-budget", message, formula.span))


def _axis_formulas(shape: Formula) -> list[Formula]:
    written = shape.expr
    parts = written.operands if isinstance(written, Apply) and written.operator == "list" else ()
    return [Formula(part, getattr(part, "span", None) or shape.span) for part in parts]
