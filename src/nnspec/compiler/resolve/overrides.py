"""A caller's value for a param, read as the spec would have written it."""

from __future__ import annotations

from numbers import Integral, Real

from nnspec.compiler.language.definitions import Formula
from nnspec.compiler.language.document import Scalar, Sequence
from nnspec.compiler.language.expressions import Apply, Expr, Name
from nnspec.compiler.language.values import formula
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Source, Span, SpecError


def override(name: str, value: object, origin: str = "--set") -> Formula:
    """Text is an expression, as it would be in the spec."""
    written = f"{name}={value}"
    source = Source(origin, written.encode(errors="replace"), distance=0)
    span = Span(source, 1, len(name) + 2, len(written) - len(name) - 1)
    try:
        found = formula(_item(name, value, span, 0))
    except Fault as fault:
        raise SpecError([fault.diagnostic(span)]) from None
    return found._replace(expr=_with_words(found.expr))


def _item(name: str, value: object, span: Span, depth: int) -> Scalar | Sequence:
    if isinstance(value, list | tuple):
        if depth == limits.LIST_DEPTH:
            raise Fault("limit", f"lists may be nested {limits.LIST_DEPTH} deep")
        return Sequence([_item(name, part, span, depth + 1) for part in value], span)
    if isinstance(value, type):  # nn.ReLU means ReLU
        return Scalar(value.__name__, span)
    if isinstance(value, Real) and not isinstance(value, Integral):
        return Scalar(repr(float(value)).replace("inf", ".inf"), span)
    if value is None or isinstance(value, Integral | str):
        return Scalar(str(value), span, quoted=value == "")
    message = f"`{name}` cannot be a {type(value).__name__}"
    raise Fault("bad-value", message, span, "give a number, a word, a bool, None or a list")


def _with_words(expr: Expr) -> Expr:
    """In a spec, `[max, mean]` is a YAML list, each item of which may be a word."""
    if isinstance(expr, Apply) and expr.operator == "list":
        return Apply("list", tuple(map(_with_words, expr.operands)))
    return Name(expr.id, expr.span, lone=True) if isinstance(expr, Name) else expr
