"""Activations."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from nnspec.compiler.ops.arguments import (
    Dim,
    Finite,
    Inplace,
)
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Inputs, Layer, Op, Site, floating
from nnspec.core.tensors import Tensor


class Activation(Layer, abstract=True):
    kind = "activation"

    def infer(self, inputs: Inputs) -> Tensor:
        return floating(inputs[0])

    def trailing_axes(self) -> int | None:
        return 0


class Identity(Activation):
    """Passes its input on."""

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


class ELU(Activation):
    """x above zero, and alpha × (exp(x) − 1) below."""

    function = "elu"
    neutral_options: ClassVar = {"scale": 1, "input_scale": 1}
    alpha: Annotated[Finite, "The size of the negative limit."] = 1.0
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
