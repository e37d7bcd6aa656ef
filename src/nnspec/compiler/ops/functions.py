"""Functions of each element."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import (
    Fraction,
    Number,
)
from nnspec.compiler.ops.arithmetic import Paired, cast, is_number, promoted
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.operands import floating
from nnspec.core.tensors import Dtype, Tensor


class Unary(Op, abstract=True):
    def infer(self, inputs: Inputs) -> Tensor:
        return Tensor(inputs[0].shape, promoted(inputs, "float"), inputs[0].batched)

    def call(self, site: Site) -> str:
        return f"{cast(site, site.operand())}.{self.traced_as[0]}({self.keywords(site)})"

    def trailing_axes(self) -> int | None:
        return 0


class Exp(Unary):
    """e to the power of each element."""

    traced_as = ("exp",)


class Log(Unary):
    """The natural logarithm of each element."""

    traced_as = ("log",)


class Expm1(Unary):
    """exp(x) − 1, which stays accurate near 0."""

    traced_as = ("expm1",)


class Log1p(Unary):
    """log(1 + x), which stays accurate near 0."""

    traced_as = ("log1p",)


class Logit(Unary):
    """log(x / (1 − x)), the inverse of the sigmoid."""

    traced_as = ("logit",)

    eps: Annotated[Fraction | None, "How far the input is first kept from 0 and from 1."] = None


class Reciprocal(Unary):
    """One over each element."""

    traced_as = ("reciprocal",)


class Sqrt(Unary):
    """The square root of each element."""

    traced_as = ("sqrt",)


class Wave(Unary, abstract=True):
    """An angle needs more precision than its sine, so a `precise` input gives a plain float."""

    ends_precise = True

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


class Tan(Unary):
    """The tangent of each element."""

    traced_as = ("tan",)


class Atan(Unary):
    """The arctangent of each element."""

    traced_as = ("atan", "arctan")


class Rsqrt(Unary):
    """One over the square root of each element."""

    traced_as = ("rsqrt",)


class Erf(Unary):
    """The error function of each element."""

    traced_as = ("erf",)


class Pow(Paired):
    """Each element to the power of `exponent` or of a second input, or `base` to its power."""

    arity = (1, 2)
    traced_as = ("pow",)

    exponent: Annotated[Number | None, "The power, when it is a number."] = None
    base: Annotated[Number | None, "The number that is raised to the power of the input."] = None

    def result_dtype(self, inputs: Inputs) -> Dtype:
        numbers = [number for number in (self.exponent, self.base) if number is not None]
        if len(inputs) + len(numbers) != 2:
            message = "needs exactly one of `exponent`, `base` and a second input"
            raise OpFault(message, "exponent", "base", code="input-count", predicate=True)
        return promoted(inputs, "float")

    def caption(self, inputs: Inputs) -> Caption:
        if self.exponent is not None:
            return Caption("Pow", (f"to the power {show(self.exponent)}",), told=("exponent",))
        if self.base is not None:
            return Caption("Pow", (f"base {show(self.base)}",), told=("base",))
        return Caption("Pow")

    def call(self, site: Site) -> str:
        if len(site.inputs) == 2:
            return super().call(site)
        x = cast(site, site.operand())
        if self.base is not None:
            return f"torch.pow({site.argument('base')}, {x})"
        return f"{x}.pow({site.argument('exponent')})"

    @classmethod
    def read(cls, x: Any, exponent: Any) -> tuple[Op, Sequence[Any]]:
        if is_number(x):
            return cls.of(base=x), [exponent]
        if is_number(exponent):
            return cls.of(exponent=exponent), [x]
        return cls.of(), [x, exponent]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        if "self" in call.settings:
            return {"base": call.settings["self"]}
        return super().from_aten(call)


class Clamp(Unary):
    """Each element, limited to the range from `min` to `max`."""

    traced_as = ("clamp",)
    aten = ("clamp", "clamp_min", "clamp_max", "clip", "hardtanh")

    min: Annotated[Number | None, "The lower limit."] = None
    max: Annotated[Number | None, "The upper limit."] = None

    def infer(self, inputs: Inputs) -> Tensor:
        if self.min is None and self.max is None:
            raise OpFault(
                "needs `min`, `max` or both", "min", "max", code="bad-argument", predicate=True
            )
        if self.min is not None and self.max is not None and self.min > self.max:
            raise OpFault("`min` is more than `max`", "min", "max", code="bad-argument")
        return fractional(inputs[0])

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        bounds = {name.removesuffix("_val"): value for name, value in call.settings.items()}
        return bounds if len(call.shapes) == 1 else None


class NanToNum(Unary):
    """Each element, with numbers in place of NaN and the infinities."""

    traced_as = ("nan_to_num",)

    nan: Annotated[Number, "What replaces NaN."] = 0
    posinf: Annotated[Number | None, "What replaces infinity. Default: the largest float."] = None
    neginf: Annotated[Number | None, "What replaces −infinity. Default: the lowest float."] = None

    def infer(self, inputs: Inputs) -> Tensor:
        return fractional(inputs[0])


class SameDtype(Unary, abstract=True):
    takes_bool: ClassVar[bool] = False

    def infer(self, inputs: Inputs) -> Tensor:
        return inputs[0] if self.takes_bool else numeric(inputs[0])


class Abs(SameDtype):
    """The absolute value of each element."""

    traced_as = ("abs",)


class Neg(SameDtype):
    """The negative of each element."""

    traced_as = ("neg", "negative")

    def call(self, site: Site) -> str:
        return f"-{site.operand()}"


class Sign(SameDtype):
    """−1, 0 or 1, as each element is below, at or above zero."""

    traced_as = ("sign",)


class Floor(SameDtype):
    """Each element, rounded down."""

    traced_as = ("floor",)


class Ceil(SameDtype):
    """Each element, rounded up."""

    traced_as = ("ceil",)


class Round(SameDtype):
    """The nearest whole number to each element. Halves go to the even one."""

    traced_as = ("round",)
    neutral_options: ClassVar = {"decimals": 0}


def fractional(tensor: Tensor) -> Tensor:
    """A float tensor, which may be `precise`."""
    return tensor if tensor.dtype == "precise" else floating(tensor)


def numeric(tensor: Tensor) -> Tensor:
    if tensor.dtype == "bool":
        raise OpFault("needs numbers, not a bool tensor", code="wrong-dtype", predicate=True)
    return tensor
