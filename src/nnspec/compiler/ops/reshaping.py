"""Ops that lay the same values out another way."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Annotated, Any, ClassVar

from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.arguments import (
    Dim,
    Integer,
    IntegerList,
    Integers,
)
from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.compiler.ops.layer import Layer
from nnspec.core.tensors import Shape, Size, Tensor, axes_of, common, derived, fixed


def _regrouped(sizes: Shape, wanted: Shape, argument: str) -> Shape:
    """`wanted`, with its -1 worked out so that it holds as many values as `sizes`."""
    if wanted.count(-1) > 1 or any(size < 1 and size != -1 for size in wanted):
        message = f"`{argument}` takes positive sizes and at most one -1, not {show(wanted)}"
        raise OpFault(message, argument, code="bad-argument")
    total, known = prod(map(int, sizes)), prod(int(size) for size in wanted if size != -1)
    if total % known or (-1 not in wanted and total != known):
        hint = "written shapes leave the batch axis out" if wanted[:1] in ((1,), (-1,)) else None
        raise OpFault(f"{total} values do not fit {show(wanted)}", argument, hint=hint)
    shape = [total // known if size == -1 else size for size in wanted]
    unrelated: list[int] = []  # sizes that happen to agree, but vary with different axes
    for old, new in _groups(sizes, shape):
        free = [axis for axis in new if wanted[axis] == -1]
        rest = tuple(wanted[axis] for axis in new if wanted[axis] != -1)
        if free and axes_of((*old, *rest)):
            shape[free[0]] = derived(shape[free[0]], old, rest)
        elif free:
            shape[free[0]] = prod(old) // prod(rest)
        elif not axes_of(rest):
            # Fixed sizes would cut another input of the same area in the wrong places.
            fixed(old)
        elif axes_of(rest) != axes_of(old):
            unrelated += [*old, *rest]
    if unrelated and -1 in wanted:  # at another input size, it takes up their difference
        shape[wanted.index(-1)] = derived(shape[wanted.index(-1)], *unrelated)
    return tuple(shape)


def _groups(old: Shape, new: Sequence[int]) -> list[tuple[Shape, range]]:
    """The shortest runs of old sizes and of new axes that hold the same values."""
    ends = [(0, 0)]
    a = b = held = 0
    while a < len(old) and b < len(new):
        held, made, a, b = int(old[a]), int(new[b]), a + 1, b + 1
        while held != made:
            if held < made:
                held, a = held * int(old[a]), a + 1
            else:
                made, b = made * int(new[b]), b + 1
        ends.append((a, b))
    ends[max(1, len(ends) - 1) :] = [(len(old), len(new))]  # trailing 1s join the last run
    return [(old[a:c], range(b, d)) for (a, b), (c, d) in pairwise(ends)]


def given_sizes(args: tuple[Any, ...]) -> tuple[int, ...]:
    """Sizes that a call spreads out or gives as one list."""
    return args[0] if len(args) == 1 and isinstance(args[0], tuple) else args


class Flatten(Layer):
    """Merges a run of axes into one."""

    gives_view = True
    kind, inline, function = "layout", True, "flatten"
    shape_arguments = ("start_dim", "end_dim")

    start_dim: Annotated[Integer, "The first axis to merge."] = 1
    end_dim: Annotated[Integer, "The last axis to merge."] = -1

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        start, end = self.axis("start_dim", x.rank), self.axis("end_dim", x.rank) + 1
        if start >= end:
            raise OpFault("`start_dim` comes after `end_dim`", "start_dim", code="bad-argument")
        return x.with_shape([*x.shape[:start], prod(x.shape[start:end]), *x.shape[end:]])

    def call(self, site: Site) -> str:
        names = ["start_dim", "end_dim"] if "end_dim" in self.op_given else ["start_dim"]
        return f"{site.operand()}.flatten({', '.join(map(site.argument, names))})"

    @classmethod
    def read(cls, x: Any, start_dim: int = 0, end_dim: int = -1) -> tuple[Op, Sequence[Any]]:
        return cls.of(start_dim=start_dim, end_dim=end_dim), [x]

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {name: self.axis(name, inputs[0].rank) + 1 for name in ("start_dim", "end_dim")}


class Unflatten(Layer):
    """Splits one axis into several."""

    gives_view = True
    kind, inline, function = "layout", True, "unflatten"
    shape_arguments = ("dim", "unflattened_size")

    dim: Dim
    unflattened_size: Annotated[IntegerList, "The sizes that the axis splits into; one may be -1."]

    def infer(self, inputs: Inputs) -> Tensor:
        x, axis = inputs[0], self.axis("dim", inputs[0].rank)
        if not self.unflattened_size:
            raise OpFault("`unflattened_size` is empty", "unflattened_size", code="bad-argument")
        parts = _regrouped(x.shape[axis : axis + 1], self.unflattened_size, "unflattened_size")
        return x.with_shape([*x.shape[:axis], *parts, *x.shape[axis + 1 :]])

    def call(self, site: Site) -> str:
        return f"{site.operand()}.unflatten({self.keywords(site, 'dim', 'unflattened_size')})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"shape": self.infer(inputs).shape}


class Reshape(Op):
    """The same values in another shape. One size may be -1."""

    gives_view = True
    kind = "layout"
    traced_as: ClassVar[tuple[str, ...]] = ("reshape", "view")
    shape_arguments = ("shape",)

    shape: Annotated[IntegerList, "A shape, without the batch axis."]

    def infer(self, inputs: Inputs) -> Tensor:
        return inputs[0].with_shape(_regrouped(inputs[0].shape, self.shape, "shape"))

    def call(self, site: Site) -> str:
        batch = "1" if site.is_source(0) else f"{site.operand()}.shape[0]"
        return f"{site.loose(0)}.reshape({', '.join([batch, *site.items('shape')])})"

    @classmethod
    def read(cls, x: Any, *shape: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(shape=given_sizes(shape)[1:]), [x]

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {}  # the result's shape says it all


class Expand(Reshape):
    """Repeats axes of size 1, and adds leading ones, without copying. -1 keeps a size."""

    traced_as = ("expand",)

    def infer(self, inputs: Inputs) -> Tensor:
        old = inputs[0].shape
        added = len(self.shape) - len(old)
        if added < 0 or any(size < 1 for size in self.shape[:added]):
            raise OpFault(f"cannot expand to {show(self.shape)}", "shape", predicate=True)
        shape = list(self.shape[:added])
        for size, wanted in zip(old, self.shape[added:], strict=True):
            if wanted != -1 and (wanted < 1 or size not in (1, wanted)):
                raise OpFault(
                    f"cannot expand a size of {size} to {wanted}", "shape", predicate=True
                )
            grows = size == 1 and not isinstance(size, Size)
            shape.append(size if wanted == -1 else wanted if grows else common(wanted, size))
        return inputs[0].with_shape(shape)

    def call(self, site: Site) -> str:
        if site.is_source(0):
            return f"{site.loose(0)}.expand({', '.join(['1', *site.items('shape')])})"
        x = site.operand()
        if added := len(self.shape) - len(site.inputs[0].shape):
            x += f"[:{', None' * added}]"
        return f"{x}.expand({', '.join(['-1', *site.items('shape')])})"


class Transpose(Op):
    """Swaps two axes."""

    gives_view = True
    kind = "layout"
    traced_as = ("transpose",)

    dim0: Annotated[Integer, "One axis to swap. Axis 0 is the batch."]
    dim1: Annotated[Integer, "The other axis to swap."]

    def order(self, x: Tensor) -> list[int]:
        a, b = self.axis("dim0", x.rank), self.axis("dim1", x.rank)
        return [{a: b, b: a}.get(axis, axis) for axis in range(len(x.shape))]

    def infer(self, inputs: Inputs) -> Tensor:
        return inputs[0].with_shape(inputs[0].shape[axis] for axis in self.order(inputs[0]))

    def caption(self, inputs: Inputs) -> Caption:
        return Caption(
            "Transpose", (f"dims={show((self.dim0, self.dim1))}",), told=("dim0", "dim1")
        )

    def call(self, site: Site) -> str:
        return f"{site.operand()}.transpose({self.keywords(site, 'dim0', 'dim1')})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"dims": tuple(sorted(self.axis(name, inputs[0].rank) + 1 for name, _ in self))}


class Permute(Op):
    """Reorders the axes. `dims` lists them all, starting with the batch's 0."""

    gives_view = True
    kind = "layout"
    traced_as = ("permute",)

    dims: Annotated[IntegerList, "The axes. Axis 0 is the batch."]

    def order(self, x: Tensor) -> list[int]:
        dims = [dim % x.rank if -x.rank <= dim < x.rank else -1 for dim in fixed(self.dims)]
        if sorted(dims) != list(range(x.rank)):
            message = f"`dims` must name each of the {x.rank} axes once, the batch's 0 included"
            raise OpFault(message, "dims")
        if dims[0]:
            raise OpFault(
                "`dims` must start with 0: the batch stays first", "dims", code="batch-axis"
            )
        return [dim - 1 for dim in dims[1:]]

    def infer(self, inputs: Inputs) -> Tensor:
        return inputs[0].with_shape(inputs[0].shape[axis] for axis in self.order(inputs[0]))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.permute({', '.join(site.items('dims'))})"

    @classmethod
    def read(cls, x: Any, *dims: Any) -> tuple[Op, Sequence[Any]]:
        return cls.of(dims=given_sizes(dims)), [x]

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"dims": (0, *(axis + 1 for axis in self.order(inputs[0])))}


