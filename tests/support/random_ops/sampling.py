"""Grids, patches, deformable kernels and boxes. torchvision is the oracle for what torch lacks."""

from math import prod

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.random_ops.draws import (
    Draw,
    dtype,
    float_layer,
    generates,
    nudged,
    one_for_each,
    per_axis,
    rarely,
    require,
    shape,
    smallest,
    some,
    stated,
)


def vision():
    return pytest.importorskip("torchvision.ops")


def floats(rng, shapes):
    return [(sizes, "int" if rarely(rng, 0.04) else "float") for sizes in shapes]


def all_float(inputs):
    require(all(kind == "float" for _, kind in inputs), "it takes floats")


@generates("GridSample")
def grid_sample(rng, name):
    axes, heads = rng.choice([2, 2, 3]), shape(rng, rng.choice([0, 0, 1, 2]), 3)
    grid = nudged(rng, [*heads, *shape(rng, axes), axes], 0.3)
    inputs = floats(rng, [[*heads, *shape(rng, axes + 1)], grid])
    arguments = some(
        rng,
        mode=["bilinear", "nearest", "bicubic"],
        padding_mode=["zeros", "border", "reflection"],
        align_corners=[True, False],
    )

    def sample(x, grid):
        all_float(inputs)
        if x.dim() > grid.shape[-1] + 2:
            pairs = zip(x[0], grid[0], strict=True)
            return torch.cat([sample(one[None], own[None]) for one, own in pairs])[None]
        return F.grid_sample(x, grid, **{"align_corners": False} | arguments)

    draw = Draw(arguments, inputs, lambda: sample)
    if grid[-1] == 3:
        return draw._replace(not_exported="the opset has no grid sampling of volumes")
    return draw


def window(rng):
    return {"kernel_size": per_axis(rng, 2, 1, 3)} | some(
        rng,
        stride=[per_axis(rng, 2, 1, 3)],
        padding=[per_axis(rng, 2, 0, 2)],
        dilation=[per_axis(rng, 2, 1, 2)],
    )


def pair(arguments, name, default=1):
    return np.resize(arguments.get(name, default), 2)


def positions(arguments, sizes):
    """The rows and columns that a window visits, or 1 if it does not fit."""
    reach = pair(arguments, "dilation") * (pair(arguments, "kernel_size") - 1) + 1
    room = np.resize(sizes or 1, 2) + 2 * pair(arguments, "padding", 0) - reach
    return np.maximum(room // np.maximum(pair(arguments, "stride"), 1) + 1, 1).tolist()


def taps(arguments):
    return max(int(prod(pair(arguments, "kernel_size"))), 1)


@generates("Unfold Fold")
def patches(rng, name):
    arguments, sizes = window(rng), shape(rng, 3, 7)
    if name == "Fold":
        arguments["output_size"] = size = per_axis(rng, 2, 2, 7)
        sizes = [rng.randint(1, 2) * taps(arguments), prod(positions(arguments, size))]
        sizes = nudged(rng, sizes)
    spatial, kind = [1 if name == "Fold" else 2], dtype(rng, "float")
    return float_layer(
        name, arguments, sizes, kind, lambda: one_for_each(arguments, 2), spatial=spatial
    )


@generates("DeformConv2d", DeformConv2d="its code is made of simpler calls")
def deform(rng, name):
    groups, parts = rng.choice([1, 1, 2]), rng.choice([1, 1, 2])
    channels, out = nudged(rng, [groups * parts * rng.randint(1, 2), groups * rng.randint(1, 2)])
    arguments = {"out_channels": out, "groups": groups} | window(rng) | some(rng, bias=[False])
    sizes = [rng.randint(3, 6), rng.randint(3, 6)]
    mask = [parts * taps(arguments), *positions(arguments, sizes)]
    shapes = [[channels, *sizes], nudged(rng, [2 * mask[0], *mask[1:]]), nudged(rng, mask)]
    inputs = floats(rng, shapes[: rng.randint(2, 3)])

    def reference():
        all_float(inputs)
        one_for_each(arguments, 2)
        require(smallest(arguments, "kernel_size", "stride", "dilation") > 0, "windows move")
        return vision().DeformConv2d(channels, **arguments)

    return Draw(arguments, inputs, reference)


@generates("RoIAlign", RoIAlign="its code is made of simpler calls")
def roi_align(rng, name):
    arguments = {"output_size": per_axis(rng, 2, 1, 3), "sampling_ratio": rng.randint(1, 3)}
    arguments |= some(rng, spatial_scale=[0.5, 2, 4], aligned=[True, False])
    inputs = floats(rng, [shape(rng, 3), nudged(rng, [rng.randint(1, 4), 4], 0.3)])

    def crop(x, boxes):
        all_float(inputs)
        one_for_each(arguments, 2)
        require(x.dim() == 4 and smallest(arguments, "output_size") > 0, "it crops an image")
        return vision().roi_align(x, [boxes[0]], **arguments)[None]

    return Draw(arguments, inputs, lambda: crop)


@generates("FrozenBatchNorm2d")
def frozen_norm(rng, name):
    sizes, kind = [rng.randint(1, 4), *shape(rng, 2)], dtype(rng, "float")
    arguments = stated(rng, "num_features", sizes[0]) | some(rng, eps=[1e-3, 0.1])

    def reference():
        require(kind == "float" and len(sizes) == 3, "it takes images")
        require(arguments.get("num_features", sizes[0]) == sizes[0], "a stated width is checked")
        return vision().FrozenBatchNorm2d(**{"num_features": sizes[0]} | arguments)

    return Draw(arguments, [(sizes, kind)], reference)
