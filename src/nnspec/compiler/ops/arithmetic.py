"""Elementwise arithmetic, with the rules of broadcasting and promotion.

PyTorch gives float32 when integers become floats, whatever the model's precision, so the
code here casts first wherever no operand is a float already.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Annotated, Any, ClassVar

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import (
    Number,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.core.tensors import PROMOTION, BatchSize, Dtype, Shape, Size, Tensor, common

LONGEST_CHAIN = 32  # of `a + b + c`, which Python's compiler follows by recursion


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """Right-aligns written shapes, as NumPy does."""
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        present = [(n, shape[axis]) for n, shape in enumerate(shapes) if len(shape) >= -axis]
        # A 1 that varies with the input is the real size as soon as the input grows.
        sized = [(n, s) for n, s in present if s != 1 or isinstance(s, BatchSize)]
        sized = sized or [(n, s) for n, s in present if type(s) is Size]
        first, size = (sized or present)[0]
        for other, other_size in sized[1:]:
            if other_size != size:
                message = f"sizes {size} and {other_size} do not broadcast"
                unlike = len(shapes[first]) != len(shapes[other])
                hint = (
                    "shapes align at the right; `Reshape` adds axes of size 1" if unlike else None
                )
                raise OpFault(message, operands=[first, other], hint=hint)
            size = common(size, other_size)
        result.append(size)
    return tuple(result)


def promoted(inputs: Inputs, *others: Dtype) -> Dtype:
    return max([*(tensor.dtype for tensor in inputs), *others], key=PROMOTION.index)


def any_batched(inputs: Inputs) -> bool:
    return any(tensor.batched for tensor in inputs)


def cast(site: Site, operand: str) -> str:
    made_float = isinstance(site.result, Tensor) and site.result.dtype == "float"
    if made_float and promoted(site.inputs) in ("bool", "int"):
        return f"{operand}.to({site.dtype()})"
    return operand


def is_number(value: object) -> bool:
    return isinstance(value, int | float)


class Paired(Op, abstract=True):
    """A function of two tensors, which broadcast."""

    arity: ClassVar[tuple[int, int | None]] = (2, 2)

    def infer(self, inputs: Inputs) -> Tensor:
        shape = broadcast([tensor.shape for tensor in inputs])
        return Tensor(shape, self.result_dtype(inputs), any_batched(inputs))

    def result_dtype(self, inputs: Inputs) -> Dtype:
        return promoted(inputs)

    def pair(self, site: Site) -> tuple[str, str]:
        rank = max(tensor.rank for tensor in site.inputs)
        return cast(site, site.aligned(0, rank)), site.aligned(1, rank)

    def call(self, site: Site) -> str:
        return f"torch.{self.traced_as[0]}({', '.join(self.pair(site))})"

    @classmethod
    def read(cls, x: Any, other: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(), [x, other]

    def trailing_axes(self) -> int | None:
        return 0


class Binary(Op, abstract=True):
    arity: ClassVar[tuple[int, int | None]] = (1, 2)
    pairwise = True
    operator: ClassVar[str]
    phrase: ClassVar[str]  # comes before `other` in a caption
    commutes: ClassVar[bool] = False

    other: Annotated[Number | None, "The second operand, when it is a number."] = None

    def infer(self, inputs: Inputs) -> Tensor:
        if self.other is None and len(inputs) == 1:
            hint = "list both inputs in `from`"
            raise OpFault(
                "needs a second input or the number `other`",
                hint=hint,
                code="input-count",
                predicate=True,
            )
        if self.other is not None and len(inputs) > 1:
            raise OpFault(
                "takes `other` only with a single input",
                "other",
                code="input-count",
                predicate=True,
            )
        shape = broadcast([tensor.shape for tensor in inputs])
        return Tensor(shape, self.result_dtype(inputs), any_batched(inputs))

    def result_dtype(self, inputs: Inputs) -> Dtype:
        if self.other is None:
            return promoted(inputs)
        return promoted(inputs, "int" if isinstance(self.other, int) else "float")

    def caption(self, inputs: Inputs) -> Caption:
        if self.other is None:
            return Caption(self.op_name)
        return Caption(self.op_name, (f"{self.phrase} {show(self.other)}",), told=("other",))

    def call(self, site: Site) -> str:
        inputs = site.inputs
        rank = max(tensor.rank for tensor in inputs[:2])
        text = cast(site, site.aligned(0, rank))
        if len(inputs) == 1:
            return f"{text} {self.operator} {site.term('other')}"
        ranks = list(accumulate((tensor.rank for tensor in inputs), max))
        for wider, run in groupby(range(1, len(inputs)), ranks.__getitem__):
            indices = list(run)
            if wider > rank and any_batched(inputs[: indices[0]]):
                text = f"({text})[:{', None' * (wider - rank)}]"
            rank = wider
            terms = [text, *(site.aligned(index, rank) for index in indices)]
            if len(terms) > LONGEST_CHAIN:
                text = f"reduce(torch.{self.traced_as[0]}, [{', '.join(terms)}])"
            else:
                text = f" {self.operator} ".join(terms)
        return text

    @classmethod
    def read(cls, x: Any, other: Any) -> tuple[Op, Sequence[Any]]:
        if is_number(x):
            if not cls.commutes:
                raise TypeError
            x, other = other, x
        return (cls.of(other=other), [x]) if is_number(other) else (cls.of(), [x, other])

    def trailing_axes(self) -> int | None:
        return 0


class Add(Binary):
    """The sum of two or more inputs, or of one and `other`."""

    arity, commutes = (1, None), True
    operator, symbol, phrase, traced_as = "+", "+", "plus", ("add", "add_", "iadd")
    neutral_options: ClassVar = {"alpha": 1}


class Mul(Binary):
    """The product of two or more inputs, or of one and `other`."""

    arity, commutes = (1, None), True
    operator, symbol, phrase, traced_as = "*", "×", "times", ("mul", "mul_", "imul")


class Sub(Binary):
    """The first input minus the second, or minus `other`."""

    operator, phrase, traced_as = "-", "minus", ("sub",)
    neutral_options: ClassVar = {"alpha": 1}

    def result_dtype(self, inputs: Inputs) -> Dtype:
        if any(tensor.dtype == "bool" for tensor in inputs):
            raise OpFault("cannot subtract bool tensors", code="wrong-dtype", predicate=True)
        return super().result_dtype(inputs)


class Division(Binary, abstract=True):
    def infer(self, inputs: Inputs) -> Tensor:
        result = super().infer(inputs)
        if self.other == 0:
            raise OpFault("`other` is 0, so it divides by zero", "other", code="bad-argument")
        return result


class Div(Division):
    """The first input divided by the second, or by `other`."""

    operator, phrase, traced_as = "/", "divide by", ("div", "truediv")

    def result_dtype(self, inputs: Inputs) -> Dtype:
        return promoted(inputs, "float")


class WholeDivision(Division, abstract=True):
    def result_dtype(self, inputs: Inputs) -> Dtype:
        if any(tensor.dtype == "bool" for tensor in inputs):
            raise OpFault("needs numbers, not a bool tensor", code="wrong-dtype", predicate=True)
        return super().result_dtype(inputs)


class FloorDivide(WholeDivision):
    """The first input divided by the second, or by `other`, and rounded down."""

    operator, phrase, traced_as = "//", "by", ("floordiv", "floor_divide")
    aten = ("floor_divide", "div")

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        floors = call.name != "div" or call.settings.get("rounding_mode") == "floor"
        return call.arguments(cls.op_fields, "rounding_mode") if floors else None


class Remainder(WholeDivision):
    """What `FloorDivide` leaves over, which has the sign of the divisor."""

    operator, phrase, traced_as = "%", "modulo", ("mod", "remainder")


class Atan2(Paired):
    """The angle of the point whose y is the first input, and whose x is the second."""

    traced_as = ("atan2", "arctan2")

    def result_dtype(self, inputs: Inputs) -> Dtype:
        return promoted(inputs, "float")
