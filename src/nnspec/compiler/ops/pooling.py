"""Pooling and resizing."""

from math import floor
from typing import Annotated, Any, ClassVar, Literal

from nnspec.compiler.ops.arguments import (
    Count,
    Counts,
    Dilation,
    KernelSize,
    Padding,
    Scales,
    Stride,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall, single
from nnspec.compiler.ops.base import Caption, Inputs, Layer, OpFault, compact, floating, image
from nnspec.core.rules import COUNT, either, exactly
from nnspec.core.tensors import Tensor, derived, fixed

CeilMode = Annotated[bool, "Whether the output size is rounded up."]
ReturnIndices = Annotated[Literal[False], "Must be false: a pool has one result."]
DivisorOverride = Annotated[Count | None, "Divides each window's sum by this, not by its size."]

_OUTPUT_SIZE = either(COUNT, either(COUNT, exactly(None)).listed("a list of them"))
RESIZINGS = {  # the mode of each ATen operator
    **{f"upsample_nearest{axes}d": "nearest" for axes in (1, 2, 3)},
    **{f"_upsample_nearest_exact{axes}d": "nearest-exact" for axes in (1, 2, 3)},
    "upsample_linear1d": "linear",
    "upsample_bilinear2d": "bilinear",
    "upsample_bicubic2d": "bicubic",
    "upsample_trilinear3d": "trilinear",
}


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


class Upsample(Layer):
    """Resizes the spatial axes, up or down, to `size` or by `scale_factor`."""

    kind = "resample"
    function = "interpolate"
    shape_arguments = ("size",)
    aten = tuple(RESIZINGS)
    neutral_options: ClassVar = {"antialias": False}

    size: Annotated[Counts | None, "The spatial size of the result."] = None
    scale_factor: Annotated[Scales | None, "Multiplies the spatial size."] = None
    mode: Annotated[
        Literal["nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area"],
        "How to interpolate.",
    ] = "nearest"
    align_corners: Annotated[
        bool | None, "Whether the corner pixels of input and output are aligned."
    ] = None
    recompute_scale_factor: Annotated[
        bool | None, "Whether the scale is worked out again from the rounded size."
    ] = None

    def infer(self, inputs: Inputs) -> Tensor:
        x = floating(inputs[0])
        spatial = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}.get(self.mode)
        if spatial is None and self.align_corners is not None:
            message = f"`align_corners` has no meaning for `mode: {self.mode}`"
            raise OpFault(message, "align_corners", code="bad-argument")
        if (self.size is None) == (self.scale_factor is None):
            message = "needs exactly one of `size` and `scale_factor`"
            raise OpFault(message, "size", "scale_factor", code="bad-argument", predicate=True)
        channels, *sizes = image(x, spatial or min(3, max(1, len(x.shape) - 1))).shape
        if self.size is not None:
            if self.recompute_scale_factor:
                message = "`recompute_scale_factor` has no meaning with `size`"
                raise OpFault(message, "recompute_scale_factor", code="bad-argument")
            return x.with_shape([channels, *self.per_axis("size", len(sizes))])
        pairs = zip(sizes, self.per_axis("scale_factor", len(sizes)), strict=True)
        scaled = [derived(floor(min(size * float(by), 2.0**63)), size, by) for size, by in pairs]
        if 0 in scaled:
            raise OpFault("`scale_factor` leaves nothing of the input", "scale_factor")
        return x.with_shape([channels, *scaled])

    def caption(self, inputs: Inputs) -> Caption:
        if self.scale_factor is not None:
            scales = self.per_axis("scale_factor", inputs[0].rank - 2)
            verb = "Upsample" if max(scales) > 1 else "Resize"
            return Caption(
                f"{verb} ×{compact(scales)}", (self.mode,), told=("scale_factor", "mode")
            )
        return Caption(f"{self.mode.capitalize()} resize", told=("mode",))

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        spread = {n: self.per_axis(n, inputs[0].rank - 2) for n in ("size", "scale_factor")}
        flags = {n: bool(getattr(self, n)) for n in ("align_corners", "recompute_scale_factor")}
        return {"mode": self.mode} | spread | flags

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(
            (),
            *("output_size", "scale_factors", "align_corners"),
            size=call.settings.get("output_size"),
            scale_factor=single(call.settings.get("scale_factors")),
            mode=RESIZINGS[call.name],
            align_corners=call.settings.get("align_corners") or None,
        )


class PixelShuffle(Layer):
    """Trades channels for a larger image."""

    kind = "resample"
    function = "pixel_shuffle"
    positional = ("upscale_factor",)

    upscale_factor: Annotated[Count, "How many times larger each side becomes."]

    def infer(self, inputs: Inputs) -> Tensor:
        (channels, height, width), factor = image(inputs[0], 2).shape, self.upscale_factor
        if channels % (factor * factor):
            message = f"{channels} channels do not divide into {factor} × {factor} blocks"
            raise OpFault(message, "upscale_factor")
        return inputs[0].with_shape(
            [channels // (factor * factor), height * factor, width * factor]
        )

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(f"PixelShuffle ×{self.upscale_factor}", told=("upscale_factor",))


class PixelUnshuffle(Layer):
    """Trades image size for more channels."""

    kind = "resample"
    function = "pixel_unshuffle"
    positional = ("downscale_factor",)

    downscale_factor: Annotated[Count, "How many times smaller each side becomes."]

    def infer(self, inputs: Inputs) -> Tensor:
        (channels, height, width), factor = image(inputs[0], 2).shape, fixed(self.downscale_factor)
        if height % factor or width % factor:
            raise OpFault(f"{factor} does not divide {height} × {width}", "downscale_factor")
        return inputs[0].with_shape([channels * factor * factor, height // factor, width // factor])

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(f"PixelUnshuffle ÷{self.downscale_factor}", told=("downscale_factor",))
