"""A module to an ONNX graph, with a dynamic batch, through PyTorch's exporter."""

from __future__ import annotations

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from onnxscript import ir
from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded, Part
from nnspec.compiler.ops.batch import AcrossBatch
from nnspec.compiler.ops.control import Scan
from nnspec.core.diagnostics import NnspecError, listing
from nnspec.core.tensors import axes_of
from nnspec.pytorch.export.names import output_names, rename
from nnspec.pytorch.export.respelling import Respelled
from nnspec.pytorch.export.tidying import tidy
from nnspec.pytorch.export.translations import TRANSLATIONS
from nnspec.pytorch.modules import example_inputs, typical_weight
from nnspec.pytorch.tracer import TRACING


class Converted(NamedTuple):
    onnx: ir.Model
    program: torch.export.ExportedProgram  # the PyTorch steps that it was translated from
    values: dict[str, str]  # for each step that it still computes, the name of the result


def convert(model: Model, module: nn.Module, dynamic_sizes: bool) -> Converted:
    outputs = output_names(model)
    if dynamic_sizes:
        _refuse_free_scans(model)
    with TRACING, _quietly():
        with Respelled():
            exported = _export(model, module, dynamic_sizes)
        try:
            tidy(exported.model)
        except RuntimeError as error:
            raise _refusal(model, error) from error
    # The exporter names each result after the step that gives it.
    results = {value.name: value for node in exported.model.graph for value in node.outputs}
    rename(exported.model.graph, list(model.graph.inputs), outputs)
    values = {step: value.name for step, value in results.items()}
    return Converted(exported.model, exported.exported_program, values)


def _refuse_free_scans(model: Model, part: Part | None = None) -> None:
    """The exporter writes a scan out step by step, which builds its length in."""
    for step in Expanded(model, part=part).steps:
        if isinstance(step.op, Scan):
            length = step.inputs[0].shape[step.op.dim - 1]
            if free := [axis.name for axis in axes_of(length) if not axis.pinned]:
                raise NnspecError(
                    f"the length of the scan `{step.path}` follows {listing(free)}, and in ONNX a "
                    f"scan has one length; export without dynamic sizes, at the length you need"
                )
        if step.inner:
            _refuse_free_scans(model, step.inner[0])


def _export(model: Model, module: nn.Module, dynamic_sizes: bool) -> Any:
    like = typical_weight(module)
    examples = example_inputs(model, 2, like.dtype, like.device)  # 1 would be taken for a constant
    # Where scales must line up again, as in a feature pyramid, the exporter cannot work
    # out which sizes fit, and has to be told: the multiples of the stride.
    for multiples in (False, True) if dynamic_sizes else (False,):
        try:
            return torch.onnx.export(
                module,
                tuple(examples),
                dynamic_shapes=_free_axes(model, dynamic_sizes, multiples),
                custom_translation_table={op: _for_any_call(f) for op, f in TRANSLATIONS.items()},
                optimize=False,
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            failure = error
    raise _refusal(model, failure) from failure


def _for_any_call(translation: Callable[..., Any]) -> Callable[..., Any]:
    """torch 2.10 passes over a translation whose signature is not its operator's, unless empty."""

    def translate(*args: Any, **kwargs: Any) -> Any:
        return translation(*args, **kwargs)

    translate.__signature__ = inspect.Signature()  # type: ignore[attr-defined]
    return translate


def _refusal(model: Model, error: Exception) -> NnspecError:
    cause = str(error.__cause__ or error).strip().partition("\n")[0]
    return NnspecError(f"PyTorch cannot export {model.name} to ONNX: {cause}")


def _free_axes(model: Model, dynamic_sizes: bool, multiples: bool) -> list[dict[int, Any]]:
    found = []
    # Across the batch, inputs can meet without having the same number of samples.
    crosses = any(isinstance(step.op, AcrossBatch) for step in Expanded(model).steps)
    for name, axes in model.axes.items():
        free: dict[int, Any] = {0: f"{name}_batch" if crosses and len(model.axes) > 1 else "batch"}
        for number, axis in enumerate(axes, 1):
            # Two axes that start from one param, as `size` and `size`, still vary apart.
            unique = ["batch", *(other.name for other in axes)].count(axis.name) == 1
            label = axis.name if unique and axis.name.isidentifier() else f"{name}_{number}"
            if dynamic_sizes and not axis.pinned:
                strided = multiples and axis.stride > 1
                free[number] = (
                    axis.stride * torch.export.Dim(f"{label}_cells") if strided else label
                )
        found.append(free)
    return found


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
