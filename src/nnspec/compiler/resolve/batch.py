"""What no op may do with the results of `AcrossBatch` and `Unbatch`.

The batch size counts as 1 in every shape rule, so a size that is worked out from it would hold
for one sample only. It may therefore move, stretch a 1 or be reduced away, and nothing else.
"""

from __future__ import annotations

from nnspec.compiler.ops.base import Inputs, Op, OpFault
from nnspec.core.tensors import BATCH_AXIS, BatchSize, Tensor, axes_of


def refuse_bare(inputs: Inputs) -> None:
    for operand, tensor in enumerate(inputs):
        if tensor.bare:
            raise OpFault(
                "reads the result of `Unbatch`, which only the model's outputs may",
                operands=[operand],
                hint="read the tensor that `Unbatch` takes",
                code="batch-axis",
                predicate=True,
            )


def keep_batch_whole(op: Op, result: Tensor) -> None:
    for name, value in vars(op).items():
        if name != "shape" and BATCH_AXIS in axes_of(value):
            raise OpFault(f"`{name}` cannot depend on the batch size", name, code="batch-axis")
    if BATCH_AXIS in axes_of(result.shape):
        for size in result.shape:
            if BATCH_AXIS in axes_of(size) and not isinstance(size, BatchSize):
                message = "would resize the batch, or merge it with another axis"
                hint = "do this before `AcrossBatch`"
                raise OpFault(message, hint=hint, code="batch-axis", predicate=True)
