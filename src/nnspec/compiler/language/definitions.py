"""Blocks and nodes as they were written: parsed, but not yet evaluated, and free of YAML."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from nnspec.compiler.language.expressions import Const, Expr, Reference
from nnspec.core.diagnostics import Span
from nnspec.core.tensors import Dtype

KNOWN_OPS: dict[str, Any] = {}  # each primitive's class, which lists itself here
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
    many: bool = False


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
    texts: tuple[str, ...] = ()  # the arguments that are plain text
    experts: Formula | None = None
    route: tuple[Reference, ...] = ()
    scan: tuple[Reference, ...] = ()
    along: Formula | None = None
    times: Formula | None = None
    frozen: Formula | None = None
    training_only: Formula | None = None
    cases: dict[str, NodeDef] = field(default_factory=dict)  # the node under each op of `with`

    @property
    def copies(self) -> Formula | None:
        return self.repeat or self.experts or self.times

    def wiring(self) -> list[Reference]:
        """The references of every key but `from`."""
        found = [*(self.each or ()), *self.route, *self.scan]
        return [*found, self.otherwise] if self.otherwise else found

    def formulas(self) -> list[Formula]:
        """Those that decide what is built."""
        keys = (self.op, self.copies, self.when, self.along, self.frozen, self.training_only)
        found = [*filter(None, keys), *(given.formula for given in self.arguments.values())]
        return found + [formula for case in self.cases.values() for formula in case.formulas()]


@dataclass(eq=False)
class BlockDef:
    """A block, or the model's own graph."""

    name: str
    span: Span
    params: dict[str, Param] = field(default_factory=dict)
    inputs: dict[str, Input] = field(default_factory=dict)
    nodes: dict[str, NodeDef] = field(default_factory=dict)
    outputs: dict[str, Reference] = field(default_factory=dict)
    output_conditions: dict[str, Formula] = field(default_factory=dict)  # each `when`, by output
    prose: Prose = field(default_factory=Prose)
    hints: dict[str, str] = field(default_factory=dict)
    stacks: tuple[str, ...] = ()  # names whose numbered nodes share a box
    shown_params: tuple[str, ...] | None = None  # on a poster, if not all
    imported: bool = False  # so it cannot see the model's params
    exported: bool = False
    broken: bool = False  # it could not be read, and has been reported

    def __repr__(self) -> str:
        return f"BlockDef({self.name})"


class Origin(NamedTuple):
    """The model that some blocks were imported from, whose `weights` rules hold for them."""

    path: Path
    variant: str | None
    params: dict[str, str]  # its params, each with its name among the importing model's


@dataclass(eq=False)
class Library:
    """The blocks of one file and the files that it extends."""

    blocks: dict[str, BlockDef] = field(default_factory=dict)
    imports: list[Library] = field(default_factory=list)
    qualifiers: list[str] = field(default_factory=list)  # the names of those files
    called: set[str] = field(default_factory=set)  # what their nodes name in `op`
    origin: Origin | None = None

    def find(self, name: str) -> BlockDef | None:
        found = holder_of(self, name)
        return found[0].blocks[found[1]] if found else None

    def visible(self) -> dict[str, BlockDef]:
        """Local names win, then later imports."""
        imported = {name: block for other in self.imports for name, block in other.blocks.items()}
        return imported | self.blocks


class _Holder(Protocol):
    @property
    def blocks(self) -> Container[str]: ...

    @property
    def imports(self) -> Sequence[Self]: ...

    @property
    def qualifiers(self) -> Container[str]: ...

    @property
    def called(self) -> Container[str]: ...


Holder = TypeVar("Holder", bound=_Holder)


def holder_of(file: Holder, name: str) -> tuple[Holder, str] | None:
    """The file whose block `name` means in `file`, and the block's name there."""
    qualifier, _, block = name.rpartition(".")
    holders = [file, *reversed(file.imports)]
    if qualifier:  # a spec may import another variant of the one that it extends
        holders = [other for other in (*holders[1:], file) if qualifier in other.qualifiers]
    for holder in holders:
        if block in holder.blocks:
            return holder, block
    if block in KNOWN_OPS or not block[:1].isupper():
        return None
    # An import also gives the blocks that its own are built from.
    caller = next((other for other in holders if other is not file and block in other.called), None)
    return holder_of(caller, block) if caller else None
