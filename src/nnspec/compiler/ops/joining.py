"""Joining tensors, and taking them apart."""

from collections.abc import Sequence
from typing import Annotated, Any

from nnspec.compiler.ops.arguments import (
    Count,
    Dim,
    Integer,
    Sizes,
)
from nnspec.compiler.ops.arithmetic import any_batched, promoted
from nnspec.compiler.ops.aten import Arguments, AtenCall
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.linear import indices
from nnspec.core import limits
from nnspec.core.tensors import Bundle, Shape, Size, Tensor, axes_of, common, derived, fixed


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _without(x: Tensor, axis: int) -> Tensor:
    return x.with_shape([*x.shape[:axis], *x.shape[axis + 1 :]])


class Join(Op, abstract=True):
    kind = "join"
    arity = (1, None)

    dim: Dim

    def agreed(self, inputs: Inputs, free: int | None) -> Shape:
        """The shape that all inputs have, on every axis but the `free` one."""
        shape = list(inputs[0].shape)
        for index, tensor in enumerate(inputs[1:], 1):
            if len(tensor.shape) != len(shape):
                raise OpFault("the inputs differ in their number of axes", operands=[0, index])
            for axis, size in enumerate(tensor.shape):
                if axis != free:
                    if size != shape[axis]:
                        message = (
                            f"the inputs differ on axis {axis + 1}, {shape[axis]} against {size}"
                        )
                        raise OpFault(message, operands=[0, index])
                    shape[axis] = common(shape[axis], size)
        return tuple(shape)

    def call(self, site: Site) -> str:
        return f"torch.{self.traced_as[0]}({site.operand_list()}, {self.keywords(site)})"

    @classmethod
    def read(cls, tensors: Sequence[Any], dim: int = 0) -> tuple[Op, Sequence[Any]]:
        return cls.of(dim=dim), list(tensors)


class Concat(Join):
    """Joins its inputs along an axis, in order."""

    traced_as = ("cat", "concat", "concatenate")
    usual_axis = 1
    needs_company = True
    axis_argument = "dim"

    def infer(self, inputs: Inputs) -> Tensor:
        axis = self.axis("dim", inputs[0].rank)
        shape = self.agreed(inputs, axis)
        total = sum(tensor.shape[axis] for tensor in inputs)
        return Tensor(_resized(shape, axis, total), promoted(inputs), any_batched(inputs))


class Stack(Join):
    """Joins inputs of one shape along a new axis."""

    traced_as = ("stack",)

    def infer(self, inputs: Inputs) -> Tensor:
        axis, shape = self.axis("dim", inputs[0].rank + 1), self.agreed(inputs, None)
        stacked = (*shape[:axis], len(inputs), *shape[axis:])
        return Tensor(stacked, promoted(inputs), any_batched(inputs))

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"dim": self.axis("dim", inputs[0].rank + 1) + 1}


