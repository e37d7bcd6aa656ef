"""Reads photos as a viewer shows them: upright, in 8-bit RGB, and on white where transparent."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from nnspec.core.diagnostics import NnspecError, count, visible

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
# Not TIFF: under another suffix it is a camera's raw file, of which Pillow reads the thumbnail.
_PHOTO_FORMATS = (
    *("AVIF", "BMP", "DIB", "GIF", "HEIF", "JPEG", "JPEG2000", "MPO"),
    *("PCX", "PNG", "PPM", "PSD", "QOI", "TGA", "WEBP"),
)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def photos_in(folder: Path) -> list[Path]:
    """The photos directly in a folder, by name. Any other file but a hidden one is reported."""
    try:
        files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        # A dangling link stays in, so that a photo that has gone missing stops the run.
        verdicts = {path: _is_photo(path) for path in files if path.is_file() or not path.exists()}
    except OSError as error:
        raise NnspecError(f"cannot read {error.filename or folder}: {error.strerror}") from None
    found = [path for path in verdicts if verdicts[path]]
    others = [visible(path.name) for path in verdicts if not verdicts[path]]
    names = ", ".join(others[:5])
    if len(others) > 5:
        names += f" and {len(others) - 5:,} more"
    if not found:
        only = f", only {names}" if others else ""
        raise NnspecError(f"{folder} holds no photos in a known format{only}")
    if others:
        message = "passed over %s in no known photo format: %s"
        logging.getLogger("nnspec").warning(message, count(len(others), "file"), names)
    return found


def _is_photo(path: Path) -> bool:
    """By its suffix, or else by its content, as for .jfif or no suffix at all."""
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with Image.open(path) as opened:
            return opened.format in _PHOTO_FORMATS
    except Image.DecompressionBombError:
        return True
    except (UnidentifiedImageError, FileNotFoundError, ValueError):
        return False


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
    picture.load()  # a TIFF turns itself upright here, and drops its tag
    turn = _turn(picture)
    if picture.mode == "I":  # Pillow's own conversion would clip these at 255
        picture = _from_array(np.asarray(picture), _white_of(picture))
    elif picture.mode.startswith(("I", "F")):
        picture = _from_array(np.asarray(picture))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    photo = picture.convert("RGB")
    photo.info = {}
    return photo if turn is None else photo.transpose(turn)


def _turn(picture: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` writes every tag back, and fails on one of the wrong type."""
    try:
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        if isinstance(orientation, bytes | tuple):
            orientation = orientation[0]
        return _UPRIGHT.get(int(orientation))
    except Exception:  # damaged tags can raise anything, and a viewer ignores them
        return None


def _white_of(picture: Image.Image) -> int:
    """32-bit integers usually hold 8 or 16 bits, and nothing but their values says which."""
    if picture.format in ("PNG", "PPM"):  # these have 16 bits at most
        return 65535
    brightest = int(np.asarray(picture).max())
    white = next(level for level in (255, 65535, 2**31 - 1) if brightest <= level)
    if white > 255 and brightest < white // 16:
        raise ValueError(
            f"its 32-bit pixels reach {brightest:,}, which suits neither 8, 16 nor 32 bits;"
            " scale them to one of those"
        )
    return white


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
