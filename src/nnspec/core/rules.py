"""What a value in a spec must be: the test, beside the words that errors and docs use for it."""

from __future__ import annotations

from collections.abc import Callable
from math import isfinite
from typing import Any, NamedTuple


class Rule(NamedTuple):
    wants: str
    accepts: Callable[[Any], bool]
    choices: tuple[str, ...] = ()  # the words that it accepts

    def where(self, wants: str, test: Callable[[Any], bool]) -> Rule:
        return Rule(wants, lambda value: self.accepts(value) and test(value))

    def listed(self, wants: str) -> Rule:
        return Rule(wants, lambda v: isinstance(v, tuple | list) and all(map(self.accepts, v)))

    def or_listed(self, wants: str) -> Rule:
        return either(self, self.listed(wants))._replace(wants=wants)


def either(*rules: Rule) -> Rule:
    *rest, last = dict.fromkeys(rule.wants for rule in rules)
    return Rule(
        f"{', '.join(rest)} or {last}" if rest else last,
        lambda value: any(rule.accepts(value) for rule in rules),
        tuple(word for rule in rules for word in rule.choices),
    )


def exactly(wanted: str | bool | None) -> Rule:
    return Rule(
        f"`{str(wanted).lower()}`",
        lambda value: isinstance(value, type(wanted)) and value == wanted,
        (wanted,) if isinstance(wanted, str) else (),
    )


TEXT = Rule("text", lambda v: isinstance(v, str))
FLAG = Rule("true or false", lambda v: isinstance(v, bool))
INTEGER = Rule("an integer", lambda v: isinstance(v, int) and not isinstance(v, bool))
NATURAL = INTEGER.where("an integer from 0", lambda v: v >= 0)
COUNT = INTEGER.where("a positive integer", lambda v: v > 0)
NUMBER = Rule("a number", lambda v: isinstance(v, float) or INTEGER.accepts(v))
FINITE = NUMBER.where("a finite number", isfinite)
POSITIVE = FINITE.where("a positive number", lambda v: v > 0)
SHARE = NUMBER.where("a number from 0 to 1", lambda v: 0 <= v <= 1)
