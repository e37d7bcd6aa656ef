import random

import pytest

from nnspec.compiler.codegen.polynomials import collected
from nnspec.compiler.language.evaluate import Bindings
from nnspec.compiler.language.expressions import Const, Name, apply, unparse
from nnspec.compiler.resolve import override


@pytest.mark.parametrize(
    ("written", "simple"),
    [
        ("part + part + 2 * part", "4 * part"),
        ("3 * c // d // 3 * d", "c"),
        ("h * (k * w // k)", "h * w"),
        ("((h - p) // p + 1) // 2 // 2", "h // (4 * p)"),
        ("2 * (h // 2)", "2 * (h // 2)"),
        ("(2 * h + 5) // 2", "h + 2"),
    ],
)
def test_exact_divisions_cancel_and_rounding_ones_stay(written, simple):
    assert unparse(collected(override("p", written, "test").expr)) == simple


def random_expression(rng, depth):
    if not depth:
        return rng.choice([Name("a"), Name("b"), Const(rng.randint(1, 6))])
    symbol, left = rng.choice(["+", "-", "*", "//"]), random_expression(rng, depth - 1)
    right = Const(rng.randint(1, 6)) if symbol == "//" else random_expression(rng, depth - 1)
    return apply(symbol, left, right)


def test_an_expression_that_divides_only_by_numbers_keeps_its_value():
    rng = random.Random(0)
    for _ in range(500):
        expr = random_expression(rng, rng.randint(1, 4))
        values = Bindings({"a": rng.randint(1, 40), "b": rng.randint(1, 40)})
        assert values.evaluate(collected(expr)) == values.evaluate(expr), unparse(expr)
