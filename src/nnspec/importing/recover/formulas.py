"""Finds the simplest formula of some arguments that gives a number in every setting."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, permutations, product
from math import ceil, floor, isclose, prod
from typing import Any, NamedTuple

from nnspec.compiler.language.expressions import literal

Settings = Sequence[Mapping[str, Any]]
FACTORS = (*map(Fraction, (1, 2, -1, 3, 4)), Fraction(1, 2))
POWERS = {"{} ** -0.5": -2, "sqrt({})": 2, "1 / {}": -1, "{}": 1}  # that make a float whole
LARGEST_DIVISOR = 64
MOST_NAMES = 5
ROUNDING = 1e-6  # a rate may have been through float32


class Term(NamedTuple):
    text: str
    names: frozenset[str]
    values: tuple[Fraction, ...]


def fit(values: Sequence[Any], settings: Settings, names: Sequence[str]) -> str | None:
    """`names` are the arguments that the values are known to follow. It uses them all."""
    if not 0 < len(names) <= MOST_NAMES:
        return None
    if all(type(value) is bool for value in values):
        return next(_comparisons(values, settings, names), None)
    if not all(type(value) in (int, float) for value in values):
        return None
    if all(value < 0 for value in values):
        text = fit([-value for value in values], settings, names)
        return text and f"-({text})"
    terms = list(_terms(settings, names))
    if any(type(value) is float for value in values):
        return next(_fractions(values, terms, frozenset(names)), None)
    if any(type(setting[name]) is float for setting in settings for name in names):
        return next(_rounded(values, terms, frozenset(names)), None)
    return next(_whole(values, terms, frozenset(names)), None)


def _comparisons(values: Sequence[bool], settings: Settings, names: Sequence[str]) -> Iterator[str]:
    for name, bound in product(names, (0, 1)):
        if [x[name] > bound for x in settings] == list(values):
            yield f"{name} > {bound}"
    for a, b in product(names, settings[0]):
        for sign, equal in (("==", True), ("!=", False)):
            if [(x[a] == x[b]) == equal for x in settings] == list(values):
                yield f"{a} {sign} {b}"


def _terms(settings: Settings, names: Sequence[str]) -> Iterator[Term]:
    """Arguments, their quotients, and products of those. The simplest come first."""
    atoms = [
        Term(name, frozenset([name]), tuple(Fraction(str(x[name])) for x in settings))
        for name in names
    ]
    quotients = [
        Term(f"{a.text} // {b.text}", a.names | b.names, tuple(map(_quotient, a.values, b.values)))
        for a, b in permutations(atoms, 2)
        if all(x >= y > 0 for x, y in zip(a.values, b.values, strict=True))
    ]
    yield from (*atoms, *quotients)
    bracketed = [term._replace(text=f"({term.text})") for term in quotients]
    for factors in (
        *combinations_with_replacement(atoms, 2),
        *product(atoms, bracketed),
        *((term, term) for term in bracketed),
        *combinations_with_replacement(atoms, 3),
    ):
        text = " * ".join(term.text for term in factors)
        if len(factors) == 2 and factors[0] == factors[1]:
            text = f"{factors[0].text} ** 2"
        values = tuple(map(prod, zip(*(term.values for term in factors), strict=True)))
        yield Term(text, frozenset().union(*(term.names for term in factors)), values)  # type: ignore[arg-type]


def _quotient(a: Fraction, b: Fraction) -> Fraction:
    return Fraction(a // b)


def _whole(values: Sequence[int], terms: list[Term], names: frozenset[str]) -> Iterator[str]:
    wanted = tuple(map(Fraction, values))
    single = [term for term in terms if term.names == names]
    for term in single:
        if factor := _ratio(wanted, term.values):
            yield _scaled(factor, term)
    for term in single:
        for factor in (*FACTORS, _slope(wanted, term.values)):
            offsets = set(_less(wanted, factor, term))
            if factor and len(offsets) == 1 and (offset := offsets.pop()).denominator == 1:
                yield _sum([(factor, term)], int(offset))
        parts = term.values[0] // (wanted[0] or 1)
        if parts > 1 and tuple(x // parts for x in term.values) == wanted:
            yield f"{term.text} // {parts}"
    for first, second in permutations(terms, 2):
        for factor in FACTORS if first.names | second.names == names else ():
            rest = _less(wanted, factor, first)
            other = _ratio(rest, second.values)
            if other in FACTORS or (
                other and other.denominator == factor == 1 and second.names < first.names
            ):
                yield _sum([(factor, first), (other, second)])
            elif len(offsets := set(_less(rest, Fraction(1), second))) == 1 and factor == 1:
                yield _sum([(factor, first), (factor, second)], int(offsets.pop()))
    yield from _linear(wanted, terms[: len(names)])
    simple = [term for term in terms if len(term.names) <= 2 or "//" in term.text][:40]
    for first, second, third in combinations(simple, 3):
        if first.names | second.names | third.names == names:
            for a, b in product(FACTORS[:2], repeat=2):
                rest = _less(_less(wanted, a, first), b, second)
                if (c := _ratio(rest, third.values)) in FACTORS[:2]:
                    yield _sum([(a, first), (b, second), (c, third)])


def _linear(wanted: Sequence[Fraction], atoms: list[Term]) -> Iterator[str]:
    """Each slope is read from a setting in which only that argument differs from the first."""
    parts, rest = [], tuple(wanted)
    for atom in atoms:
        others = [x for x in atoms if x is not atom]
        moved = (n for n, value in enumerate(atom.values) if value != atom.values[0])
        alone = next((n for n in moved if all(x.values[n] == x.values[0] for x in others)), None)
        if alone is None:
            return
        parts.append(((wanted[alone] - wanted[0]) / (atom.values[alone] - atom.values[0]), atom))
        rest = _less(rest, *parts[-1])
    if len(set(rest)) == 1 and all(x.denominator == 1 for x in (rest[0], *dict(parts))):
        yield _sum(parts, int(rest[0]))


def _less(values: Sequence[Fraction], factor: Fraction, term: Term) -> tuple[Fraction, ...]:
    return tuple(x - factor * y for x, y in zip(values, term.values, strict=True))


def _ratio(values: Sequence[Fraction], bases: Sequence[Fraction]) -> Any:
    """The one plain factor that turns each base into its value, or `None`."""
    if not bases[0]:
        return None
    ratio = values[0] / bases[0]
    exact = all(x == ratio * y for x, y in zip(values, bases, strict=True))
    return ratio if exact and ratio.denominator <= LARGEST_DIVISOR else None


def _slope(values: Sequence[Fraction], bases: Sequence[Fraction]) -> Fraction:
    """Any two points lie on a line, so it takes three. It is 0 unless it is a whole number."""
    points = dict(zip(bases, values, strict=True))
    if len(points) < 3:
        return Fraction(0)
    (a, first), (b, second), *_ = points.items()
    slope = (second - first) / (b - a)
    return slope if slope.denominator == 1 else Fraction(0)


def _scaled(factor: Fraction, term: Term, over: str = "//") -> str:
    text = term.text
    if factor.numerator != 1:
        is_quotient = "//" in text and "(" not in text
        text = f"{factor.numerator} * ({text})" if is_quotient else f"{factor.numerator} * {text}"
    return text if factor.denominator == 1 else f"{text} {over} {factor.denominator}"


def _sum(parts: list[tuple[Fraction, Term]], offset: int = 0) -> str:
    texts = [(factor > 0, _scaled(abs(factor), term)) for factor, term in parts]
    texts += [(offset > 0, str(abs(offset)))] if offset else []
    (positive, text), *rest = sorted(texts, key=lambda part: not part[0])
    text = text if positive else f"-({text})"
    return text + "".join(f" {'+' if plus else '-'} {other}" for plus, other in rest)


def _rounded(values: Sequence[int], terms: list[Term], names: frozenset[str]) -> Iterator[str]:
    """A width from a multiplier, rounded in one of the usual ways."""
    ways: dict[str, Callable[[Fraction], int]] = {
        "floor({0})": floor,
        "round({0})": round,
        "ceil({0})": ceil,
        "8 * ceil({0} / 8)": lambda x: 8 * ceil(x / 8),
        "8 * max(floor({0} / 8 + 0.5), ceil(0.9 * {0} / 8))": lambda x: (
            8 * max(floor(x / 8 + Fraction(1, 2)), ceil(x * 9 / 80))
        ),
    }
    for term in (x for x in terms if x.names == names and all(x.values)):
        ratios = [value / base for value, base in zip(values, term.values, strict=True)]
        guesses = {
            *(Fraction(round(x)) for x in ratios),
            *(x for x in ratios if x.denominator <= 4),
        }
        for (template, way), factor in product(ways.items(), sorted(guesses - {Fraction(0)})):
            if [way(factor * x) for x in term.values] == list(values):
                yield template.format(_scaled(factor, term, over="/"))


def _fractions(values: Sequence[float], terms: list[Term], names: frozenset[str]) -> Iterator[str]:
    def gives(found: Sequence[Any]) -> bool:
        return all(isclose(x, y, rel_tol=ROUNDING) for x, y in zip(found, values, strict=True))

    single = [term for term in terms if term.names == names]
    for term in single:
        if gives(term.values):
            yield term.text
        if gives([-x for x in term.values]):
            yield f"-{term.text}"
        if gives([1 - x for x in term.values]):
            yield f"1 - {term.text}"
    for template, power in POWERS.items() if all(values) else ():
        wholes = [round(x**power) for x in values]
        if all(wholes) and gives([x ** (1 / power) for x in wholes]):
            for text in _whole(wholes, terms, names):
                bare = text.isidentifier() or "(" in template or power == 1
                yield template.format(text if bare else f"({text})")
    total = [
        float(sum(x)) for x in zip(*(term.values for term in terms[: len(names)]), strict=True)
    ]
    yield from _over_a_root(values, total, " + ".join(term.text for term in terms[: len(names)]))
    for term in (x for x in single if x.values[0]):
        factor = float(f"{values[0] / term.values[0]:.12g}")
        if gives([factor * x for x in term.values]):
            yield (
                f"{literal(factor)} * ({term.text})"
                if "//" in term.text
                else f"{literal(factor)} * {term.text}"
            )


def _over_a_root(values: Sequence[float], bases: Sequence[float], text: str) -> Iterator[str]:
    """`factor * (base + offset) ** -0.5`, as the scale of an attention with a gain is."""
    points = {base: value**-2 for base, value in zip(bases, values, strict=True) if value > 0}
    (a, first), (b, second), *_ = [*points.items(), (0, 0), (0, 0)]
    if len(points) > 1 and (slope := (second - first) / (b - a)) > 0:
        offset = round(first / slope - a)
        factor = values[0] * max(bases[0] + offset, 0) ** 0.5
        if all(
            isclose(factor**2, v * v * (x + offset)) for v, x in zip(values, bases, strict=True)
        ):
            yield f"{literal(factor)} * ({text}{f' + {offset}' if offset else ''}) ** -0.5"
