"""Functions of each element."""

from typing import Annotated

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import (
    Number,
)
from nnspec.compiler.ops.arithmetic import cast, promoted
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site, floating
from nnspec.core.tensors import Tensor


class Unary(Op, abstract=True):
    def infer(self, inputs: Inputs) -> Tensor:
        return Tensor(inputs[0].shape, promoted(inputs, "float"), inputs[0].batched)

    def call(self, site: Site) -> str:
        return f"{cast(site, site.operand())}.{self.traced_as[0]}()"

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


class Rsqrt(Unary):
    """One over the square root of each element."""

    traced_as = ("rsqrt",)


class Erf(Unary):
    """The error function of each element."""

    traced_as = ("erf",)


class Pow(Unary):
    """Each element to the power of `exponent`."""

    traced_as = ("pow",)

    exponent: Annotated[Number, "The power."]

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Pow", (f"to the power {show(self.exponent)}",), told=("exponent",))

    def call(self, site: Site) -> str:
        return f"{cast(site, site.operand())}.pow({site.argument('exponent')})"

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return super().from_aten(call) if "exponent" in call.settings else None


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
        return floating(inputs[0])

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
        return numeric(inputs[0])


def numeric(tensor: Tensor) -> Tensor:
    if tensor.dtype == "bool":
        raise OpFault("needs numbers, not a bool tensor", code="wrong-dtype", predicate=True)
    return tensor
