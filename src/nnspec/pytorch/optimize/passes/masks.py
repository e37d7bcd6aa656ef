"""Masks only the rows of attention that need it.

An additive mask that is padded with rows of zeros does nothing to those rows. So the queries are
split, the padded rows attend without a mask, and the full square is never made. Left alone: other
masks, padding that is not zero or whose amount follows the input, and causal attention.
"""

from __future__ import annotations

import operator
from typing import Any

import torch
import torch.nn.functional as F

from nnspec.pytorch.optimize.program import Program, arguments, example, name_of, operand


def mask_fewer_rows(program: Program) -> None:
    for node in program.find("scaled_dot_product_attention"):
        query, key, value, mask = arguments(node, key=None, value=None, attn_mask=None)
        options = {name: given for name, given in node.kwargs.items() if name != "attn_mask"}
        lead: list[Any] = []
        while name_of(mask) == "expand" or _adds_leading_axes(mask):
            if name_of(mask) == "getitem":  # attention does the expanding by itself
                lead.insert(0, operand(mask, 1))
            mask = operand(mask)
        if name_of(mask) != "pad" or options.get("is_causal") or len(node.args) > 4:
            continue
        core, amounts, mode, fill = arguments(mask, pad=None, mode="constant", value=None)
        if mode != "constant" or fill or not example(mask).is_floating_point():
            continue
        if len(amounts) != 4 or not all(isinstance(n, int) and n >= 0 for n in amounts):
            continue
        left, right, top, bottom = amounts
        if not top + bottom:
            continue
        core = program.call(F.pad, core, (left, right))
        for index in lead:
            core = program.call(operator.getitem, core, index)
        bands: list[tuple[slice, Any]] = [(slice(top), None)] if top else []
        bands += [(slice(top, -bottom or None), core)]
        bands += [(slice(-bottom, None), None)] if bottom else []
        parts = []
        for rows, band_mask in bands:
            band = program.call(operator.getitem, query, (..., rows, slice(None)))
            parts.append(
                program.call(node.target, band, key, value, attn_mask=band_mask, **options)
            )
        program.replace(node, program.call(torch.cat, parts, dim=-2))


def _adds_leading_axes(node: Any) -> bool:
    """Whether it is like `x[:, None]`, and keeps the last two axes last."""
    if name_of(node) != "getitem" or not isinstance(index := operand(node, 1), tuple):
        return False
    if not all(part is None or part == slice(None) for part in index):
        return False
    return len(index) <= int(example(node).dim()) - 2
