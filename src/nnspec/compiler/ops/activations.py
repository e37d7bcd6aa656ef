"""Activations."""

from collections.abc import Sequence
from typing import Any, Literal

from nnspec.compiler.ops.arguments import Finite, Integer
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
    inplace: bool = False


class ReLU6(Activation):
    """min(max(x, 0), 6)"""

    function = "relu6"
    aten = ("relu6", "hardtanh")
    inplace: bool = False

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return {} if tuple(call.settings.values()) in ((), (0, 6)) else None


class LeakyReLU(Activation):
    """x above zero, and a small multiple of x below."""

    function = "leaky_relu"
    negative_slope: Finite = 0.01
    inplace: bool = False


class ELU(Activation):
    """x above zero, and alpha × (exp(x) − 1) below."""

    function = "elu"
    alpha: Finite = 1.0
    inplace: bool = False


class SiLU(Activation):
    """x × sigmoid(x)"""

    function = "silu"
    inplace: bool = False


class GELU(Activation):
    """x times the normal distribution's cumulative function."""

    function = "gelu"
    approximate: Literal["none", "tanh"] = "none"


class Mish(Activation):
    """x × tanh(softplus(x))"""

    function = "mish"
    inplace: bool = False


class Hardswish(Activation):
    """x × ReLU6(x + 3) / 6"""

    function = "hardswish"
    inplace: bool = False


class Hardsigmoid(Activation):
    """ReLU6(x + 3) / 6"""

    function = "hardsigmoid"
    inplace: bool = False


class Softplus(Activation):
    """log(1 + exp(beta × x)) / beta"""

    function = "softplus"
    beta: Finite = 1.0
    threshold: Finite = 20.0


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
    dim: Integer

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
