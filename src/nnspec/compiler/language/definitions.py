"""Blocks and nodes as they were written: parsed, but not yet evaluated, and free of YAML."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from nnspec.compiler.language.expressions import Const, Expr, Reference
from nnspec.core.diagnostics import Span
from nnspec.core.tensors import Dtype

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
        return [*filter(None, keys), *(given.formula for given in self.arguments.values())]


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
