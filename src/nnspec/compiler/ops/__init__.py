"""The primitives. Importing a module here adds its ops to `PRIMITIVES`."""

from nnspec.compiler.ops import (  # noqa: F401
    activations,
    arithmetic,
    comparisons,
    convolution,
    functions,
    joining,
    linear,
    normalization,
    padding,
    pooling,
    products,
    reductions,
    reshaping,
    sources,
)
from nnspec.compiler.ops.base import PRIMITIVES, Op

__all__ = ["PRIMITIVES", "Op"]
