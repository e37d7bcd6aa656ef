"""What an op sees when it writes its own line: its operands and arguments, as Python text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nnspec.compiler.codegen import python
from nnspec.compiler.graph.checked import Call
from nnspec.compiler.language.expressions import PRECEDENCE, Apply, Const, Expr, apply
from nnspec.compiler.ops.base import Inputs, Op


class Operand(NamedTuple):
    text: str
    bare: str | None = None  # for a source: the same tensor without its batch axis


class BlankSite:
    """Writes an op's line with blanks, which shows whether two calls would read the same."""

    def __init__(self, call: Call) -> None:
        assert isinstance(call.target, Op) and call.result is not None
        self.op, self.result = call.target, call.result
        self.inputs: Inputs = call.operands
        self.first_batched = next((n for n, x in enumerate(self.inputs) if x.batched), None)
        self.operands: Sequence[Operand] = [Operand(f"_{n}") for n in range(len(self.inputs))]
        self.whole_list: str | None = None  # a variable that holds exactly the operands

    def operand(self, index: int = 0) -> str:
        return self.operands[index].text

    def operand_list(self) -> str:
        items = [self.stretched(index) for index in range(len(self.inputs))]
        if self.whole_list and items == [operand.text for operand in self.operands]:
            return self.whole_list
        return f"[{', '.join(items)}]"

    def aligned(self, index: int, rank: int) -> str:
        tensor, (text, bare) = self.inputs[index], self.operands[index]
        if tensor.batched:
            return f"{text}[:{', None' * (rank - tensor.rank)}]" if tensor.rank < rank else text
        # PyTorch right-aligns a source by itself, if an operand so far brings the batch axis.
        pairs = zip(self.inputs[: max(index + 1, 2)], self.operands, strict=False)
        carried = any(t.batched or (t.rank == rank and not other.bare) for t, other in pairs)
        return bare if bare and carried else text

    def stretched(self, index: int) -> str:
        tensor = self.inputs[index]
        if tensor.batched or self.first_batched is None:
            return self.operand(index)
        sizes = f"{self.operand(self.first_batched)}.shape[0]{', -1' * len(tensor.shape)}"
        return f"{self.loose(index)}.expand({sizes})"

    def is_source(self, index: int) -> bool:
        return self.operands[index].bare is not None

    def loose(self, index: int) -> str:
        return self.operands[index].bare or self.operand(index)

    def unbatched(self, index: int) -> str:
        return self.operands[index].bare or f"{self.operand(index)}[0]"

    def argument(self, name: str) -> str:
        return name

    def term(self, name: str) -> str:
        return name

    def items(self, name: str) -> list[str]:
        value = getattr(self.op, name)
        return [f"{name}[]"] * len(value) if isinstance(value, tuple) else [name]

    def dtype(self) -> str:
        return "dtype"

    def device(self) -> str:
        return "device"


class CodeSite(BlankSite):
    def __init__(
        self,
        call: Call,
        find: Callable[[str], Expr],
        name: python.Namer,
        context: Callable[[str], str],
    ) -> None:
        super().__init__(call)
        self.find, self.name, self.context = find, name, context

    def argument(self, name: str) -> str:
        return python.expression(self.find(name), self.name)

    def term(self, name: str) -> str:
        return python.expression(self.find(name), self.name, PRECEDENCE["neg"])

    def items(self, name: str) -> list[str]:
        value, expr = getattr(self.op, name), self.find(name)
        parts = items_of(expr, len(value)) if isinstance(value, tuple) else [expr]
        return [python.expression(part, self.name) for part in parts]

    def dtype(self) -> str:
        return self.context("dtype")

    def device(self) -> str:
        return self.context("device")


def items_of(expr: Expr, length: int) -> list[Expr]:
    """The items of an expression whose value is a list of this length."""
    if isinstance(expr, Apply) and expr.operator == "list":
        return list(expr.operands)
    if isinstance(expr, Const) and isinstance(expr.value, tuple):
        return [Const(item) for item in expr.value]
    if isinstance(expr, Apply) and expr.operator == "+":  # two lists, joined
        left, right = expr.operands
        if (tail := _length(right)) is not None:
            return [*items_of(left, length - tail), *items_of(right, tail)]
        if (head := _length(left)) is not None:
            return [*items_of(left, head), *items_of(right, length - head)]
    return [apply("index", expr, Const(index)) for index in range(length)]


def _length(expr: Expr) -> int | None:
    if isinstance(expr, Apply) and expr.operator == "list":
        return len(expr.operands)
    return len(expr.value) if isinstance(expr, Const) and isinstance(expr.value, tuple) else None
