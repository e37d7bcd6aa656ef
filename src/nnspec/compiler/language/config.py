"""`weights.config`: the values in a checkpoint's config.json that a spec stands for.

Heads, eps and rotary settings change no tensor's shape, so only the config can tell of them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from nnspec.core.diagnostics import Fault
from nnspec.compiler.language import keys
from nnspec.compiler.language.document import Entry, Mapping, as_items, as_scalar
from nnspec.compiler.language.evaluate import describe, misspelling
from nnspec.compiler.language.spec import Formula
from nnspec.compiler.language.values import choice, formula


class ConfigRule(NamedTuple):
    spellings: tuple[str, ...]  # its key, and those that other configs use for the same setting
    value: Formula
    listed: bool = False  # `value` is a list, any of whose items will do
    default: Formula | None = None  # what a config means by leaving the key out
    identifies: bool = False

    def allowed(self, evaluate: Callable[[Formula], Any]) -> tuple[Any, ...]:
        value = evaluate(self.value)
        if not self.listed:
            return (value,)
        if not isinstance(value, tuple) or not value:
            message = f"`one_of` must be a list of values, not {describe(value)}"
            raise Fault("bad-value", message, self.value.span, misspelling(value))
        return value

    def check(self, evaluate: Callable[[Formula], Any]) -> None:
        """A misspelt param would be a word, which no config would match."""
        values = [(self.value, self.allowed(evaluate))]
        if self.default is not None:
            values.append((self.default, evaluate(self.default)))
        for written, value in values:
            if hint := misspelling(value):
                message = "a word in `config` reads like a misspelt name; if it is meant, quote it"
                raise Fault("unknown-name", message, written.span, hint)


def read_config_rule(entry: Entry) -> ConfigRule:
    key = entry.key.text
    if not isinstance(entry.value, Mapping):
        return ConfigRule((key,), formula(entry.value))
    what = f"`{key}` of `config`"
    body = keys.check_keys(entry.value, keys.CONFIG_KEYS, what)
    value, choices, default, flag = map(body.get, ("value", "one_of", "default", "identifies"))
    if value is not None and choices is not None:
        raise Fault("conflicting-keys", f"{what} has both `value` and `one_of`", entry.key.span)
    written = choices if value is None else value
    if written is None:
        raise Fault("missing-key", f"{what} needs a `value` or `one_of`", entry.key.span)
    others = (as_scalar(item, "each of `also`").text for item in as_items(body.get("also")))
    return ConfigRule(
        spellings=(key, *others),
        value=formula(written),
        listed=choices is not None,
        default=None if default is None else formula(default),
        identifies=flag is not None and choice(flag, "identifies", ("true", "false")) == "true",
    )
