"""Exports a model to ONNX, and keeps the file only if it gives the model's results.

pipeline      the whole journey
converting    a module to an ONNX graph, through PyTorch's exporter
respelling    the calls that the exporter cannot trace as they are written
fourier       real FFTs among them
translations  the ops that the exporter would get wrong or refuse
tidying       the simplifications of the graph that change no result
names         the spec's names for the inputs and outputs
trials        the inputs that the file is tried on
assumptions   the sizes at which the exporter's trace may not hold
running       runs the file in onnxruntime, and the exported steps in PyTorch
check         compares the two
rounding      how far apart two right answers may be; `ties` are where that flips a result
blame         the spec's node for an exported step
saving        the file, and the second one that large weights need
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.extras import require


def export_onnx(
    model: Model,
    module: nn.Module,
    path: Path,
    dynamic_sizes: bool,
    force: bool = False,
    prepare: Callable[[nn.Module], nn.Module] | None = None,
) -> None:
    """`prepare` makes what is exported in `module`'s place, such as an optimised copy."""
    for library in ("onnxscript", "onnxruntime"):
        require(library, "onnx", "ONNX export")
    from nnspec.pytorch.export.pipeline import export

    export(model, module, path, dynamic_sizes, force, prepare or (lambda same: same))