class Chunk(Op):
    """Cuts an axis into equal parts, giving a list."""

    gives_view = True
    kind = "layout"
    traced_as = ("chunk",)
    axis_argument = "dim"
    usual_axis = 1

    chunks: Annotated[Count, "The number of equal parts."]
    dim: Dim

    def infer(self, inputs: Inputs) -> Bundle:
        x, axis = inputs[0], self.axis("dim", inputs[0].rank)
        chunks = int(fixed(self.chunks))
        if x.shape[axis] % chunks:
            raise OpFault(f"{x.shape[axis]} does not divide into {chunks} equal parts", "chunks")
        if chunks > limits.COPIES:
            raise OpFault(f"there may be {limits.COPIES:,} parts at most", "chunks", code="limit")
        return Bundle((x.with_shape(_resized(x.shape, axis, x.shape[axis] // chunks)),) * chunks)

    def caption(self, inputs: Inputs) -> Caption:
        parts = "per half" if self.chunks == 2 else f"in each of {self.chunks}"
        return Caption("Split", told=("chunks",), after_shape=parts)

    def call(self, site: Site) -> str:
        x, chunks, dim = site.operand(), site.argument("chunks"), site.argument("dim")
        size = site.inputs[0].shape[self.axis("dim", site.inputs[0].rank)]
        if self.chunks > 1 and not all(axis.pinned for axis in axes_of(size)):
            # At another input size, PyTorch would make the last part smaller.
            chunks = f"equal_parts({x}.shape[{dim}], {chunks})"
        return f"{x}.chunk({chunks}, dim={dim})"


class Split(Op):
    """Cuts an axis into parts of the given sizes, giving a list."""

    gives_view = True
    kind = "layout"
    traced_as = ("split",)
    shape_arguments = ("sizes",)
    axis_argument = "dim"
    usual_axis = 1

    sizes: Annotated[Sizes, "The size of each part."]
    dim: Dim

    def infer(self, inputs: Inputs) -> Bundle:
        x, axis = inputs[0], self.axis("dim", inputs[0].rank)
        if sum(self.sizes) != x.shape[axis]:
            raise OpFault(f"`sizes` add up to {sum(self.sizes)}, not {x.shape[axis]}", "sizes")
        common(sum(self.sizes), x.shape[axis])
        return Bundle(tuple(x.with_shape(_resized(x.shape, axis, size)) for size in self.sizes))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.split({self.keywords(site, 'sizes')})"


class Slice(Op):
    """A range of one axis, as Python's `start:stop:step`."""

    gives_view = True
    kind = "layout"
    traced_as = ("getitem",)
    aten = ("slice",)
    axis_argument = "dim"
    usual_axis = 1

    dim: Dim
    start: Annotated[Integer | None, "Where to begin."] = None
    stop: Annotated[Integer | None, "Where to end; this index is left out."] = None
    step: Annotated[Count, "The distance between neighbours."] = 1

    def picked(self, x: Tensor) -> range:
        return range(x.shape[self.axis("dim", x.rank)])[self.start : self.stop : self.step]

    def infer(self, inputs: Inputs) -> Tensor:
        x, axis = inputs[0], self.axis("dim", inputs[0].rank)
        size, length = x.shape[axis], len(self.picked(x))
        if not length:
            raise OpFault(f"the slice takes nothing from a size of {size}", "start", "stop")
        start, stop = self.start or 0, size if self.stop is None else self.stop
        start, stop = (start + size if start < 0 else start), (stop + size if stop < 0 else stop)
        if start < 0 or stop > size:  # Python clips the range to the axis
            length = derived(length, size, self.start, self.stop)
        elif isinstance(size, Size) and self.counts_from_one_end():
            length = derived(length, self.step)
        else:
            length = (stop - start + self.step - 1) // self.step
        return x.with_shape(_resized(x.shape, axis, length))

    def counts_from_one_end(self) -> bool:
        """Whether the slice takes the same number of items from an axis of any size."""
        from_start = (self.start or 0) >= 0, self.stop is not None and self.stop >= 0
        return from_start[0] == from_start[1] and not axes_of((self.start, self.stop))

    def caption(self, inputs: Inputs) -> Caption:
        bounds = ["" if bound is None else str(bound) for bound in (self.start, self.stop)]
        if self.step != 1:
            bounds.append(str(self.step))
        return Caption("Slice", (f"[{':'.join(bounds)}]",), told=("start", "stop", "step"))

    def call(self, site: Site) -> str:
        names = ["start", "stop", "step"] if "step" in self.op_given else ["start", "stop"]
        bounds = [site.argument(name) if name in self.op_given else "" for name in names]
        # The formatter's rule: a colon between anything but simple names gets spaces.
        simple = all(b.lstrip("-").replace("_", "a").isalnum() for b in bounds if b)
        cut = ":".join(bounds) if simple else " : ".join(bounds).strip().replace(":  :", "::")
        lead = [":"] * self.dim if self.dim >= 0 else ["..."]
        trail = [] if self.dim >= 0 else [":"] * (-self.dim - 1)
        return f"{site.operand()}[{', '.join([*lead, cut, *trail])}]"

    @classmethod
    def read(cls, x: Any, index: Any) -> tuple[Op, Sequence[Any]]:
        if not isinstance(index, tuple) or not all(i is ... or type(i) is slice for i in index):
            raise TypeError
        cuts = [n for n, item in enumerate(index) if item not in (..., slice(None))]
        if len(cuts) > 1:
            raise TypeError
        if not cuts:
            return cls.of(dim=1), [x]
        dim = cuts[0] - len(index) if ... in index[: cuts[0]] else cuts[0]
        cut = index[cuts[0]]
        return cls.of(dim=dim, start=cut.start, stop=cut.stop, step=cut.step or 1), [x]

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        picked, axis = self.picked(inputs[0]), self.axis("dim", inputs[0].rank)
        if len(picked) == inputs[0].shape[axis]:
            return {}
        return {"dim": axis + 1, "start": picked.start, "stop": picked.stop, "step": picked.step}

    @classmethod
    def from_aten(cls, call: AtenCall) -> Arguments | None:
        start, stop = call.settings.get("start"), call.settings.get("end", limits.INTEGER)
        bounds = {"start": start or None, "stop": None if stop == limits.INTEGER else stop}
        return call.arguments(cls.op_fields, "end", **bounds)


class Select(Op):
    """One position along an axis, which it removes."""

    gives_view = True
    kind = "layout"
    traced_as = ("select",)
    axis_argument = "dim"

    dim: Dim
    index: Annotated[Integer, "The position. Negative numbers count from the end."]

    def infer(self, inputs: Inputs) -> Tensor:
        x, axis = inputs[0], self.axis("dim", inputs[0].rank)
        if not -x.shape[axis] <= self.index < x.shape[axis]:
            raise OpFault(f"`index` is {self.index}, outside a size of {x.shape[axis]}", "index")
        return _without(x, axis)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Select", (f"item {self.index}",), told=("index",))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.select({self.keywords(site, 'dim', 'index')})"


class Unbind(Op):
    """Every position along an axis, which it removes, giving a list."""

    gives_view = True
    kind = "layout"
    traced_as = ("unbind",)
    axis_argument = "dim"

    dim: Dim

    def infer(self, inputs: Inputs) -> Bundle:
        x, axis = inputs[0], self.axis("dim", inputs[0].rank)
        if (parts := fixed(x.shape[axis])) > limits.COPIES:
            raise OpFault(f"there may be {limits.COPIES:,} parts at most", "dim", code="limit")
        return Bundle((_without(x, axis),) * parts)

    def call(self, site: Site) -> str:
        return f"{site.operand()}.unbind({self.keywords(site)})"


class IndexSelect(Op):
    """The positions along an axis that the second input lists, which all samples share."""

    kind = "layout"
    arity = (2, 2)
    traced_as = ("index_select",)
    axis_argument = "dim"
    aten = ()

    dim: Dim

    def infer(self, inputs: Inputs) -> Tensor:
        x, picks, axis = inputs[0], indices(inputs[1], 1), self.axis("dim", inputs[0].rank)
        if picks.batched or len(picks.shape) != 1:
            raise OpFault(
                "needs one list of indices for every sample", operands=[1], predicate=True
            )
        return x.with_shape(_resized(x.shape, axis, picks.shape[0]))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.index_select({site.argument('dim')}, {site.unbatched(1)})"

    @classmethod
    def read(cls, x: Any, dim: int, index: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(dim=dim), [x, index]
