"""Runs a module once, and records what it did as a torch.fx graph of ATen calls.

Symbolic tracing fails on most real models, so this watches a real run. Inference mode keeps
composite ops such as `linear`, `conv2d` and `reshape` whole. The graph has these nodes:

    placeholder    an input tensor
    get_attr       a parameter or buffer under its key, or any other tensor that came from outside
    call_function  an ATen overload; `operator.getitem` on one with several results; `overwritten`
    output         a dict of names to nodes

`facts(node)` tells the rest. An in-place op keeps its name (`add_`), and later readers of the
tensor read that node; one that returns nothing counts as returning what it wrote. The dispatcher
leaves out trailing arguments that have their defaults; `arguments(node)` fills them in.

`recorder` watches the run, with `bindings` for tensors' present values, `frames` for the user's
functions and `kernels` for calls that PyTorch would refuse. `conditions`, `borrowing` and `steady`
make two runs comparable.
"""

from nnspec.pytorch.capture.nesting import flatten
from nnspec.pytorch.capture.record import (
    Captured,
    Facts,
    Line,
    Read,
    RunError,
    arguments,
    facts,
    op_name,
    plain_name,
    value_sources,
)
from nnspec.pytorch.capture.recorder import Adjuster, capture
from nnspec.pytorch.capture.views import Place, overwritten
from nnspec.pytorch.private import unrecorded

__all__ = [
    "Adjuster",
    "Captured",
    "Facts",
    "Line",
    "Place",
    "Read",
    "RunError",
    "arguments",
    "capture",
    "facts",
    "flatten",
    "op_name",
    "overwritten",
    "plain_name",
    "unrecorded",
    "value_sources",
]
