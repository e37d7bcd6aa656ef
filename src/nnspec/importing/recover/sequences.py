"""Writes an argument that differs between the copies of a node, as a formula of `i` if it can."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from math import isclose
from typing import Any, Protocol, TypeVar

from nnspec.compiler.language.expressions import literal
from nnspec.importing.recover.steps import Formula

ANY = object()  # for a copy that ignores the argument
Call = TypeVar("Call", bound=Hashable)
Runs = Mapping[Call, list[Any]]  # each copy's value, in each call of the block that has the node


class Writer(Protocol):
    """Gives a value, a formula or a param for something that may differ between those calls."""

    def __call__(self, column: dict[Any, Any], prefix: str = "", argument: str = ...) -> Any: ...


def per_copy(given: Runs[Call], written: Writer) -> Any:
    runs = {call: _filled(run) for call, run in given.items()}

    def copy(index: int, prefix: str = "") -> Any:
        column = {call: run[index] for call, run in runs.items() if len(run) > index}
        return written(column, prefix)

    if all(len(set(run)) == 1 for run in runs.values()):
        return copy(0)
    if all(len(set(run[1:])) <= 1 for run in runs.values()):
        return _choice(copy(0, "first_"), "i == 0", "i > 0", copy(1))
    if all(run[2:] == run[:-2] for run in runs.values()):
        return _choice(copy(1), "i % 2 == 1", "i % 2 == 0", copy(0, "even_"))
    if all(run == list(range(len(run))) and type(run[-1]) is int for run in runs.values()):
        return Formula("i")
    return _two_kinds(runs, written) or _ramp(given, written) or _listed(runs, written)


def _filled(run: list[Any]) -> list[Any]:
    last = [value for value in run if value is not ANY][-1]
    return [last if value is ANY else value for value in run]


def _choice(chosen: Any, test: str, opposite: str, otherwise: Any) -> Formula:
    yes, no = expression(chosen), expression(otherwise)
    if (yes, no) == ("false", "true"):
        return Formula(opposite)
    if no == "false":
        return Formula(test if yes == "true" else f"{yes} and {test}")
    return Formula(f"{yes} if {test} else {no}")


def _two_kinds(runs: Runs[Call], written: Writer) -> Formula | None:
    """The first few copies differ from the rest, or every so many does."""
    if any(len(set(run)) != 2 for run in runs.values()):
        return None
    odd = {call: [n for n, x in enumerate(run) if x != run[0]] for call, run in runs.items()}
    starts = {call: places[0] for call, places in odd.items()}

    def values() -> tuple[Any, Any]:
        usual = written({call: run[0] for call, run in runs.items()}, "first_")
        return usual, written({call: run[starts[call]] for call, run in runs.items()})

    if all(odd[call] == list(range(starts[call], len(run))) for call, run in runs.items()):
        (usual, other), count = values(), expression(written(starts, argument="first_count"))
        return _choice(usual, f"i < {count}", f"i >= {count}", other)
    periods = {call: start + 1 for call, start in starts.items()}
    if all(odd[x] == list(range(starts[x], len(run), periods[x])) for x, run in runs.items()):
        (usual, other), period = values(), _term(written(periods, argument="period"))
        return _choice(other, f"(i + 1) % {period} == 0", f"(i + 1) % {period} > 0", usual)
    return None


def _ramp(runs: Runs[Call], written: Writer) -> Formula | None:
    """Rates that rise evenly from nothing, as those of stochastic depth do."""
    for run in runs.values():
        rates = [(n, x) for n, x in enumerate(run) if x is not ANY]
        if run[-1] is ANY or len(run) < 2 or not all(type(x) is float for _, x in rates):
            return None
        if not all(isclose(x, run[-1] * n / (len(run) - 1), rel_tol=1e-5) for n, x in rates):
            return None
    last = written({call: run[-1] for call, run in runs.items()}, "last_")
    steps = written({call: len(run) - 1 for call, run in runs.items()}, argument="steps")
    steps = steps if isinstance(steps, int) else Formula(f"max({steps.text}, 1)")
    return Formula(f"{_term(last)} * i / {expression(steps)}")


def _listed(runs: Runs[Call], written: Writer) -> Formula:
    lists = {call: tuple(run) for call, run in runs.items()}
    return Formula(f"{expression(written(lists))}[i]")


def expression(value: Any) -> str:
    """As `literal`, for a value that may hold formulas."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(expression, value))}]"
    if isinstance(value, Formula):
        return f"({value.text})" if " if " in value.text else value.text
    return literal(value)


def _term(value: Any) -> str:
    text = expression(value)
    return f"({text})" if " " in text else text
