"""Simplifies integer expressions, so that a width reads `4 * part` and not `part + 3 * part`.

An expression becomes a sum of products. A division that does not come out is a factor of its
own. Multiplying it by its divisor cancels it, as in `heads * (width // heads)`, which holds only
if the division is exact: like every derived expression, the result is tried before it is used.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce
from math import gcd
from typing import NamedTuple

from nnspec.compiler.language.expressions import Apply, Const, Expr, apply


class Product(NamedTuple):
    coefficient: int
    factors: Counter[Expr]


# The coefficient of each product, under its factors with their powers.
Sum = dict[frozenset[tuple[Expr, int]], Product]


def collected(expr: Expr) -> Expr:
    return _written(_expanded(expr))


def _sum(*products: Product) -> Sum:
    total: Sum = {}
    for coefficient, factors in products:
        key = frozenset(factors.items())
        earlier = total.get(key, Product(0, factors))
        total[key] = Product(earlier.coefficient + coefficient, earlier.factors)
    return {key: product for key, product in total.items() if product.coefficient}


def _expanded(expr: Expr) -> Sum:
    if isinstance(expr, Const) and type(expr.value) is int:
        return _sum(Product(expr.value, Counter()))
    if not isinstance(expr, Apply) or expr.operator not in ("+", "-", "*", "//"):
        return _factor(expr)
    left, right = (list(_expanded(operand).values()) for operand in expr.operands)
    if expr.operator == "+":
        return _sum(*left, *right)
    if expr.operator == "-":
        return _sum(*left, *(Product(-coefficient, factors) for coefficient, factors in right))
    if expr.operator == "//":
        if len(right) == 1 and right[0].coefficient > 0:
            return _quotient(left, right[0])
        return _factor(apply("//", *map(collected, expr.operands)))
    if len(left) > 1 and len(right) > 1:  # multiplied out, it would be longer
        return _factor(apply("*", *map(collected, expr.operands)))
    products = (
        Product(a.coefficient * b.coefficient, a.factors + b.factors) for a in left for b in right
    )
    return _sum(*(part for product in products for part in _cancelled(product).values()))


def _factor(expr: Expr) -> Sum:
    return _sum(Product(1, Counter([expr])))


def _divides(divisor: Product, product: Product) -> bool:
    return product.coefficient % divisor.coefficient == 0 and divisor.factors <= product.factors


def _divided(product: Product, divisor: Product) -> Product:
    return Product(product.coefficient // divisor.coefficient, product.factors - divisor.factors)


def _quotient(dividend: list[Product], divisor: Product) -> Sum:
    whole = [_divided(product, divisor) for product in dividend if _divides(divisor, product)]
    rest = [product for product in dividend if not _divides(divisor, product)]
    if not divisor.factors and not any(product.factors for product in rest):
        return _sum(*whole, *(_divided(product, divisor) for product in rest))
    if not rest:
        return _sum(*whole)
    if len(rest) == 1 and rest[0].coefficient == 1 and (inner := _division(rest[0].factors)):
        above, below = inner  # a // b // c is a // (b * c)
        both = Product(below.coefficient * divisor.coefficient, below.factors + divisor.factors)
        return _sum(*whole, *_quotient(above, both).values())
    common = Product(
        gcd(divisor.coefficient, *(product.coefficient for product in rest)),
        reduce(Counter.__and__, (product.factors for product in rest), divisor.factors),
    )
    top, bottom = _sum(*(_divided(x, common) for x in rest)), _sum(_divided(divisor, common))
    return _sum(*whole, *_factor(apply("//", _written(top), _written(bottom))).values())


def _division(factors: Counter[Expr]) -> tuple[list[Product], Product] | None:
    """The dividend and the divisor, if the factors are one division by a product."""
    factor = next(iter(factors), None)
    if factors.total() != 1 or not isinstance(factor, Apply) or factor.operator != "//":
        return None
    above, below = (list(_expanded(operand).values()) for operand in factor.operands)
    return (above, below[0]) if len(below) == 1 and below[0].coefficient > 0 else None


def _cancelled(product: Product) -> Sum:
    for factor in product.factors:
        rest = Product(product.coefficient, product.factors - Counter([factor]))
        division = _division(Counter([factor]))
        # A division by a number often rounds, as in `2 * (side // 2)`.
        if division and division[1].factors and _divides(division[1], rest):
            dividend, times = _sum(*division[0]), _sum(_divided(rest, division[1]))
            return _expanded(apply("*", _written(times), _written(dividend)))
    return _sum(product)


def _written(total: Sum) -> Expr:
    """Positive terms come first, and a constant last."""
    terms = sorted(total.values(), key=lambda term: (term.coefficient < 0, not term.factors))
    if not terms:
        return Const(0)
    expr = _multiplied(terms[0])
    for coefficient, factors in terms[1:]:
        sign = "+" if coefficient > 0 else "-"
        expr = apply(sign, expr, _multiplied(Product(abs(coefficient), factors)))
    return expr


def _multiplied(product: Product) -> Expr:
    factors = list(product.factors.elements())
    if product.coefficient != 1 or not factors:
        factors.insert(0, Const(product.coefficient))
    return reduce(lambda left, right: apply("*", left, right), factors)
