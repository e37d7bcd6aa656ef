"""Activations."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from nnspec.compiler.ops.arguments import (
    Count,
    Dim,
    Finite,
    Inplace,
    NonNegative,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Inputs, Op, OpFault, Site, Weight
from nnspec.compiler.ops.layer import Layer
from nnspec.compiler.ops.operands import floating
from nnspec.core.tensors import Tensor, fixed


class Activation(Layer, abstract=True):
    kind = "activation"

    def infer(self, inputs: Inputs) -> Tensor:
        return floating(inputs[0])

    def trailing_axes(self) -> int | None:
        return 0


class Identity(Activation):
    """Passes its input on."""

    gives_view = True

    def infer(self, inputs: Inputs) -> Tensor:
        return inputs[0]


class ReLU(Activation):
    """max(x, 0)"""

    function = "relu"
    inplace: Inplace = False


class ReLU6(Activation):
    """min(max(x, 0), 6)"""

    function = "relu6"
    aten = ("relu6", "hardtanh")
    inplace: Inplace = False

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return {} if tuple(call.settings.values()) in ((), (0, 6)) else None


class LeakyReLU(Activation):
    """x above zero, and a small multiple of x below."""

    function = "leaky_relu"
    negative_slope: Annotated[Finite, "The slope below zero."] = 0.01
    inplace: Inplace = False


class PReLU(Activation):
    """LeakyReLU with a learned slope: one in all, or one for each channel."""

    aten = ("prelu",)
    num_parameters: Annotated[Count, "The number of slopes: 1, or `x.channels`."] = 1
    init: Annotated[Finite, "The value that the slopes start at."] = 0.25

    def infer(self, inputs: Inputs) -> Tensor:
        channels = inputs[0].shape[0] if inputs[0].shape else 1
        if self.num_parameters > 1 and self.num_parameters != fixed(channels):
            message = f"`num_parameters` is {self.num_parameters}, not 1 or the input's {channels}"
            raise OpFault(message, "num_parameters")
        return floating(inputs[0])

    def weights(self, inputs: Inputs) -> dict[str, Weight]:
        return {"weight": Weight((self.num_parameters,))}

    def implied(self, inputs: Inputs) -> set[str]:
        return super().implied(inputs) | {"init"}

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"num_parameters": self.num_parameters}

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        shape = call.shapes["weight"]
        return {"num_parameters": shape[0]} if len(shape) == 1 else None

    def trailing_axes(self) -> int | None:
        return 0 if self.num_parameters == 1 else None


class RReLU(Activation):
    """LeakyReLU with random slopes while training, and their mean in evaluation."""

    aten = ("rrelu",)
    neutral_options: ClassVar = {"training": False}
    lower: Annotated[Finite, "The smallest slope."] = 1 / 8
    upper: Annotated[Finite, "The largest slope."] = 1 / 3
    inplace: Inplace = False

    @property
    def is_random(self) -> bool:
        return True

    def infer(self, inputs: Inputs) -> Tensor:
        if self.lower > self.upper:
            raise OpFault("`lower` is more than `upper`", "lower", "upper", code="bad-argument")
        return floating(inputs[0])


class ELU(Activation):
    """x above zero, and alpha × (exp(x) − 1) below."""

    function = "elu"
    neutral_options: ClassVar = {"scale": 1, "input_scale": 1}
    alpha: Annotated[Finite, "The size of the negative limit."] = 1.0
    inplace: Inplace = False


class CELU(Activation):
    """x above zero, and alpha × (exp(x / alpha) − 1) below."""

    function = "celu"
    alpha: Annotated[Finite, "The size of the negative limit."] = 1.0
    inplace: Inplace = False

    def infer(self, inputs: Inputs) -> Tensor:
        if self.alpha == 0:
            raise OpFault("`alpha` cannot be 0", "alpha", code="bad-argument")
        return floating(inputs[0])


class SELU(Activation):
    """ELU, scaled to keep a mean of 0 and a variance of 1."""

    function = "selu"
    inplace: Inplace = False


class SiLU(Activation):
    """x × sigmoid(x)"""

    function = "silu"
    inplace: Inplace = False


class GELU(Activation):
    """x times the normal distribution's cumulative function."""

    function = "gelu"
    approximate: Annotated[
        Literal["none", "tanh"], "`tanh` for the approximation; `none` for the exact form."
    ] = "none"


