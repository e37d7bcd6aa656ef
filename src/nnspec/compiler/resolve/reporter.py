"""Collects the problems of one graph, each with what is to blame for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from nnspec.compiler.graph.checked import Graph, Wire
from nnspec.compiler.language.definitions import Formula, NodeDef
from nnspec.compiler.language.expressions import Apply, Name, names_in, walk
from nnspec.compiler.ops.base import Op, OpFault
from nnspec.compiler.resolve.primitives import FRACTION_HINT
from nnspec.compiler.resolve.problems import Place, Problem, traced_to_edit
from nnspec.compiler.resolve.scope import AlreadyReported
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Span, nearest
from nnspec.core.tensors import Value, axes_of, tensors

T = TypeVar("T")
# One input of a call: where it comes from, what it is, and how the spec names it.
Feed = tuple[Wire | None, Value, str]


def wires_of(feeds: list[Feed]) -> tuple[Wire | None, ...]:
    return tuple([wire for wire, _, _ in feeds])


def wiring_span(node: NodeDef) -> Span:
    """The node, or its `from` if an edit has rewired it."""
    return nearest([node.span, *(reference.span for reference in node.sources)])


def _divides(formula: Formula) -> bool:
    return any(isinstance(part, Apply) and part.operator == "/" for part in walk(formula.expr))


class Reporter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.problems: dict[tuple[Span, str], Problem] = {}
        self.place = Place(f"`{graph.name}`", graph.name)  # the node in hand
        self.errors = 0

    @property
    def failed(self) -> bool:
        return self.errors > 0

    def attempt(self, otherwise: T, step: Callable[..., T], *arguments: Any) -> T:
        if self.errors >= limits.REPORTS:
            return otherwise
        try:
            return step(*arguments)
        except Fault as fault:
            self.report(fault)
        except AlreadyReported:
            pass
        return otherwise

    def report(self, fault: Fault, *blamed: Formula, **details: Any) -> None:
        """Records `fault`, blaming the params that the `blamed` formulas are made from."""
        problem = Problem(fault.diagnostic(self.graph.definition.span), self.place, **details)
        names = fault.names.union(*(names_in(formula.expr) for formula in blamed))
        exact = any(isinstance(formula.expr, Name) for formula in blamed[:1]) or fault.exact
        self.record(replace(problem, exact=exact).blaming(names, self.graph.definition))

    def record(self, problem: Problem) -> None:
        error = problem.diagnostic.severity == "error"
        if (self.errors if error else len(self.problems)) >= limits.REPORTS:
            return
        problem = traced_to_edit(problem, self.graph)
        if (key := (problem.span, problem.diagnostic.code)) not in self.problems:
            self.problems[key] = problem
            if error:
                self.errors += 1

    def refuse(
        self, code: str, message: str, formula: Formula, hint: str | None = None
    ) -> AlreadyReported:
        self.report(Fault(code, message, formula.span, hint), formula)
        return AlreadyReported()

    def report_op(
        self,
        fault: OpFault,
        node: NodeDef,
        entry: NodeDef,
        kind: type[Op],
        feeds: list[Feed],
        severity: Any = "error",
    ) -> None:
        """Puts an op's fault in the spec's words: the node, its inputs' names and their shapes."""
        blamed = [
            entry.arguments[name].formula for name in fault.arguments if name in entry.arguments
        ]
        about_shapes = fault.code not in ("bad-argument", "batch-axis") or not blamed
        chosen = feeds if fault.operands is None else [feeds[index] for index in fault.operands]
        chosen = chosen[:4] if about_shapes else []
        inputs = " and ".join(f"`{name}` is {value or '`none`'}" for _, value, name in chosen)
        subject = f"`{node.name}` ({kind.__name__})"
        message = f"{subject}{' ' if fault.predicate else ': '}{fault.message}"
        if inputs:
            message += f"; {inputs}"
        span = blamed[0].span if blamed else node.span
        if not blamed and node.sources and not node.implied_source and about_shapes:
            span = wiring_span(node)
        hint = fault.hint
        if hint == FRACTION_HINT and any(_divides(formula) for formula in blamed):
            blamed = []  # it is this expression's doing, whatever params it was given
        elif hint == FRACTION_HINT and not any(names_in(formula.expr) for formula in blamed):
            hint = None
        sizes = tuple(tensor.shape for _, value, _ in chosen for tensor in tensors(value))
        wires = tuple(filter(None, wires_of(chosen)))
        found = Fault(fault.code, message, span, hint)
        problem = Problem(replace(found.diagnostic(), severity=severity), self.place)
        exact = any(isinstance(formula.expr, Name) for formula in blamed[:1])
        problem = replace(problem, wires=wires, axes=axes_of(sizes), exact=exact)
        names = [name for formula in blamed for name in names_in(formula.expr)]
        self.record(problem.blaming(names, self.graph.definition))
