"""What it takes to define an op in Python. docs/custom-ops.md has an example."""

from nnspec.compiler.ops.base import Caption, Weight
from nnspec.compiler.ops.custom import CustomFault as OpFault
from nnspec.compiler.ops.custom import CustomOp
from nnspec.core.tensors import Bundle, Tensor

__all__ = ["Bundle", "Caption", "CustomOp", "OpFault", "Tensor", "Weight"]
