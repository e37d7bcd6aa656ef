"""Tells apart the blocks that come from one class."""

from __future__ import annotations

import re

from nnspec.importing.recover.blocks import Block, Node
from nnspec.importing.recover.spelling import (
    camel,
    class_name,
    snake,
    words,
)

Callers = dict[Block, tuple[Block, Node]]  # the first of each block


def roles_of(blocks: list[Block], name: str, callers: Callers) -> list[str]:
    """What tells the wirings of one class apart: their nodes, an input, a caller or a part."""

    def said(text: str, most: int = 2) -> str:
        new = (x for x in words(text) if not any(_abbreviates(x, own) for own in words(name)))
        return camel("_".join([x for x in new if not x.isdigit()][-most:]))

    hints = [{_feature(node) for node in block.nodes} for block in blocks]
    always = [{_feature(x) for x in y.nodes if len(x.parts) == len(y.calls)} for y in blocks]
    extras = [
        sure - set().union(*(x for x in hints if x is not own))
        for own, sure in zip(hints, always, strict=True)
    ]
    passed = [
        {x.name for x in map(b.calls[0].passed, b.calls[0].inputs) if x and "." not in x.name}
        for b in blocks
    ]
    taken = [own - set().union(*(x for x in passed if x is not own)) for own in passed]
    for roles in (
        [said(callers[x][1].key.hint) if _has_one_place(x) else "?" for x in blocks],
        [said(x) if x else "?" for x in _parts_of_the_model(blocks)],
        [said(min(own, default=""), most=1) for own in taken],
        [said(_holder_name(callers[block][0]), most=1) for block in blocks],
    ):
        if "?" not in roles and _all_differ(roles):
            return roles
    usual = max(blocks, key=lambda block: len(block.calls))
    parts = [said(_telling(own)) for own in extras]
    if len(blocks) == 2 and len(usual.calls) > 2 and parts.count("") == 1:
        # The usual wiring keeps the class's name, even if it is the one with more parts.
        return [
            "" if x is usual else part or "Plain" for x, part in zip(blocks, parts, strict=True)
        ]
    return parts if len(blocks) == 2 and _all_differ(parts) else [""] * len(blocks)


def _parts_of_the_model(blocks: list[Block]) -> list[str]:
    """For blocks that have the same place in different parts, as `det.neck` and `rec.neck` have."""
    places = [{call.path.partition(".")[::2] for call in block.calls} for block in blocks]
    rests = {rest for own in places for _, rest in own}
    is_alike = len(rests) == 1 and all(rests) and all(len(own) == 1 for own in places)
    return [min(own)[0] if is_alike else "" for own in places]


def _holder_name(block: Block) -> str:
    return block.plain_name or class_name(block.calls[0].scope)


def _has_one_place(block: Block) -> bool:
    """Whether all its calls are of attributes with one name."""
    return len({re.sub(r"[.\d]+$", "", call.path).rpartition(".")[2] for call in block.calls}) == 1


def _telling(features: set[str]) -> str:
    """The word that they start with, or else the longest."""
    if "shifted" in features:
        return "shifted"
    starts = {feature.partition("_")[0] for feature in features}
    if len(starts) == 1 < len(features):
        return starts.pop()
    return min(features, key=lambda x: (-len(x), x), default="")


def _feature(node: Node) -> str:
    """A pool, a resize or a roll says more by its op than by its name."""
    step = node.example.step
    if step and step.op_name == "Roll":
        return "shifted"
    return snake(step.op_name) if step and step.op and step.op.kind == "resample" else node.key.hint


def _all_differ(roles: list[str]) -> bool:
    return len({re.sub(r"\d", "", role) for role in roles}) == len(roles)


def _abbreviates(short: str, word: str) -> bool:
    """`attn` for `Attention`, and `layers` for `Layer`."""
    return re.match(".*".join(short.lower().removesuffix("s")), word.lower()) is not None
