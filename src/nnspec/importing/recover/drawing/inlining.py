"""Finds the blocks that are drawn within their callers' panels."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.family import Family
from nnspec.importing.recover.spelling import words

DULL_NAMES = {"Encoder", "Transformer", "Stage", "Stages", "Layers", "Blocks"}
TRUNK_SHARE = 0.8  # of all steps
SMALLEST_STAGE = 13  # steps
LARGEST_HEAD, LARGEST_STAGE, LARGEST_HOLDER, LONGEST_ROW = 10, 3, 32, 12  # nodes


def inlined(blocks: list[Block], family: Family) -> set[Block]:
    """The blocks that add nothing but a level: they get no panel of their own.

    Those are the trunk of a model that only adds a head to it, wrappers, and stages.
    """
    model, found = blocks[-1], set()
    callers: dict[Block, list[tuple[Block, Node]]] = defaultdict(list)
    for block in blocks:
        for node in block.nodes:
            if node.key.callee:
                callers[node.key.callee].append((block, node))
    repeated = {x.class_key for x, places in callers.items() if any(y.is_repeat for _, y in places)}
    for callee, places in callers.items():
        holders, parts = {block for block, _ in places}, [node.example for _, node in places]
        if callee.class_key in repeated or any(x.construct or x.each or x.shared for x in parts):
            continue
        once = len(callee.calls) <= len(family.members)
        own_holders = [x for x in holders if x.calls[0].member is callee.calls[0].member]
        if holders == {model} and once and len(callee.steps) >= TRUNK_SHARE * len(model.steps):
            inline = _size(model) <= LARGEST_HEAD
        else:
            is_wrapper = _real_size(callee) <= 2 and any(x.calls for x in callee.calls[0].parts)
            is_one_place = len(places) == 1 and _is_a_pair_in_a_row(callee)
            inline = is_wrapper and (once or is_one_place) and model not in holders
            if len(own_holders) == 1:
                inline |= once and model not in holders and _fills(callee, own_holders[0])
                inline |= _is_stage(callee, own_holders[0]) or _has_skips(callee)
        if inline:
            found.add(callee)
    return found


def _size(block: Block) -> int:
    return max(len(call.parts) for call in block.calls)


def _real_size(block: Block) -> int:
    """Without the masks that a trunk's wrapper makes beside it."""
    parts = [x for x in block.calls[0].parts if not all(step.is_plumbing for step in x.steps())]
    return len(parts) if len(parts) == 1 else _size(block)


def _is_a_pair_in_a_row(block: Block) -> bool:
    """A block of several steps, and then one layer, as an attention and its projection are."""
    first, *rest = block.nodes
    has_panel = first.key.callee is not None and len(first.key.callee.nodes) > LARGEST_STAGE
    is_plain = len(block.input_names) == 1 and not first.is_repeat
    return has_panel and is_plain and len(rest) == 1 and _layer_count(rest[0]) == 1


def _layer_count(node: Node) -> int:
    return sum(bool(step.weights) for step in node.example.steps())


def _fills(block: Block, holder: Block) -> bool:
    """A row of blocks that is most of a thin holder, and whose name adds nothing to that one's."""
    is_row = all(node.key.callee and len(node.inputs) == 1 for node in block.nodes)
    names = set(words(block.plain_name))
    is_unnamed = names <= DULL_NAMES or len(names & set(words(holder.plain_name))) > 1
    is_thin = _size(holder) <= LARGEST_STAGE and _size(block) <= LONGEST_ROW
    return is_row and is_unnamed and is_thin and len(holder.calls) == len(block.calls)


def _is_stage(block: Block, holder: Block) -> bool:
    """A few blocks in a row, such as a downsampling and a repeat, for which its holder has room."""
    is_row = all(node.key.callee and len(node.inputs) == 1 for node in block.nodes)
    is_numbered = block.calls[0].path[-1:].isdigit() and len(block.calls) > 1
    repeats = any(node.is_repeat for node in block.nodes)
    fits = _size(block) <= LARGEST_STAGE and _size(block) * _size(holder) <= LARGEST_HOLDER
    return is_row and fits and (repeats or (is_numbered and len(block.steps) >= SMALLEST_STAGE))


def _has_skips(block: Block) -> bool:
    """A numbered row of blocks whose inner results leave it, or that joins several from outside.

    Opened in place, such rows show the U that they make.
    """
    body = block.calls[0]
    is_row = all(b.inputs[:1] == a.outputs for a, b in pairwise(body.parts))
    joins = sum(bool(x.step and x.step.op_name == "Concat") for x in body.parts)
    is_open = len(body.outputs) > 1 or 1 < joins < len(body.inputs)
    return is_row and is_open and body.path[-1:].isdigit() and _size(block) <= LONGEST_ROW
