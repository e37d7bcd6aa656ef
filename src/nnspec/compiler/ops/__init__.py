"""The primitives. Importing a module here adds its ops to `PRIMITIVES`.

base       what an op is
arguments  the types and meanings of their arguments
aten       a call that is being imported, as an op sees it
custom     ops that a user defines

Each other file holds one family of ops.
"""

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
