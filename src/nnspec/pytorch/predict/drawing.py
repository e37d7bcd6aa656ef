"""Draws a prediction on its photo. Lines and text grow with the photo."""

from __future__ import annotations

import colorsys
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from nnspec.pytorch.predict.finds import Finds
from nnspec.renderers.typography import FONTS

Colour: TypeAlias = tuple[int, int, int]
Box: TypeAlias = tuple[float, float, float, float]
GOLDEN_RATIO = 0.618034  # steps of hue that keep neighbouring numbers far apart
TINT = 120  # of 255
SMALLEST_NAMED = 0.002  # a region's share of the photo
SMALLEST_TEXT = 11
DARK: Colour = (24, 27, 33)


class Tag(NamedTuple):
    text: str
    colour: Colour
    x: float
    y: float
    centred: bool = False  # on x and y; otherwise it stands on them


def colour_of(number: int) -> Colour:
    hue = (0.55 + number * GOLDEN_RATIO) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, (0.8, 0.55, 0.95)[number % 3], 0.97)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw(prediction: Finds) -> Image.Image:
    picture = prediction.photo.copy()
    size = max(SMALLEST_TEXT, round((picture.width * picture.height) ** 0.5 / 42))
    font = ImageFont.truetype(FONTS / "bold.ttf", size)
    if prediction.kind == "classify":
        _rank(picture, prediction, font)
        return picture
    line = max(1, round(size / 7))
    # The best find is drawn last, so that it lies on top, and named first, to get the best place.
    tags = [_mark(picture, prediction, i, line) for i in reversed(range(len(prediction.labels)))]
    _write_tags(picture, [tag for tag in reversed(tags) if tag], font)
    return picture


def _mark(picture: Image.Image, prediction: Finds, index: int, line: int) -> Tag | None:
    """Draws one find's mask and box, and says where its name belongs."""
    label, mask = int(prediction.labels[index]), prediction.mask(index)
    # Touching objects of one class can be told apart only by colour.
    colour = colour_of(index if prediction.kind in ("instance", "panoptic") else label)
    text = prediction.class_names[label]
    if prediction.scores is not None:
        text += f" {prediction.scores[index]:.0%}"
    if mask is not None:
        if not mask.any():
            return None
        opacity = np.where(_eroded(mask, line), np.uint8(TINT), np.uint8(255)) * mask
        picture.paste(colour, mask=Image.fromarray(opacity))
    if prediction.boxes is not None:
        limits = [picture.width - 1, picture.height - 1] * 2
        left, top, right, bottom = prediction.boxes[index].clip(0, limits).tolist()
        box = (left, top, max(left, right), max(top, bottom))
        ImageDraw.Draw(picture).rectangle(box, outline=colour, width=line)
        return Tag(text, colour, left, top)
    if mask is None or mask.mean() < SMALLEST_NAMED:
        return None
    return Tag(text, colour, *_heart(mask), centred=True)


def _eroded(mask: NDArray[np.bool_], by: int) -> NDArray[np.bool_]:
    wide = np.pad(mask, by)
    far = 2 * by
    return (
        mask & wide[far:, by:-by] & wide[:-far, by:-by] & wide[by:-by, far:] & wide[by:-by, :-far]
    )


def _heart(mask: NDArray[np.bool_]) -> tuple[int, int]:
    """The x and y of a point deep inside a region. Its centroid may lie outside it."""
    step = max(1, max(mask.shape) // 200)
    core = mask[::step, ::step]
    if not core.any():
        core, step = mask, 1
    while (inner := _eroded(core, 1)).any():
        core = inner
    rows, columns = core.nonzero()
    middle = len(rows) // 2
    return int(columns[middle]) * step, int(rows[middle]) * step


def _write_tags(picture: Image.Image, tags: list[Tag], font: ImageFont.FreeTypeFont) -> None:
    """Each tag takes the first free place near its find, and is left out if there is none."""
    canvas, taken = ImageDraw.Draw(picture), list[Box]()
    margin, height = font.size * 0.3, round(font.size * 1.4)
    for tag in tags:
        text = _shortened(tag.text, font, picture.width - 2 * margin)
        width = font.getlength(text) + 2 * margin
        x, y = (tag.x - width / 2, tag.y - height / 2) if tag.centred else (tag.x, tag.y - height)
        left = max(0, min(x, picture.width - width))
        for row in range(3):
            top = max(0, min(max(0, y) + row * height, picture.height - height))
            box = (left, top, left + width, top + height)
            if not any(_overlap(box, other) for other in taken):
                taken.append(box)
                canvas.rectangle(box, tag.colour)
                canvas.text((left + margin, top + height / 2), text, _ink(tag.colour), font, "lm")
                break


def _rank(picture: Image.Image, prediction: Finds, font: ImageFont.FreeTypeFont) -> None:
    """A bar for each of the best classes, in the top left corner."""
    assert prediction.scores is not None
    canvas = ImageDraw.Draw(picture, "RGBA")
    margin, height = font.size / 2, round(font.size * 1.6)
    indent = font.getlength("100.0%") + margin
    names = [_shortened(n, font, picture.width - indent - 4 * margin) for n in prediction.names]
    width = indent + max(map(font.getlength, names)) + 2 * margin
    for row, (name, score) in enumerate(zip(names, prediction.scores.tolist(), strict=True)):
        top = round(margin) + row * height
        bottom, middle = top + height - 1, top + height / 2
        canvas.rectangle((margin, top, margin + width, bottom), (*DARK, 215))
        canvas.rectangle((margin, top, margin + width * score, bottom), (30, 110, 220, 230))
        canvas.text((margin + indent, middle), f"{score:.1%}", "white", font, "rm")
        canvas.text((2 * margin + indent, middle), name, "white", font, "lm")


def _shortened(text: str, font: ImageFont.FreeTypeFont, width: float) -> str:
    text = " ".join(text.split())[:200]
    while len(text) > 2 and font.getlength(text) > width:
        text = text[:-2] + "…"
    return text


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _ink(background: Colour) -> Colour:
    red, green, blue = background
    return DARK if 0.299 * red + 0.587 * green + 0.114 * blue > 125 else (255, 255, 255)
