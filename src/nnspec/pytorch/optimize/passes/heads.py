"""Gives attention one axis of heads, which its fused kernels need.

With more, as when windows have an axis of their own, PyTorch writes out every score. Left alone:
models whose sizes may change, and operands that are broadcast against each other.
"""

from __future__ import annotations

from nnspec.pytorch.optimize.program import Program, arguments, example


def flatten_heads(program: Program) -> None:
    for node in program.find("scaled_dot_product_attention"):
        *operands, mask = arguments(node, key=None, value=None, attn_mask=None)
        heads = tuple(example(node).shape[1:-2])
        if not program.pinned or len(heads) < 2 or len(node.args) > 3:
            continue
        if any(example(x).shape[:-2] != example(node).shape[:-2] for x in operands):
            continue
        options = dict(node.kwargs)
        if mask is not None:
            lead = -1 if example(mask).dim() == example(node).dim() else 1
            mask = program.call("expand", mask, lead, *heads, -1, -1)
            options["attn_mask"] = program.call("flatten", mask, 1, -3)
        flat = [program.call("flatten", x, 1, -3) for x in operands]
        result = program.call(node.target, *flat, **options)
        program.replace(node, program.call("unflatten", result, 1, heads))
