"""Elementwise arithmetic, comparisons and reductions.

PyTorch gives float32 when integers become floats, whatever the model's precision, so the
code here casts first wherever no operand is a float already.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import Integer, Integers, Number
from nnspec.compiler.ops.aten import Arguments, AtenCall, single
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site, floating
from nnspec.compiler.tensors import PROMOTION, Dtype, Shape, Size, Tensor, common


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """Right-aligns written shapes, as NumPy does."""
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        present = [(n, shape[axis]) for n, shape in enumerate(shapes) if len(shape) >= -axis]
        # A 1 that varies with the input is the real size as soon as the input grows.
        sized = [(n, s) for n, s in present if s != 1] or [p for p in present if type(p[1]) is Size]
        first, size = (sized or present)[0]
        for other, other_size in sized[1:]:
            if other_size != size:
                message = f"sizes {size} and {other_size} do not broadcast"
                raise OpFault(message, operands=[first, other])
            size = common(size, other_size)
        result.append(size)
    return tuple(result)


def promoted(inputs: Inputs, *others: Dtype) -> Dtype:
    return max([*(tensor.dtype for tensor in inputs), *others], key=PROMOTION.index)


def any_batched(inputs: Inputs) -> bool:
    return any(tensor.batched for tensor in inputs)


def _cast(site: Site, operand: str) -> str:
    made_float = isinstance(site.result, Tensor) and site.result.dtype == "float"
    if made_float and promoted(site.inputs) in ("bool", "int"):
        return f"{operand}.to({site.dtype()})"
    return operand


def is_number(value: object) -> bool:
    return isinstance(value, int | float)


class Binary(Op, abstract=True):
    arity: ClassVar[tuple[int, int | None]] = (1, 2)
    operator: ClassVar[str]
    phrase: ClassVar[str]  # comes before `other` in a caption
    commutes: ClassVar[bool] = False

    other: Number | None = None

    def infer(self, inputs: Inputs) -> Tensor:
        if self.other is None and len(inputs) == 1:
            hint = "list both inputs in `from`"
            raise OpFault(
                "needs a second input or the number `other`", hint=hint, code="input-count"
            )
        if self.other is not None and len(inputs) > 1:
            raise OpFault("takes `other` only with a single input", "other", code="input-count")
        shape = broadcast([tensor.shape for tensor in inputs])
        return Tensor(shape, self.result_dtype(inputs), any_batched(inputs))

    def result_dtype(self, inputs: Inputs) -> Dtype:
        if self.other is None:
            return promoted(inputs)
        return promoted(inputs, "int" if isinstance(self.other, int) else "float")

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(
            self.op_name, () if self.other is None else (f"{self.phrase} {show(self.other)}",)
        )

    def call(self, site: Site) -> str:
        inputs = site.inputs
        rank = max(tensor.rank for tensor in inputs[:2])
        text = _cast(site, site.aligned(0, rank))
        if len(inputs) == 1:
            return f"{text} {self.operator} {site.term('other')}"
        for index, tensor in enumerate(inputs[1:], 1):
            if tensor.rank > rank and any_batched(inputs[:index]):
                text = f"({text})[:{', None' * (tensor.rank - rank)}]"
            rank = max(rank, tensor.rank)
            text += f" {self.operator} {site.aligned(index, rank)}"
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


class Mul(Binary):
    """The product of two or more inputs, or of one and `other`."""

    arity, commutes = (1, None), True
    operator, symbol, phrase, traced_as = "*", "×", "times", ("mul", "mul_", "imul")


class Sub(Binary):
    """The first input minus the second, or minus `other`."""

    operator, phrase, traced_as = "-", "minus", ("sub",)

    def result_dtype(self, inputs: Inputs) -> Dtype:
        if any(tensor.dtype == "bool" for tensor in inputs):
            raise OpFault("cannot subtract bool tensors", code="wrong-dtype")
        return super().result_dtype(inputs)


class Div(Binary):
    """The first input divided by the second, or by `other`."""

    operator, phrase, traced_as = "/", "divide by", ("div", "truediv")

    def result_dtype(self, inputs: Inputs) -> Dtype:
        if self.other == 0:
            raise OpFault("`other` is 0, so it divides by zero", "other", code="bad-argument")
        return promoted(inputs, "float")


class Comparison(Binary, abstract=True):
    def result_dtype(self, inputs: Inputs) -> Dtype:
        return "bool"


class Gt(Comparison):
    """True where the first input is greater than the second, or than `other`."""

    operator, phrase, traced_as = ">", "above", ("gt",)


class Ge(Comparison):
    """True where the first input is at least the second, or at least `other`."""

    operator, phrase, traced_as = ">=", "at least", ("ge",)


class Lt(Comparison):
    """True where the first input is less than the second, or than `other`."""

    operator, phrase, traced_as = "<", "below", ("lt",)


class Le(Comparison):
    """True where the first input is at most the second, or at most `other`."""

    operator, phrase, traced_as = "<=", "at most", ("le",)


class Eq(Comparison):
    """True where the first input equals the second, or `other`."""

    operator, phrase, traced_as = "==", "equal to", ("eq",)


class Ne(Comparison):
    """True where the first input differs from the second, or from `other`."""

    operator, phrase, traced_as = "!=", "other than", ("ne",)


class Where(Op):
    """The number `input` where a bool tensor is true, and the number `other` elsewhere."""

    traced_as = ("where",)

    input: Number
    other: Number

    def infer(self, inputs: Inputs) -> Tensor:
        if inputs[0].dtype != "bool":
            raise OpFault(
                "needs a bool tensor", hint="compare first, with `Gt`", code="wrong-dtype"
            )
        whole = isinstance(self.input, int) and isinstance(self.other, int)
        return Tensor(inputs[0].shape, "int" if whole else "float", inputs[0].batched)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Where", (f"{show(self.input)} if true, else {show(self.other)}",))

    def call(self, site: Site) -> str:
        values = [site.argument("input"), site.argument("other")]
        if self.infer(site.inputs).dtype == "float":
            # Two plain numbers would give float32, whatever the model's precision.
            placement = f"dtype={site.dtype()}, device={site.loose(0)}.device"
            values = [f"torch.tensor({value}, {placement})" for value in values]
        return f"torch.where({site.operand()}, {', '.join(values)})"

    @classmethod
    def read(cls, condition: Any, input: Any, other: Any, /) -> tuple[Op, Sequence[Any]]:
        values = [value if is_number(value) else value.number() for value in (input, other)]
        return cls.of(input=values[0], other=values[1]), [condition]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        if call.shapes.keys() != {"condition"} or not call.settings:
            return None
        return {"input": call.settings["self"], "other": call.settings["other"]}

    def trailing_axes(self) -> int | None:
        return 0


class Choose(Op):
    """The second input where the first, a bool tensor, is true, and the third elsewhere."""

    arity = (3, 3)
    traced_as = ("where",)

    def infer(self, inputs: Inputs) -> Tensor:
        if inputs[0].dtype != "bool":
            raise OpFault("needs a bool tensor first", operands=[0], code="wrong-dtype")
        shape = broadcast([tensor.shape for tensor in inputs])
        return Tensor(shape, promoted(inputs), any_batched(inputs))

    def call(self, site: Site) -> str:
        rank = max(tensor.rank for tensor in site.inputs)
        condition, chosen, other = (site.aligned(index, rank) for index in range(3))
        # By name, which tells it from Where in a trace.
        return f"torch.where({condition}, input={chosen}, other={other})"

    @classmethod
    def read(cls, condition: Any, *, input: Any, other: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(), [condition, input, other]

    def trailing_axes(self) -> int | None:
        return 0


class Maximum(Op):
    """The larger of two inputs, element by element."""

    arity = (2, 2)
    traced_as = ("maximum",)

    def infer(self, inputs: Inputs) -> Tensor:
        shape = broadcast([tensor.shape for tensor in inputs])
        return Tensor(shape, promoted(inputs), any_batched(inputs))

    def call(self, site: Site) -> str:
        rank = max(tensor.rank for tensor in site.inputs)
        return f"torch.{self.traced_as[0]}({site.aligned(0, rank)}, {site.aligned(1, rank)})"

    @classmethod
    def read(cls, x: Any, other: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(), [x, other]

    def trailing_axes(self) -> int | None:
        return 0


class Minimum(Maximum):
    """The smaller of two inputs, element by element."""

    traced_as = ("minimum",)


class Unary(Op, abstract=True):
    def infer(self, inputs: Inputs) -> Tensor:
        return Tensor(inputs[0].shape, promoted(inputs, "float"), inputs[0].batched)

    def call(self, site: Site) -> str:
        return f"{_cast(site, site.operand())}.{self.traced_as[0]}()"

    def trailing_axes(self) -> int | None:
        return 0


class Exp(Unary):
    """e to the power of each element."""

    traced_as = ("exp",)


class Log(Unary):
    """The natural logarithm of each element."""

    traced_as = ("log",)


class Sqrt(Unary):
    """The square root of each element."""

    traced_as = ("sqrt",)


class Wave(Unary, abstract=True):
    """An angle needs more precision than its sine, so a `precise` input gives a plain float."""

    def infer(self, inputs: Inputs) -> Tensor:
        return Tensor(inputs[0].shape, "float", inputs[0].batched)

    def call(self, site: Site) -> str:
        wave = super().call(site)
        return f"{wave}.to({site.dtype()})" if site.inputs[0].dtype == "precise" else wave


class Sin(Wave):
    """The sine of each element."""

    traced_as = ("sin",)


class Cos(Wave):
    """The cosine of each element."""

    traced_as = ("cos",)


class Rsqrt(Unary):
    """One over the square root of each element."""

    traced_as = ("rsqrt",)


class Erf(Unary):
    """The error function of each element."""

    traced_as = ("erf",)


class Pow(Unary):
    """Each element to the power of `exponent`."""

    traced_as = ("pow",)

    exponent: Number

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Pow", (f"to the power {show(self.exponent)}",))

    def call(self, site: Site) -> str:
        return f"{_cast(site, site.operand())}.pow({site.argument('exponent')})"

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return super().from_aten(call) if "exponent" in call.settings else None


class Clamp(Unary):
    """Each element, limited to the range from `min` to `max`."""

    traced_as = ("clamp",)
    aten = ("clamp", "clamp_min", "clamp_max", "clip", "hardtanh")

    min: Number | None = None
    max: Number | None = None

    def infer(self, inputs: Inputs) -> Tensor:
        if self.min is None and self.max is None:
            raise OpFault("needs `min`, `max` or both", "min", "max", code="bad-argument")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise OpFault("`min` is more than `max`", "min", "max", code="bad-argument")
        return floating(inputs[0])

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Clamp", tuple(f"{n}={show(v)}" for n, v in self if v is not None))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.clamp({self.keywords(site)})"

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        bounds = {name.removesuffix("_val"): value for name, value in call.settings.items()}
        return bounds if len(call.shapes) == 1 else None


class Abs(Unary):
    """The absolute value of each element."""

    traced_as = ("abs",)

    def infer(self, inputs: Inputs) -> Tensor:
        return _numeric(inputs[0])


def _numeric(tensor: Tensor) -> Tensor:
    if tensor.dtype == "bool":
        raise OpFault("needs numbers, not a bool tensor", code="wrong-dtype")
    return tensor


class Cumsum(Op):
    """The running sum along an axis."""

    traced_as = ("cumsum",)
    axis_argument = "dim"

    dim: Integer

    def infer(self, inputs: Inputs) -> Tensor:
        self.axis("dim", inputs[0].rank)
        return Tensor(inputs[0].shape, promoted(inputs, "int"), inputs[0].batched)

    def call(self, site: Site) -> str:
        return f"{site.operand()}.cumsum({self.keywords(site)})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"dim": self.axis("dim", inputs[0].rank) + 1}


class Reduction(Op, abstract=True):
    axis_argument = "dim"

    dim: Integers
    keepdim: bool = False

    def axes(self, x: Tensor) -> list[int]:
        dims = self.dim if isinstance(self.dim, tuple) else (self.dim,)
        axes = sorted(self.axis("dim", x.rank, dim) for dim in dims)
        if not axes or len(set(axes)) < len(axes):
            raise OpFault("`dim` must name each axis once", "dim", code="bad-argument")
        return axes

    def reduced(self, x: Tensor, dtype: Dtype) -> Tensor:
        axes = self.axes(x)
        kept = [
            1 if a in axes else s for a, s in enumerate(x.shape) if self.keepdim or a not in axes
        ]
        return Tensor(tuple(kept), dtype, x.batched)

    def call(self, site: Site) -> str:
        return f"{site.operand()}.{self.traced_as[0]}({self.keywords(site)})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"dim": tuple(axis + 1 for axis in self.axes(inputs[0])), "keepdim": self.keepdim}

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(cls.model_fields, dim=single(call.settings.get("dim", ())))


class Mean(Reduction):
    """The mean over some axes."""

    traced_as = ("mean",)

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(floating(inputs[0]), "float")


class Sum(Reduction):
    """The sum over some axes."""

    traced_as = ("sum",)

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(inputs[0], promoted(inputs, "int"))


class Amax(Reduction):
    """The largest value over some axes."""

    traced_as = ("amax",)

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(inputs[0], inputs[0].dtype)


class Argmax(Reduction):
    """The index of the largest value along an axis."""

    traced_as = ("argmax",)
    dim: Integer

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(_numeric(inputs[0]), "int")
