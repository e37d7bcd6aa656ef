"""Logic on bool tensors."""

from typing import ClassVar

from nnspec.compiler.ops.arithmetic import Paired
from nnspec.compiler.ops.base import Inputs, OpFault, Site
from nnspec.compiler.ops.functions import Unary
from nnspec.compiler.ops.reductions import Reduction
from nnspec.core.tensors import Dtype, Tensor


def boolean(tensor: Tensor, operand: int = 0) -> Tensor:
    if tensor.dtype != "bool":
        raise OpFault(
            "needs a bool tensor",
            operands=[operand],
            hint="compare first, with `Gt`, or cast with `{op: To, dtype: bool}`",
            code="wrong-dtype",
            predicate=True,
        )
    return tensor


class Connective(Paired, abstract=True):
    operator: ClassVar[str]

    def result_dtype(self, inputs: Inputs) -> Dtype:
        for operand, tensor in enumerate(inputs):
            boolean(tensor, operand)
        return "bool"

    def call(self, site: Site) -> str:
        return f" {self.operator} ".join(self.pair(site))


class LogicalAnd(Connective):
    """True where both inputs are."""

    operator, traced_as = "&", ("and", "logical_and", "bitwise_and", "__and__")


class LogicalOr(Connective):
    """True where either input is."""

    operator, traced_as = "|", ("or", "logical_or", "bitwise_or", "__or__")


class LogicalXor(Connective):
    """True where exactly one input is."""

    operator, traced_as = "^", ("xor", "logical_xor", "bitwise_xor", "__xor__")


class LogicalNot(Unary):
    """True where the input is false."""

    traced_as = ("invert", "logical_not", "bitwise_not")

    def infer(self, inputs: Inputs) -> Tensor:
        return boolean(inputs[0])

    def call(self, site: Site) -> str:
        return f"~{site.operand()}"


class Any(Reduction):
    """Whether any element along some axes is true, or other than 0."""

    traced_as = ("any",)

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(inputs[0], "bool")


class All(Any):
    """Whether all elements along some axes are true, or other than 0."""

    traced_as = ("all",)
