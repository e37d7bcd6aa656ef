"""Finds the blocks that are one box, however much room there is."""

from __future__ import annotations

import re

from nnspec.importing.recover.blocks import Block
from nnspec.importing.recover.functions import has_flops
from nnspec.importing.recover.naming.classes import is_named_by_contents


def is_one_box(block: Block) -> bool:
    """Plumbing is, and so is a function without a real layer, or one layer spelt out."""
    if all(step.is_plumbing for step in block.steps) or kind_of_box(block):
        return True
    if _takes_weights_apart(block) or is_named_by_contents(block) or _is_padded_layer(block):
        return True
    is_fixed = all(step.arguments.get("buffer") for step in block.steps if step.weights)
    return block.calls[0].scope.kind == "function" and is_fixed and _is_arithmetic(block)


def kind_of_box(block: Block) -> str | None:
    """A class that spells out a norm in a way of its own is still one."""
    own = block.calls[0].scope
    is_norm = own.kind == "module" and re.search("Norm(?!aliz)", own.class_name)
    return "norm" if is_norm and _is_arithmetic(block) else None


def _is_arithmetic(block: Block) -> bool:
    return not any(map(has_flops, block.steps))


def _takes_weights_apart(block: Block) -> bool:
    """As some of the framework's layers do, and attention with one matrix for Q, K and V."""
    own = [node.example.step for node in block.nodes if node.example.step]
    if block.calls[0].scope.is_layer:
        return any(not step.operands for step in own)
    splits = any(x.op_name == "Chunk" and x.operands[0].step.op_name == "Parameter" for x in own)
    holds_more = any(node.key.callee for node in block.nodes)
    return (
        splits
        and not holds_more
        and any(step.op_name == "ScaledDotProductAttention" for step in own)
    )


def _is_padded_layer(block: Block) -> bool:
    """One layer, with some padding or reshaping round it."""
    steps = [node.example.step for node in block.nodes]
    kinds = [step.op.kind for step in steps if step and step.op and len(step.operands) == 1]
    return 1 < len(kinds) == len(steps) == kinds.count("layout") + 1 and len(block.outputs) == 1
