"""Sums, products, statistics and norms along axes."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Any, ClassVar

from nnspec.compiler.ops.arguments import (
    Dim,
    Dims,
    Keepdim,
    NonNegative,
    Number,
)
from nnspec.compiler.ops.arithmetic import promoted
from nnspec.compiler.ops.aten import Arguments, AtenCall, single
from nnspec.compiler.ops.base import Inputs, Op, OpFault, Site
from nnspec.compiler.ops.operands import floating
from nnspec.core.tensors import Dtype, Tensor

Order = Annotated[Number, "The order of the norm: 2 is the length, `.inf` the largest magnitude."]


class Cumsum(Op):
    """The running sum along an axis."""

    traced_as = ("cumsum",)
    axis_argument = "dim"

    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        self.axis("dim", inputs[0].rank)
        return Tensor(inputs[0].shape, promoted(inputs, "int"), inputs[0].batched)

    def call(self, site: Site) -> str:
        return f"{site.operand()}.{self.traced_as[0]}({self.keywords(site)})"


class Cumprod(Cumsum):
    """The running product along an axis."""

    traced_as = ("cumprod",)


class Reduction(Op, abstract=True):
    axis_argument = "dim"

    dim: Dims
    keepdim: Keepdim = False

    def reduced(self, x: Tensor, dtype: Dtype) -> Tensor:
        axes = self.distinct_axes(x)
        kept = [
            1 if a in axes else s for a, s in enumerate(x.shape) if self.keepdim or a not in axes
        ]
        return Tensor(tuple(kept), dtype, x.batched)

    def call(self, site: Site) -> str:
        return f"{site.operand()}.{self.traced_as[0]}({self.keywords(site)})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return dict(self) | {"dim": tuple(axis + 1 for axis in self.distinct_axes(inputs[0]))}

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(cls.op_fields, dim=single(call.settings.get("dim", ())))


class Mean(Reduction):
    """The mean over some axes."""

    traced_as: ClassVar[tuple[str, ...]] = ("mean",)

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(floating(inputs[0]), "float")


class Sum(Reduction):
    """The sum over some axes."""

    traced_as = ("sum",)

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(inputs[0], promoted(inputs, "int"))


class Amax(Reduction):
    """The largest value over some axes."""

    traced_as = ("amax",)

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(inputs[0], inputs[0].dtype)


class Amin(Amax):
    """The smallest value over some axes."""

    traced_as = ("amin",)


class Prod(Sum):
    """The product along an axis."""

    traced_as = ("prod",)

    dim: Dim


class Logsumexp(Mean):
    """The logarithm of the sum of exponentials over some axes, without overflow."""

    traced_as = ("logsumexp",)


class Var(Mean):
    """The variance over some axes."""

    traced_as = ("var",)

    correction: Annotated[NonNegative, "Taken from the number of elements before dividing."] = 1

    def infer(self, inputs: Inputs) -> Tensor:
        elements = prod(int(inputs[0].shape[axis]) for axis in self.distinct_axes(inputs[0]))
        if elements <= self.correction:
            message = f"needs more elements than `correction`, {self.correction:g}, not {elements}"
            raise OpFault(message, "dim", "correction", predicate=True)
        return super().infer(inputs)

    @classmethod
    def read(
        cls,
        x: Any,
        dim: Any,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> tuple[Op, Sequence[Any]]:
        return cls.of(dim=dim, keepdim=keepdim, correction=corrected(correction, unbiased)), [x]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        given = call.settings
        correction = corrected(given.get("correction"), given.get("unbiased", True))
        dim = single(given.get("dim", ()))
        return call.arguments(cls.op_fields, "unbiased", dim=dim, correction=correction)


def corrected(correction: float | None, unbiased: bool) -> float:
    """`unbiased` is PyTorch's older way to give a correction."""
    if correction is not None:
        return correction
    return 1 if unbiased else 0


class Std(Var):
    """The standard deviation over some axes."""

    traced_as = ("std",)


class Norm(Mean):
    """The vector norm over some axes."""

    traced_as = ("norm", "linalg_vector_norm")
    aten = (*traced_as, "linalg_norm")

    p: Order = 2

    def call(self, site: Site) -> str:
        return f"{site.operand()}.norm({self.keywords(site, 'p')})"

    @classmethod
    def read(
        cls, x: Any, p: Any = 2, dim: Any = None, keepdim: bool = False, *, ord: Any = None
    ) -> tuple[Op, Sequence[Any]]:
        order = p if ord is None else ord
        return cls.of(p=2 if order == "fro" else order, dim=dim, keepdim=keepdim), [x]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        given = call.settings
        dim = single(given.get("dim", ()))
        if call.name == "linalg_norm" and "ord" in given and isinstance(dim, tuple):
            return None  # a matrix norm
        return call.arguments(cls.op_fields, "ord", dim=dim, p=given.get("ord", given.get("p", 2)))


class Normalize(Op):
    """Each vector along an axis, divided by its norm."""

    kind = "norm"
    traced_as = ("normalize",)
    axis_argument = "dim"

    p: Order = 2
    dim: Dim = 1
    eps: Annotated[NonNegative, "The least that it divides by."] = 1e-12

    def infer(self, inputs: Inputs) -> Tensor:
        self.axis("dim", inputs[0].rank)
        return floating(inputs[0])

    def call(self, site: Site) -> str:
        return f"F.normalize({', '.join(filter(None, [site.operand(), self.keywords(site)]))})"
