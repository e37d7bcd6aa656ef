"""The syntax tree of an expression. Code generation reuses it for the widths it derives."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import isinf
from typing import Any, TypeAlias

from nnspec.core.diagnostics import Span


@dataclass(frozen=True, slots=True)
class Const:
    value: Any


@dataclass(frozen=True, slots=True)
class Name:
    id: str
    span: Span | None = field(default=None, compare=False)
    lone: bool = field(default=False, compare=False)  # the whole string, so it may be a word


@dataclass(frozen=True, slots=True)
class Reference:
    """An input or earlier node, and the picks that lead into its results: `backbone.b3`."""

    name: str
    picks: tuple[str, ...]
    span: Span = field(compare=False)

    def __str__(self) -> str:
        return ".".join((self.name, *self.picks)) if self.picks else self.name


@dataclass(frozen=True, slots=True)
class Read:
    """A fact about a tensor: `x.shape`, `x.channels`, `x.features`, `x.given` or `x.count`."""

    reference: Reference
    attribute: str


@dataclass(frozen=True, slots=True)
class Apply:
    """An operator, a function, or one of `list`, `index`, `slice` and `if`."""

    operator: str
    operands: tuple[Expr, ...]


Expr: TypeAlias = Const | Name | Read | Apply

ATTRIBUTES = ("shape", "channels", "features", "given", "count")
FUNCTIONS = ("min", "max", "abs", "round", "floor", "ceil", "sqrt", "log", "len", "sum", "upper")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in")
# How tightly each operator binds, as in Python.
PRECEDENCE = {
    "if": 1,
    "or": 2,
    "and": 3,
    "not": 4,
    **dict.fromkeys(COMPARISONS, 5),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/", "//", "%"], 7),
    "neg": 8,
    "**": 9,
}


def apply(operator: str, *operands: Expr) -> Apply:
    return Apply(operator, operands)


def walk(expr: Expr) -> Iterator[Expr]:
    yield expr
    if isinstance(expr, Apply):
        for operand in expr.operands:
            yield from walk(operand)


def names_in(expr: Expr) -> list[str]:
    return list(dict.fromkeys(part.id for part in walk(expr) if isinstance(part, Name)))


def reads_in(expr: Expr) -> list[Read]:
    return [part for part in walk(expr) if isinstance(part, Read)]


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies `rule` to every part, innermost first."""
    if isinstance(expr, Apply):
        expr = Apply(expr.operator, tuple(rewrite(operand, rule) for operand in expr.operands))
    return rule(expr)


def literal(value: Any) -> str:
    """A value as an expression that gives exactly that value."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str):
        return f'"{value}"' if "'" in value else f"'{value}'"
    if isinstance(value, float) and isinf(value):
        return "1e999" if value > 0 else "-1e999"
    if isinstance(value, float):
        return re.sub(r"e([-+])0", r"e\1", repr(value))
    return str(value).lower()


def unparse(expr: Expr, floor: int = 0) -> str:
    """Text that parses to `expr`, in brackets unless it binds more tightly than `floor`."""
    if isinstance(expr, Name):
        return expr.id
    if isinstance(expr, Read):
        return f"{expr.reference}.{expr.attribute}"
    if isinstance(expr, Const):
        text = literal(expr.value)
        return f"({text})" if text.startswith("-") and floor >= PRECEDENCE["neg"] else text
    if expr.operator not in PRECEDENCE:
        return _unparse_bracketed(expr)
    level = PRECEDENCE[expr.operator]
    text = _unparse_operator(expr, level)
    return text if level > floor else f"({text})"


def _unparse_operator(expr: Apply, level: int) -> str:
    symbol, first, last = expr.operator, expr.operands[0], expr.operands[-1]
    if symbol == "if":
        return f"{unparse(expr.operands[1], level)} if {unparse(first, level)} else {unparse(last)}"
    if symbol == "not":
        return f"not {unparse(first, level)}"
    if symbol == "neg":
        return f"-{unparse(first, level)}"
    groups_leftwards = symbol != "**" and symbol not in COMPARISONS
    left = unparse(first, level - 1 if groups_leftwards else level)
    return f"{left} {symbol} {unparse(last, level)}"


def _unparse_bracketed(expr: Apply) -> str:
    if expr.operator not in ("index", "slice"):
        items = ", ".join(map(unparse, expr.operands))
        return f"[{items}]" if expr.operator == "list" else f"{expr.operator}({items})"
    base, *bounds = expr.operands
    inside = ":".join("" if bound == Const(None) else unparse(bound) for bound in bounds)
    return f"{unparse(base, PRECEDENCE['**'])}[{inside.removesuffix(':')}]"
