"""Convolutions."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Any, ClassVar, Literal

from nnspec.compiler.ops.arguments import (
    Bias,
    BiasInit,
    Count,
    Dilation,
    Groups,
    InferredWidth,
    KernelSize,
    Margins,
    Padding,
    Stride,
    WeightInit,
    WeightStd,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site, Weight, compact
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.operands import floating, image
from nnspec.core.tensors import Tensor, fixed, show_shape


class Convolution(Layer, abstract=True):
    kind = "conv"
    positional = ("out_channels",)
    shape_arguments = ("out_channels",)
    spatial: ClassVar[int]

    in_channels: InferredWidth = None
    out_channels: Annotated[Count, "The number of channels produced."]
    kernel_size: KernelSize
    stride: Stride = 1
    padding: Padding | Literal["same", "valid"] = 0
    dilation: Dilation = 1
    groups: Groups = 1
    bias: Bias = True
    padding_mode: Annotated[
        Literal["zeros", "reflect", "replicate", "circular"], "What the padding holds."
    ] = "zeros"
    weight_init: WeightInit = None
    weight_std: WeightStd = None
    bias_init: BiasInit = None

    def each(self, argument: str) -> tuple[Any, ...]:
        return self.per_axis(argument, self.spatial)

    def widths(self, inputs: Inputs) -> dict[str, Any]:
        return {"in_channels": self.width("in_channels", inputs[0].shape[0])}

    def infer(self, inputs: Inputs) -> Tensor:
        x = image(inputs[0], self.spatial)
        channels = self.widths(inputs)["in_channels"]
        if channels % self.groups:
            message = f"`groups` is {self.groups}, which does not divide {channels} input channels"
            raise OpFault(message, "groups")
        if self.out_channels % self.groups:
            message = (
                f"`groups` is {self.groups}, which does not divide {self.out_channels} outputs"
            )
            raise OpFault(message, "groups", "out_channels")
        return x.with_shape([self.out_channels, *self.sizes(x.shape[1:])])

    def margins(self) -> list[tuple[int, int]]:
        """The padding before and after each spatial axis."""
        if self.padding == "same":
            if set(self.each("stride")) != {1}:
                hint = "give a number, such as `kernel_size // 2`"
                raise OpFault("`padding: same` needs a stride of 1", "padding", "stride", hint=hint)
            return [((reach - 1) // 2, reach // 2) for reach in self.reaches()]
        return [(0, 0) if p == "valid" else (p, p) for p in self.each("padding")]

    def reaches(self) -> list[int]:
        pairs = zip(self.each("kernel_size"), self.each("dilation"), strict=True)
        return [dilation * (kernel - 1) + 1 for kernel, dilation in pairs]

    def sizes(self, sizes: tuple[int, ...]) -> list[int]:
        found = []
        for size, (before, after), reach, stride in zip(
            sizes, self.margins(), self.reaches(), self.each("stride"), strict=True
        ):
            most = {"reflect": size - 1, "circular": size}.get(self.padding_mode, after)
            if after > most:
                message = (
                    f"`{self.padding_mode}` padding of {after} is too wide for a size of {size}"
                )
                raise OpFault(message, "padding")
            if (padded := size + before + after) < reach:
                message = f"the kernel spans {reach}, but the padded input is only {padded}"
                raise OpFault(message, "kernel_size", "dilation")
            found.append((padded - reach) // stride + 1)
        return found

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        kernel = Weight((*self.kernel_channels(inputs[0].shape[0]), *self.each("kernel_size")))
        return {"weight": kernel} | ({"bias": Weight((self.out_channels,))} if self.bias else {})

    def kernel_channels(self, channels: int) -> tuple[int, int]:
        return self.out_channels, channels // self.groups

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        return 2 * prod(self.weights(inputs)["weight"].shape) * prod(result.shape[1:])

    def warning(self, inputs: Inputs) -> OpFault | None:
        if self.each("stride") != self.each("kernel_size") or self.padding not in (0, "valid"):
            return None
        for size, patch in zip(inputs[0].shape[1:], self.each("stride"), strict=True):
            if left := size % patch:
                message = f"patches of {patch} drop the last {left} of {size} pixels"
                hint = f"the nearest sizes that fit are {size - left} and {size - left + patch}"
                return OpFault(message, hint=hint, code="dropped-pixels")
        return None

    def caption(self, inputs: Inputs) -> Caption:
        depthwise = 1 < self.groups == inputs[0].shape[0]
        name = f"Depthwise {self.op_name}" if depthwise else self.op_name
        padding = self.padding if isinstance(self.padding, str) else compact(self.each("padding"))
        facts = {
            f"p={padding}": padding != "0",
            self.padding_mode: self.padding_mode != "zeros",
            f"d={compact(self.each('dilation'))}": set(self.each("dilation")) != {1},
            f"g={self.groups}": self.groups > 1 and not depthwise,
            "no bias": not self.bias,
        }
        shown = tuple(fact for fact, holds in facts.items() if holds)
        told = ("kernel_size", "stride", "padding", "padding_mode", "dilation", "groups", "bias")
        return Caption(f"{name} {self.window()}", shown, told=told)

    def window(self) -> str:
        """`3×3, s=2`"""
        kernel, stride = "×".join(map(str, self.each("kernel_size"))), compact(self.each("stride"))
        return kernel if stride == "1" else f"{kernel}, s={stride}"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        spread = {name: self.each(name) for name in ("kernel_size", "stride", "dilation")}
        padding = tuple(a if a == b else (a, b) for a, b in self.margins())
        return super().settings(inputs) | spread | {"padding": padding}

    @classmethod
    def aten_names(cls) -> tuple[str, ...]:
        return (cls.__name__.lower().replace("transpose", "_transpose"),)

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        kernel = call.shapes["weight"]
        out = kernel[1] * call.settings["groups"] if "transpose" in call.name else kernel[0]
        sizes = {"out_channels": out, "kernel_size": kernel[2:]}
        return call.arguments(cls.op_fields, **sizes, bias="bias" in call.shapes)


class Conv1d(Convolution):
    """A convolution over channels × length."""

    spatial = 1


class Conv2d(Convolution):
    """A convolution over channels × height × width."""

    spatial = 2


class Conv3d(Convolution):
    """A convolution over channels × depth × height × width."""

    spatial = 3


class TransposedConvolution(Convolution, abstract=True):
    padding: Padding = 0
    output_padding: Annotated[Margins, "Extra size on one side of each output axis."] = 0
    padding_mode: Literal["zeros"] = "zeros"

    def sizes(self, sizes: tuple[int, ...]) -> list[int]:
        found = []
        spread = map(self.each, ("stride", "padding", "dilation", "output_padding"))
        for size, reach, stride, padding, dilation, extra in zip(
            sizes, self.reaches(), *spread, strict=True
        ):
            if extra >= max(stride, dilation):
                message = "`output_padding` must be less than the stride or the dilation"
                raise OpFault(message, "output_padding")
            found.append((size - 1) * stride - 2 * padding + reach + extra)
            if found[-1] < 1:
                raise OpFault(f"a padding of {padding} leaves nothing of the output", "padding")
        return found

    def kernel_channels(self, channels: int) -> tuple[int, int]:
        return channels, self.out_channels // self.groups

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        return super().flops(inputs, inputs[0])  # the kernel is applied at each input position

    def warning(self, inputs: Inputs) -> None:
        return None

    def caption(self, inputs: Inputs) -> Caption:
        plain = super().caption(inputs)
        return plain._replace(facts=(f"{inputs[0].shape[0]} to {self.out_channels}", *plain.facts))

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return super().settings(inputs) | {"output_padding": self.each("output_padding")}


class ConvTranspose1d(TransposedConvolution):
    """A transposed convolution over channels × length."""

    spatial = 1


class ConvTranspose2d(TransposedConvolution):
    """A transposed convolution over channels × height × width."""

    spatial = 2


class ConvTranspose3d(TransposedConvolution):
    """A transposed convolution over channels × depth × height × width."""

    spatial = 3


class Convolve(Op):
    """A convolution whose kernel is its second input, and whose bias is an optional third.

    It serves kernels that are computed or fixed, as in weight standardisation or a blur.
    """

    kind = "conv"
    arity = (2, 3)
    traced_as = ("conv1d", "conv2d", "conv3d")
    aten = ()

    stride: Stride = 1
    padding: Padding = 0
    dilation: Dilation = 1
    groups: Groups = 1

    def layer(self, inputs: Inputs) -> Convolution:
        """The layer that would hold such a kernel."""
        for index, tensor in enumerate(inputs[1:], 1):
            if floating(tensor, index).batched:
                raise OpFault(
                    "needs weights that are the same for every sample",
                    operands=[index],
                    predicate=True,
                )
        kernel = fixed(inputs[1].shape)
        if not 3 <= len(kernel) <= 5:
            raise OpFault(
                "needs a kernel of outputs × inputs × 1 to 3 sizes", operands=[1], predicate=True
            )
        kind = (Conv1d, Conv2d, Conv3d)[len(kernel) - 3]
        return kind.of(
            out_channels=kernel[0], kernel_size=kernel[2:], bias=len(inputs) > 2, **dict(self)
        )

    def infer(self, inputs: Inputs) -> Tensor:
        layer = self.layer(inputs)
        result = layer.infer(inputs)
        for index, weight in enumerate(layer.weights(inputs).values(), 1):
            if fixed(inputs[index].shape) != weight.shape:
                message = f"needs weights of {show_shape(weight.shape)}"
                raise OpFault(message, operands=[0, index], predicate=True)
        return result

    def flops(self, inputs: Inputs, result: Tensor) -> int:
        return self.layer(inputs).flops(inputs, result)

    def caption(self, inputs: Inputs) -> Caption:
        return self.layer(inputs).caption(inputs)

    def call(self, site: Site) -> str:
        weights = map(site.unbatched, range(1, len(site.inputs)))
        arguments = ", ".join(filter(None, [site.operand(), *weights, self.keywords(site)]))
        return f"F.conv{site.inputs[0].rank - 2}d({arguments})"

    @classmethod
    def read(cls, *operands: Any, **options: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(**options), operands

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return self.layer(inputs).settings(inputs)
