"""A spec as plain data: inherited, edited and parsed, but not yet evaluated."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

from nnspec.core.diagnostics import Diagnostic, Source, Span
from nnspec.compiler.language.document import Mapping
from nnspec.compiler.language.expressions import Const, Expr, Name, Reference
from nnspec.core.tensors import Dtype

if TYPE_CHECKING:
    from nnspec.compiler.language.weights import Layout

UNREADABLE = Const(...)  # stands for an expression whose mistake has been reported


class Formula(NamedTuple):
    """An expression, and where and how it was written."""

    expr: Expr
    span: Span
    text: str = ""


class Text(NamedTuple):
    parts: tuple[str | Expr, ...]
    span: Span


class Prose(NamedTuple):
    label: Text | None = None
    doc: Text | None = None
    notes: tuple[Text, ...] = ()


class Argument(NamedTuple):
    key: Span
    formula: Formula


class Param(NamedTuple):
    span: Span
    value: Formula | None  # a param without a value must be given one


class Input(NamedTuple):
    span: Span
    label: Text | None = None
    optional: bool = False
    shape: Formula | None = None  # the model's inputs have one; a block's do not
    dtype: Dtype = "float"
    max_shape: Formula | None = None


@dataclass(eq=False)
class NodeDef:
    """A node with neither `op` nor `use` could not be read, and has been reported."""

    name: str
    span: Span
    op: Formula | None = None
    use: Reference | None = None
    arguments: dict[str, Argument] = field(default_factory=dict)
    sources: tuple[Reference, ...] = ()
    implied_source: bool = False  # `from` was left out, so an op without inputs ignores it
    repeat: Formula | None = None
    each: tuple[Reference, ...] | None = None
    when: Formula | None = None
    otherwise: Reference | None = None
    expect: Formula | None = None
    prose: Prose = field(default_factory=Prose)


@dataclass(eq=False)
class BlockDef:
    """A block, or the model's own graph."""

    name: str
    span: Span
    params: dict[str, Param] = field(default_factory=dict)
    inputs: dict[str, Input] = field(default_factory=dict)
    nodes: dict[str, NodeDef] = field(default_factory=dict)
    outputs: dict[str, Reference] = field(default_factory=dict)
    prose: Prose = field(default_factory=Prose)
    hints: dict[str, str] = field(default_factory=dict)
    document: Mapping | None = None  # as written, with its edits applied
    imported: bool = False  # so it cannot see the model's params
    broken: bool = False  # it could not be read, and has been reported

    def __repr__(self) -> str:
        return f"BlockDef({self.name})"


@dataclass(eq=False)
class Library:
    """The blocks of one file and the files that it extends."""

    blocks: dict[str, BlockDef] = field(default_factory=dict)
    imports: list[Library] = field(default_factory=list)

    def find(self, name: str) -> BlockDef | None:
        for holder in (self, *reversed(self.imports)):
            if name in holder.blocks:
                return holder.blocks[name]
        return None

    def visible(self) -> dict[str, BlockDef]:
        """Local names win, then later imports."""
        imported = {name: block for other in self.imports for name, block in other.blocks.items()}
        return imported | self.blocks


class Expectations(NamedTuple):
    outputs: dict[str, Argument]
    budgets: dict[str, Formula]


@dataclass(eq=False)
class Spec:
    name: str
    file: Source
    document: Mapping  # with `extends` and `edits` applied
    library: Library
    libraries: dict[Source, Library]  # the blocks that each file's expressions can see
    graph: BlockDef | None = None  # a file of blocks alone has none
    variants: dict[str, dict[str, Param]] = field(default_factory=dict)  # each one complete
    shared: dict[str, NodeDef] = field(default_factory=dict)
    title: Text | None = None
    source: Text | None = None
    proof: str = ""
    layouts: dict[str, Layout] = field(default_factory=dict)  # of checkpoints
    expect: Expectations = field(default_factory=lambda: Expectations({}, {}))
    task: dict[str, Argument] = field(default_factory=dict)
    table: tuple[str, ...] = ()
    symbols: dict[str, str] = field(default_factory=dict)
    # Mistakes that spoil one part only. The rest is still checked, to report them together.
    diagnostics: list[Diagnostic] = field(default_factory=list)
    # The checked variants that are in use, since the table of each one's poster needs them all.
    checked: WeakValueDictionary[object, Any] = field(default_factory=WeakValueDictionary)

    @property
    def has_variants(self) -> bool:
        """Without any, `variants` holds only the default."""
        return "variants" in self.document

    def sees_params(self, name: Name) -> bool:
        """Whether `name` may mean a model param, which it may not in an imported block."""
        return (
            name.span is None or self.libraries.get(name.span.source, self.library) is self.library
        )
