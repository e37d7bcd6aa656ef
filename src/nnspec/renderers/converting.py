"""PNG and PDF, both converted from the SVG so that all three agree."""

from __future__ import annotations

import unicodedata
import zlib
from math import floor, isfinite, sqrt

from nnspec.core.diagnostics import RenderError
from nnspec.core.extras import require
from nnspec.renderers.layout.sheet import Sheet
from nnspec.renderers.svg import draw_svg
from nnspec.renderers.typography import FAMILY, FONTS, foreign_characters

MOST_PIXELS = 150_000_000
LONGEST_SIDE = 32_767  # the most that browsers and most viewers open
FIGURE_DPI = 300
_HEADER = 33  # bytes of a PNG's signature and first chunk
_CELL = 32


def draw_png(sheet: Sheet, theme: str = "light", scale: float = 1) -> bytes:
    """A figure has 300 pixels to the inch, times `scale`, and its file says so."""
    density = FIGURE_DPI * sheet.points / 72 / sheet.width if sheet.points else 1
    width, height = sheet.width * density, sheet.height * density
    if not isfinite(scale) or scale * min(width, height) < 1:
        raise RenderError(f"a scale of {scale:g} gives no picture")
    most = min(
        LONGEST_SIDE / max(width, height),
        sqrt(MOST_PIXELS / width / height),
    )
    if scale > most:
        size = f"{width * scale:,.0f} × {height * scale:,.0f}"
        largest = floor(most * 100) / 100
        raise RenderError(
            f"a PNG of {size} pixels is too large; the largest scale that works is {largest:g}"
        )
    svg = draw_svg(sheet, theme, embed_fonts=False)
    png = _rasterised(svg, scale, system_fonts=_needs_system_fonts(svg))
    return _with_resolution(png, FIGURE_DPI * scale) if sheet.points else png


def _with_resolution(png: bytes, dpi: float) -> bytes:
    per_metre = round(dpi / 0.0254).to_bytes(4)
    chunk = b"pHYs" + per_metre + per_metre + b"\x01"
    whole = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return png[:_HEADER] + whole + png[_HEADER:]


def draw_pdf(sheet: Sheet, theme: str = "light") -> bytes:
    converter = require("vl_convert", "pdf", "PDF output")
    svg = draw_svg(sheet, theme, embed_fonts=False, unit="")  # it makes a point of each pixel
    _needs_system_fonts(svg)
    converter.register_font_directory(str(FONTS))
    return bytes(converter.svg_to_pdf(svg))


def _rasterised(svg: str, scale: float, system_fonts: bool) -> bytes:
    import resvg_py

    fonts = [str(FONTS / "regular.ttf"), str(FONTS / "bold.ttf")]
    return bytes(
        resvg_py.svg_to_bytes(
            svg, zoom=scale, dpi=FIGURE_DPI, font_files=fonts, skip_system_fonts=not system_fonts
        )
    )


def _needs_system_fonts(svg: str) -> bool:
    """Refuses text that no installed font can draw, which resvg would silently spoil."""
    foreign = foreign_characters(svg)
    if missing := _undrawable(foreign) if foreign else []:
        script = unicodedata.name(missing[0], "").partition(" ")[0].partition("-")[0]
        families = {"CJK": "CJK", "HIRAGANA": "CJK", "KATAKANA": "CJK", "HANGUL": "CJK"}
        font = f"Noto Sans {families.get(script, script.title())}"
        if unicodedata.category(missing[0])[0] == "S":
            font = "Noto Emoji" if ord(missing[0]) > 0x1F000 else "Noto Sans Symbols or Math"
        shown = ", ".join(f"{c} (U+{ord(c):04X})" for c in missing[:5])
        raise RenderError(
            f"no installed font has {shown}; install one that does, such as {font}, or write an SVG"
        )
    return bool(foreign)


def _undrawable(characters: list[str]) -> list[str]:
    """Draws each character, and finds those that come out blank or as the missing-glyph box."""
    # A spare row, then a blank, and a code point that no font has.
    probes = [" ", " ", "\U000efffd", *characters]
    texts = "".join(f'<text x="4" y="{n * _CELL + 22}">{c}</text>' for n, c in enumerate(probes))
    size = f'width="{_CELL}" height="{len(probes) * _CELL}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="{FAMILY}">{texts}</svg>'
    # A scanline is coded from itself and the one above. The cells are in one column with blank
    # lines between them, so equal cells have equal bytes, and no image library is needed.
    lines = _scanlines(_rasterised(svg, 1, system_fonts=True))
    step = len(lines) // len(probes)
    _, blank, box, *drawn = (lines[start : start + step] for start in range(0, len(lines), step))
    return [c for c, cell in zip(characters, drawn, strict=True) if cell in (blank, box)]


def _scanlines(png: bytes) -> bytes:
    """The image data, inflated but still filtered."""
    data, position = [], 8  # after the signature, each chunk has a length, type, body and checksum
    while position < len(png):
        length = int.from_bytes(png[position : position + 4])
        if png[position + 4 : position + 8] == b"IDAT":
            data.append(png[position + 8 : position + 8 + length])
        position += 12 + length
    return zlib.decompress(b"".join(data))
