"""Verifies a model, traces it, rewrites the trace, and checks the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import nn

from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import NnspecError, listing
from nnspec.pytorch.build import refuse_opaque
from nnspec.pytorch.modules import example_inputs
from nnspec.pytorch.optimize.check import check
from nnspec.pytorch.optimize.layers import read_batch_norm
from nnspec.pytorch.optimize.passes.argmax import argmax_from_max
from nnspec.pytorch.optimize.passes.boundary import seal_boundary
from nnspec.pytorch.optimize.passes.branches import merge_branches
from nnspec.pytorch.optimize.passes.constants import fold_constants
from nnspec.pytorch.optimize.passes.copies import drop_copies
from nnspec.pytorch.optimize.passes.heads import flatten_heads
from nnspec.pytorch.optimize.passes.inplace import run_in_place
from nnspec.pytorch.optimize.passes.layout import use_channels_last
from nnspec.pytorch.optimize.passes.linears import find_linears
from nnspec.pytorch.optimize.passes.masks import mask_fewer_rows
from nnspec.pytorch.optimize.passes.onednn import fuse_layers
from nnspec.pytorch.optimize.passes.outputs import separate_outputs
from nnspec.pytorch.optimize.passes.pools import convolve_pools
from nnspec.pytorch.optimize.passes.products import fuse_products
from nnspec.pytorch.optimize.passes.resizes import move_resizes
from nnspec.pytorch.optimize.passes.scales import fold_scales
from nnspec.pytorch.optimize.passes.siblings import join_siblings
from nnspec.pytorch.optimize.passes.slices import move_slices
from nnspec.pytorch.optimize.passes.tiles import tile_convolutions
from nnspec.pytorch.optimize.passes.unused import drop_unused, keep_outputs
from nnspec.pytorch.optimize.program import Program
from nnspec.pytorch.optimize.tracing import assemble, trace, without_autocast
from nnspec.pytorch.verify.exact import verify

Pass = Callable[[Program], None]

# These leave only ordinary PyTorch functions, which an exporter can follow.
PORTABLE: tuple[Pass, ...] = (
    drop_unused,
    fold_constants,
    drop_copies,
    find_linears,
    fold_scales,
    merge_branches,
    move_resizes,
    move_slices,
    mask_fewer_rows,
    separate_outputs,
)
NATIVE: tuple[Pass, ...] = (
    join_siblings,  # portable too, but its slices slow onnxruntime down
    flatten_heads,
    convolve_pools,
    use_channels_last,
    tile_convolutions,
    fuse_layers,
    fuse_products,
    argmax_from_max,
    run_in_place,
    seal_boundary,
)


def optimize(
    model: Model,
    module: nn.Module,
    blank: nn.Module,
    outputs: Sequence[str] | None,
    portable: bool,
) -> nn.Module:
    """`blank` is a build of the spec without weights.

    It is traced in `module`'s place, once the two are proved alike, because passes rely on what
    generated code promises: it overwrites no tensor, and refuses sizes that are built into it.
    """
    refuse_opaque(model, "optimising")
    names = _wanted_outputs(model, outputs)
    verify(model, module)
    state = module.state_dict()
    if any(weight.is_meta for weight in state.values()):
        raise NnspecError("a model on the meta device has no weights to optimise; load some first")
    blank.eval().requires_grad_(False).load_state_dict(state, assign=True)
    # A model without weights keeps its dtype in a buffer that is not saved.
    for name, buffer in module.named_buffers(recurse=False):
        setattr(blank, name, buffer)
    original = trace(model, blank)
    with torch.no_grad(), torch.autocast(original.device.type, enabled=False):
        program = original.copy()
        keep_outputs(program, names)
        _rewrite(program, PORTABLE if portable else PORTABLE + NATIVE)
        inputs = example_inputs(model, _smallest_batch(program), program.dtype, program.device)
        check(original, program, inputs)
        fast = assemble(program, module)
    # A portable copy has only ordinary functions, which follow autocast as the model's do.
    return fast if portable else without_autocast(fast, program.device)


def _rewrite(program: Program, passes: Sequence[Pass]) -> None:
    for rewrite in passes:
        rewrite(program)
    for body in program.bodies():  # their inputs come from the copy, not from its caller
        _rewrite(body, [rewrite for rewrite in passes if rewrite is not seal_boundary])


def _smallest_batch(program: Program) -> int:
    """BatchNorm without running statistics may refuse a lone sample."""
    if any(read_batch_norm(node) is None for node in program.find("batch_norm")):
        return 2
    return max(map(_smallest_batch, program.bodies()), default=1)


def _wanted_outputs(model: Model, outputs: Sequence[str] | None) -> list[str]:
    if outputs is None:
        return list(model.outputs)
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    if not names or not set(names) <= model.outputs.keys():
        raise NnspecError(f"`outputs` must name some of {listing(model.outputs)}, not {names}")
    return names
