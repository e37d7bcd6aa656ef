"""Finds the variant and settings that a refused checkpoint would fit.

Guesses come from the sizes that differ. Only one that has been resolved, and that the whole
checkpoint then fits, is offered.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

from nnspec.compiler.diagnostics import NnspecError
from nnspec.compiler.graph import Model
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.expressions import Const, names_in
from nnspec.compiler.renaming import arrange
from nnspec.compiler.resolve import override, resolve
from nnspec.compiler.runtime.matching import Match, match
from nnspec.compiler.tensors import without_ones

Settings = dict[str, int]
_ROUNDS = 5  # each settles one param, or both sides of the image
_GUESSES = 24  # in a round
_EXTRA_TOKENS = 8  # that a table of positions may hold beside its grid


class Trial(NamedTuple):
    model: Model
    settings: Settings
    match: Match


def advice(model: Model, refused: Match) -> str:
    def attempt(variant: str, settings: Settings) -> list[Trial]:
        overrides = {name: override(name, value) for name, value in settings.items()}
        try:
            other = resolve(model.spec, variant, model.overrides | overrides)
            shapes = {key: weight.shape for key, weight in other.weights().items()}
            arrangement = arrange(other, refused.arrangement.name, shapes)
        except NnspecError:
            return []
        return [Trial(other, settings, match(arrangement, refused.state))]

    def faults(trial: Trial) -> int:
        return trial.match.faults

    trials = [Trial(model, {}, refused)]
    for variant in model.spec.variants:
        if variant != model.variant and faults(trials[-1]):
            trials += attempt(variant, {})
    best = min(trials, key=faults)
    for _ in range(_ROUNDS):
        trials = [best]
        for guess in _guesses(best)[:_GUESSES]:
            if faults(trials[-1]):
                trials += attempt(best.model.variant, best.settings | guess)
        previous, best = best, min(trials, key=faults)
        if best is previous:
            break
    if faults(best):
        return f"no variant or setting of `{model.spec.name}` was found that fits it"
    words = [f"{model.spec.name}:{best.model.variant}"] * (best.model.variant != model.variant)
    words += [f"--set {name}={show(value)}" for name, value in best.settings.items()]
    return f"it would fit with `{' '.join(words)}`"


def _guesses(trial: Trial) -> list[Settings]:
    model, found = trial.model, trial.match
    free = {
        name: value
        for name, value in model.params.items()
        if isinstance(value, int) and isinstance(model.formulas[name].expr, Const)
    }
    sides = [a.name for axes in model.axes.values() for a in axes[-2:] if len(axes) > 2]
    sides = [name for name in sides if name in free]
    numbers = {n: int(v) for n, v in free.items() if not isinstance(v, bool) and n not in sides}
    changes = list(dict.fromkeys(_changed_sizes(found)))
    flags: list[Settings] = [
        {name: not value} for name, value in free.items() if isinstance(value, bool)
    ]
    guesses: list[Settings] = [*flags] if found.contrary else []
    # The likeliest first: a size that is the param, or the param and one more.
    for wanted, size in changes:
        guesses += [{n: v + size - wanted} for n, v in numbers.items() if 0 <= wanted - v <= 1]
    for wanted, size in changes:
        for old, new in _grids(wanted, size):
            guesses.append({name: int(free[name]) * new // old for name in sides})
    guesses += flags
    for wanted, size in changes:
        guesses += [
            {name: value * size // wanted}
            for name, value in numbers.items()
            if value and wanted % value == 0 and value * size % wanted == 0
        ]
    # Last, a param that follows others by default, and that the checkpoint sets apart.
    derived = [n for n, v in model.params.items() if isinstance(v, int) and n not in free]
    for guess in list(guesses):
        followers = [n for n in derived if guess.keys() & names_in(model.formulas[n].expr)]
        guesses.append(guess | {name: int(model.params[name]) for name in followers})
    guesses += [{name: size} for _, size in changes for name in derived]
    distinct = {tuple(guess.items()): guess for guess in guesses}
    return [guess for guess in distinct.values() if guess]


def _changed_sizes(found: Match) -> Iterator[tuple[int, int]]:
    """Each size or number of copies in the model that the checkpoint has otherwise."""
    ours, theirs = _copies(list(found.arrangement.tensors)), _copies(list(found.state))
    yield from ((n, theirs[path]) for path, n in ours.items() if theirs.get(path, n) != n)
    for _, shape, wanted in found.misfits:
        if len(shape) != len(wanted):
            shape, wanted = without_ones(shape), without_ones(wanted)
        yield from ((old, new) for old, new in zip(wanted, shape, strict=False) if old != new)


def _copies(keys: list[str]) -> dict[str, int]:
    """The length of each numbered list of layers."""
    lengths: dict[str, int] = {}
    for key in keys:
        segments = key.split(".")
        for index, segment in enumerate(segments):
            if segment.isdecimal():
                path = ".".join(segments[:index])
                lengths[path] = max(lengths.get(path, 0), int(segment) + 1)
    return lengths


def _grids(wanted: int, found: int) -> Iterator[tuple[int, int]]:
    """The sides of the square grids that two tables of positions might cover."""
    for extra in range(min(_EXTRA_TOKENS + 1, wanted, found)):
        old, new = isqrt(wanted - extra), isqrt(found - extra)
        if (old**2 + extra, new**2 + extra) == (wanted, found):
            yield old, new
