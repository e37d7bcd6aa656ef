"""Sums, means and largest values along axes."""

from typing import Annotated, Any

from nnspec.compiler.ops.arguments import (
    Count,
    Dim,
    Dims,
    Keepdim,
)
from nnspec.compiler.ops.arithmetic import promoted
from nnspec.compiler.ops.aten import Arguments, AtenCall, single
from nnspec.compiler.ops.base import Inputs, Op, OpFault, Site, floating
from nnspec.compiler.ops.functions import numeric
from nnspec.core.tensors import Bundle, Dtype, Tensor


class Cumsum(Op):
    """The running sum along an axis."""

    traced_as = ("cumsum",)
    axis_argument = "dim"

    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        self.axis("dim", inputs[0].rank)
        return Tensor(inputs[0].shape, promoted(inputs, "int"), inputs[0].batched)

    def call(self, site: Site) -> str:
        return f"{site.operand()}.cumsum({self.keywords(site)})"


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
        return {
            "dim": tuple(axis + 1 for axis in self.distinct_axes(inputs[0])),
            "keepdim": self.keepdim,
        }

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return call.arguments(cls.op_fields, dim=single(call.settings.get("dim", ())))


class Mean(Reduction):
    """The mean over some axes."""

    traced_as = ("mean",)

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


class Argmax(Reduction):
    """The index of the largest value along an axis."""

    traced_as = ("argmax",)
    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        return self.reduced(numeric(inputs[0]), "int")


class TopK(Op):
    """The `k` largest elements along an axis, as the results `values` and `indices`."""

    traced_as = ("topk",)
    axis_argument = "dim"
    usual_axis = -1
    shape_arguments = ("k",)

    k: Annotated[Count, "How many elements to keep."]
    dim: Dim = -1
    largest: Annotated[bool, "If false, it keeps the smallest elements."] = True
    sorted: Annotated[bool, "If false, the elements may come in any order."] = True

    def infer(self, inputs: Inputs) -> Bundle:
        x, axis = numeric(inputs[0]), self.axis("dim", inputs[0].rank)
        if self.k > x.shape[axis]:
            raise OpFault(
                f"`k` is {self.k}, but axis {axis + 1} has a size of {x.shape[axis]}", "k"
            )
        values = x.with_shape([*x.shape[:axis], self.k, *x.shape[axis + 1 :]])
        return Bundle((values, Tensor(values.shape, "int", x.batched)), ("values", "indices"))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.topk({self.keywords(site, 'k')})"
