"""Chooses the blocks that get no panel on the poster. The page can still open a closed box."""

from __future__ import annotations

from collections.abc import Collection

from nnspec.importing.recover.blocks import Block
from nnspec.importing.recover.family import Family
from nnspec.importing.recover.functions import has_flops
from nnspec.importing.recover.steps import ScopedStep

LARGEST_BOX = 24  # steps
LARGEST_HEAD = 10  # nodes
TRUNK_SHARE = 0.8  # of all steps
MOST_BOXES = 150  # on a sheet that can still be read; tags and pills add some more
MINOR_SHARE = 0.03  # of a model's layers


def ways_of_drawing(blocks: list[Block], family: Family) -> dict[Block, str]:
    """`box` or `inline`, for each block that is not a panel. The last of `blocks` is the model."""
    closed = {block for block in blocks[:-1] if _is_one_box(block)}
    closed |= _closed_for_room(blocks, closed)
    return dict.fromkeys(_inlined(blocks, family), "inline") | dict.fromkeys(closed, "box")


def _closed_for_room(blocks: list[Block], boxes: set[Block]) -> set[Block]:
    """On a crowded sheet, panels are closed until it fits, starting with those that say least."""
    model, closed = blocks[-1], set(boxes)
    parts = {node.key.callee for node in model.nodes}
    layers = {block: _layers(block) for block in blocks}

    def is_arithmetic(block: Block) -> bool:
        return not layers[block]

    def is_well_known(block: Block) -> bool:
        scope = block.calls[0].scope
        return scope.is_builtin and not scope.is_container and _is_leaf(block, closed)

    def is_shown_already(block: Block) -> bool:
        """Whether panels of other wirings would be left for its class, and for all within it."""
        return _classes(_panels(model, {*closed, block})) == _classes(_panels(model, closed))

    def is_minor(block: Block) -> bool:
        return _is_leaf(block, closed) and layers[block] < MINOR_SHARE * layers[model]

    def is_leaf(block: Block) -> bool:
        return _is_leaf(block, closed)

    ranked = sorted(blocks[:-1], key=lambda x: layers[x] / _boxes(x))
    reasons = (is_arithmetic, is_well_known, is_shown_already, is_minor, is_leaf)
    while sum(map(_boxes, panels := _panels(model, closed))) > MOST_BOXES:
        details = [x for x in ranked if x in panels and not (x in parts and layers[x])]
        least = next((x for says_little in reasons for x in details if says_little(x)), None)
        if least is None:
            break
        closed.add(least)
    return closed


def _panels(model: Block, closed: Collection[Block]) -> set[Block]:
    found, waiting = {model}, [model]
    while waiting:
        for node in waiting.pop().nodes:
            if (callee := node.key.callee) and callee not in closed and callee not in found:
                found.add(callee)
                waiting.append(callee)
    return found


def _classes(blocks: set[Block]) -> set[object]:
    """Containers and groups have no class of their own, so each stands for itself."""
    scopes = {block: block.calls[0].scope for block in blocks}
    return {b if x.is_container or x.kind == "group" else x.class_id for b, x in scopes.items()}


def _is_leaf(block: Block, closed: Collection[Block]) -> bool:
    return len(_panels(block, closed)) == 1


def _boxes(block: Block) -> int:
    """A panel is drawn again for each set of nodes that its calls have."""
    forms = {tuple(call in node.parts for node in block.nodes) for call in block.calls}
    pills = len(block.outputs) if len(block.outputs) > 1 else 0
    return sum(sum(form) + len(block.input_names) + pills for form in forms) or 1


def _layers(block: Block) -> int:
    """The steps with weights, in all its calls."""
    parts = (part for call in block.calls for part in call.parts)
    return sum(bool(x.weights or x.hidden_keys) for part in parts for x in part.steps())


def _is_one_box(block: Block) -> bool:
    """Plumbing is, and so is a small function without a real layer."""
    body, steps = block.calls[0], _steps(block)
    if all(step.is_plumbing for step in steps):
        return True
    small = len(steps) <= LARGEST_BOX and not any(has_flops(x) or x.weights for x in steps)
    return small and body.scope.kind == "function"


def _inlined(blocks: list[Block], family: Family) -> set[Block]:
    """The blocks that run once and add nothing but a level: they get no panel of their own.

    Those are the trunk of a model that only adds a head to it, and the wrappers below that.
    """
    model, found = blocks[-1], set()
    total = len(_steps(model))
    for block in blocks:
        for node in block.nodes:
            callee = node.key.callee
            if not callee or len(callee.calls) > len(family.members) or node.example.construct:
                continue
            if block is model:
                is_trunk = len(_steps(callee)) >= TRUNK_SHARE * total
                inline = is_trunk and len(model.nodes) <= LARGEST_HEAD
            else:
                inline = len(callee.nodes) <= 2 and any(x.key.callee for x in callee.nodes)
            if inline:
                found.add(callee)
    return found


def _steps(block: Block) -> list[ScopedStep]:
    return [step for part in block.calls[0].parts for step in part.steps()]
