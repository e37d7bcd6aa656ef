"""`weights.config`: the values in a checkpoint's config.json that a spec stands for.

Heads, eps and rotary settings change no tensor's shape, so only the config can tell of them.
"""

from __future__ import annotations

from nnspec.compiler.language import keys
from nnspec.compiler.language.document import Entry, Mapping, as_items, as_scalar
from nnspec.compiler.language.layouts import ConfigRule
from nnspec.compiler.language.values import choice, formula
from nnspec.core.diagnostics import Fault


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
