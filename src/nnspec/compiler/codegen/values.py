"""Finds a Python expression for each value that a class needs.

An expression is written over `Leaf`s: the class's own arguments and the module's constants.
The spec's formula is the first choice. It is kept only if it gives the right value in every
`Case`; otherwise the value is a constant, or else one more constructor argument.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from nnspec.compiler.codegen.python import LayerType
from nnspec.compiler.graph.checked import Call, Graph, Wire
from nnspec.compiler.language.evaluate import Evaluator
from nnspec.compiler.language.expressions import Const, Expr, Name, apply
from nnspec.compiler.ops import PRIMITIVES
from nnspec.compiler.ops.layer import Layer
from nnspec.core.diagnostics import Fault
from nnspec.core.tensors import Tensor

ABSENT = object()  # the value in a case that does not use it
INDEX = Name("i")


def in_python(value: Any) -> Any:
    """A spec's value as generated code holds it."""
    if isinstance(value, tuple):
        return tuple(map(in_python, value))
    if isinstance(value, str) and issubclass(PRIMITIVES.get(value, object), Layer):
        return LayerType(str(value))
    return value


@dataclass(frozen=True)
class Leaf:
    """Something that an expression can name.

    model, param   a param of the model, or of the block
    size, given    a size of one of the block's inputs, or whether it is there, as an argument
    extra          an argument that no formula accounts for
    shape, live    a size of any tensor, or whether it is there, read in `forward`
    """

    kind: Literal["model", "param", "size", "given", "extra", "shape", "live"]
    name: str = ""
    wire: Wire | None = None
    axis: int = 0


class Case(NamedTuple):
    """One copy of a node, in one of the calls that the class serves."""

    graph: Graph
    index: int  # type: ignore[assignment]
    call: Call | None = None


class Values:
    def __init__(self, params: dict[str, Any]) -> None:
        self.params = params
        self.leaves: dict[str, Leaf] = {}
        self.extras: dict[Leaf, dict[Graph, Any]] = {}

    def name(self, leaf: Leaf) -> Name:
        key = repr(leaf)
        self.leaves[key] = leaf
        return Name(key)

    def value(self, leaf: Leaf, graph: Graph) -> Any:
        if leaf.kind in ("model", "param"):
            return in_python((self.params if leaf.kind == "model" else graph.params)[leaf.name])
        if leaf.kind == "extra":
            return self.extras[leaf].get(graph, ABSENT)
        tensor = graph.value(leaf.wire)
        if leaf.kind in ("given", "live"):
            return tensor is not None
        if isinstance(tensor, Tensor) and -len(tensor.shape) <= leaf.axis < len(tensor.shape):
            return int(tensor.shape[leaf.axis])
        return ABSENT

    def evaluate(self, expr: Expr, case: Case) -> Any:
        return _InCase(self, case).evaluate(expr)

    def holds(self, expr: Expr, wanted: Sequence[tuple[Case, Any]]) -> bool:
        try:
            found = [(self.evaluate(expr, case), value) for case, value in wanted]
        except Fault:
            return False
        return all(value is ABSENT or result == value for result, value in found)

    def express(
        self,
        name: str,
        cases: Sequence[Case],
        value_of: Callable[[Case], Any],
        candidates: Iterable[Expr] = (),
    ) -> Expr:
        wanted = [(case, in_python(value_of(case))) for case in cases]
        for candidate in candidates:
            if self.holds(candidate, wanted):
                return candidate
        needed = [(case, value) for case, value in wanted if value is not ABSENT]
        if all(value == needed[0][1] for _, value in needed):
            return Const(needed[0][1] if needed else 0)
        copies: dict[Graph, dict[int, Any]] = {}
        for case, value in wanted:
            known = copies.setdefault(case.graph, {})
            if value is not ABSENT and known.setdefault(case.index, value) != value:
                raise Fault("shared-mismatch", f"one module would need two values for `{name}`")
        filler, by_copy = (
            needed[0][1],
            any(len(set(known.values())) > 1 for known in copies.values()),
        )
        count = {case.graph: case.index + 1 for case in cases}
        table = {
            graph: tuple(known.get(index, filler) for index in range(count[graph]))
            if by_copy
            else next(iter(known.values()), filler)
            for graph, known in copies.items()
        }
        expr: Expr = Const(table[cases[0].graph])
        if len(set(table.values())) > 1:
            leaf = Leaf("extra", name, axis=len(self.extras))
            self.extras[leaf], expr = table, self.name(leaf)
        return apply("index", expr, INDEX) if by_copy else expr


class _InCase(Evaluator):
    def __init__(self, values: Values, case: Case) -> None:
        super().__init__()
        self.values, self.case = values, case

    def lookup(self, name: Name) -> Any:
        if name == INDEX:
            return self.case.index
        value = self.values.value(self.values.leaves[name.id], self.case.graph)
        if value is ABSENT:
            raise Fault("bad-value", "absent in this case")
        return value