class Roll(Op):
    """Shifts values along axes, wrapping round at the ends."""

    kind = "layout"
    traced_as = ("roll",)
    axis_argument = "dims"

    shifts: Annotated[Integers, "How far to roll along each of `dims`."]
    dims: Annotated[Integers, "The axes. Axis 0 is the batch."]

    def moves(self, x: Tensor) -> list[tuple[int, int]]:
        shifts, dims = (v if isinstance(v, tuple) else (v,) for v in (self.shifts, self.dims))
        if len(shifts) != len(dims) or not dims:
            raise OpFault(
                "needs one shift for each of `dims`", "shifts", code="bad-argument", predicate=True
            )
        return [(self.axis("dims", x.rank, d) + 1, s) for d, s in zip(dims, shifts, strict=True)]

    def infer(self, inputs: Inputs) -> Tensor:
        self.moves(inputs[0])
        return inputs[0]

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Roll", (f"by {show(self.shifts)}",), told=("shifts",))

    def call(self, site: Site) -> str:
        return f"{site.operand()}.roll({self.keywords(site, 'shifts', 'dims')})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        dims, shifts = zip(*self.moves(inputs[0]), strict=True)
        return {"shifts": shifts, "dims": dims}


class Flip(Op):
    """Reverses the order along some axes."""

    kind = "layout"
    traced_as = ("flip",)
    axis_argument = "dims"

    dims: Annotated[IntegerList, "The axes. Axis 0 is the batch."]

    def infer(self, inputs: Inputs) -> Tensor:
        self.distinct_axes(inputs[0])
        return inputs[0]

    def call(self, site: Site) -> str:
        return f"{site.operand()}.flip({site.argument('dims')})"

    def settings(self, inputs: Inputs) -> dict[str, Any]:
        return {"dims": tuple(axis + 1 for axis in self.distinct_axes(inputs[0]))}
