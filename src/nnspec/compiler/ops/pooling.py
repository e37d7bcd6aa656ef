"""Pooling."""

from typing import Annotated, Any, ClassVar, Literal

from nnspec.compiler.ops.arguments import (
    Count,
    Counts,
    Dilation,
    KernelSize,
    Padding,
    Stride,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, OpFault, compact
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.operands import image
from nnspec.core.rules import COUNT, POSITIVE, either, exactly
from nnspec.core.tensors import Tensor

CeilMode = Annotated[bool, "Whether the output size is rounded up."]
ReturnIndices = Annotated[Literal[False], "Must be false: a pool has one result."]
DivisorOverride = Annotated[Count | None, "Divides each window's sum by this, not by its size."]

_OUTPUT_SIZE = either(COUNT, either(COUNT, exactly(None)).listed("a list of them"))


class Pool(Layer, abstract=True):
    kind = "resample"
    spatial: ClassVar[int]

    kernel_size: KernelSize
    stride: Stride | None = None
    padding: Padding = 0

    def window(self) -> dict[str, tuple[int, ...]]:
        names = {"kernel_size": "kernel_size", "padding": "padding"}
        names["stride"] = "kernel_size" if self.stride is None else "stride"
        return {name: self.per_axis(source, self.spatial) for name, source in names.items()}

    def dilations(self) -> tuple[int, ...]:
        return (1,) * self.spatial

    def slide(self, x: Tensor, round_up: bool) -> Tensor:
        sizes = []
        for size, dilation, kernel, padding, stride in zip(
            image(x, self.spatial).shape[1:], self.dilations(), *self.window().values(), strict=True
        ):
            if padding > kernel // 2:
                raise OpFault("`padding` may be at most half of `kernel_size`", "padding")
            reach = dilation * (kernel - 1) + 1
            steps = (size + 2 * padding - reach + (stride - 1 if round_up else 0)) // stride
            if round_up and steps * stride >= size + padding:  # it would start in the padding
                steps -= 1
            if steps < 0:
                message = (
                    f"the window spans {reach}, but the padded input is only {size + 2 * padding}"
                )
                raise OpFault(message, "kernel_size")
            sizes.append(steps + 1)
        return x.with_shape([x.shape[0], *sizes])

    def caption(self, inputs: Inputs) -> Caption:
        kernel, padding, stride = map(compact, self.window().values())
        window = f"k={kernel}, s={stride}, p={padding}"
        return Caption(self.op_name, (window,), told=("kernel_size", "stride", "padding"))

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return dict(self) | self.window() | {"dilation": self.dilations()}

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(cls.op_fields, stride=call.settings["stride"] or None)


class MaxPool(Pool, abstract=True):
    dilation: Dilation = 1
    ceil_mode: CeilMode = False
    return_indices: ReturnIndices = False

    def dilations(self) -> tuple[int, ...]:
        return self.per_axis("dilation", self.spatial)

    def infer(self, inputs: Inputs) -> Tensor:
        return self.slide(inputs[0], self.ceil_mode)


class MaxPool1d(MaxPool):
    """The largest value in each window along a length."""

    spatial, function = 1, "max_pool1d"


class MaxPool2d(MaxPool):
    """The largest value in each window of an image."""

    spatial, function = 2, "max_pool2d"


class MaxPool3d(MaxPool):
    """The largest value in each window of a volume."""

    spatial, function = 3, "max_pool3d"


class AvgPool(Pool, abstract=True):
    ceil_mode: CeilMode = False
    count_include_pad: Annotated[bool, "Whether padding counts towards the average."] = True

    def infer(self, inputs: Inputs) -> Tensor:
        return self.slide(inputs[0], self.ceil_mode)


class AvgPool1d(AvgPool):
    """The mean of each window along a length."""

    spatial, function = 1, "avg_pool1d"


class AvgPool2d(AvgPool):
    """The mean of each window of an image."""

    spatial, function = 2, "avg_pool2d"
    divisor_override: DivisorOverride = None


class AvgPool3d(AvgPool):
    """The mean of each window of a volume."""

    spatial, function = 3, "avg_pool3d"
    divisor_override: DivisorOverride = None

    def infer(self, inputs: Inputs) -> Tensor:
        result = super().infer(inputs)
        pairs = zip(inputs[0].shape[1:], self.window()["kernel_size"], strict=True)
        if any(size < kernel for size, kernel in pairs):  # only the 3d form ignores its padding
            raise OpFault("the window is larger than the input", "kernel_size")
        return result


class LPPool(Layer, abstract=True):
    kind = "resample"
    average: ClassVar[type[AvgPool]]  # the pool with the same windows

    norm_type: Annotated[float, POSITIVE, "The power that values are raised to, and summed at."]
    kernel_size: KernelSize
    stride: Stride | None = None
    ceil_mode: CeilMode = False

    def windows(self) -> AvgPool:
        return self.average.of(**{name: value for name, value in self if name != "norm_type"})

    def infer(self, inputs: Inputs) -> Tensor:
        return self.windows().infer(inputs)

    def caption(self, inputs: Inputs) -> Caption:
        return self.windows().caption(inputs)._replace(title=self.op_name)

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return dict(self) | self.windows().window()


class LPPool1d(LPPool):
    """The p-norm of each window along a length."""

    average = AvgPool1d

    kernel_size: Count


class LPPool2d(LPPool):
    """The p-norm of each window of an image."""

    average = AvgPool2d


class LPPool3d(LPPool):
    """The p-norm of each window of a volume."""

    average = AvgPool3d


class AdaptivePool(Layer, abstract=True):
    kind = "resample"
    positional = ("output_size",)
    shape_arguments = ("output_size",)
    spatial: ClassVar[int]

    output_size: Annotated[
        int | tuple[int | None, ...],
        _OUTPUT_SIZE,
        "The spatial size of the result. `none` keeps an axis as it is.",
    ]

    def infer(self, inputs: Inputs) -> Tensor:
        channels, *sizes = image(inputs[0], self.spatial).shape
        wanted = self.per_axis("output_size", self.spatial)
        return inputs[0].with_shape(
            [channels, *(w or s for w, s in zip(wanted, sizes, strict=True))]
        )

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"output_size": self.per_axis("output_size", self.spatial)}


class AdaptiveAvgPool1d(AdaptivePool):
    """Averages a length down to a given size."""

    spatial, function = 1, "adaptive_avg_pool1d"
    output_size: Counts


class AdaptiveAvgPool2d(AdaptivePool):
    """Averages an image down to a given size."""

    spatial, function = 2, "adaptive_avg_pool2d"


class AdaptiveAvgPool3d(AdaptivePool):
    """Averages a volume down to a given size."""

    spatial, function = 3, "adaptive_avg_pool3d"


class AdaptiveMaxPool2d(AdaptivePool):
    """Takes an image's largest values, down to a given size."""

    spatial, function = 2, "adaptive_max_pool2d"
    return_indices: ReturnIndices = False


class AdaptiveMaxPool1d(AdaptiveMaxPool2d):
    """Takes a sequence's largest values, down to a given size."""

    spatial, function = 1, "adaptive_max_pool1d"
    output_size: Counts


class AdaptiveMaxPool3d(AdaptiveMaxPool2d):
    """Takes a volume's largest values, down to a given size."""

    spatial, function = 3, "adaptive_max_pool3d"
