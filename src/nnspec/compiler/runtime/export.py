"""Exports a model to ONNX, with a dynamic batch."""

from __future__ import annotations

import copy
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
from nnspec.compiler.runtime.dtypes import torch_dtype
from nnspec.compiler.tensors import leaves, tensors
from nnspec.extras import require
from nnspec.files import write_files


def export_onnx(model: Model, module: nn.Module, path: Path, dynamic_sizes: bool) -> None:
    require("onnxscript", "onnx", "ONNX export")
    # The exporter reads the training flags, and the caller's model should keep its own.
    weights = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    module = copy.deepcopy(module, weights).eval()
    like = next((w for w in module.state_dict().values() if w.is_floating_point()), torch.empty(0))
    examples, free = [], []
    for name, value in model.graph.inputs.items():
        [tensor] = tensors(value)
        # A batch of 1 would be taken for a constant.
        examples.append(
            like.new_zeros(2, *map(int, tensor.shape), dtype=torch_dtype(tensor.dtype, like.dtype))
        )
        axes = enumerate(model.axes[name], 1) if dynamic_sizes else ()
        free.append({0: "batch"} | {n: a.name.replace(" ", "_") for n, a in axes if not a.pinned})
    names = [
        "_".join([name, *map(str, steps)])
        for name, value in model.outputs.items()
        for steps, leaf in leaves(value)
        if leaf is not None
    ]
    with _quietly(), tempfile.TemporaryDirectory() as folder:
        try:
            program: Any = torch.onnx.export(
                module,
                tuple(examples),
                input_names=list(model.graph.inputs),
                output_names=names,
                dynamic_shapes=free,
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise NnspecError(f"PyTorch cannot export {model.name} to ONNX: {cause}") from error
        _forget_origins(program.model)
        program.save(Path(folder, path.name))  # past 2 GB, the weights get a second file
        write_files({path.with_name(file.name): file for file in Path(folder).iterdir()})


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
