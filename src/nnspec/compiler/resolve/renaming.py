"""Where a checkpoint keeps each of our tensors, by the spec's `weights` rules."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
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
    """A checkpoint's tensor: ours fused, then transposed, stacked and given a batch axis."""

    copies: tuple[dict[str, Shape], ...]  # the tensors that each fuses; one copy unless `stacked`
    transposed: bool
    stacked: bool
    batched: bool

    @property
    def parts(self) -> dict[str, Shape]:
        return {key: shape for copy in self.copies for key, shape in copy.items()}

    @property
    def copy_shape(self) -> Shape:
        shape, *others = self.copies[0].values()
        if others:
            shape = (shape[0] + sum(other[0] for other in others), *shape[1:])
        return shape[::-1] if self.transposed else shape

    @property
    def shape(self) -> Shape:
        shape = (len(self.copies), *self.copy_shape) if self.stacked else self.copy_shape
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
    key_start: str
    others: frozenset[str] | None = None  # if it holds one part of a model, the keys of the rest

    def ignores(self, key: str) -> bool:
        return _contains(key, self.ignore)

    def lies_outside(self, key: str) -> bool:
        """Whether a key is of no concern to the part, since it starts no more like the part's."""
        if self.others is None:
            return False
        inside, outside = self._stems
        stems = set(_stems(key))
        return len(stems & inside) <= len(stems & outside)

    @cached_property
    def _stems(self) -> list[set[str]]:
        sides = self.tensors, self.others or ()
        return [{stem for key in keys for stem in _stems(key)} for keys in sides]


def _stems(key: str) -> Iterator[str]:
    """`a`, `a.b` and `a.b.c` for `a.b.c`."""
    return accumulate(key.split("."), "{}.{}".format)


def arrange(model: Model, name: str, shapes: Shapes) -> Arrangement:
    """`shapes` are those of the model's state dict, in its order."""
    layout = model.spec.layouts[RENAMED if name == OWN else name]
    if name == OWN:
        layout = Layout(ignore=layout.ignore, constants=layout.constants, config=layout.config)
    return arrange_by(layout, model, name, shapes, renamed_keys(model, shapes, layout))


def arrange_by(
    layout: Layout, model: Model, name: str, shapes: Shapes, renamed: Mapping[str, str]
) -> Arrangement:
    groups: dict[str, dict[str, Shape]] = {}
    for ours, theirs in renamed.items():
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
    params = _Params(rule_params(model))
    constants = {
        key: (constant, constant.filling(params.value_of))
        for key, constant in layout.constants.items()
        if key not in tensors
    }
    claims = [
        Claim(rule, rule.allowed(params.value_of), rule.default and params.value_of(rule.default))
        for rule in layout.config
    ]
    start = model.spec.layouts[RENAMED].key_start
    return Arrangement(name, tensors, aliases, constants, layout.ignore, claims, start)


def renamed_keys(model: Model, keys: Iterable[str], layout: Layout | None = None) -> dict[str, str]:
    renamer = Renamer((layout or model.spec.layouts[RENAMED]).rename, rule_params(model))
    return {key: renamer.renamed(key) for key in keys}


def rule_params(model: Model) -> dict[str, Any]:
    return {**model.params, "variant": model.variant}


class Renamer:
    """Applies `rename` rules, whose replacements may use `params`."""

    def __init__(self, rules: Iterable[Rename], params: Mapping[str, Any]) -> None:
        self.rules = [(rule.regex, rule) for rule in rules]
        self.params = params
        # Keys repeat their segments, so most of the work is done once for all of them.
        unnamed = (re.sub(r"\?P<\w+>", "?:", regex.pattern) for regex, _ in self.rules)
        self.any_rule = re.compile("|".join(unnamed))
        self.replacements: dict[str, str] = {}

    def renamed(self, key: str) -> str:
        if not self.rules:
            return key
        return ".".join(new for _, new in self.scan(key) if new)

    def scan(self, key: str) -> Iterator[tuple[str, str]]:
        """Each run of segments, from the left, and what it becomes.

        At each segment, the first rule that matches replaces its own. Other segments stay.
        """
        start = 0
        while start < len(key):
            if self.rules and (match := self.any_rule.match(key, start)):
                old = match[0]
                if old not in self.replacements:
                    self.replacements[old] = self._replacement(old)
                new = self.replacements[old]
            else:
                old = new = key[start:].partition(".")[0]
            yield old, new
            start += len(old) + 1

    def _replacement(self, segments: str) -> str:
        matches = ((regex.fullmatch(segments), rule) for regex, rule in self.rules)
        match, rule = next((match, rule) for match, rule in matches if match)
        captured = {name: int(digits) for name, digits in match.groupdict().items()}
        try:
            return Bindings({**self.params, **captured}).text(rule.replacement.parts)
        except Fault as fault:
            raise SpecError([fault.diagnostic(rule.replacement.span)]) from None


def _stored(key: str, parts: dict[str, Shape], layout: Layout) -> Stored:
    stacked = _contains(key, layout.stacked)
    copies = _by_copy(parts) if stacked else (parts,)
    (first, shape), *others = copies[0].items()
    for other, other_shape in others:
        both = f"the rename rules map both `{first}` and `{other}` to `{key}`"
        if not _contains(key, layout.fused):
            hint = "if it joins them, list it under `fused`"
            if not stacked and _indices(first) != _indices(other):
                hint += ", or under `stacked` if it has an axis for them"
            raise WeightsError(f"{both}; {hint}")
        if not (shape and other_shape) or shape[1:] != other_shape[1:]:
            raise WeightsError(f"{both}, but their shapes cannot be joined along axis 0")
    for copy in copies[1:]:
        if list(copy.values()) != list(copies[0].values()):
            message = f"`{key}` stacks `{first}` and `{next(iter(copy))}`"
            raise WeightsError(f"{message}, but those copies differ in shape")
    transposed = len(shape) == 2 and _contains(key, layout.transposed)
    return Stored(copies, transposed, stacked, _contains(key, layout.batched))


def _by_copy(parts: dict[str, Shape]) -> tuple[dict[str, Shape], ...]:
    """Groups our keys by the first index in which they differ."""
    for indices in zip(*map(_indices, parts), strict=False):
        copies: dict[str, dict[str, Shape]] = {}
        for index, (key, shape) in zip(indices, parts.items(), strict=True):
            copies.setdefault(index, {})[key] = shape
        if len(copies) > 1:
            return tuple(copies.values())
    return (parts,)


def _indices(key: str) -> list[str]:
    return [segment for segment in key.split(".") if segment.isdecimal()]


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
