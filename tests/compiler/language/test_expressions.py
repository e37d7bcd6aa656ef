"""Expressions mean what they mean in Python, which is the oracle here."""

import math
import random
import warnings

import pytest

from nnspec.compiler.language.document import Scalar
from nnspec.compiler.language.evaluate import Bindings
from nnspec.compiler.language.parser import parse_expression
from nnspec.core.diagnostics import Fault, Source, Span

NAMES = {"a": 7, "b": -3, "zero": 0, "f": 2.5, "w": (4, 8, 16), "s": "ab", "t": True}
ATOMS = [*NAMES, *"aabw0123", "1.5", "2e-1", ".5", "1_0", "True", "False", "None", "'ab'"]
INFIX = "+ + - - * * / // % ** < <= > >= == != and or in".split() + ["not in"]  # noqa: SIM905, RUF005
FUNCTIONS = {f.__name__: f for f in (min, max, abs, round, len, sum, str.upper)}
FUNCTIONS |= {f.__name__: f for f in (math.floor, math.ceil, math.sqrt, math.log)}


def ours(text):
    return Bindings(NAMES).evaluate(parse_expression(Scalar(text, Span(Source("test", b"")))))


def random_expression(rng, depth):
    """Mostly without brackets, so that precedence decides the meaning."""

    def part():
        return random_expression(rng, depth - 1)

    def bound():
        return rng.choice(["", "1", "-1", "2", "b"])

    if depth == 0 or rng.random() < 0.15:
        return rng.choice(ATOMS)
    forms = [
        *[lambda: f"{part()} {rng.choice(INFIX)} {part()}"] * 8,
        lambda: f"{rng.choice(['-', '+', 'not '])}{part()}",
        lambda: f"({part()})",
        lambda: f"{part()} if {part()} else {part()}",
        lambda: f"[{part()}, {part()}][{part()}]",
        lambda: f"{rng.choice('ws')}[{bound()}:{bound()}:{bound()}]",
        lambda: f"{rng.choice([*FUNCTIONS])}({part()})",
        lambda: f"{rng.choice(['min', 'max', 'round', 'log'])}({part()}, {part()})",
    ]
    return rng.choice(forms)()


def test_random_expressions_agree_with_python(count=6000):
    rng, agreed = random.Random(0), 0
    for _ in range(count):
        text = random_expression(rng, 3)
        try:
            value = ours(text)
        except Fault as fault:
            if fault.code == "limit":  # Python may never finish
                continue
            value = Fault
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = eval(text, FUNCTIONS | NAMES)
        except (SyntaxError, TypeError, ValueError, ArithmeticError, IndexError):
            expected = Fault
        # Complex numbers and `%` on a word are left out of the language on purpose.
        if value is Fault and expected is not Fault:
            assert "**" in text or "%" in text, text
            assert "is not defined" in refusal(text) or "`%` cannot" in refusal(text), text
        else:
            assert repr(value) == repr(expected), text
            agreed += value is not Fault
    assert agreed > count / 3


def refusal(text):
    with pytest.raises(Fault) as caught:
        ours(text)
    return caught.value.message


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[true, false, none]", (True, False, None)),
        ("(1, 2) + [3]", (1, 2, 3)),
        ("[0] * 2", (0, 0)),
        ("sum([1, 2,])", 3),
        ("zero and 1 // zero", 0),
        ("0" * 40 + "1 + 1", 2),
    ],
)
def test_what_python_spells_otherwise(text, value):
    assert ours(text) == value


@pytest.mark.parametrize(
    "text",
    ["a.__class__", "lambda: 1", "[n for n in w]", "open('f')", "s.upper()", "'%9d' % 1", "a; b"],
)
def test_the_rest_of_python_is_refused(text):
    assert refusal(text)
