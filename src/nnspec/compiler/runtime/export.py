"""Exports a model to ONNX, with a dynamic batch."""

from __future__ import annotations

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from nnspec.compiler.diagnostics import NnspecError
from nnspec.compiler.graph import Model
from nnspec.compiler.runtime.modules import example_inputs, in_mode, typical_weight
from nnspec.compiler.tensors import leaves
from nnspec.extras import require
from nnspec.files import write_files


def export_onnx(model: Model, module: nn.Module, path: Path, dynamic_sizes: bool) -> None:
    require("onnxscript", "onnx", "ONNX export")
    like = typical_weight(module)
    examples = example_inputs(model, 2, like.dtype, like.device)  # 1 would be taken for a constant
    names = [
        "_".join([name, *map(str, steps)])
        for name, value in model.outputs.items()
        for steps, leaf in leaves(value)
        if leaf is not None
    ]

    def convert(multiples: bool) -> Any:
        return torch.onnx.export(
            module,
            tuple(examples),
            input_names=list(model.graph.inputs),
            output_names=names,
            dynamic_shapes=_free_axes(model, dynamic_sizes, multiples),
            dynamo=True,
            verbose=False,
        )

    with _quietly(), in_mode(module, False), tempfile.TemporaryDirectory() as folder:
        # Where scales must line up again, as in a feature pyramid, the exporter cannot work
        # out which sizes fit, and has to be told: the multiples of the stride.
        for multiples in (False, True)[: 1 + dynamic_sizes]:
            try:
                program = convert(multiples)
                break
            except torch.onnx.OnnxExporterError as error:
                failure = error
        else:
            cause = str(failure.__cause__ or failure).strip().splitlines()[0]
            raise NnspecError(f"PyTorch cannot export {model.name} to ONNX: {cause}") from failure
        _forget_origins(program.model)
        program.save(Path(folder, path.name))  # past 2 GB, the weights get a second file
        write_files({path.with_name(file.name): file for file in Path(folder).iterdir()})


def _free_axes(model: Model, dynamic_sizes: bool, multiples: bool) -> list[dict[int, Any]]:
    found = []
    for name, axes in model.axes.items():
        free: dict[int, Any] = {0: "batch"}
        for number, axis in enumerate(axes, 1):
            # Two axes that start from one param, as `size` and `size`, still vary apart.
            unique = [other.name for other in axes].count(axis.name) == 1
            label = axis.name if unique and axis.name.isidentifier() else f"{name}_{number}"
            if dynamic_sizes and not axis.pinned:
                strided = multiples and axis.stride > 1
                free[number] = (
                    axis.stride * torch.export.Dim(f"{label}_cells") if strided else label
                )
        found.append(free)
    return found


def _forget_origins(model: Any) -> None:
    """The exporter notes a stack trace on every node, with the paths of this machine."""
    for node in model.graph.all_nodes():
        node.metadata_props.clear()


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, which no user can act on."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
