"""Finds the variant and settings that a refused checkpoint would fit.

Guesses come from the sizes and the config values that differ. Only one that has been resolved,
and that the whole checkpoint then fits, is offered.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from math import isqrt
from typing import Any, NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.expressions import Const, Name, names_in
from nnspec.compiler.resolve import override, resolve
from nnspec.compiler.resolve.renaming import arrange
from nnspec.core.diagnostics import NnspecError
from nnspec.core.tensors import without_ones
from nnspec.core.walks import reachable
from nnspec.pytorch.weights.configs import Contradiction, exactly
from nnspec.pytorch.weights.matching import Match, match

Settings = dict[str, Any]
_ROUNDS = 8  # each settles one param, or both sides of the image
_GUESSES = 24  # in a round
_EXTRA_TOKENS = 8  # that a table of positions may hold beside its grid


class Trial(NamedTuple):
    model: Model
    settings: Settings
    match: Match


def advice(model: Model, refused: Match, strict: bool) -> str:
    def attempt(variant: str, settings: Settings) -> list[Trial]:
        try:
            # From the text that will be offered, so that it is the text that has been tried.
            overrides = {name: override(name, exactly(value)) for name, value in settings.items()}
            other = resolve(model.spec, variant, model.overrides | overrides)
            shapes = {key: weight.shape for key, weight in other.weights().items()}
            arrangement = arrange(other, refused.arrangement.name, shapes)
        except NnspecError:
            return []
        return [Trial(other, settings, match(arrangement, refused.state, refused.config))]

    def faults(trial: Trial) -> int:
        found = trial.match
        if strict or not refused.contradictions:
            return found.faults
        # A transfer differs in shapes on purpose, but a cure must not cost it any tensors.
        lost = max(0, len(refused.fitting) - len(found.fitting))
        return len(found.contradictions) + len(found.contrary) + lost

    trials = [Trial(model, {}, refused)]
    for variant in model.spec.variants:
        if variant != model.variant and faults(trials[-1]):
            trials += attempt(variant, {})
    best = min(trials, key=faults)
    for _ in range(_ROUNDS):
        trials = [best]
        for guess in [*_config_guesses(best)[:_GUESSES], *_guesses(best)[:_GUESSES]]:
            if faults(trials[-1]):
                trials += attempt(best.model.variant, best.settings | guess)
        previous, best = best, min(trials, key=faults)
        if best is previous:
            break
    if faults(best):
        return f"no variant or setting of `{model.spec.name}` was found that fits it"
    words = [f"--set {shlex.quote(f'{name}={exactly(x)}')}" for name, x in best.settings.items()]
    if best.model.variant != model.variant:
        words.insert(0, f"{model.spec.name}:{best.model.variant}")
    return f"it would fit with `{' '.join(words)}`"


def _config_guesses(trial: Trial) -> list[Settings]:
    """First all the plain cures at once, since some, such as two counts of heads, fail alone."""
    cures = [list(_cures(trial.model, found)) for found in trial.match.contradictions]
    together = {name: value for each in cures for name, value in each[:1]}
    alone = [{name: value} for each in cures for name, value in each]
    return [together, *alone] if together else []


def _cures(model: Model, contradiction: Contradiction) -> Iterator[tuple[str, Any]]:
    """Values for the params behind a config value: its own, then in proportion, or in inverse."""

    def params_in(names: list[str]) -> list[str]:
        return [name for name in names if name in model.params]

    expr, found = contradiction.claim.rule.value.expr, contradiction.found
    if isinstance(expr, Name) and expr.id in model.params:
        yield expr.id, found
    wanted = contradiction.claim.allowed[0]
    behind = reachable(
        params_in(names_in(expr)), lambda name: params_in(names_in(model.formulas[name].expr))
    )
    for name in behind:
        value = model.params[name]
        if isinstance(value, bool):
            yield name, not value
        elif all(isinstance(x, int | float) and 0 < abs(x) < 1e18 for x in (value, found, wanted)):
            for scaled in (value * found / wanted, value * wanted / found):
                yield name, int(scaled) if scaled.is_integer() else scaled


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
