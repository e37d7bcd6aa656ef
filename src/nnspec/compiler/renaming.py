"""Maps our state-dict keys to a checkpoint's, by the spec's `weights` rules."""

from __future__ import annotations

import re
from collections.abc import Iterable

from nnspec.compiler.diagnostics import Fault, SpecError, WeightsError
from nnspec.compiler.graph import Model
from nnspec.compiler.language.evaluate import Bindings
from nnspec.compiler.language.weights import Rename


def renamed_keys(model: Model, keys: Iterable[str]) -> dict[str, str]:
    rules = [(rule.regex, rule) for rule in model.spec.layouts["renamed"].rename]
    renamed = {key: _rename(key, rules, model) for key in keys}
    owners: dict[str, str] = {}
    for ours, theirs in renamed.items():
        if (first := owners.setdefault(theirs, ours)) != ours:
            raise WeightsError(f"the rename rules map both `{first}` and `{ours}` to `{theirs}`")
    return renamed


def _rename(key: str, rules: list[tuple[re.Pattern[str], Rename]], model: Model) -> str:
    """Scans left to right. At each segment the first rule that matches replaces its segments."""
    parts, start = [], 0
    while start < len(key):
        for regex, rule in rules:
            if match := regex.match(key, start):
                captured = {name: int(digits) for name, digits in match.groupdict().items()}
                names = Bindings({**model.params, "variant": model.variant, **captured})
                try:
                    parts.append(names.text(rule.replacement.parts))
                except Fault as fault:
                    raise SpecError([fault.diagnostic(rule.replacement.span)]) from None
                start = match.end() + 1
                break
        else:
            parts.append(key[start:].partition(".")[0])
            start += len(parts[-1]) + 1
    return ".".join(filter(None, parts))


def is_ignored(model: Model, key: str) -> bool:
    return any(f".{segments}." in f".{key}." for segments in model.spec.layouts["renamed"].ignore)
