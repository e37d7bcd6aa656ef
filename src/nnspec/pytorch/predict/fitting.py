"""Gives a photo the input's size and range, and maps the model's answers back onto it.

Publishers differ in resampling and in how they round sizes. A pixel's difference changes scores,
so each choice here follows the pipeline that the weights were published with.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from nnspec.compiler.language.task import Task
from nnspec.core.diagnostics import NnspecError
from nnspec.core.extras import require

MOST_ELONGATED = 32  # beyond this, scaling by the short side would take gigabytes


class Size(NamedTuple):
    height: int
    width: int


@dataclass(frozen=True)
class Placement:
    """The photo is scaled to `resized`, and the model sees it through windows of `window`."""

    photo: Size
    resized: Size
    window: Size
    corners: list[tuple[int, int]]  # each window's top and left; negative where it is padded
    zoom: tuple[float, float]  # input pixels for each of the photo's, down and across

    def boxes_on_photo(self, boxes: torch.Tensor) -> torch.Tensor:
        """From xyxy in the pixels of the sole window."""
        ((top, left),) = self.corners
        down, across = self.zoom
        return (boxes + boxes.new_tensor([left, top] * 2)) / boxes.new_tensor([across, down] * 2)

    def maps_on_photo(self, maps: torch.Tensor) -> torch.Tensor:
        """From n × rows × columns that cover the sole window, or else the whole resized photo."""
        top, left = self.corners[0]
        if len(self.corners) == 1 and self.window != self.resized:
            height, width = self.resized
            maps = resize_maps(maps, self.window)[:, -top : height - top, -left : width - left]
        return resize_maps(maps, self.photo)


def resize_maps(maps: torch.Tensor, size: Size) -> torch.Tensor:
    if Size(*maps.shape[1:]) == size:
        return maps
    return F.interpolate(maps[None], size, mode="bilinear")[0]


def place(photo: Size, task: Task) -> Placement:
    window = Size(*task.shape[1:])
    unbounded = task.fit in ("crop", "tiles") or (task.fit == "short_side" and not task.long_side)
    if unbounded and max(photo) > MOST_ELONGATED * min(photo):
        size = f"{photo.width} × {photo.height}"
        raise NnspecError(f"a photo of {size} is over {MOST_ELONGATED} times as long as it is wide")
    resized, corners = window, [(0, 0)]
    match task.fit:
        case "letterbox":
            return _letterbox(photo, window, task)
        case "short_side":
            resized = window = _by_short_side(photo, task)
        case "crop":
            # The nudge lets a fraction such as 224 / 400 give back its denominator.
            frame = Size(*(int(side / task.crop_fraction + 1e-9) for side in window))
            resized = frame if task.crop_mode == "squash" else _cover(photo, frame)
            top, left = (
                (have - keep) // 2 if task.crop_rounding == "floor" else round((have - keep) / 2)
                for have, keep in zip(resized, window, strict=True)
            )
            corners = [(top, left)]
        case "tiles":
            resized = _cover(photo, window)
            tops, lefts = map(_tile_starts, resized, window)
            corners = [(top, left) for top in tops for left in lefts]
    zoom = (resized.height / photo.height, resized.width / photo.width)
    return Placement(photo, resized, window, corners, zoom)


def _letterbox(photo: Size, window: Size, task: Task) -> Placement:
    zoom = min(window.height / photo.height, window.width / photo.width)
    if task.rounding == "floor":
        resized = Size(*(max(1, int(side * zoom)) for side in photo))
    else:
        resized = _inside(photo, window)
    corner = (0, 0)
    if task.anchor == "center":
        corner = (-((window.height - resized.height) // 2), -((window.width - resized.width) // 2))
    return Placement(photo, resized, window, [corner], (zoom, zoom))


def _cover(photo: Size, frame: Size) -> Size:
    """The least size with the photo's aspect that covers the frame."""
    return Size(
        max(frame.height, frame.width * photo.height // photo.width),
        max(frame.width, frame.height * photo.width // photo.height),
    )


def _inside(photo: Size, frame: Size) -> Size:
    """The greatest size inside the frame, with the side that falls short rounded to the nearest."""
    if photo.height * frame.width > photo.width * frame.height:
        return Size(*_inside(Size(*photo[::-1]), Size(*frame[::-1]))[::-1])
    height = frame.width * photo.height / photo.width
    if round(height) == photo.height and photo.width <= frame.width:
        return photo
    return Size(max(1, round(height)), max(1, int(height * photo.width / photo.height)))


def _by_short_side(photo: Size, task: Task) -> Size:
    short = task.short_side or min(task.shape[1:])
    size = _cover(photo, Size(short, short))
    if task.long_side and short * max(photo) > task.long_side * min(photo):
        size = _inside(photo, Size(task.long_side, task.long_side))
    return Size(*(max(1, round(side / task.multiple)) * task.multiple for side in size))


def _tile_starts(length: int, tile: int) -> list[int]:
    """The fewest tiles that cover the length, overlapping evenly."""
    count = math.ceil(length / tile)
    step = tile - (count * tile - length) / max(1, count - 1)
    return [*(int(index * step) for index in range(count - 1)), length - tile]


def model_inputs(photo: Image.Image, placement: Placement, task: Task) -> Iterator[torch.Tensor]:
    """A float64 batch of one for each window."""
    channels = task.shape[0]
    resized = _resample(photo if channels == 3 else photo.convert("L"), placement.resized, task)
    # A table of each channel's 256 values is exact, and quicker than arithmetic on every pixel.
    mean, std = np.array([task.mean or [0] * channels, task.std or [1] * channels])[..., None]
    levels = (np.arange(256) * task.scale - mean) / std
    for top, left in placement.corners:
        window = Image.new(resized.mode, placement.window[::-1], (task.fill,) * channels)
        window.paste(resized, (-left, -top))
        bands = window.split()[:: -1 if task.channel_order == "bgr" else 1]
        planes = [table[np.asarray(band)] for table, band in zip(levels, bands, strict=True)]
        yield torch.from_numpy(np.stack(planes))[None]


def _resample(photo: Image.Image, size: Size, task: Task) -> Image.Image:
    if task.resizer == "pillow":
        return photo.resize(size[::-1], Image.Resampling[task.interpolation.upper()])
    if task.resizer == "opencv":
        cv2 = require("cv2", "photos", "resizing this model's photos")
        filters = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
        chosen = filters.get(task.interpolation, cv2.INTER_NEAREST)
        return Image.fromarray(cv2.resize(np.asarray(photo), size[::-1], interpolation=chosen))
    # In uint8, as torchvision's v2 transforms do: resizing floats rounds differently.
    pixels = torch.from_numpy(np.atleast_3d(np.array(photo))).permute(2, 0, 1)[None]
    smooth = task.interpolation != "nearest"
    pixels = F.interpolate(pixels, size, mode=task.interpolation, antialias=smooth)
    return Image.fromarray(pixels[0].permute(1, 2, 0).squeeze(2).numpy())
