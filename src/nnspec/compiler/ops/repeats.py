"""Ops that make copies of a tensor's elements."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import Annotated, Any

from nnspec.compiler.ops.arguments import Count, Dim, Sizes
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.reshaping import given_sizes
from nnspec.core.diagnostics import count
from nnspec.core.tensors import Tensor, show_shape


class Tile(Op):
    """Copies of the whole input, side by side: a b a b."""

    kind = "layout"
    traced_as = ("tile", "repeat")
    aten = ()

    dims: Annotated[Sizes, "How many copies along each of the last axes."]

    def infer(self, inputs: Inputs) -> Tensor:
        shape = inputs[0].shape
        if not 0 < len(self.dims) <= len(shape):
            axes = count(len(shape), "axis")
            message = f"`dims` has {count(len(self.dims), 'number')} for {axes}"
            raise OpFault(message, "dims", hint="it leaves the batch axis out")
        kept = len(shape) - len(self.dims)
        tiled = (size * copies for size, copies in zip(shape[kept:], self.dims, strict=True))
        return inputs[0].with_shape([*shape[:kept], *tiled])

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Tile", (f"{show_shape(self.dims)} copies",), told=("dims",))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.tile({', '.join(site.items('dims'))})"

    @classmethod
    def read(cls, x: Any, *dims: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(dims=given_sizes(dims)), [x]

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"dims": tuple(dropwhile(lambda copies: copies == 1, self.dims))}


class RepeatInterleave(Op):
    """Each position along an axis, several times in a row: a a b b."""

    kind = "layout"
    traced_as = ("repeat_interleave",)
    axis_argument = "dim"

    repeats: Annotated[Count, "How many times each position appears."]
    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        shape = list(inputs[0].shape)
        shape[self.axis("dim", inputs[0].rank)] *= self.repeats
        return inputs[0].with_shape(shape)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Repeat each", (f"{self.repeats} times",), told=("repeats",))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.repeat_interleave({self.keywords(site, 'repeats')})"
