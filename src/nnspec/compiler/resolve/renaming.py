"""Where a checkpoint keeps each of our tensors, by the spec's `weights` rules."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.definitions import Formula
from nnspec.compiler.language.evaluate import Bindings
from nnspec.compiler.language.expressions import Name
from nnspec.compiler.language.layouts import (
    OWN,
    RENAMED,
    ConfigRule,
    Constant,
    Filling,
    Layout,
    Rename,
)
from nnspec.core.diagnostics import Diagnostic, Fault, SpecError, WeightsError, suggest
from nnspec.core.tensors import Shape

Shapes = Mapping[str, Shape]


class Stored(NamedTuple):
    """A checkpoint's tensor: ours joined along axis 0, then transposed, then given a batch axis."""

    parts: dict[str, Shape]
    transposed: bool
    batched: bool

    @property
    def shape(self) -> Shape:
        shape, *others = self.parts.values()
        if others:
            shape = (sum(part[0] for part in self.parts.values()), *shape[1:])
        shape = shape[::-1] if self.transposed else shape
        return (1, *shape) if self.batched else shape


class Claim(NamedTuple):
    """A rule of `weights.config`, evaluated."""

    rule: ConfigRule
    allowed: tuple[Any, ...]
    default: Any


@dataclass(frozen=True)
class Arrangement:
    """A layout, applied to one model. Everything is under the checkpoint's keys."""

    name: str
    tensors: dict[str, Stored]
    aliases: dict[str, Stored]
    constants: dict[str, tuple[Constant, Filling]]
    ignore: tuple[str, ...]
    claims: list[Claim]

    def ignores(self, key: str) -> bool:
        return _contains(key, self.ignore)


def arrange(model: Model, name: str, shapes: Shapes) -> Arrangement:
    """`shapes` are those of the model's state dict, in its order."""
    layout = model.spec.layouts[RENAMED if name == OWN else name]
    if name == OWN:
        layout = Layout(ignore=layout.ignore, constants=layout.constants, config=layout.config)
    groups: dict[str, dict[str, Shape]] = {}
    for ours, theirs in renamed_keys(model, shapes, layout).items():
        groups.setdefault(theirs, {})[ours] = shapes[ours]
    tensors = {key: _stored(key, parts, layout) for key, parts in groups.items()}
    aliases = {}
    for key, (original, span) in layout.aliases.items():
        if key in tensors:  # this variant does not tie them
            continue
        if original not in shapes:
            message = f"`{key}` is an alias of `{original}`, which {model.name} does not have"
            hint = suggest(original, shapes, "")
            raise SpecError([Diagnostic(span, "unknown-name", message, hint)])
        aliases[key] = _stored(key, {original: shapes[original]}, layout)
    params = _Params({"variant": model.variant, **model.params})
    constants = {
        key: (constant, constant.filling(params.value_of))
        for key, constant in layout.constants.items()
        if key not in tensors
    }
    claims = [
        Claim(rule, rule.allowed(params.value_of), rule.default and params.value_of(rule.default))
        for rule in layout.config
    ]
    return Arrangement(name, tensors, aliases, constants, layout.ignore, claims)


def renamed_keys(model: Model, keys: Iterable[str], layout: Layout | None = None) -> dict[str, str]:
    rules = [(rule.regex, rule) for rule in (layout or model.spec.layouts[RENAMED]).rename]
    if not rules:
        return {key: key for key in keys}
    # Keys repeat their segments, so most of the work is done once for all of them.
    anywhere = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", regex.pattern) for regex, _ in rules))
    replacements: dict[str, str] = {}

    def rename(key: str) -> str:
        """Scans left to right. At each segment, the first rule that matches replaces its own."""
        parts, start = [], 0
        while start < len(key):
            if match := anywhere.match(key, start):
                taken = match[0]
                if taken not in replacements:
                    replacements[taken] = _replacement(taken, rules, model)
                parts.append(replacements[taken])
            else:
                taken = key[start:].partition(".")[0]
                parts.append(taken)
            start += len(taken) + 1
        return ".".join(filter(None, parts))

    return {key: rename(key) for key in keys}


def _replacement(segments: str, rules: list[tuple[re.Pattern[str], Rename]], model: Model) -> str:
    match, rule = next((m, rule) for regex, rule in rules if (m := regex.fullmatch(segments)))
    captured = {name: int(digits) for name, digits in match.groupdict().items()}
    names = Bindings({**model.params, "variant": model.variant, **captured})
    try:
        return names.text(rule.replacement.parts)
    except Fault as fault:
        raise SpecError([fault.diagnostic(rule.replacement.span)]) from None


def _stored(key: str, parts: dict[str, Shape], layout: Layout) -> Stored:
    (first, shape), *others = parts.items()
    for other, other_shape in others:
        both = f"the rename rules map both `{first}` and `{other}` to `{key}`"
        if not _contains(key, layout.fused):
            raise WeightsError(f"{both}; if it joins them, list it under `fused`")
        if not (shape and other_shape) or shape[1:] != other_shape[1:]:
            raise WeightsError(f"{both}, but their shapes cannot be joined along axis 0")
    transposed = len(shape) == 2 and _contains(key, layout.transposed)
    return Stored(parts, transposed, _contains(key, layout.batched))


def _contains(key: str, choices: tuple[str, ...]) -> bool:
    return any(f".{segments}." in f".{key}." for segments in choices)


class _Params(Bindings):
    """The spec has been checked, so a name that is no param is a word."""

    def lookup(self, name: Name) -> Any:
        return self.values.get(name.id, name.id)

    def value_of(self, formula: Formula) -> Any:
        try:
            return self.evaluate(formula.expr)
        except Fault as fault:
            raise SpecError([fault.diagnostic(formula.span)]) from None
