"""Runs large products of two computed tensors in oneDNN.

- An einsum that mixes the channels of a map, in bands of pixels. An activation that only it reads
  is applied band by band, and so is never held whole. Its result is channels-last.
- Long attention without a mask, head by head and in bands of rows that stay in the cache.

PyTorch's own kernels for these call MKL, which can be half as fast. Small products are left to
them, which is decided on each run, since sizes may change. So is bfloat16, in which they keep
attention's scores in float32.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from nnspec.pytorch.optimize.layers import ACTIVATIONS, read_mixing
from nnspec.pytorch.optimize.passes.onednn import has_onednn, packed_linear
from nnspec.pytorch.optimize.program import Program, example, name_of, operand

# The multiply-adds below which a call to oneDNN costs more than it saves.
WORTH_A_CALL = 2**23
BAND = 2**21  # the most attention scores, or values of a map, to work on at once


def fuse_products(program: Program) -> None:
    if not has_onednn(program) or program.dtype != torch.float32:
        return
    for node in program.find("einsum"):
        if (mixing := read_mixing(node)) and example(node).dtype == torch.float32:
            weights = mixing.weights
            if mixing.transposed:
                weights = program.call("transpose", weights, 1, 2)
            x, activation = mixing.x, None
            if (
                name_of(x) in ACTIVATIONS
                and len(x.users) == 1
                and x.all_input_nodes == [operand(x)]
            ):
                x, activation = operand(x), (name_of(x), x.args[1:], x.kwargs)
            program.kernel(node, mix_channels, weights, x, activation)
    for node in program.find("scaled_dot_product_attention"):
        options = {name for name, given in node.kwargs.items() if given is not None}
        if not node.kwargs.get("dropout_p"):
            options.discard("dropout_p")
        if len(node.args) == 3 and options <= {"scale"} and example(node).dim() == 4:
            program.kernel(node, attend, *node.args, node.kwargs.get("scale"))


def mix_channels(weights: Tensor, x: Tensor, activation: Any) -> Tensor:
    """[batch, out, in] and [batch, in, ...] to [batch, out, ...]."""
    batch, made, summed = weights.shape
    if x.shape[:2] != (batch, summed) or not batch or made * x[0].numel() < WORTH_A_CALL:
        return torch.einsum("boi,bi...->bo...", weights, _activated(x, activation))
    result = x.new_empty(batch, *x.shape[2:], made).movedim(-1, 1)
    step = max(BAND // (4 * max(made, summed)), 1)  # a band is held three or four times over
    for sample, matrix, mixed in zip(x, weights.contiguous(), result, strict=True):
        sources, targets = (y.movedim(0, -1).flatten(0, -2).split(step) for y in (sample, mixed))
        for band, target in zip(sources, targets, strict=True):
            target.copy_(packed_linear(_activated(band, activation), matrix))
    return result


def _activated(x: Tensor, activation: Any) -> Tensor:
    """`activation` is a function's name and its further arguments, if there is one."""
    if activation is None:
        return x
    name, args, kwargs = activation
    result: Tensor = getattr(F, name)(x, *args, **kwargs)
    return result


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
    """Each is [batch, heads, tokens, features]."""
    batch, heads, rows, features = query.shape
    columns = key.shape[2]
    alike = key.shape[:2] == value.shape[:2] == (batch, heads)
    if not alike or rows * columns * features < WORTH_A_CALL:
        return F.scaled_dot_product_attention(query, key, value, scale=scale)
    query = query * (features**-0.5 if scale is None else scale)
    result = query.new_empty(batch, rows, heads, value.shape[3]).transpose(1, 2)
    step = max(BAND // columns, 1)
    for sample in range(batch):
        for head in range(heads):
            keys, values = key[sample, head].contiguous(), value[sample, head].T.contiguous()
            for start in range(0, rows, step):
                band = (sample, head, slice(start, start + step))
                scores = packed_linear(query[band], keys)
                result[band] = packed_linear(torch.softmax(scores, -1, out=scores), values)
    return result
