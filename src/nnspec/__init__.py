"""Compile a YAML spec of a neural network to a PyTorch module, a poster, and a proof.

arch = nnspec.load("yolo9:t", classes=3)
arch.render("yolo9-t.svg")
model = arch.build()
arch.verify(model)
"""

from nnspec.architecture import Architecture, load
from nnspec.compiler.diagnostics import (
    Diagnostic,
    NnspecError,
    RenderError,
    SpecError,
    VerificationError,
    WeightsError,
)

__all__ = [
    "Architecture",
    "Diagnostic",
    "NnspecError",
    "RenderError",
    "SpecError",
    "VerificationError",
    "WeightsError",
    "load",
]
