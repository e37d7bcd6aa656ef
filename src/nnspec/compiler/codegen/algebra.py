"""Tidies derived expressions, so that a width reads `4 * part`, not `part + part + 2 * part`."""

from __future__ import annotations

from functools import reduce
from itertools import islice

from nnspec.compiler.language.evaluate import Bindings
from nnspec.compiler.language.expressions import Apply, Const, Expr, apply, walk
from nnspec.core.diagnostics import Fault

ONE = Const(1)
READABLE = 24  # the most parts that an expression may have before a number reads better


def is_readable(expr: Expr) -> bool:
    return next(islice(walk(expr), READABLE, None), None) is None


def _items(expr: Expr) -> tuple[Expr, ...] | None:
    return expr.operands if isinstance(expr, Apply) and expr.operator == "list" else None


def folded(expr: Expr) -> Expr:
    """Works out the outermost step of `expr` if constants decide it, as in `[a, b][0]`."""
    if not isinstance(expr, Apply) or not expr.operands or expr.operator == "list":
        return expr
    symbol, (first, *rest) = expr.operator, expr.operands
    constants = [part.value for part in rest if isinstance(part, Const)]
    if isinstance(first, Const) and symbol == "if":
        return rest[0 if first.value else 1]
    if isinstance(first, Const) and symbol in ("and", "or"):
        return first if bool(first.value) == (symbol == "or") else rest[0]
    if (items := _items(first)) is not None:
        if symbol == "len":
            return Const(len(items))
        if symbol == "+" and (more := _items(rest[0])) is not None:
            return Apply("list", items + more)
    if len(constants) < len(rest):
        return expr
    try:
        if items is not None and symbol in ("index", "slice"):
            picked = items[constants[0] if symbol == "index" else slice(*constants)]
            return Apply("list", picked) if isinstance(picked, tuple) else picked
        if isinstance(first, Const) and not isinstance(value := Bindings({}).evaluate(expr), float):
            return Const(value)
    except (Fault, LookupError, TypeError, ValueError):
        pass  # in a branch that is never taken
    return expr


def collected(expr: Expr) -> Expr:
    """An integer expression as a sum of multiples."""
    terms = {term: factor for term, factor in _terms(expr).items() if factor}
    order = sorted(terms, key=lambda term: (terms[term] < 0, term == ONE))

    def multiple(term: Expr, factor: int) -> Expr:
        return Const(factor) if term == ONE else term if factor == 1 else _times(factor, term)

    def add(total: Expr, term: Expr) -> Expr:
        return apply("+" if terms[term] > 0 else "-", total, multiple(term, abs(terms[term])))

    return reduce(add, order[1:], multiple(order[0], terms[order[0]])) if order else Const(0)


def _times(factor: int, term: Expr) -> Expr:
    if isinstance(term, Apply) and term.operator == "*":
        return apply("*", _times(factor, term.operands[0]), term.operands[1])
    return apply("*", Const(factor), term)


def _terms(expr: Expr) -> dict[Expr, int]:
    if isinstance(expr, Const) and isinstance(expr.value, int):
        return {ONE: expr.value}
    if not isinstance(expr, Apply) or expr.operator not in ("+", "-", "*", "//"):
        return {expr: 1}
    symbol, (left, right) = expr.operator, map(_terms, expr.operands)
    if symbol in ("+", "-"):
        sign = 1 if symbol == "+" else -1
        return {term: left.get(term, 0) + sign * right.get(term, 0) for term in left | right}
    if symbol == "*":
        for scale, other in ((left, right), (right, left)):
            if list(scale) == [ONE]:
                return {term: factor * scale[ONE] for term, factor in other.items()}
        for a, b in (expr.operands, expr.operands[::-1]):
            if isinstance(b, Apply) and b.operator == "//" and b.operands[1] == a:
                return _terms(b.operands[0])  # heads * (width // heads)
    elif list(right) == [ONE] and (divisor := right[ONE]):
        multiples = [factor for term, factor in left.items() if term != ONE]
        if all(factor % divisor == 0 for factor in multiples):
            return {term: factor // divisor for term, factor in left.items()}
    return {apply(symbol, *map(collected, expr.operands)): 1}
