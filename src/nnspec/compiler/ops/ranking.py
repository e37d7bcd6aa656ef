"""Ops that find where the largest or smallest elements are."""

from collections.abc import Sequence
from typing import Annotated, Any

from nnspec.compiler.ops.arguments import Count, Dim
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Inputs, Op, OpFault, Site
from nnspec.compiler.ops.functions import numeric
from nnspec.compiler.ops.reductions import Reduction
from nnspec.core.tensors import Bundle, Tensor


def _indices_of(values: Tensor) -> Tensor:
    return Tensor(values.shape, "int", values.batched)


def _with_indices(values: Tensor) -> Bundle:
    return Bundle((values, _indices_of(values)), ("values", "indices"))


class Ranking(Op, abstract=True):
    axis_argument = "dim"

    def index_range(self, inputs: Inputs) -> int | None:
        """The size of the axis that its indices choose among."""
        return inputs[0].shape[self.axis("dim", inputs[0].rank)]


class Extreme(Reduction, Ranking, abstract=True):
    dim: Dim

    def values(self, inputs: Inputs) -> Tensor:
        return self.reduced(numeric(inputs[0]), inputs[0].dtype)


class Argmax(Extreme):
    """The index of the largest value along an axis."""

    traced_as = ("argmax",)

    def infer(self, inputs: Inputs) -> Tensor:
        return _indices_of(self.values(inputs))


class Argmin(Argmax):
    """The index of the smallest value along an axis."""

    traced_as = ("argmin",)


class Max(Extreme):
    """The largest element along an axis, as the results `values` and `indices`."""

    traced_as = ("max",)

    def infer(self, inputs: Inputs) -> Bundle:
        return _with_indices(self.values(inputs))

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return super().from_aten(call) if "dim" in call.settings else None


class Min(Max):
    """The smallest element along an axis, as the results `values` and `indices`."""

    traced_as = ("min",)


class TopK(Ranking):
    """The `k` largest elements along an axis, as the results `values` and `indices`."""

    traced_as = ("topk",)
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
        return _with_indices(x.with_shape([*x.shape[:axis], self.k, *x.shape[axis + 1 :]]))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.topk({self.keywords(site, 'k')})"


class Sorting(Ranking, abstract=True):
    usual_axis = -1

    dim: Dim = -1
    descending: Annotated[bool, "If true, the largest element comes first."] = False
    stable: Annotated[bool, "If true, equal elements keep their order."] = False

    def values(self, inputs: Inputs) -> Tensor:
        self.axis("dim", inputs[0].rank)
        return numeric(inputs[0])

    def call(self, site: Site) -> str:
        return f"{site.operand()}.{self.traced_as[0]}({self.keywords(site)})"

    @classmethod
    def read(
        cls, x: Any, dim: int = -1, descending: bool = False, *, stable: bool | None = None
    ) -> tuple[Op, Sequence[Any]]:
        return cls.of(dim=dim, descending=descending, stable=bool(stable)), [x]


class Sort(Sorting):
    """The elements along an axis in rising order, as the results `values` and `indices`."""

    traced_as = ("sort",)

    def infer(self, inputs: Inputs) -> Bundle:
        return _with_indices(self.values(inputs))


class Argsort(Sorting):
    """The indices that put an axis in rising order."""

    traced_as = ("argsort",)

    def infer(self, inputs: Inputs) -> Tensor:
        return _indices_of(self.values(inputs))
