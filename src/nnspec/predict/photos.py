"""Reads photos as a viewer shows them: upright, in 8-bit RGB, and on white where transparent."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from nnspec.compiler.diagnostics import NnspecError

PhotoSource: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any]
SUFFIXES = (
    ".avif",
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)


def photos_in(folder: Path) -> list[Path]:
    """The photos directly in a folder, by name. Hidden files are passed over."""
    try:
        files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise NnspecError(f"cannot read {folder}: {error.strerror}") from None
    found = [path for path in files if path.suffix.lower() in SUFFIXES and path.is_file()]
    if not found:
        raise NnspecError(f"{folder} holds no photos; they end in {', '.join(SUFFIXES)}")
    return found


def read_photo(source: PhotoSource) -> Image.Image:
    name = source if isinstance(source, str | os.PathLike) else "the photo"
    try:
        if isinstance(source, str | os.PathLike):
            with Image.open(source) as opened:
                return _as_seen(opened)
        return _as_seen(source if isinstance(source, Image.Image) else _from_array(source))
    except UnidentifiedImageError:
        raise NnspecError(f"cannot read {name}: it is not an image in a known format") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise NnspecError(f"cannot read {name}: {reason}") from None


def _as_seen(picture: Image.Image) -> Image.Image:
    if not (picture.width and picture.height):
        raise ValueError("it has no pixels")
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        picture = _from_array(np.asarray(picture), integer_white=65535)
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    photo = picture.convert("RGB")
    photo.info = {}
    return photo


def _from_array(pixels: NDArray[Any], integer_white: int = 255) -> Image.Image:
    if not isinstance(pixels, np.ndarray):
        raise ValueError(f"expected a path, a PIL image or an array, not {type(pixels).__name__}")
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)) or not pixels.size:
        raise ValueError(f"expected height × width × 1 to 4 channels, not {list(pixels.shape)}")
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"expected numbers, not {pixels.dtype}")
    if pixels.dtype != np.uint8:
        sixteen_bits = pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2
        white = 1 if pixels.dtype.kind in "bf" else 65535 if sixteen_bits else integer_white
        if not (pixels.min() >= 0 and pixels.max() <= white):
            raise ValueError(f"pixels of {pixels.dtype} must lie between 0 and {white}")
        pixels = np.rint(pixels * (255 / white)).astype(np.uint8)
    return Image.fromarray(pixels)
