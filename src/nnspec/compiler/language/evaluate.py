"""Evaluates expressions, with Python's meaning and within the stated limits.

Lists are tuples. Evaluation also records which input axes a result depends on.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from nnspec.compiler.language.expressions import Apply, Const, Expr, Name, Read, names_in
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Span, suggest
from nnspec.core.tensors import Axis, axes_of, varying

BATCH = object()  # stands first in every `.shape`, and may be stepped over but not used
PLAIN = (int, float, bool)


class Word(str):
    """A name that is no param: an op, a block, a choice such as `nearest`, or a misspelling."""

    span: Span
    hint: Callable[[], str | None]  # what it was probably meant as, if anything


def _is_slip(value: object) -> bool:
    """Whether it is a word such as `flase`, which Python would happily test, index or measure."""
    return isinstance(value, Word) and value[0].islower() and value.hint() is not None


def show(value: object) -> str:
    """A value as a spec would write it."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, float):
        mantissa, _, exponent = f"{value:.6g}".partition("e")
        return f"{mantissa}e{int(exponent)}" if exponent else mantissa
    return str(value)


def describe(value: object) -> str:
    if isinstance(value, str):
        return f"the word `{value[:60]}`"
    text = repr(value) if isinstance(value, float) else show(value)
    return f"`{text[:80]}`"


def misspelling(*values: object) -> str | None:
    """A hint if one of `values` is a word that was probably meant as a param."""
    for value in values:
        if isinstance(value, Word) and (hint := value.hint()):
            return hint
        if isinstance(value, tuple) and (hint := misspelling(*value)):
            return hint
    return None


class Evaluator:
    """Subclasses say what names and tensors mean."""

    def __init__(self) -> None:
        self.touched: list[frozenset[Axis]] = []

    def lookup(self, name: Name) -> Any:
        raise NotImplementedError

    def read(self, read: Read) -> Any:
        raise NotImplementedError

    def spend(self, steps: int) -> None:
        """Told of all work, so that a subclass can bound it."""

    def evaluate(self, expr: Expr) -> Any:
        value = self._visit(expr)
        if type(value) in PLAIN:  # most values are, and need none of the rest
            self.spend(1)
            return value
        self.spend(1 + _bulk(value))
        if value is BATCH or (type(value) is tuple and BATCH in value):
            hint = "axis 0 is the batch; `x.shape[1:]` is the shape as written"
            raise Fault("batch-axis", "the batch size cannot be read", hint=hint)
        if axes := axes_of(value):
            self.touched.append(axes)
        return value

    def text(self, parts: Iterable[str | Expr]) -> str:
        return "".join(p if isinstance(p, str) else show(self.evaluate(p)) for p in parts)

    def _visit(self, expr: Expr) -> Any:
        if isinstance(expr, Const):
            return expr.value
        if isinstance(expr, Name):
            return self.lookup(expr)
        if isinstance(expr, Read):
            return self.read(expr)
        symbol, operands = expr.operator, expr.operands
        mark = len(self.touched)
        if symbol in ("if", "and", "or"):
            test = self.evaluate(operands[0])
            if _is_slip(test):
                raise _wrong_operands(expr, (test,))
            deciding = frozenset().union(*self.touched[mark:])
            if symbol == "if":
                return varying(self.evaluate(operands[1 if test else 2]), deciding)
            done = bool(test) == (symbol == "or")
            return varying(test if done else self.evaluate(operands[1]), deciding)
        # Picking from a shape uses only the axes that are picked.
        picks = symbol in ("index", "slice", "len")
        first = [self._visit(operands[0])] if picks and operands else []
        values = (*first, *map(self.evaluate, operands[len(first) :]))
        value = _compute(expr, values)
        # The items of a list that is only put together remember their own axes.
        assembled = isinstance(value, tuple) and symbol in ("list", "+")
        if len(self.touched) > mark and not assembled:
            return varying(value, frozenset().union(*self.touched[mark:]))
        return value


