"""Chooses how each block is drawn."""

from __future__ import annotations

from typing import NamedTuple

from nnspec.importing.recover.blocks import Block
from nnspec.importing.recover.drawing.closing import is_one_box
from nnspec.importing.recover.drawing.inlining import inlined
from nnspec.importing.recover.drawing.sheet import Sheet
from nnspec.importing.recover.family import Family


class Drawing(NamedTuple):
    ways: dict[Block, str]  # for each block that is not plainly a panel
    panels: set[Block]  # on any variant's sheet


def choose_drawing(blocks: list[Block], family: Family) -> Drawing:
    """The last of `blocks` is the model."""
    ways = {block: "box" for block in blocks[:-1] if is_one_box(block)}
    ways = dict.fromkeys(inlined(blocks, family), "inline") | ways
    sheets = [Sheet(blocks, ways, variant) for variant in family.variants]
    for sheet in sheets:
        sheet.fit()
    reached = (block for sheet in sheets for block in sheet.panels(sheet.model))
    return Drawing(ways, {block for block in reached if ways.get(block) != "inline"})
