"""Converts a model, checks the draft, and only then moves it into place."""

from __future__ import annotations

import copy
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.export.check import check
from nnspec.pytorch.export.converting import convert
from nnspec.pytorch.export.running import MissingKernel
from nnspec.pytorch.export.saving import keep, save_draft
from nnspec.pytorch.modules import RETURNS_NODES, in_mode, typical_weight


def export(
    model: Model,
    module: nn.Module,
    path: Path,
    dynamic_sizes: bool,
    force: bool,
    prepare: Callable[[nn.Module], nn.Module],
) -> None:
    def write_and_check(source: nn.Module, draft: Path) -> None:
        with in_mode(source, False), torch.autocast(like.device.type, enabled=False):
            converted = convert(model, source, dynamic_sizes)
            save_draft(converted.onnx, draft)
            with torch.no_grad():
                check(model, source, converted, draft, dynamic_sizes)

    if getattr(module, RETURNS_NODES, False):
        raise NnspecError("a model built with `outputs` does not give the outputs of its spec")
    like = typical_weight(module)
    if like.is_meta:
        raise NnspecError("a model on the meta device has no weights to export; load some first")
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft", path.name)
        try:
            write_and_check(prepare(module), draft)
        except MissingKernel as missing:
            if like.dtype == torch.float32:
                raise
            # Other runtimes may have the kernel, so the conversion is checked as best it can be.
            twin = prepare(copy.deepcopy(module).float())
            write_and_check(twin, Path(folder, "float32", path.name))
            message = f"{missing}. So {path} was not run; a float32 export was checked in its place"
            warnings.warn(message, stacklevel=4)
        keep(draft, path, force)
