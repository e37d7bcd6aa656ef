"""The primitives. Importing a module here adds its ops to `PRIMITIVES`.

base       what an op is; `layer` is one that is a module of torch.nn
operands   what many ops ask of their inputs
arguments  the types of their arguments
aten       a call that is being imported, as an op sees it
equations  the parser of Einstein notation
probing    how a custom op's sizes follow its input
control    what runs experts and scans
custom     ops that a user defines

Each other file holds one family of ops.
"""

from nnspec.compiler.ops import (  # noqa: F401
    activations,
    arithmetic,
    batch,
    comparisons,
    conversions,
    convolution,
    draws,
    functions,
    indexing,
    joining,
    linear,
    logic,
    normalization,
    opaque,
    padding,
    patches,
    pooling,
    products,
    ranking,
    recurrent,
    reductions,
    repeats,
    reshaping,
    resizing,
    sampling,
    sources,
    spectra,
    unused,
)
from nnspec.compiler.ops.base import PRIMITIVES, Op

__all__ = ["PRIMITIVES", "Op"]
