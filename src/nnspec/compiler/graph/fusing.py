"""The number of parameters after fusing for inference, which is what papers report.

BatchNorm with running statistics folds into the convolution or linear before it. Layers that read
one tensor and are summed merge into the largest, as in RepVGG, and a convolution takes in a
shortcut too. Left alone: a layer whose result has another reader, and branches that differ in
stride, groups or width, or whose kernels have different centres.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.graph.expanded import Expanded, SpecPort, SpecStep
from nnspec.compiler.ops.activations import Identity
from nnspec.compiler.ops.arithmetic import Add
from nnspec.compiler.ops.convolution import Convolution, TransposedConvolution
from nnspec.compiler.ops.linear import Linear
from nnspec.compiler.ops.normalization import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    FrozenBatchNorm2d,
)


class FusedLayer(NamedTuple):
    """One layer that does the work of `steps`. With no `op`, it is BatchNorm or a shortcut."""

    x: SpecPort
    steps: tuple[SpecStep, ...] = ()
    op: Convolution | Linear | None = None
    kernel: int = 0  # the number of its weights
    bias: int = 0


def fused_parameters(model: Model) -> int:
    """It leaves out what runs in training only."""
    replaced: dict[str | None, int] = {}
    fused: dict[tuple[str | None, ...], int] = {}  # by their owners, so shared weights count once
    for expanded in _with_parts(Expanded(model)):
        for layer in _layers(expanded):
            replaced |= {step.owner: _parameters(step) for step in layer.steps}
            owners = tuple(step.owner for step in layer.steps)
            fused[owners] = layer.kernel + layer.bias if layer.op else _parameters(layer.steps[0])
    counts = model.counts
    return counts.total - counts.training_only - sum(replaced.values()) + sum(fused.values())


def _with_parts(expanded: Expanded) -> Iterator[Expanded]:
    yield expanded
    for step in expanded.steps:
        for part in step.inner:
            yield from _with_parts(Expanded(expanded.model, part=part))


def _parameters(step: SpecStep) -> int:
    assert step.op is not None
    weights = step.op.weights(step.inputs).values()
    return sum(prod(map(int, weight.shape)) for weight in weights if weight.trained)


def _layers(expanded: Expanded) -> list[FusedLayer]:
    """Every convolution, linear and BatchNorm, after fusing."""
    passed_on: dict[SpecPort, SpecPort] = {}
    operands: dict[SpecStep, list[SpecPort]] = {}
    for step in expanded.steps:
        ports = [passed_on.get(port, port) for port in step.operands]
        if isinstance(step.op, Identity) or getattr(step.op, "training_only", False):
            passed_on[step.ports[0]] = ports[0]
        else:
            operands[step] = ports
    readers = Counter(port for ports in operands.values() for port in ports)
    readers.update(passed_on.get(port, port) for port in expanded.output_ports)

    layers: dict[SpecStep, FusedLayer] = {}

    def branch(port: SpecPort) -> FusedLayer:
        return layers[port.step] if port.step in layers and readers[port] == 1 else FusedLayer(port)

    for step, ports in operands.items():
        if isinstance(step.op, Convolution | Linear):
            kernel = prod(map(int, step.op.weights(step.inputs)["weight"].shape))
            layers[step] = FusedLayer(
                ports[0], (step,), step.op, kernel, _parameters(step) - kernel
            )
        elif _has_statistics(step):
            if folded := _folded(branch(ports[0]), step):
                del layers[ports[0].step]
            layers[step] = folded or FusedLayer(ports[0], (step,))
        elif isinstance(step.op, Add) and len(ports) == 2 and _same_shapes(step):
            for first, second in (ports, ports[::-1]):
                large, small = branch(first), branch(second)
                if _can_merge(large, small):
                    del layers[first.step]
                    if small.steps:
                        del layers[second.step]
                    layers[step] = _merged(large, small)
                    break
    return list(layers.values())


def _has_statistics(step: SpecStep) -> bool:
    if isinstance(step.op, BatchNorm1d | BatchNorm2d | BatchNorm3d):
        return step.op.track_running_stats
    return isinstance(step.op, FrozenBatchNorm2d)


def _same_shapes(step: SpecStep) -> bool:
    return step.inputs[0].shape == step.inputs[1].shape


def _folded(layer: FusedLayer, norm: SpecStep) -> FusedLayer | None:
    channels, *others = norm.inputs[0].shape
    if layer.op is None or (isinstance(layer.op, Linear) and others):  # it works on another axis
        return None
    return layer._replace(steps=(*layer.steps, norm), bias=int(channels))


def _merged(large: FusedLayer, small: FusedLayer) -> FusedLayer:
    bias = max(large.bias, small.bias)
    if small.op is None and small.steps:  # BatchNorm alone
        bias = int(small.x.tensor.shape[0])
    return large._replace(steps=large.steps + small.steps, bias=bias)


def _can_merge(large: FusedLayer, small: FusedLayer) -> bool:
    outer, inner = large.op, small.op
    if large.x != small.x or outer is None or isinstance(outer, TransposedConvolution):
        return False
    if isinstance(outer, Linear):
        return isinstance(inner, Linear)
    if inner is None:
        inner = type(outer).of(kernel_size=1, groups=outer.groups)
    if not isinstance(inner, type(outer)) or inner.groups != outer.groups:
        return False
    if inner.each("stride") != outer.each("stride"):
        return False
    if inner.padding_mode != outer.padding_mode and any(map(any, inner.margins())):
        return False
    return all(taps <= others for taps, others in zip(_taps(inner), _taps(outer), strict=True))


def _taps(op: Convolution) -> Iterator[set[int]]:
    """Along each axis, the offsets of the input pixels that the first output pixel reads."""
    for (before, _), reach, step in zip(
        op.margins(), op.reaches(), op.each("dilation"), strict=True
    ):
        yield set(range(-before, reach - before, step))
