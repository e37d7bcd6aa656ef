"""A spec as plain data: inherited, edited and parsed, but not yet evaluated."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from nnspec.compiler.language.definitions import (
    Argument,
    BlockDef,
    Formula,
    Library,
    NodeDef,
    Param,
    Text,
)
from nnspec.compiler.language.expressions import Name
from nnspec.compiler.language.figures import Figure
from nnspec.compiler.language.layouts import Layout
from nnspec.core.diagnostics import Diagnostic, Source, Span


class Expectations(NamedTuple):
    outputs: dict[str, Argument]
    budgets: dict[str, Formula]


@dataclass(eq=False)
class Spec:
    name: str
    file: Source
    span: Span
    library: Library
    libraries: dict[Source, Library]  # the blocks that each file's expressions can see
    graph: BlockDef | None = None  # a file of blocks alone has none
    variants: dict[str, dict[str, Param]] = field(default_factory=dict)  # each one complete
    variants_key: Span | None = None  # where `variants` is, if the spec has any
    varied: tuple[str, ...] = ()  # the params that the variants set
    shared: dict[str, NodeDef] = field(default_factory=dict)
    title: Text | None = None
    source: Text | None = None
    proof: str = ""
    layouts: dict[str, Layout] = field(default_factory=dict)  # of checkpoints
    expect: Expectations = field(default_factory=lambda: Expectations({}, {}))
    task: dict[str, Argument] = field(default_factory=dict)
    table: tuple[str, ...] | None = None
    symbols: dict[str, str] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    # Mistakes that spoil one part only. The rest is still checked, to report them together.
    diagnostics: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    imported_params: frozenset[str] = frozenset()  # those that imported blocks have brought
    # The checked variants that are in use, since the table of each one's poster needs them all.
    checked: WeakValueDictionary[object, Any] = field(default_factory=WeakValueDictionary)
    # The blocks of each variant's last check, for one with other params to reuse.
    records: dict[str, Any] = field(default_factory=dict)

    @property
    def has_variants(self) -> bool:
        """Without any, `variants` holds only the default."""
        return self.variants_key is not None

    def sees_params(self, name: Name) -> bool:
        """Whether `name` may mean a model param. An imported block sees only those it brought."""
        if name.span is None or name.id in self.imported_params:
            return True
        return self.libraries.get(name.span.source, self.library) is self.library
