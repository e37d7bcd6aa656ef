"""Resizing, and shuffling pixels and channels."""

from math import floor
from typing import Annotated, Any, Literal

from nnspec.compiler.ops.arguments import (
    Count,
    Counts,
    Scales,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall, single
from nnspec.compiler.ops.base import Caption, Inputs, OpFault, compact
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.operands import floating, image
from nnspec.core.tensors import Tensor, derived, fixed

RESIZINGS = {  # the mode of each ATen operator
    **{f"upsample_nearest{axes}d": "nearest" for axes in (1, 2, 3)},
    **{f"_upsample_nearest_exact{axes}d": "nearest-exact" for axes in (1, 2, 3)},
    "upsample_linear1d": "linear",
    "upsample_bilinear2d": "bilinear",
    "upsample_bicubic2d": "bicubic",
    "upsample_trilinear3d": "trilinear",
    "_upsample_bilinear2d_aa": "bilinear",
    "_upsample_bicubic2d_aa": "bicubic",
}


class Upsample(Layer):
    """Resizes the spatial axes, up or down, to `size` or by `scale_factor`."""

    kind = "resample"
    function = "interpolate"
    shape_arguments = ("size",)
    aten = tuple(RESIZINGS)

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
    antialias: Annotated[bool, "Whether shrinking blurs first, as Pillow does."] = False

    @property
    def is_module(self) -> bool:
        return "antialias" not in self.op_given  # only the function takes it

    def infer(self, inputs: Inputs) -> Tensor:
        x = floating(inputs[0])
        spatial = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}.get(self.mode)
        if spatial is None and self.align_corners is not None:
            message = f"`align_corners` has no meaning for `mode: {self.mode}`"
            raise OpFault(message, "align_corners", code="bad-argument")
        if self.antialias and spatial != 2:
            message = "`antialias` needs `mode: bilinear` or `bicubic`"
            raise OpFault(message, "antialias", code="bad-argument")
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
        return {"mode": self.mode, "antialias": self.antialias} | spread | flags

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(
            (),
            *("output_size", "scale_factors", "align_corners"),
            size=call.settings.get("output_size"),
            scale_factor=single(call.settings.get("scale_factors")),
            mode=RESIZINGS[call.name],
            align_corners=call.settings.get("align_corners") or None,
            antialias=call.name.endswith("_aa"),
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


class ChannelShuffle(Layer):
    """Interleaves groups of channels, as ShuffleNet does."""

    kind = "layout"
    function = "channel_shuffle"
    positional = ("groups",)

    groups: Annotated[Count, "The number of groups of channels."]

    def infer(self, inputs: Inputs) -> Tensor:
        shape = inputs[0].shape
        if len(shape) < 2:
            raise OpFault("needs channels and at least one more axis", predicate=True)
        if shape[0] % self.groups:
            message = f"`groups` is {self.groups}, which does not divide {shape[0]} channels"
            raise OpFault(message, "groups")
        return inputs[0]
