"""Carries a comparison that was made on small inputs over to the spec's own size.

Small maps hide faults: on 2 × 2 pixels, every large pool is the same. So both sides are also
recorded at the full size, without values, and `replay` must show those records to be
equal. Wherever that cannot be shown, the caller compares at the full size after all.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

import torch
from torch import fx, nn

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded
from nnspec.compiler.ops.draws import Draw
from nnspec.core.tensors import Shape, tensors, without_ones
from nnspec.pytorch.capture import Captured, capture, facts, flatten
from nnspec.pytorch.capture.kernels import on_meta
from nnspec.pytorch.private import LightDispatchMode, schema, tree_leaves
from nnspec.pytorch.verify.against.outputs import Pair
from nnspec.pytorch.verify.against.theirs import Inputs
from nnspec.pytorch.verify.against.thresholds import limits

SHORTEST_STEP = 16  # a small side is two steps, of the model's stride or of this
WORTH_SHRINKING = 6  # times as many values


def declared_shapes(expected: Expanded) -> list[Shape]:
    found = (tensor for step in expected.inputs for tensor in tensors(step.result))
    return [tuple(map(int, tensor.shape)) for tensor in found]


def small_shapes(model: Model, expected: Expanded) -> list[Shape] | None:
    """None unless the inputs are large maps with free sides. Each side keeps its remainder."""
    inputs = [tensor for step in expected.inputs for tensor in tensors(step.result)]
    if any(x.dtype != "float" for x in inputs) or len(inputs) != len(model.axes):
        return None
    if any(isinstance(step.op, Draw) or step.inner for step in expected.steps):
        return None  # a record without values shows neither draws nor the choice of experts
    shapes = []
    for axes in model.axes.values():
        sides = []
        for axis in axes[1:]:
            step = axis.stride * -(-SHORTEST_STEP // axis.stride)
            sides.append(axis.size if axis.pinned else min(axis.size, 2 * step + axis.size % step))
        shapes.append((*(axis.size for axis in axes[:1]), *sides))
    worth = WORTH_SHRINKING * sum(map(prod, shapes)) <= sum(map(prod, declared_shapes(expected)))
    return shapes if worth else None


def record(
    module: nn.Module, inputs: Inputs, weights: Mapping[str, torch.Tensor], training: bool = False
) -> Captured:
    """The calls that it makes on meta inputs."""
    with _WithoutValues():  # type: ignore[no-untyped-call]
        return capture(module, inputs, weights=weights, float64=True, training=training)


class _WithoutValues(LightDispatchMode):  # type: ignore[no-untyped-call]
    """Lets a weight meet a meta tensor. Meta weights would do too, but `capture` then fills in
    zeros for all but the largest results, which takes longer than the rest of the run."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if schema(func).is_mutable or not any(x.is_meta for x in flatten(args).values()):
            return func(*args, **kwargs or {})
        return on_meta(func, args, kwargs or {}, blank=False)


def follows_values(captured: Captured) -> bool:
    """Whether other values could have led to other calls, or to other shapes."""
    if any(read.from_inputs or facts(read.node).from_weights for read in captured.reads):
        return True
    return any(
        torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ())
        for node in captured.graph.nodes
        if facts(node).from_inputs
    )


def takes_one_path(small: Captured, full: Captured) -> bool:
    """Whether the calls are the same at both sizes, with the same rates, switches and limits."""
    return _path(small) == _path(full)


def _path(captured: Captured) -> list[object]:
    def settings(call: fx.Node) -> list[object]:
        given = tree_leaves((call.args, call.kwargs))
        return [x for x in given if isinstance(x, float | bool | str)]

    calls = (node for node in captured.graph.nodes if node.op == "call_function")
    return [
        (call.target, settings(call), limits(call))
        for call in calls
        if facts(call).from_inputs
        or torch.Tag.nondeterministic_seeded in getattr(call.target, "tags", ())
    ]


def pairs_more(ours: Captured, theirs: Captured, pairs: list[Pair]) -> bool:
    """Whether two outputs that were left unpaired on small inputs now have one shape."""

    def shapes(captured: Captured, paired: set[str]) -> set[Shape]:
        return {
            without_ones(facts(x).shape or ())
            for name, x in captured.outputs.items()
            if name not in paired
        }

    left = shapes(ours, {pair.ours for pair in pairs})
    return not left.isdisjoint(shapes(theirs, {pair.theirs for pair in pairs}))
