"""The arguments on a box. None that changes a result is left out.

An op names those that its caption tells and those that go without saying. The rest are listed
as they are written, so a new op or argument is on the poster without any code of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from nnspec.compiler.graph.checked import Call
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.ops.base import Caption, Inputs, Op
from nnspec.compiler.ops.reshaping import Flatten, Permute, Reshape, Transpose, Unflatten
from nnspec.core.tensors import show_shape

MOST_LISTED, FEW = 12, 4  # values
LONGEST = 60  # letters, for more than a few


def brief(value: object) -> str:
    """An argument's value. A long list is only counted, as it would fill its box."""
    if isinstance(value, float) and value < -1e38:  # the lowest of its type, which stands for that
        return show(-inf)
    count = _count(value)
    is_short = count <= MOST_LISTED and (count <= FEW or len(show(value)) <= LONGEST)
    return show(value) if is_short else f"{count} values"


def _count(value: object) -> int:
    return sum(map(_count, value)) if isinstance(value, tuple) else 1


def notable(op: Op, inputs: Inputs) -> list[str]:
    """The arguments that a reader would not assume."""
    if not op.op_given:
        return []
    implied = op.implied(inputs)
    return [
        name
        for name, field in op.op_fields.items()
        if name not in implied and getattr(op, name) != field.default
    ]


def full_caption(op: Op, inputs: Inputs) -> Caption:
    caption = op.caption(inputs)
    untold = [name for name in notable(op, inputs) if name not in caption.told]
    listed = [f"{name}={brief(getattr(op, name))}" for name in untold]
    return caption._replace(facts=(*caption.facts, *listed))


def step_captions(steps: Sequence[Call]) -> list[Caption]:
    """For primitives that share a box, which shows only the last one's shape."""
    reshapes = [
        index
        for index, step in enumerate(steps)
        if isinstance(step.target, Flatten | Unflatten | Reshape)
    ]
    captions = []
    for index, step in enumerate(steps):
        assert isinstance(step.target, Op)
        caption = full_caption(step.target, step.operands)
        # Between two reshapes, neither the input's shape nor the result's tells which axes move.
        between = bool(reshapes) and reshapes[0] < index < reshapes[-1]
        if between and isinstance(step.target, Transpose | Permute):
            shape = show_shape(step.operands[0].shape)
            caption = caption._replace(facts=(*caption.facts, f"of {shape}"))
        captions.append(caption)
    return captions
