"""Reading and writing where a tensor of indices, or a mask, says."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import Count, Dim, Integer, Number
from nnspec.compiler.ops.arithmetic import any_batched, broadcast, is_number
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import ANY_VALUE, Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.linear import indices
from nnspec.compiler.ops.logic import boolean
from nnspec.compiler.ops.sources import Arange
from nnspec.core.tensors import Tensor

Filling = Annotated[Number | bool, "The number to write."]


def _check_indices_fit(inputs: Inputs, other: int, free: int | None = None) -> None:
    """The indices, which come second, may exceed the input at `other` only on the `free` axis."""
    picks, x = indices(inputs[1], 1), inputs[other]
    operands = sorted([other, 1])
    if picks.rank != x.rank:
        hint = "`Index` picks whole rows" if picks.rank < x.rank else None
        raise OpFault("the inputs differ in their number of axes", operands=operands, hint=hint)
    for axis, (wanted, size) in enumerate(zip(picks.shape, x.shape, strict=True)):
        if axis != free and wanted > size:
            message = f"on axis {axis + 1} there are {wanted} indices for a size of {size}"
            raise OpFault(message, operands=operands)


def _check_filling(value: float, x: Tensor) -> None:
    if x.dtype == "bool" and value not in (0, 1):
        raise OpFault(
            "`value` must be true or false for a bool tensor", "value", code="wrong-dtype"
        )
    if x.dtype == "int" and value % 1 != 0:
        raise OpFault("`value` must be whole for an integer tensor", "value", code="wrong-dtype")


class Gather(Op):
    """Elements of the first input, from the positions along an axis that the second gives.

    The result has the shape of those indices.
    """

    kind = "layout"
    arity = (2, 2)
    traced_as = ("gather",)
    axis_argument = "dim"
    neutral_options: ClassVar = {"sparse_grad": ANY_VALUE}

    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        _check_indices_fit(inputs, 0, self.axis("dim", inputs[0].rank))
        return Tensor(inputs[1].shape, inputs[0].dtype, any_batched(inputs))

    def call(self, site: Site) -> str:
        return f"{site.stretched(0)}.gather({site.argument('dim')}, {site.stretched(1)})"

    @classmethod
    def read(cls, x: Any, dim: int, index: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(dim=dim), [x, index]


class Scattering(Op, abstract=True):
    axis_argument = "dim"

    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        _check_indices_fit(inputs, 0, self.axis("dim", x.rank))
        if len(inputs) == 3:
            _check_indices_fit(inputs, 2)
            if inputs[2].dtype != x.dtype:
                message = f"cannot write {inputs[2].dtype} values into a {x.dtype} tensor"
                hint = "cast one of them with `To`"
                raise OpFault(
                    message, operands=[0, 2], hint=hint, code="wrong-dtype", predicate=True
                )
        return Tensor(x.shape, x.dtype, any_batched(inputs))

    def call(self, site: Site) -> str:
        written = site.stretched(2) if len(site.inputs) == 3 else site.argument("value")
        arguments = f"{site.argument('dim')}, {site.stretched(1)}, {written}"
        return f"{site.stretched(0)}.{self.traced_as[0]}({arguments})"

    @classmethod
    def read(
        cls, x: Any, dim: int, index: Any, src: Any = None, *, value: Any = None
    ) -> tuple[Op, Sequence[Any]]:
        written = value if src is None else src
        if is_number(written):
            return cls.of(dim=dim, value=written), [x, index]
        return cls.of(dim=dim), [x, index, written]


class Scatter(Scattering):
    """The first input, with the third (or `value`) written where the second says along an axis."""

    kind = "layout"
    arity = (2, 3)
    traced_as = ("scatter",)

    value: Filling | None = None

    def infer(self, inputs: Inputs) -> Tensor:
        if (self.value is None) == (len(inputs) == 2):
            message = "needs either a third input or the number `value`"
            raise OpFault(message, "value", code="input-count", predicate=True)
        if self.value is not None:
            _check_filling(self.value, inputs[0])
        return super().infer(inputs)


class ScatterAdd(Scattering):
    """The first input, with the third added where the second says along an axis."""

    arity = (3, 3)
    traced_as = ("scatter_add",)


class Index(Op):
    """Rows of each sample of the first input, picked by that sample's indices in the second."""

    kind = "layout"
    arity = (2, 2)
    traced_as = ("getitem",)
    aten = ()

    def infer(self, inputs: Inputs) -> Tensor:
        x, picks = inputs[0], indices(inputs[1], 1)
        if not x.shape:
            raise OpFault("needs a tensor with rows first", operands=[0], predicate=True)
        return Tensor((*picks.shape, *x.shape[1:]), x.dtype, any_batched(inputs))

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Pick rows")

    def call(self, site: Site) -> str:
        x = site.operand()
        samples = f"torch.arange({x}.shape[0], device={site.device()})"
        if added := len(site.inputs[1].shape):
            samples += f"[:{', None' * added}]"
        return f"{x}[{samples}, {site.operand(1)}]"

    @classmethod
    def read(cls, x: Any, index: Any) -> tuple[Op, Sequence[Any]]:
        if not isinstance(index, tuple) or not all(hasattr(part, "shape") for part in (x, *index)):
            raise TypeError
        samples, picks = index
        column = (*x.shape[:1], *(1 for _ in picks.shape[1:]))
        if x.bare or samples.shape != column or samples.step.op != Arange.of(end=column[0]):
            raise TypeError
        return cls.of(), [x, picks]


