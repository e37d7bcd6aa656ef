"""How checkpoints lay out a model's tensors, as a spec's `weights` section says."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from nnspec.compiler.language.definitions import Formula, Text
from nnspec.compiler.language.evaluate import describe, misspelling, show
from nnspec.compiler.language.expressions import Name, walk
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Span, suggest
from nnspec.core.tensors import Dtype, Shape

AUTO, OWN, RENAMED = "auto", "own", "renamed"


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


class Rename(NamedTuple):
    """A rule that maps some segments of our state-dict keys to a checkpoint's."""

    pattern: str
    replacement: Text

    @property
    def regex(self) -> re.Pattern[str]:
        return re.compile(segments_regex(self.pattern))

    def check(self, params: dict[str, Any]) -> None:
        own = ["variant", *re.findall(r"\{(\w+)\}", self.pattern)]
        for part in self.replacement.parts:
            for name in () if isinstance(part, str) else walk(part):
                if isinstance(name, Name) and name.id not in params and name.id not in own:
                    hint = suggest(name.id, [*params, *own], "")
                    raise Fault("unknown-name", f"unknown name `{name.id}`", name.span, hint)


class Filling(NamedTuple):
    """A constant's contents: one number for every place, or a number for each."""

    numbers: tuple[float, ...]
    shape: Shape


class Constant(NamedTuple):
    """A checkpoint's tensor that the model lacks, and whose values follow from params."""

    value: Formula
    shape: Formula | None
    dtype: Dtype
    required: bool

    def filling(self, evaluate: Callable[[Formula], Any]) -> Filling:
        value = evaluate(self.value)
        numbers = value if isinstance(value, tuple) else (value,)
        allowed = int | float if self.dtype == "float" else int
        if not numbers or not all(isinstance(number, allowed) for number in numbers):
            kind = "a number" if self.dtype == "float" else "an integer"
            message = f"`value` must be {kind} or a flat list of them, not {describe(value)}"
            raise Fault("bad-value", message, self.value.span, misspelling(value))
        if self.shape is None:
            return Filling(numbers, (len(value),) if isinstance(value, tuple) else ())
        shape = evaluate(self.shape)
        listed = isinstance(shape, tuple) and len(shape) <= limits.AXES
        if not listed or not all(type(size) is int and size >= 0 for size in shape):
            message = f"`shape` must be a list of sizes, not {describe(shape)}"
            raise Fault("bad-value", message, self.shape.span, misspelling(shape))
        if isinstance(value, tuple) and len(value) != prod(shape):
            message = f"{len(value)} values do not fill {show(shape)}"
            raise Fault("bad-value", message, self.shape.span)
        return Filling(numbers, shape)


class Alias(NamedTuple):
    original: str  # our key
    span: Span


@dataclass(frozen=True)
class Layout:
    """One way of storing the model. Apart from `rename`, it speaks of the checkpoint's keys."""

    rename: tuple[Rename, ...] = ()
    ignore: tuple[str, ...] = ()
    transposed: tuple[str, ...] = ()
    fused: tuple[str, ...] = ()
    stacked: tuple[str, ...] = ()
    batched: tuple[str, ...] = ()
    constants: dict[str, Constant] = field(default_factory=dict)
    aliases: dict[str, Alias] = field(default_factory=dict)
    config: tuple[ConfigRule, ...] = ()
    key_start: str = ""  # `prefix` with its dot, which the other rules leave out

    def expressions(self) -> Iterator[Formula | Text | None]:
        yield from (rule.replacement for rule in self.rename)
        for constant in self.constants.values():
            yield from (constant.value, constant.shape)
        for rule in self.config:
            yield from (rule.value, rule.default)


def segments_regex(pattern: str) -> str:
    """Matches whole segments, with a group for each `{n}`."""
    body = re.sub(r"\{(\w+)\}", r"(?P<\1>\\d+)", pattern.replace(".", r"\."))
    return rf"{body}(?=\.|$)"
