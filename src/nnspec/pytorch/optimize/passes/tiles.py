"""Runs wide 3 × 3 convolutions tile by tile, with Winograd's minimal filtering.

oneDNN's own kernel already multiplies as fast as the processor can, so only fewer products help.
Left alone: strides, dilations, groups, a padding other than 1, and layers too narrow or too small
to pay for the transforms. bfloat16 has too few digits for them.

The plain kernel is kept for maps of another size than the declared one, whose indices would take
longer to make than one run saves, and for a result that is not finite, since the transforms would
spread a NaN or an infinity over its tile.
"""

from __future__ import annotations

from math import ceil, isfinite

import torch
from torch import Tensor

from nnspec.pytorch.optimize.layers import Layer, read_layer
from nnspec.pytorch.optimize.passes.onednn import NOTHING, has_onednn, packed_conv
from nnspec.pytorch.optimize.program import Program, example
from nnspec.pytorch.optimize.winograd import Band, transformed_bias, transformed_weight, transforms
from nnspec.pytorch.private import onednn

FEWEST_CHANNELS = 48
FEWEST_PRODUCTS = 30_000_000  # in one sample
# With fewer tiles, reading the larger weights takes longer than the products that they save.
FEWEST_TILES = 25
BAND = 2**21  # the most transformed values to work on at once

PLAIN = ((1, 1), (1, 1), (1, 1), 1)  # padding, stride, dilation and groups


def tile_convolutions(program: Program) -> None:
    if not has_onednn(program) or program.dtype != torch.float32:
        return
    pack = onednn("reorder_convolution_weight")
    for node in program.find("conv2d"):
        if (layer := read_layer(node)) is None or (tile := _best_tile(layer)) is None:
            continue
        channels, height, width = example(layer.x).shape[1:]
        weight, bias = layer.weight.contiguous(), layer.offset.contiguous()
        plain = pack(weight, *PLAIN, [1, channels, height, width])
        shape = [1, (tile + 2) ** 2 * channels, ceil(height / tile), ceil(width / tile)]
        mixing = pack(transformed_weight(weight, tile), *_pointwise(tile), shape)
        shift = transformed_bias(bias, tile)
        program.kernel(node, tiled_conv, layer.x, plain, bias, mixing, shift, tile, (height, width))


def _best_tile(layer: Layer) -> int | None:
    geometry = (layer.padding, layer.stride, layer.dilation, layer.groups)
    if layer.kernel != (3, 3) or geometry != PLAIN:
        return None
    channels, height, width = example(layer.x).shape[1:]
    products = layer.weight.numel() * height * width
    if min(channels, layer.width) < FEWEST_CHANNELS or products < FEWEST_PRODUCTS:
        return None
    fitting = (tile for tile in (4, 2) if ceil(height / tile) * ceil(width / tile) >= FEWEST_TILES)
    return next(fitting, None)


def _pointwise(tile: int) -> tuple[object, ...]:
    """The geometry that mixes the channels at each of a tile's points on their own."""
    return (0, 0), (1, 1), (1, 1), (tile + 2) ** 2


def tiled_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mixing: Tensor,
    shift: Tensor,
    tile: int,
    size: tuple[int, int],
) -> Tensor:
    """[batch, in, height, width] to [batch, out, height, width], channels-last."""
    batch, channels, height, width = x.shape
    if batch and (height, width) == size:
        row_of_tiles = ceil(width / tile) * (tile + 2) ** 2 * max(channels, len(bias))
        bands = ceil(ceil(height / tile) * row_of_tiles / BAND)
        step = ceil(height / tile / bands) * tile
        parts = [
            _band(sample, start, min(start + step, height), mixing, shift, tile)
            for sample in x.permute(0, 2, 3, 1)
            for start in range(0, height, step)
        ]
        pixels = parts[0] if len(parts) == 1 else torch.cat(parts)
        if isfinite(pixels.sum()):
            return pixels.view(batch, height, width, -1).permute(0, 3, 1, 2)
    return packed_conv(x, weight, bias, PLAIN, NOTHING)


def _band(
    sample: Tensor, start: int, stop: int, mixing: Tensor, shift: Tensor, tile: int
) -> Tensor:
    """[height, width, in] to the [pixels, out] of the rows from `start` to `stop`."""
    height, width, channels = sample.shape
    first, last = max(start - 1, 0), min(stop + 1, height)
    forth, back = transforms(Band(stop - start, width, start - first, last - stop), tile)
    points = forth.of(sample[first:last].contiguous().view(-1, channels))
    tiles = points.view(1, -1, ceil(width / tile), (tile + 2) ** 2 * channels).permute(0, 3, 1, 2)
    mixed = packed_conv(tiles, mixing, shift, _pointwise(tile), NOTHING)
    return back.of(mixed.permute(0, 2, 3, 1).view(len(points), -1))
