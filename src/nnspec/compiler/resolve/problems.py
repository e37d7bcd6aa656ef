"""Carries a fault out from where it showed to where the user can fix it.

A fault deep in a block is usually the caller's doing: a bad argument, or an input of the
wrong shape. So at each call the fault's position moves out to whatever is to blame, and the
places that it passes become its trail. All this runs only once something has gone wrong.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from nnspec.compiler.diagnostics import Diagnostic, Span, nearest
from nnspec.compiler.graph import Graph, Node, Wire
from nnspec.compiler.language.expressions import Name, names_in
from nnspec.compiler.language.spec import BlockDef, Formula, NodeDef
from nnspec.compiler.tensors import Axis


@dataclass(frozen=True)
class Problem:
    diagnostic: Diagnostic
    place: str  # the node at the diagnostic's span, as `Block.node`
    # The params whose values are to blame: the current block's, and the model's.
    local: frozenset[str] = frozenset()
    model: frozenset[str] = frozenset()
    exact: bool = False  # the bad value is one param's, unchanged
    # The tensors to blame, in the current graph, and the input axes that their sizes follow.
    wires: tuple[Wire, ...] = ()
    axes: frozenset[Axis] = frozenset()

    @property
    def span(self) -> Span:
        return self.diagnostic.span

    def moved(self, span: Span, place: str) -> Problem:
        if span == self.span:
            return self
        trail = ((self.span, f"in {self.place}"), *self.diagnostic.trail)
        return replace(
            self, diagnostic=replace(self.diagnostic, span=span, trail=trail), place=place
        )

    def blaming(self, names: Iterable[str], block: BlockDef) -> Problem:
        names = frozenset(names)
        local = names & block.params.keys()
        return replace(self, local=local, model=self.model | (names - local))


def place_of(node: NodeDef, graph: Graph, root: bool) -> str:
    return f"`{node.name}`" if root else f"`{graph.name}.{node.name}`"


def lifted(
    problem: Problem,
    callee: BlockDef,
    node: NodeDef,
    wires: list[Wire | None],
    caller: Graph,
    place: str,
) -> Problem:
    """`problem`, which arose in `callee`, as seen from the `node` that calls it."""
    pending, given, defaulted = sorted(problem.local), [], False
    for name in pending:  # a default passes the blame on to what it is made from
        if name in node.arguments:
            given.append(node.arguments[name].formula)
        elif (default := callee.params[name].value) is not None:
            defaulted = True
            earlier = list(callee.params)[: list(callee.params).index(name)]
            pending += [n for n in names_in(default.expr) if n in earlier and n not in pending]
            problem = replace(
                problem, model=problem.model | set(names_in(default.expr)) - {*earlier}
            )
    inner = problem.wires
    feeds = dict(zip(callee.inputs, wires, strict=False))
    direct = [feeds[wire.name] for wire in inner if wire.name in feeds]
    outer = direct if inner and len(direct) == len(inner) else wires if inner else []
    problem = replace(problem, wires=tuple(filter(None, outer)), local=frozenset())
    if given:
        formula = min(given, key=lambda formula: formula.span.source.distance)
        problem = replace(problem, exact=problem.exact and isinstance(formula.expr, Name))
        return problem.moved(formula.span, place).blaming(names_in(formula.expr), caller.definition)
    at_callee = problem.place.startswith(f"`{callee.name}")
    nearer = node.span.source.distance < problem.span.source.distance
    if nearer or (at_callee and inner and (outer is direct or defaulted)):
        return problem.moved(node.span, place)
    trail = (*problem.diagnostic.trail, (node.span, f"called from {place}"))
    return replace(problem, diagnostic=replace(problem.diagnostic, trail=trail))


def traced_to_edit(problem: Problem, graph: Graph) -> Problem:
    """A mismatch in an inherited node, moved to the nearest node above it that the user wrote."""
    if problem.span.source.distance <= 1:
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
                return problem.moved(span, f"`{name}`")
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
            problem = problem.moved(formula.span, f"param `{name}`")
        exact = exact and isinstance(formula.expr, Name)
        pending += [n for n in names_in(formula.expr) if n in formulas and n not in seen]
        seen.update(pending)
    return problem
