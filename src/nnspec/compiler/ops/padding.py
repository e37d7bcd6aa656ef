"""Padding. As in PyTorch, amounts run from the last axis back: left, right, top, bottom."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import (
    Integers,
    Number,
    Padding,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall, single
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.operands import floating, image
from nnspec.core.tensors import Tensor


class Pad(Layer, abstract=True):
    kind = "layout"
    function = "pad"
    positional: ClassVar[tuple[str, ...]] = ("padding",)
    spatial: ClassVar[int] = 2
    mode: ClassVar[str] = "constant"

    padding: Annotated[Integers, "How much to add at the edges."]

    def amounts(self) -> tuple[int, ...]:
        return self.per_axis("padding", 2 * self.spatial)

    def infer(self, inputs: Inputs) -> Tensor:
        shape, amounts = list(inputs[0].shape), self.amounts()
        if len(shape) < self.spatial:
            raise OpFault(
                f"pads the last {self.spatial} axes, and the batch cannot be one of them",
                predicate=True,
            )
        for axis in range(self.spatial):
            size, before, after = shape[-1 - axis], amounts[2 * axis], amounts[2 * axis + 1]
            if size + min(before, 0) + min(after, 0) < 0 or size + before + after < 1:
                raise OpFault(f"negative padding crops away all {size} of an axis", "padding")
            if self.mode == "reflect" and max(before, after) >= size:
                raise OpFault(
                    f"cannot reflect more than {size - 1} of {size} values",
                    "padding",
                    predicate=True,
                )
            if self.mode == "circular" and max(before, after) > size:
                raise OpFault(
                    f"cannot wrap round {size} values more than once", "padding", predicate=True
                )
            shape[-1 - axis] = size + before + after
        return inputs[0].with_shape(shape)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(self.op_name, (f"p={show(self.padding)}",), told=("padding",))

    def call(self, site: Site) -> str:
        amounts = site.items("padding")
        amounts *= 2 * self.spatial // len(amounts)
        options = "" if self.mode == "constant" else f', mode="{self.mode}"'
        if "value" in self.op_given:
            options = f", value={site.argument('value')}"
        return f"F.pad({site.operand()}, ({', '.join(amounts)}){options})"

    @classmethod
    def read(
        cls, x: Any, pad: tuple[int, ...], mode: str = "constant", value: float | None = None
    ) -> tuple[Op, Sequence[Any]]:
        if (mode, len(pad)) != (cls.mode, 2 * cls.spatial):
            raise TypeError
        if (value is None) == ("value" in cls.op_fields):
            raise TypeError
        return cls.of(padding=pad, **({} if value is None else {"value": value})), [x]

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return dict(self) | {"padding": self.amounts()}

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        amounts, value = call.settings["pad"], call.settings.get("value", 0)
        if (call.settings["mode"], len(amounts)) != (cls.mode, 2 * cls.spatial):
            return None
        if bool(value) != ("value" in cls.op_fields):
            return None
        return {"padding": single(amounts)} | ({"value": value} if value else {})

    def trailing_axes(self) -> int | None:
        return self.spatial


class ZeroPad(Pad, abstract=True):
    preset: ClassVar = {"value": 0}


class ZeroPad1d(ZeroPad):
    """Pads the last axis with zeros. Negative amounts crop."""

    spatial = 1


class ZeroPad2d(ZeroPad):
    """Pads the last two axes with zeros: left, right, top, bottom. Negative amounts crop."""


class ZeroPad3d(ZeroPad):
    """Pads the last three axes with zeros. Negative amounts crop."""

    spatial = 3


class ConstantPad2d(Pad):
    """Pads the last two axes with a value."""

    positional = ("padding", "value")
    value: Annotated[Number, "The value to fill with."]

    def infer(self, inputs: Inputs) -> Tensor:
        return super().infer([floating(inputs[0])])


class ReflectionPad2d(Pad):
    """Pads an image with its mirror image."""

    mode = "reflect"
    padding: Padding

    def infer(self, inputs: Inputs) -> Tensor:
        return super().infer([image(inputs[0], self.spatial)])


class ReplicationPad2d(ReflectionPad2d):
    """Pads an image by repeating its edges."""

    mode = "replicate"


class CircularPad2d(ReflectionPad2d):
    """Pads an image with its opposite edges."""

    mode = "circular"


class ConstantPad1d(ConstantPad2d):
    """Pads the last axis with a value."""

    spatial = 1


class ReflectionPad1d(ReflectionPad2d):
    """Pads a sequence with its mirror image."""

    spatial = 1


class ReplicationPad1d(ReplicationPad2d):
    """Pads a sequence by repeating its ends."""

    spatial = 1


class CircularPad1d(CircularPad2d):
    """Pads a sequence with its opposite ends."""

    spatial = 1


class ConstantPad3d(ConstantPad2d):
    """Pads the last three axes with a value."""

    spatial = 3


class ReflectionPad3d(ReflectionPad2d):
    """Pads a volume with its mirror image."""

    spatial = 3


class ReplicationPad3d(ReplicationPad2d):
    """Pads a volume by repeating its faces."""

    spatial = 3


class CircularPad3d(CircularPad2d):
    """Pads a volume with its opposite faces."""

    spatial = 3
