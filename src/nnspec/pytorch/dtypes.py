"""The language's dtypes, as PyTorch's."""

from __future__ import annotations

import torch

from nnspec.core.tensors import Dtype


def torch_dtype(dtype: Dtype, precision: torch.dtype = torch.float32) -> torch.dtype:
    """`precision` is the model's floating-point type."""
    wide = torch.promote_types(precision, torch.float32)
    return {"float": precision, "precise": wide, "int": torch.long, "bool": torch.bool}[dtype]


def dtype_of(dtype: torch.dtype | None) -> Dtype:
    if dtype == torch.bool:
        return "bool"
    return "float" if dtype and dtype.is_floating_point else "int"
