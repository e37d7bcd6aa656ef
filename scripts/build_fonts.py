"""Rebuilds the bundled font from Liberation Sans 2. Needs `pip install fonttools brotli`.

    python scripts/build_fonts.py FOLDER_WITH_LiberationSans-Regular.ttf

The licence reserves the name Liberation, so the subsets are renamed. They have no kerning,
which lets a table of advance widths measure text exactly.
"""

import json
import sys
from pathlib import Path

from fontTools import subset
from fontTools.ttLib import TTFont

FAMILY = "Nnspec Sans"
OUTPUT = Path(__file__).parents[1] / "src/nnspec/renderers/fonts"
# Every SVG carries these. Browsers take other letters from Arial, which has the same widths.
EMBEDDED = [*range(0x20, 0x7F), *map(ord, "°±²³·×÷–—‘’“”•…←↑→↓−√∞≈≠≤≥")]  # noqa: RUF001


def reduced(path: Path, style: str, codes: list[int] | None) -> TTFont:
    font = TTFont(path, recalcTimestamp=False)
    options = subset.Options(hinting=False, layout_features=[], notdef_outline=True)
    options.drop_tables += ["kern", "GPOS", "GSUB", "GDEF", "FFTM"]
    options.name_IDs = [0, 1, 2, 4, 6, 13]
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=codes or list(font.getBestCmap()))
    subsetter.subset(font)
    names = {1: FAMILY, 4: f"{FAMILY} {style}", 6: f"{FAMILY.replace(' ', '')}-{style}"}
    for record in font["name"].names:
        record.string = names.get(record.nameID, record.string)
    return font


def main(folder: Path) -> None:
    widths = {}
    for style in ("Regular", "Bold"):
        source, name = folder / f"LiberationSans-{style}.ttf", style.lower()
        whole = reduced(source, style, None)
        whole.save(OUTPUT / f"{name}.ttf")
        small = reduced(source, style, EMBEDDED)
        small.flavor = "woff2"
        small.save(OUTPUT / f"{name}.woff2")
        glyphs = whole.getBestCmap()
        widths["characters"] = "".join(map(chr, glyphs))
        widths[name] = [whole["hmtx"][glyph][0] for glyph in glyphs.values()]
        widths["em"] = whole["head"].unitsPerEm
    (OUTPUT / "widths.json").write_text(json.dumps(widths, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
