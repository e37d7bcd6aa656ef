"""The two ops that touch the batch axis."""

from collections.abc import Sequence
from typing import Any

from nnspec.compiler.ops.base import Caption, Inputs, Op, OpFault, Site
from nnspec.core.tensors import BatchSize, Tensor


class AcrossBatch(Op):
    """All samples as one tensor that they share, whose first written axis is the batch."""

    gives_view = True
    kind = "layout"
    traced_as = ("getitem", "unsqueeze")
    aten = ()

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        if not x.batched:
            message = "needs a tensor that differs between samples, and they all share this one"
            raise OpFault(message, code="batch-axis", predicate=True)
        return Tensor((BatchSize(), *x.shape), x.dtype, batched=False)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Across the batch")

    def call(self, site: Site) -> str:
        return f"{site.operand()}[None]"

    @classmethod
    def read(cls, x: Any, index: Any) -> tuple[Op, Sequence[Any]]:
        if index is not None and index != 0:
            raise TypeError
        return cls.of(), [x]


class Unbatch(Op):
    """A tensor that all samples share, without its leading axis of 1. Only outputs may read it."""

    gives_view = True
    kind = "layout"
    traced_as = ("squeeze",)
    aten = ()

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        if x.batched:
            message = "needs a tensor that all samples share, and this one differs between them"
            hint = "`AcrossBatch` makes one tensor of them"
            raise OpFault(message, hint=hint, code="batch-axis", predicate=True)
        return Tensor(x.shape, x.dtype, batched=False, bare=True)

    def caption(self, inputs: Inputs) -> Caption:
        return Caption("Without the batch")

    def call(self, site: Site) -> str:
        return f"{site.operand()}.squeeze(0)"

    @classmethod
    def read(cls, x: Any, dim: int) -> tuple[Op, Sequence[Any]]:
        if dim != 0:
            raise TypeError
        return cls.of(), [x]
