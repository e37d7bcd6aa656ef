"""Images to patches, and back."""

from math import prod
from typing import Annotated, Any, ClassVar

from nnspec.compiler.ops.arguments import Counts, Dilation, KernelSize, Padding, Stride
from nnspec.compiler.ops.aten import WINDOW
from nnspec.compiler.ops.base import Caption, Inputs, OpFault
from nnspec.compiler.ops.convolution import Conv2d
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.operands import floating, image
from nnspec.core.tensors import Shape, Tensor, common, fixed, show_shape


class Patches(Layer, abstract=True):
    kind = "layout"

    def convolution(self) -> Conv2d:
        """One whose kernel visits the same patches."""
        return Conv2d.of(**{name: value for name, value in self if name != "output_size"})

    def taps(self) -> int:
        return int(fixed(prod(self.per_axis("kernel_size", 2))))

    def count(self, sizes: Shape) -> int:
        rows, columns = self.convolution().sizes(sizes)
        return rows * columns

    def caption(self, inputs: Inputs) -> Caption:
        title = f"{self.op_name} {self.convolution().window()}"
        return Caption(title, told=("kernel_size", "stride"))

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {name: self.per_axis(name, 2) for name in WINDOW if name in self.op_fields}


class Unfold(Patches):
    """Lists an image's patches, as (channels × kernel height × kernel width) × patches."""

    function = "unfold"
    aten = ("im2col",)

    kernel_size: KernelSize
    dilation: Dilation = 1
    padding: Padding = 0
    stride: Stride = 1

    def infer(self, inputs: Inputs) -> Tensor:
        x = image(inputs[0], 2)
        return x.with_shape([x.shape[0] * self.taps(), self.count(x.shape[1:])])


class Fold(Patches):
    """Puts the patches of `Unfold` back in an image, and sums them where they overlap."""

    function = "fold"
    aten = ("col2im",)
    shape_arguments: ClassVar = ("output_size",)

    output_size: Annotated[Counts, "The spatial size of the result."]
    kernel_size: KernelSize
    dilation: Dilation = 1
    padding: Padding = 0
    stride: Stride = 1

    def infer(self, inputs: Inputs) -> Tensor:
        shape, taps = floating(inputs[0]).shape, self.taps()
        if len(shape) != 2 or shape[0] % taps:
            message = f"needs a tensor of (channels × {taps}) × patches"
            raise OpFault(message, "kernel_size", predicate=True)
        sizes = self.per_axis("output_size", 2)
        if (count := self.count(sizes)) != shape[1]:
            message = f"{show_shape(sizes)} holds {count} patches, but the input has {shape[1]}"
            raise OpFault(message, "output_size")
        common(count, shape[1])
        return inputs[0].with_shape([shape[0] // taps, *sizes])
