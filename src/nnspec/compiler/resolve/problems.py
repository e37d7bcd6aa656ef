"""Carries a fault out from where it showed to where the user can fix it.

A fault deep in a block is usually the caller's doing: a bad argument, or an input of the
wrong shape. So at each call the fault's position moves out to whatever is to blame, and the
places that it passes become its trail. All this runs only once something has gone wrong.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import NamedTuple

from nnspec.compiler.graph.checked import Graph, Node, Wire
from nnspec.compiler.language.definitions import BlockDef, Formula, NodeDef
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.expressions import Name, names_in
from nnspec.compiler.resolve.scope import UNKNOWN
from nnspec.core.diagnostics import Diagnostic, Span, nearest
from nnspec.core.tensors import Axis

_TRAIL = 12  # a longer trail loses steps from its middle


class Place(NamedTuple):
    text: str  # as a trail shows it, such as `Block.node` in backticks
    block: str = ""  # the name of the graph that it is in, if the text gives that


@dataclass(frozen=True)
class Problem:
    diagnostic: Diagnostic
    place: Place  # the node at the diagnostic's span
    # The params whose values are to blame: the current block's, and the model's.
    local: frozenset[str] = frozenset()
    model: frozenset[str] = frozenset()
    exact: bool = False  # the bad value is one param's, unchanged
    # The tensors to blame, in the current graph, and the input axes that their sizes follow.
    wires: tuple[Wire, ...] = ()
    axes: frozenset[Axis] = frozenset()
    carried: bool = False  # its span is no longer where it showed

    @property
    def span(self) -> Span:
        return self.diagnostic.span

    def moved(self, span: Span, place: Place) -> Problem:
        if span == self.span:
            return self
        step = f"{'through' if self.carried else 'in'} {self.place.text}"
        trail = ((self.span, step), *self.diagnostic.trail)
        trail = trail if len(trail) <= _TRAIL else (trail[0], *trail[1 - _TRAIL :])
        return replace(
            self,
            diagnostic=replace(self.diagnostic, span=span, trail=trail),
            place=place,
            carried=True,
        )

    def blaming(self, names: Iterable[str], block: BlockDef) -> Problem:
        names = frozenset(names)
        local = frozenset(name for name in names if name in block.params)
        model = self.model if block.imported else self.model | (names - local)
        return replace(self, local=local, model=model)


def lifted(
    problem: Problem,
    called: Graph,
    node: NodeDef,
    wires: list[Wire | None],
    caller: Graph,
    place: Place,
) -> Problem:
    """`problem`, which arose in `called`, as seen from the `node` that calls it."""
    callee = called.definition
    pending, given, defaulted = sorted(problem.local), [], False
    order = {name: index for index, name in enumerate(callee.params)}
    seen, model = set(pending), set(problem.model)
    for name in pending:  # a default passes the blame on to what it is made from
        if name in node.arguments:
            given.append(node.arguments[name].formula)
        elif (default := callee.params[name].value) is not None:
            defaulted = True
            for other in names_in(default.expr):
                if order.get(other, len(order)) >= order[name]:
                    model.add(other)
                elif other not in seen:
                    seen.add(other)
                    pending.append(other)
    problem = problem if callee.imported else replace(problem, model=frozenset(model))
    inner = problem.wires
    feeds = dict(zip(callee.inputs, wires, strict=False))
    direct = [feeds[wire.name] for wire in inner if wire.name in feeds]
    outer = direct if inner and len(direct) == len(inner) else wires if inner else []
    problem = replace(
        problem, wires=tuple(x for wire in outer if wire for x in wire.plain()), local=frozenset()
    )
    if given:
        formula = min(given, key=lambda formula: formula.span.source.distance)
        problem = replace(problem, exact=problem.exact and isinstance(formula.expr, Name))
        return problem.moved(formula.span, place).blaming(names_in(formula.expr), caller.definition)
    at_callee = problem.place.block == callee.name
    nearer = node.span.source.distance < problem.span.source.distance
    # A mistake that neither an input nor a default brought about is the block's own.
    if (nearer and (inner or defaulted)) or (
        at_callee and inner and (outer is direct or defaulted)
    ):
        return problem.moved(node.span, place)
    step = f"called from {place.text}{_with_arguments(called, node) if inner else ''}"
    trail = (*problem.diagnostic.trail, (node.span, step))
    return replace(problem, diagnostic=replace(problem.diagnostic, trail=trail))


def _with_arguments(called: Graph, node: NodeDef) -> str:
    """The call's arguments, which may be what made the shapes differ."""
    values = {name: called.params.get(name, UNKNOWN) for name in islice(node.arguments, 6)}
    shown = [f"{name}: {show(v)[:40]}" for name, v in values.items() if v is not UNKNOWN]
    return f" with `{', '.join(shown)}`" if shown else ""


def traced_to_edit(problem: Problem, graph: Graph) -> Problem:
    """A mismatch in an inherited node, moved to the nearest node above it that the user wrote."""
    if problem.span.source.distance <= 1 or not problem.wires:
        return problem
    inside = cache(lambda graph: nearest(span for n in graph.nodes.values() for span in spans(n)))

    def spans(node: Node) -> Iterator[Span]:
        written = node.definition
        formulas = [written.op, written.repeat, written.when]
        formulas += [argument.formula for argument in written.arguments.values()]
        yield written.span
        yield from (part.span for part in (*formulas, *written.sources) if part)
        yield from (inside(c.target) for c in set(node.calls) if isinstance(c.target, Graph))

    pending = list(dict.fromkeys(wire.name for wire in problem.wires))
    seen = set(pending)
    for name in pending:
        if node := graph.nodes.get(name):
            span = nearest(spans(node))
            if span.source.distance < problem.span.source.distance:
                return problem.moved(span, Place(f"`{name}`"))
            pending += [wire.name for wire in node.reads() if wire.name not in seen]
            seen.update(wire.name for wire in node.reads())
    return problem


def traced_to_param(problem: Problem, formulas: dict[str, Formula]) -> Problem:
    """`problem`, moved to the model param whose value is to blame."""
    pending = sorted(problem.model & formulas.keys())
    seen, exact = set(pending), problem.exact and len(pending) == 1
    for name in pending:
        formula = formulas[name]
        if exact or formula.span.source.distance < problem.span.source.distance:
            problem = problem.moved(formula.span, Place(f"param `{name}`"))
        exact = exact and isinstance(formula.expr, Name)
        fresh = [n for n in names_in(formula.expr) if n in formulas and n not in seen]
        pending += fresh
        seen.update(fresh)
    return problem