class Mish(Activation):
    """x × tanh(softplus(x))"""

    function = "mish"
    inplace: Inplace = False


class Hardswish(Activation):
    """x × ReLU6(x + 3) / 6"""

    function = "hardswish"
    inplace: Inplace = False


class Hardsigmoid(Activation):
    """ReLU6(x + 3) / 6"""

    function = "hardsigmoid"
    inplace: Inplace = False


class Softplus(Activation):
    """log(1 + exp(beta × x)) / beta"""

    function = "softplus"
    beta: Annotated[Finite, "The sharpness of the bend."] = 1.0
    threshold: Annotated[Finite, "Above this, the function is linear."] = 20.0


class Sigmoid(Activation):
    """1 / (1 + exp(−x))"""

    function = "sigmoid"


class Tanh(Activation):
    """The hyperbolic tangent."""

    function = "tanh"


class LogSigmoid(Activation):
    """log(sigmoid(x))"""

    aten = ("log_sigmoid",)


class Softsign(Activation):
    """x / (1 + abs(x))"""

    function = "softsign"


class Tanhshrink(Activation):
    """x − tanh(x)"""

    function = "tanhshrink"


class Hardtanh(Activation):
    """min(max(x, `min_val`), `max_val`)"""

    function = "hardtanh"
    min_val: Annotated[Finite, "The lower limit."] = -1.0
    max_val: Annotated[Finite, "The upper limit."] = 1.0
    inplace: Inplace = False

    def infer(self, inputs: Inputs) -> Tensor:
        if self.min_val >= self.max_val:
            message = "`min_val` must be less than `max_val`"
            raise OpFault(message, "min_val", "max_val", code="bad-argument")
        return floating(inputs[0])


class Hardshrink(Activation):
    """0 within `lambd` of zero, and x elsewhere."""

    function = "hardshrink"
    lambd: Annotated[NonNegative, "Values this near to zero become 0."] = 0.5


class Softshrink(Hardshrink):
    """Moves x towards zero by `lambd`, and no further than zero."""

    function = "softshrink"


class Threshold(Activation):
    """x above `threshold`, and `value` elsewhere."""

    function = "threshold"
    threshold: Annotated[Finite, "Values up to this are replaced."]
    value: Annotated[Finite, "The value to fill with."]
    inplace: Inplace = False


class GLU(Activation):
    """The first half of an axis, times the sigmoid of the second."""

    function = "glu"
    axis_argument = "dim"
    usual_axis = -1
    dim: Dim = -1

    def infer(self, inputs: Inputs) -> Tensor:
        shape, axis = list(floating(inputs[0]).shape), self.axis("dim", inputs[0].rank)
        if shape[axis] % 2:
            raise OpFault(f"axis {axis + 1} has a size of {shape[axis]}, which is odd", "dim")
        shape[axis] //= 2
        return inputs[0].with_shape(shape)


class Softmax(Activation):
    """Turns one axis into probabilities."""

    inline = True
    function = "softmax"
    axis_argument = "dim"
    usual_axis = -1
    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        self.axis("dim", inputs[0].rank)
        return floating(inputs[0])

    def call(self, site: Site) -> str:
        return f"{site.operand()}.{self.function}({self.keywords(site)})"

    @classmethod
    def read(cls, x: Any, dim: int, _stacklevel: int = 0) -> tuple[Op, Sequence[Any]]:
        return cls.of(dim=dim), [x]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(cls.op_fields, "dtype")


class LogSoftmax(Softmax):
    """Turns one axis into log-probabilities."""

    function = "log_softmax"


class Softmin(Activation):
    """The softmax of −x."""

    function = "softmin"
    axis_argument = "dim"
    usual_axis = -1
    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        self.axis("dim", inputs[0].rank)
        return floating(inputs[0])

    @classmethod
    def read(cls, x: Any, dim: int, _stacklevel: int = 0) -> tuple[Op, Sequence[Any]]:
        return cls.of(dim=dim), [x]
