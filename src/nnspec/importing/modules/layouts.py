"""Calls whose op depends on where the batch is: changes of layout, and products."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from nnspec.compiler.ops.arithmetic import broadcast
from nnspec.compiler.ops.equations import parse_equation
from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import Fold, InexpressibleError, Operand, written_axis
from nnspec.importing.modules.calls import COMPOSITES, LAYOUTS, CallSite, translates
from nnspec.importing.recover.steps import items


@translates(LAYOUTS, "alias clone contiguous lift_fresh resolve_conj resolve_neg")
@translates(LAYOUTS, "to _to_copy type_as")
def cast(call: CallSite, self: Operand) -> Operand:
    return self if self.dtype == call.dtype else call.add("To", self, dtype=call.dtype)


@translates(LAYOUTS, "detach")
def _detach(call: CallSite, self: Operand) -> Operand:
    """`torch.tensor` detaches what it makes, which has no gradient to stop."""
    learns = self.dtype == "float" and self.port.step.op_name not in ("Constant", "Arange")
    return call.add("Detach", self) if learns else self


@translates(
    LAYOUTS, "view _unsafe_view reshape view_as reshape_as flatten unflatten squeeze unsqueeze"
)
@translates(LAYOUTS, "ravel atleast_1d atleast_2d")
def _reshape(call: CallSite, self: Operand) -> Operand:
    return call.add.reshape(self, call.shape)


@translates(LAYOUTS, "permute")
def _permute(call: CallSite, self: Operand, dims: Shape) -> Operand:
    return call.add.permute(self, dims)


@translates(LAYOUTS, "transpose swapdims t mT")
def transpose(call: CallSite, self: Operand, dim0: int = -2, dim1: int = -1) -> Operand:
    swaps = {dim0 % self.rank: dim1, dim1 % self.rank: dim0}
    return call.add.permute(self, [swaps.get(axis, axis) for axis in range(self.rank)])


@translates(LAYOUTS, "swapaxes")
def _swap_axes(call: CallSite, self: Operand, axis0: int, axis1: int) -> Operand:
    return transpose(call, self, axis0, axis1)


@translates(LAYOUTS, "numpy_T")
def _reverse(call: CallSite, self: Operand) -> Operand:
    return call.add.permute(self, range(self.rank)[::-1])


@translates(LAYOUTS, "movedim moveaxis")
def _move(call: CallSite, self: Operand, source: int | Shape, destination: int | Shape) -> Operand:
    pairs = zip(items(destination), items(source), strict=True)
    moved = {new % self.rank: old % self.rank for new, old in pairs}
    rest = (axis for axis in range(self.rank) if axis not in moved.values())
    order = [moved[axis] if axis in moved else next(rest) for axis in range(self.rank)]
    return call.add.permute(self, order)


@translates(LAYOUTS, "expand expand_as broadcast_to")
def _expand(call: CallSite, self: Operand) -> Operand:
    return call.add.expand(self, call.shape, call.batch_axis)


@translates(LAYOUTS, "copy")
def _copy(call: CallSite, src: Operand) -> Operand:
    return _expand(call, cast(call, src))


@translates(LAYOUTS, "repeat tile")
def _repeat(call: CallSite, self: Operand) -> Operand:
    old = (1,) * (len(call.shape) - self.rank) + self.shape
    if all(size in (1, new) for size, new in zip(old, call.shape, strict=True)):
        return _expand(call, self)
    pairs = [(new // size, size) for size, new in zip(old, call.shape, strict=True)]
    copies = tuple(number for number, _ in pairs)
    if self.fold == Fold() and len(copies) == self.rank and copies[0] == 1:
        return call.add.emit("Tile", [self], self.fold, dims=copies[1:])[0]
    if self.fold is None and call.batch_axis is None:
        whole = self if self.shape == old else call.add.reshape(self, old)
        return call.add.emit("Tile", [whole], None, dims=copies)[0]
    spread = call.add.reshape(self, [n for _, size in pairs for n in (1, size)])
    batch_axis = None if self.fold or call.batch_axis is None else 2 * call.batch_axis
    tiles = call.add.expand(spread, tuple(n for pair in pairs for n in pair), batch_axis)
    return call.add.reshape(tiles, call.shape)


@translates(COMPOSITES, "repeat_interleave")
def interleave(call: CallSite, self: Operand, repeats: int, dim: int | None = None) -> Operand:
    """Along the axis that holds the batch, or with no axis, which RepeatInterleave cannot take."""
    if not isinstance(repeats, int):
        raise InexpressibleError("has an op only for one number of repeats")
    if dim is None:
        self, dim = call.add.reshape(self, (-1,)), 0
    after = dim % self.rank + 1
    shape = (*self.shape[:after], repeats, *self.shape[after:])
    return call.add.reshape(call.add.expand(call.add.unsqueeze(self, after), shape), call.shape)


@translates(LAYOUTS, "chunk split split_with_sizes unsafe_chunk unsafe_split")
def split(
    call: CallSite,
    self: Operand,
    dim: int,
    chunks: int = 0,
    split_size: Any = 0,
    split_sizes: Shape = (),
) -> list[Operand]:
    if len(split_sizes) > 1 and all(split_sizes):  # equal sizes may be so only by chance
        return call.add.apply("Split", [self], {"sizes": split_sizes, "dim": dim})
    size, sizes = self.shape[dim], split_sizes or split_size or -(-self.shape[dim] // chunks)
    if isinstance(sizes, int):
        sizes = tuple(min(sizes, size - start) for start in range(0, size, sizes))
    return _parts(call, self, dim, sizes)


@translates(LAYOUTS, "tensor_split")
def _split_at(
    call: CallSite, self: Operand, dim: int, sections: int = 0, indices: Shape | None = None
) -> list[Operand]:
    size = self.shape[dim]
    if indices is None:
        sizes = [len(range(part, size, sections)) for part in range(sections)]
    else:
        sizes = [len(range(size)[a:b]) for a, b in pairwise([0, *indices, size])]
    return _parts(call, self, dim, tuple(sizes))


def _parts(call: CallSite, x: Operand, dim: int, sizes: Shape) -> list[Operand]:
    if 0 in sizes:  # nothing reads an empty part, so any tensor can hold its place
        parts = iter(_parts(call, x, dim, tuple(filter(None, sizes))))
        return [next(parts) if size else x for size in sizes]
    axis = dim % x.rank
    if len(set(sizes)) == 1 and x.fold and x.fold.axis == axis and x.fold.outer == len(sizes) > 1:
        batches = call.add.reshape(x, (*x.shape[:axis], len(sizes), -1, *x.shape[axis + 1 :]))
        return [call.add("Select", batches, dim=axis, index=n) for n in range(len(sizes))]
    if len(set(sizes)) == 1:
        return call.add.apply("Chunk", [x], {"chunks": len(sizes), "dim": dim})
    return call.add.apply("Split", [x], {"sizes": sizes, "dim": dim})


@translates(LAYOUTS, "broadcast_tensors")
def _broadcast(call: CallSite, tensors: Sequence[Operand]) -> list[Operand]:
    shape = tuple(broadcast([x.shape for x in tensors]))
    fold = call.add.line_up(tensors)[1]
    return [call.add.expand(x, shape, fold.axis if fold else None) for x in tensors]


@translates(LAYOUTS, "hstack vstack")
def _pile(call: CallSite, tensors: Sequence[Operand]) -> Operand:
    if call.name == "vstack" and tensors[0].rank == 1:
        return stack(call, tensors, 0)
    dim = 1 if call.name == "hstack" and tensors[0].rank > 1 else 0
    return call.add("Concat", *tensors, dim=dim)


@translates(LAYOUTS, "stack")
def stack(call: CallSite, tensors: Sequence[Operand], dim: int) -> Operand:
    axis, fold = dim % (tensors[0].rank + 1), tensors[0].fold
    if len(tensors) == call.add.batch == 1 and axis == 0:  # the end of a loop over the samples
        return call.add.reshape(tensors[0], call.shape)
    if fold and axis <= fold.axis:
        fold = fold.at(fold.axis + 1)
    place = written_axis(axis, fold)
    return call.add.emit("Stack", call.add.line_up(tensors)[0], fold, dim=place)[0]


@translates(COMPOSITES, "cat concat concatenate")
def _join_batches(call: CallSite, tensors: Sequence[Operand], dim: int = 0) -> Operand:
    """Whole batches end to end, as when two images go through one encoder together."""
    first, axis = tensors[0], dim % tensors[0].rank
    alike = all((x.shape, x.fold) == (first.shape, first.fold) for x in tensors)
    if not (alike and first.fold and first.fold.axis == axis and call.add.batch > 1):
        return call.add("Concat", *tensors, dim=dim)
    return call.add.reshape(stack(call, tensors, axis), call.shape)


@translates(LAYOUTS, "matmul bmm mm")
def matmul(
    call: CallSite, self: Operand, other: Operand | None = None, mat2: Operand | None = None
) -> Operand:
    left, right = self, other or mat2
    assert right is not None
    if (
        right.fold is None
        and right.rank == 2
        and not (left.fold and left.fold.axis + 1 == left.rank)
    ):
        return call.add.emit("MatMul", [left, right], left.fold)[0]
    if all(x.rank > 1 and not (x.fold and x.fold.axis >= x.rank - 2) for x in (left, right)):
        return call.add("MatMul", left, right)
    rows = "m" if left.rank > 1 else ""
    columns = "n" if right.rank > 1 else ""
    return einsum(call, f"...{rows}k,...k{columns}->...{rows}{columns}", [left, right])


@translates(LAYOUTS, "einsum")
def einsum(call: CallSite, equation: str, tensors: Sequence[Operand]) -> Operand:
    parsed = parse_equation(equation)
    terms, output = parsed.without_ellipsis([x.rank for x in tensors], parsed.spare_letters)
    return call.add.einsum(list(terms), output, tensors)
