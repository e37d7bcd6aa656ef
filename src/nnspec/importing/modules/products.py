"""Products and distances that are spelled with `MatMul`, `Einsum` and `Norm`."""

from __future__ import annotations

from string import ascii_lowercase

from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import Operand
from nnspec.importing.modules.calls import COMPOSITES, CallSite, translates
from nnspec.importing.modules.layouts import einsum, matmul


@translates(COMPOSITES, "mv dot vdot")
def _with_vector(call: CallSite, **factors: Operand) -> Operand:
    return matmul(call, *factors.values())


@translates(COMPOSITES, "linalg_vecdot")
def _dot_along(call: CallSite, x: Operand, y: Operand, dim: int) -> Operand:
    return call.add("Sum", call.add("Mul", x, y), dim=dim)


@translates(COMPOSITES, "tensordot")
def _contract(
    call: CallSite, self: Operand, other: Operand, dims_self: Shape, dims_other: Shape
) -> Operand:
    left = ascii_lowercase[: self.rank]
    right = list(ascii_lowercase[self.rank : self.rank + other.rank])
    for own, theirs in zip(dims_self, dims_other, strict=True):
        right[theirs] = left[own]
    kept = [letter for letter in (*left, *right) if (letter in left) != (letter in right)]
    return einsum(call, f"{left},{''.join(right)}->{''.join(kept)}", [self, other])


@translates(COMPOSITES, "cdist")
def _distances(call: CallSite, x1: Operand, x2: Operand, p: float) -> Operand:
    gaps = call.add("Sub", call.add.unsqueeze(x1, -2), call.add.unsqueeze(x2, -3))
    return call.add("Norm", gaps, dim=-1, p=p)


@translates(COMPOSITES, "pairwise_distance")
def _distance(
    call: CallSite, x1: Operand, x2: Operand, p: float, eps: float, keepdim: bool
) -> Operand:
    gaps = call.add("Add", call.add("Sub", x1, x2), other=eps)
    return call.add("Norm", gaps, dim=-1, p=p, keepdim=keepdim)


@translates(COMPOSITES, "cosine_similarity")
def _cosine(call: CallSite, x1: Operand, x2: Operand, dim: int, eps: float) -> Operand:
    from_end = dim if dim < 0 else dim - max(x1.rank, x2.rank)
    units = [call.add("Normalize", x, dim=from_end, eps=eps) for x in (x1, x2)]
    return _dot_along(call, units[0], units[1], dim)


@translates(COMPOSITES, "mse_loss l1_loss")
def _error(call: CallSite, self: Operand, target: Operand, reduction: int) -> Operand:
    gaps = call.add("Sub", self, target)
    errors = call.add("Abs", gaps) if call.name == "l1_loss" else call.add("Pow", gaps, exponent=2)
    if reduction == 0:
        return errors
    return call.add("Mean" if reduction == 1 else "Sum", errors, dim=tuple(range(errors.rank)))
