"""Reading a map at computed places: grids, deformable kernels and boxes."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Any, Literal

from nnspec.compiler.ops.arguments import Count, Counts, Finite, Padding
from nnspec.compiler.ops.arithmetic import any_batched
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.convolution import Convolution
from nnspec.compiler.ops.operands import floating, image
from nnspec.core.tensors import Tensor, common, fixed, show_shape


class GridSample(Op):
    """Reads channels × height × width at a grid of rows × columns × (x, y), from −1 to 1.

    A volume takes (x, y, z). Both inputs may start with the same further axes, such as heads.
    """

    kind = "resample"
    arity = (2, 2)
    helper = "grid_sample_heads"
    traced_as = ("grid_sample", helper)
    aten = ("grid_sampler",)

    mode: Annotated[Literal["bilinear", "nearest", "bicubic"], "How to interpolate."] = "bilinear"
    padding_mode: Annotated[
        Literal["zeros", "border", "reflection"], "What lies outside the input."
    ] = "zeros"
    align_corners: Annotated[
        bool, "Whether −1 and 1 are the centres of the corner pixels, not their outer edges."
    ] = False

    def infer(self, inputs: Inputs) -> Tensor:
        x, grid = (floating(tensor, index).shape for index, tensor in enumerate(inputs))
        if grid[-1:] not in ((2,), (3,)) or not len(x) == len(grid) > grid[-1]:
            message = "needs channels × height × width, and a grid of rows × columns × 2"
            raise OpFault(message, hint="a volume takes one more axis, and 3", predicate=True)
        leading = len(x) - fixed(grid[-1]) - 1
        if x[:leading] != grid[:leading]:
            raise OpFault("the axes before the channels are not those that start the grid")
        if self.mode == "bicubic" and grid[-1] == 3:
            raise OpFault("`mode: bicubic` is only for images", "mode", code="bad-argument")
        shape = (*map(common, x[:leading], grid), x[leading], *grid[leading:-1])
        return Tensor(shape, "float", any_batched(inputs))

    def needs_helper(self, inputs: Inputs) -> bool:
        return inputs[0].rank > inputs[1].shape[-1] + 2

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Grid sample", (self.mode,), told=("mode",))

    def call(self, site: Site) -> str:
        function = self.helper if self.needs_helper(site.inputs) else "F.grid_sample"
        arguments = [site.stretched(0), site.stretched(1), self.keywords(site)]
        if "align_corners" not in self.op_given:
            arguments.append("align_corners=False")  # PyTorch warns without it
        return f"{function}({', '.join(filter(None, arguments))})"

    @classmethod
    def read(cls, x: Any, grid: Any, **options: Any) -> tuple[Op, Sequence[Any]]:
        options["align_corners"] = bool(options.get("align_corners"))
        return cls.of(**options), [x, grid]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(
            cls.op_fields,
            "interpolation_mode",
            mode=("bilinear", "nearest", "bicubic")[call.settings["interpolation_mode"]],
            padding_mode=("zeros", "border", "reflection")[call.settings["padding_mode"]],
        )

    def trailing_axes(self) -> int | None:
        return 3


class DeformConv2d(Convolution):
    """A convolution whose taps are moved by its second input, and weighted by an optional third.

    At each output position, the offsets are (y, x) in pixels for each tap of each offset group.
    """

    spatial = 2
    arity = (2, 3)
    helper = "DeformConv2d"
    stretches = True

    padding: Padding = 0
    padding_mode: Literal["zeros"] = "zeros"

    def infer(self, inputs: Inputs) -> Tensor:
        channels, *sizes = super().infer(inputs).shape
        offset, taps = floating(inputs[1], 1).shape, prod(self.each("kernel_size"))
        if len(offset) != 3 or offset[0] % (2 * taps):
            message = f"needs offsets of {2 * taps} channels, or a multiple, × height × width"
            raise OpFault(message, "kernel_size", operands=[1], predicate=True)
        groups = fixed(offset[0]) // (2 * taps)
        if inputs[0].shape[0] % groups:
            message = f"{groups} offset groups do not divide {inputs[0].shape[0]} input channels"
            raise OpFault(message, operands=[0, 1])
        for index, tensor in enumerate(inputs[1:], 1):
            what, width = ("offsets", offset[0]) if index == 1 else ("a mask", groups * taps)
            if floating(tensor, index).shape != (width, *sizes):
                message = f"needs {what} of {show_shape((width, *sizes))}"
                raise OpFault(message, operands=[index], predicate=True)
            fixed(tensor.shape[0])
            sizes = list(map(common, sizes, tensor.shape[1:]))
        return Tensor((channels, *sizes), "float", any_batched(inputs))

    def warning(self, inputs: Inputs) -> None:
        return None

    @classmethod
    def aten_names(cls) -> tuple[str, ...]:
        return ()


class RoIAlign(Op):
    """Crops boxes × (x1, y1, x2, y2) from an image, to boxes × channels × `output_size`."""

    kind = "resample"
    arity = (2, 2)
    helper = "roi_align"
    traced_as = (helper,)
    aten = ()
    shape_arguments = ("output_size",)

    output_size: Annotated[Counts, "The spatial size of the result."]
    sampling_ratio: Annotated[Count, "How many points along each side of a cell are averaged."]
    spatial_scale: Annotated[Finite, "Turns the boxes' units into the input's pixels."] = 1.0
    aligned: Annotated[bool, "Whether pixel centres are at halves, not at whole numbers."] = False

    def infer(self, inputs: Inputs) -> Tensor:
        x, boxes = image(inputs[0], 2), floating(inputs[1], 1)
        if fixed(boxes.shape[1:]) != (4,):
            raise OpFault("needs boxes × 4 corners", operands=[1], predicate=True)
        shape = (boxes.shape[0], x.shape[0], *self.per_axis("output_size", 2))
        return Tensor(shape, "float", any_batched(inputs))

    def caption(self, inputs: Inputs) -> Caption:
        points = f"{self.sampling_ratio}×{self.sampling_ratio} points per cell"
        return Caption("RoI align", (points,), told=("sampling_ratio",))

    def call(self, site: Site) -> str:
        return f"{self.helper}({site.stretched(0)}, {site.stretched(1)}, {self.keywords(site)})"

    @classmethod
    def read(cls, x: Any, boxes: Any, **options: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(**options), [x, boxes]

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return dict(self) | {"output_size": self.per_axis("output_size", 2)}