class OneHot(Op):
    """For each integer, a new last axis of zeros with a 1 at that position."""

    traced_as = ("one_hot",)
    shape_arguments = ("num_classes",)

    num_classes: Annotated[Count, "The size of the new axis."]

    def infer(self, inputs: Inputs) -> Tensor:
        return indices(inputs[0], 0).with_shape([*inputs[0].shape, self.num_classes])

    def call(self, site: Site) -> str:
        return f"F.one_hot({site.operand()}, {site.argument('num_classes')})"

    def trailing_axes(self) -> int | None:
        return 0


class MaskedFill(Op):
    """The first input, with `value` wherever the second, a bool tensor, is true."""

    arity = (2, 2)
    traced_as = ("masked_fill",)

    value: Filling

    def infer(self, inputs: Inputs) -> Tensor:
        boolean(inputs[1], 1)
        _check_filling(self.value, inputs[0])
        shape = broadcast([tensor.shape for tensor in inputs])
        return Tensor(shape, inputs[0].dtype, any_batched(inputs))

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("MaskedFill", (f"with {show(self.value)}",), told=("value",))

    def call(self, site: Site) -> str:
        rank = max(tensor.rank for tensor in site.inputs)
        x, mask = site.aligned(0, rank), site.aligned(1, rank)
        return f"{x}.masked_fill({mask}, {site.argument('value')})"

    @classmethod
    def read(cls, x: Any, mask: Any, value: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(value=value), [x, mask]

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        return super().from_aten(call) if "value" in call.settings else None

    def trailing_axes(self) -> int | None:
        return 0


class Triangle(Op, abstract=True):
    diagonal: Annotated[Integer, "The last diagonal to keep: 0 is the main one, 1 the next up."] = 0

    def infer(self, inputs: Inputs) -> Tensor:
        if len(inputs[0].shape) < 2:
            raise OpFault("needs at least two axes besides the batch", predicate=True)
        return inputs[0]

    def call(self, site: Site) -> str:
        return f"{site.operand()}.{self.traced_as[0]}({self.keywords(site)})"

    def trailing_axes(self) -> int | None:
        return 2


class Tril(Triangle):
    """The lower triangle of the last two axes, with zeros above it."""

    traced_as = ("tril",)


class Triu(Triangle):
    """The upper triangle of the last two axes, with zeros below it."""

    traced_as = ("triu",)