class Bindings(Evaluator):
    """Evaluates with plain names and no tensors."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__()
        self.values = values

    def lookup(self, name: Name) -> Any:
        if name.id not in self.values:
            hint = suggest(name.id, self.values, "")
            raise Fault("unknown-name", f"unknown name `{name.id}`", name.span, hint)
        return self.values[name.id]

    def read(self, read: Read) -> Any:
        raise Fault("unknown-name", "no tensor can be read here", read.reference.span)


def _bulk(value: object) -> int:
    """The steps that it takes to pass a list or a long word around."""
    if isinstance(value, tuple):
        return len(value) + sum(_bulk(item) for item in value if isinstance(item, tuple | str))
    return len(value) // 32 if isinstance(value, str) else 0


def _too_large() -> Fault:
    return Fault("limit", "the result does not fit in 64 bits")


def _too_long() -> Fault:
    return Fault("limit", f"a list or word may hold {limits.LIST_ITEMS:,} items")


def _multiply(left: Any, right: Any) -> Any:
    for many, times in ((left, right), (right, left)):
        if _is_slip(many):
            raise TypeError
        if isinstance(many, tuple | str) and len(many) * operator.index(times) > limits.LIST_ITEMS:
            raise _too_long()
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 64:
        raise _too_large()
    result = base**exponent
    if isinstance(result, complex):
        raise ValueError
    return result


def _modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str):  # Python would format it
        raise TypeError
    return left % right


def _round(value: Any, digits: Any = None) -> Any:
    if digits is not None and abs(digits) > 300:
        raise ValueError
    return round(value, digits)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": _multiply,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": _modulo,
    "**": _power,
    "neg": operator.neg,
    "not": operator.not_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
    "not in": lambda item, items: item not in items,
    "list": lambda *items: items,
    "index": operator.getitem,
    "slice": lambda items, *bounds: items[slice(*bounds)],
    "min": min,
    "max": max,
    "abs": abs,
    "round": _round,
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": math.sqrt,
    "log": math.log,
    "len": len,
    "sum": sum,
    "upper": str.upper,
}


def _compute(expr: Apply, values: tuple[Any, ...]) -> Any:
    symbol = expr.operator
    try:
        if symbol in ("not", "index", "slice", "len") and values and _is_slip(values[0]):
            raise TypeError
        value = OPERATIONS[symbol](*values)
    except TypeError:
        raise _wrong_operands(expr, values) from None
    except ZeroDivisionError:
        divisor = expr.operands[-1]
        names, exact = names_in(divisor), isinstance(divisor, Name)
        raise Fault("bad-value", "division by zero", names=names, exact=exact) from None
    except IndexError:
        items = _listed(values[:1])
        message = f"index {values[1]} is out of range for {items}, which has {len(values[0])}"
        raise Fault("bad-value", message, names=names_in(expr)) from None
    except OverflowError:
        raise _too_large() from None
    except ValueError:
        message = f"`{symbol}` is not defined for {_listed(values)}"
        raise Fault("bad-value", message, names=names_in(expr)) from None
    if isinstance(value, int) and abs(value) > limits.INTEGER:
        raise _too_large()
    if isinstance(value, float) and math.isnan(value):
        raise Fault("bad-value", f"`{symbol}` is not defined for {_listed(values)}")
    if isinstance(value, str) and len(value) > limits.LIST_ITEMS:
        raise _too_long()
    if isinstance(value, tuple):
        _check_list(value)
    return value


def _check_list(value: tuple[Any, ...]) -> None:
    level, total = [value], 0
    for _ in range(limits.LIST_DEPTH):
        total += sum(map(len, level))
        if total > limits.LIST_ITEMS:
            raise _too_long()
        level = [item for items in level for item in items if isinstance(item, tuple)]
        if not level:
            return
    raise Fault("limit", f"lists may be nested {limits.LIST_DEPTH} deep")


def _listed(values: tuple[Any, ...]) -> str:
    shown = [
        tuple("batch" if v is BATCH else v for v in x) if type(x) is tuple else x for x in values
    ]
    return " and ".join(describe(value) for value in shown[:4] if value is not BATCH) or "nothing"


def _wrong_operands(expr: Apply, values: tuple[Any, ...]) -> Fault:
    names = {"neg": "`-`", "index": "indexing", "slice": "slicing", "if": "the test of an `if`"}
    name = names.get(expr.operator)
    pairs = zip(expr.operands, values, strict=False)
    odd = [
        part.id for part, v in pairs if isinstance(part, Name) and not isinstance(v, int | float)
    ]
    message = f"{name or f'`{expr.operator}`'} cannot take {_listed(values)}"
    hint = misspelling(*values)
    return Fault("bad-value", message, hint=hint, names=odd, exact=hint is not None)
