"""Adds our ops to a program, given operands and axes as the module's own code has them."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from string import ascii_letters
from typing import Any

from nnspec.compiler.ops import PRIMITIVES, Op
from nnspec.compiler.resolve.primitives import check_arity, make_op
from nnspec.core import limits
from nnspec.core.diagnostics import Fault
from nnspec.core.tensors import Dtype, Shape
from nnspec.importing.modules.batch import (
    Fold,
    InexpressibleError,
    MixesSamplesError,
    Operand,
    agreed,
)
from nnspec.importing.recover.steps import (
    Scope,
    ScopedStep,
    items,
    mapped,
)

MOST_NUMBERS = 16 * limits.LIST_ITEMS  # in one constant, which is written in several lists


class Builder:
    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.steps: list[ScopedStep] = []
        self.scope: tuple[Scope, ...] = ()

    def emit(
        self, name: str, operands: Sequence[Operand], fold: Fold | None, **arguments: Any
    ) -> list[Operand]:
        """One step, whose arguments are already the spec's. `fold` is that of its results."""
        ports = [x.port for x in operands]
        inputs = [port.tensor for port in ports]
        try:
            check_arity(PRIMITIVES[name], len(inputs))
            result = checked_op(name, arguments).infer(inputs)
        except Fault as fault:
            raise InexpressibleError(f"does not fit {name}: {fault.message}") from None
        step = ScopedStep(PRIMITIVES[name].of(**arguments), ports, result, self.scope)
        self.steps.append(step)
        return [Operand(port, fold) for port in step.ports]

    def __call__(self, name: str, *operands: Operand, **arguments: Any) -> Operand:
        return self.apply(name, operands, arguments)[0]

    def apply(
        self, name: str, operands: Sequence[Operand], arguments: dict[str, Any]
    ) -> list[Operand]:
        """Any op, placed by what its definition says of the axes that it works on."""
        kind = PRIMITIVES[name]
        if not operands:
            return self.emit(name, (), None, **arguments)
        if kind.axis_argument:
            return self._along(kind, operands, arguments)
        mixed = checked_op(name, arguments).trailing_axes()
        if mixed is None:
            return self._per_sample(name, operands, arguments)
        rank = max(x.rank for x in operands)
        lined_up, fold = self.line_up(operands)
        if fold and fold.axis >= rank - mixed:
            raise MixesSamplesError
        return self.emit(name, lined_up, fold, **arguments)

    def _along(
        self, kind: type[Op], operands: Sequence[Operand], arguments: dict[str, Any]
    ) -> list[Operand]:
        lined_up, fold = self.line_up(operands)
        x, dims = next((x for x in operands if x.fold), operands[0]), arguments[kind.axis_argument]
        placed = arguments | {kind.axis_argument: mapped(dims, x.axis)}
        results = self.emit(kind.__name__, lined_up, fold, **placed)
        if fold and len(results[0].port.tensor.shape) < len(x.port.tensor.shape):
            lost = len([dim for dim in items(dims) if dim % x.rank < fold.axis])
            return [Operand(part.port, fold.at(fold.axis - lost)) for part in results]
        return results

    def _per_sample(
        self, name: str, operands: Sequence[Operand], arguments: dict[str, Any]
    ) -> list[Operand]:
        """An op that takes axis 0 of its first operand for the batch."""
        x, *rest = operands
        if x.fold is None and x.shape[:1] == (1,):
            results = self.emit(name, [self.reshape(x, x.shape[1:]), *rest], None, **arguments)
            return [self.reshape(part, (1, *part.shape)) for part in results]
        if x.fold is None and x.port.tensor.batched:  # PyTorch's layers take a lone sample too
            return self.emit(name, operands, None, **arguments)
        if x.fold and x.fold.axis:
            raise MixesSamplesError
        if x.fold != Fold():
            raise InexpressibleError("has something other than the batch in its first axis")
        return self.emit(name, operands, x.fold, **arguments)

    def line_up(self, operands: Sequence[Operand]) -> tuple[list[Operand], Fold | None]:
        """Operands that broadcast in the spec as they did in the module, and the result's fold."""
        rank = max(x.rank for x in operands)
        fold = agreed([x.fold.at(x.fold.axis + rank - x.rank) for x in operands if x.fold])
        if fold is None:
            return list(operands), None
        return [self._beside(x, fold, fold.axis - rank + x.rank) for x in operands], fold

    def _beside(self, x: Operand, fold: Fold, axis: int) -> Operand:
        """An operand whose real `axis` meets the batch."""
        if x.fold or axis < 0:
            return x
        if x.shape[axis] != 1:
            raise MixesSamplesError
        return self.reshape(x, (*x.shape[:axis], *x.shape[axis + 1 :])) if fold.is_alone else x

    def reshape(self, x: Operand, shape: Sequence[int]) -> Operand:
        known = prod(size for size in shape if size != -1)
        real = tuple(prod(x.shape) // known if size == -1 else size for size in shape)
        fold = x.fold and x.fold.reshaped(x.shape, real)
        return self.emit("Reshape", [x], fold, shape=fold.written(real) if fold else real)[0]

    def refolded(self, x: Operand, axis: int | None) -> Operand:
        """With one sample, the batch may be said to be on any axis, or on none."""
        fold = None if axis is None else Fold(axis, 1, x.shape[axis], batch=1)
        shape = fold.written(x.shape) if fold else x.shape
        if shape == x.port.tensor.shape:
            return Operand(x.port, fold)
        return self.emit("Reshape", [x], fold, shape=shape)[0]

    def across(self, x: Operand) -> Operand:
        """One tensor for all samples, which has the batch where the real one does."""
        if not x.fold:
            return x
        if not x.fold.is_alone:
            raise MixesSamplesError
        return self.move(self.emit("AcrossBatch", [x], None)[0], 0, x.fold.axis)

    def in_rows(self, x: Operand) -> Operand:
        """Its values in another order, if that is needed to give the batch an axis of its own."""
        if not x.fold or x.fold.is_alone:
            return x
        return Operand(x.port, Fold(batch=self.batch))

    def unsqueeze(self, x: Operand, dim: int) -> Operand:
        axis = dim % (x.rank + 1)
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def permute(self, x: Operand, dims: Sequence[int]) -> Operand:
        order = [dim % x.rank for dim in dims]
        fold = x.fold and x.fold.at(order.index(x.fold.axis))
        kept = [a for a in order if not (x.fold and x.fold.is_alone and a == x.fold.axis)]
        return self.emit("Permute", [x], fold, dims=(0, *map(x.place, kept)))[0]

    def move(self, x: Operand, source: int, destination: int) -> Operand:
        order = [axis for axis in range(x.rank) if axis != source % x.rank]
        order.insert(destination % x.rank, source % x.rank)
        return self.permute(x, order)

    def expand(self, x: Operand, shape: Shape, batch_axis: int | None = None) -> Operand:
        """`batch_axis` is where a tensor that has no batch is stretched over it."""
        added = len(shape) - x.rank
        fold = x.fold and x.fold.at(x.fold.axis + added)
        if fold is None and batch_axis is not None:
            fold = Fold(batch_axis, 1, shape[batch_axis] // self.batch, self.batch)
            x = self._beside(x, fold, batch_axis - added)
        elif batch_axis is not None and fold and fold.axis != batch_axis:
            raise MixesSamplesError
        return self.emit("Expand", [x], fold, shape=fold.written(shape) if fold else shape)[0]

    def einsum(self, terms: list[str], output: str, operands: Sequence[Operand]) -> Operand:
        pairs = list(zip(terms, operands, strict=True))
        letters = {term[x.fold.axis] for term, x in pairs if x.fold}
        if len(letters) > 1 or not letters <= set(output):
            raise MixesSamplesError
        batch = "".join(letters)
        fold = agreed([x.fold.at(output.index(batch)) for x in operands if x.fold])
        if fold:
            operands = [self._beside(x, fold, term.find(batch)) for term, x in pairs]
        if fold and fold.is_alone:
            *terms, output = (term.replace(batch, "") for term in (*terms, output))
        else:
            batch = next(c for c in "b" + ascii_letters if c not in "".join(terms))
        equation = f"{','.join(batch + term for term in terms)}->{batch}{output}"
        return self.emit("Einsum", operands, fold, equation=equation)[0]

    def constant(
        self, numbers: Sequence[Any], shape: Shape = (), dtype: Dtype = "float"
    ) -> Operand:
        if len(set(numbers)) == 1:
            return self("Constant", value=numbers[0], shape=shape, dtype=dtype)
        if len(numbers) <= limits.LIST_ITEMS:
            return self("Constant", value=tuple(numbers), shape=shape, dtype=dtype)
        if len(numbers) > MOST_NUMBERS:
            raise InexpressibleError(
                f"needs a constant of {len(numbers):,} numbers, too many to write out;"
                " compute it in `forward`, or save it as a float buffer"
            )
        parts = [
            numbers[n : n + limits.LIST_ITEMS] for n in range(0, len(numbers), limits.LIST_ITEMS)
        ]
        pieces = [self.constant(part, (len(part),), dtype) for part in parts]
        return self.reshape(self("Concat", *pieces, dim=0), shape)

    def tensor(self, value: Operand | float, dtype: Dtype = "float") -> Operand:
        return value if isinstance(value, Operand) else self.constant([value], (), dtype)


def checked_op(name: str, arguments: dict[str, Any]) -> Op:
    op, faults = make_op(PRIMITIVES[name], arguments)
    if op is None:
        raise InexpressibleError(f"does not fit {name}: {'; '.join(f.message for f in faults)}")
    return op
