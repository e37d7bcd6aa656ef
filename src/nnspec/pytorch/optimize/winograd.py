"""The transforms of Winograd's minimal filtering, for a 3 × 3 convolution with a padding of 1.

A map is cut into tiles of 2 × 2 or 4 × 4 results. Each tile's input is transformed, its channels
are mixed at each of its 16 or 36 points, and it is transformed back. That takes 2.25 or 4 times
fewer products. Both transforms are weighted sums of a few whole pixels, so `embedding_bag` does
each in one pass, with the padding and the tiling in its indices.
"""

from __future__ import annotations

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor

# Where the polynomials are evaluated, besides infinity. The usual 1 and 2 would lose more digits.
POINTS = {2: (0, 1, -1), 4: (0, 2**-0.5, -(2**-0.5), 2**0.5, -(2**0.5))}


class Matrices(NamedTuple):
    """Along one axis, a tile's results are `back @ ((kernel @ weights) * (forth @ pixels))`."""

    forth: Tensor
    kernel: Tensor
    back: Tensor


class Band(NamedTuple):
    """Some rows of a map, with the number of rows, 0 or 1, that are given above and below them."""

    height: int
    width: int
    above: int
    below: int


class Sums(NamedTuple):
    """A sparse matrix, row by row."""

    indices: Tensor
    starts: Tensor
    factors: Tensor

    def of(self, rows: Tensor) -> Tensor:
        return torch.embedding_bag(
            rows,
            self.indices,
            self.starts,
            per_sample_weights=self.factors,
            include_last_offset=True,
        )[0]


def matrices(tile: int) -> Matrices:
    def powers(number: int) -> Tensor:
        rows = [[point**power for power in range(number)] for point in POINTS[tile]]
        at_infinity = [0] * (number - 1) + [1]
        return torch.tensor([*rows, at_infinity], dtype=torch.float64, device="cpu")

    forth = powers(tile + 2).inverse().T.contiguous()
    forth[forth.abs() < 1e-9] = 0
    return Matrices(forth, powers(3), powers(tile).T.contiguous())


def transformed_weight(weight: Tensor, tile: int) -> Tensor:
    """[out, in, 3, 3] to [points × out, in, 1, 1]."""
    kernel = matrices(tile).kernel
    mixed = torch.kron(kernel, kernel) @ weight.double().reshape(-1, 9).T
    return mixed.to(weight.dtype).view(-1, weight.shape[1], 1, 1)


def transformed_bias(bias: Tensor, tile: int) -> Tensor:
    """[out] to [points × out], so that transforming back adds it to each of a tile's results."""
    back = matrices(tile).back
    spread = back.pinverse().sum(1)
    return torch.kron(torch.kron(spread, spread), bias.double()).to(bias.dtype)


@lru_cache(maxsize=256)
def transforms(band: Band, tile: int) -> tuple[Sums, Sums]:
    """From [pixels, channels] to [tiles × points, channels], and back."""
    forth, _, back = (torch.kron(matrix, matrix) for matrix in matrices(tile))
    down, across = ceil(band.height / tile), ceil(band.width / tile)
    tiles = torch.arange(down * across, device="cpu")[:, None]
    top, left = tiles // across * tile, tiles % across * tile

    # Below, each tensor is [tiles, terms]. A pixel outside the map is padding, and has no term.
    point, place = forth.nonzero().T
    y, x = top + place // (tile + 2) + band.above - 1, left + place % (tile + 2) - 1
    inside = (y >= 0) & (y < band.above + band.height + band.below) & (x >= 0) & (x < band.width)
    points = len(tiles) * len(forth)
    there = _sums(
        tiles * len(forth) + point, y * band.width + x, forth[point, place], inside, points
    )

    place, point = back.nonzero().T
    y, x = top + place // tile, left + place % tile
    inside = (y < band.height) & (x < band.width)
    pixels = band.height * band.width
    return there, _sums(
        y * band.width + x, tiles * len(forth) + point, back[place, point], inside, pixels
    )


def _sums(rows: Tensor, columns: Tensor, factors: Tensor, kept: Tensor, length: int) -> Sums:
    """From the terms that are `kept`, in any order."""
    rows, order = rows[kept].sort(stable=True)
    starts = torch.searchsorted(rows, torch.arange(length + 1, device="cpu"), out_int32=True)
    return Sums(columns[kept][order].int(), starts, factors.float().expand_as(kept)[kept][order])
