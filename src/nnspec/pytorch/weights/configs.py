"""Holds a checkpoint's config against the values that the spec says it stands for.

A config.json is only a file in the same folder, so it counts only once it is seen to describe
this network: it has every identifying value, or, if the spec names none, some key of the spec's.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import isclose
from typing import Any, NamedTuple

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.expressions import names_in
from nnspec.compiler.resolve.renaming import Claim
from nnspec.core.diagnostics import visible

Config = Mapping[str, Any]
_ROUNDING = 1e-7  # some configs hold a float32's digits, as in 9.999999747378752e-06


class Contradiction(NamedTuple):
    key: str
    found: Any
    claim: Claim
    omitted: bool = False  # so `found` is the default

    def __str__(self) -> str:
        found = visible(exactly(self.found)[:60])
        held = f"is left out, which means {found}" if self.omitted else f"is {found}"
        allowed = " or ".join(map(exactly, self.claim.allowed))
        text = f"{self.key} {held}, but the spec gives {allowed}"
        written = self.claim.rule.value
        if written.text and written.text != allowed and names_in(written.expr):
            return f"{text} from `{written.text}`"
        return text


def contradictions(claims: list[Claim], config: Config) -> list[Contradiction]:
    if not _describes(claims, config):
        return []
    found = []
    for claim in claims:
        stated = dict(_stated(claim, config))
        for key, value in stated.items():
            if not _allows(claim, value):
                found.append(Contradiction(key, value, claim))
        if not stated and claim.default is not None and not _allows(claim, claim.default):
            found.append(Contradiction(claim.rule.spellings[0], claim.default, claim, omitted=True))
    return found


def is_foreign(claims: list[Claim], config: Config) -> bool:
    """Whether it states an identifying value, and that is another network's."""
    identifying = (claim for claim in claims if claim.rule.identifies)
    return any(
        not _allows(claim, value) for claim in identifying for _, value in _stated(claim, config)
    )


def config_of(claims: list[Claim]) -> dict[str, Any]:
    """The config that a saved checkpoint carries, with its keys left dotted."""
    return {claim.rule.spellings[0]: _plain(claim.allowed[0]) for claim in claims}


def exactly(value: object) -> str:
    """As `show`, but with every digit, so that the text gives the value back."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(exactly, value))}]"
    if isinstance(value, float) and float(show(value)) != value:
        return repr(value)
    return show(value)


def _describes(claims: list[Claim], config: Config) -> bool:
    identifying = [claim for claim in claims if claim.rule.identifies]
    if identifying:
        stated = all(dict(_stated(claim, config)) for claim in identifying)
        return stated and not is_foreign(claims, config)
    return any(dict(_stated(claim, config)) for claim in claims)


def _stated(claim: Claim, config: Config) -> Iterator[tuple[str, Any]]:
    """A null counts as left out."""
    for key in claim.rule.spellings:
        value: Any = config
        for segment in [key] if key in config else key.split("."):
            value = value.get(segment) if isinstance(value, Mapping) else None
        if value is not None:
            yield key, tuple(value) if isinstance(value, list) else value


def _allows(claim: Claim, value: object) -> bool:
    return any(_equal(value, allowed) for allowed in claim.allowed)


def _equal(found: object, wanted: object) -> bool:
    if isinstance(found, list | tuple) and isinstance(wanted, tuple):
        return len(found) == len(wanted) and all(map(_equal, found, wanted))
    if isinstance(found, float) and isinstance(wanted, int | float):
        return isclose(found, wanted, rel_tol=_ROUNDING)
    return found == wanted


def _plain(value: Any) -> object:
    """Words and sizes are subclasses, which a checkpoint may not hold."""
    if isinstance(value, tuple):
        return list(map(_plain, value))
    kind = next((kind for kind in (bool, int, float, str) if isinstance(value, kind)), None)
    return None if kind is None else kind(value)
