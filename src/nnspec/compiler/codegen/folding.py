"""Works out the parts of an expression that constants decide."""

from __future__ import annotations

from itertools import islice

from nnspec.compiler.language.evaluate import Bindings
from nnspec.compiler.language.expressions import Apply, Const, Expr, walk
from nnspec.core.diagnostics import Fault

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
