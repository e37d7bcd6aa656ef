"""Layers whose weights are computed, tied to another kind of layer, or met by a folded batch."""

from __future__ import annotations

from collections.abc import Callable

from nnspec.compiler.ops.aten import single
from nnspec.core.tensors import Shape
from nnspec.importing.modules.batch import Fold, InexpressibleError, Operand
from nnspec.importing.modules.calls import COMPOSITES, CallSite, translates
from nnspec.importing.modules.layouts import matmul, transpose


@translates(COMPOSITES, "linear")
def _linear(call: CallSite, input: Operand, weight: Operand, bias: Operand | None) -> Operand:
    return _affine(call, matmul(call, input, transpose(call, weight)), None, bias)


@translates(COMPOSITES, "conv1d conv2d conv3d")
def _convolve(
    call: CallSite,
    input: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
) -> Operand:
    if weight.fold:
        raise InexpressibleError("has a kernel that differs between samples")
    kernel = [weight, *filter(None, [bias])]
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    if not input.fold or input.fold == Fold():
        return call.add("Convolve", input, *kernel, groups=groups, **window)
    if input.rank == 5:  # no op has a fourth spatial axis, so each part gets its own groups
        parts = input.fold.rest
        tiled = [
            call.add.emit("Tile", [x], None, dims=(parts, *[1] * (x.rank - 1)))[0] for x in kernel
        ]
        return as_channels(
            call, input, lambda x: call.add("Convolve", x, *tiled, groups=parts * groups, **window)
        )
    # What shares the batch's axis becomes one more spatial axis, with a kernel of size 1.
    kernel[0], axes = call.add.unsqueeze(weight, 2), weight.rank - 2
    for name, sizes in window.items():
        neutral = 0 if name == "padding" else 1
        window[name] = (neutral, *sizes * (axes // len(sizes)))
    return unfolded(
        call, input, lambda x: call.add("Convolve", x, *kernel, groups=groups, **window)
    )


def unfolded(call: CallSite, x: Operand, layer: Callable[[Operand], Operand]) -> Operand:
    result = layer(call.add.move(by_sample(call, x, x.shape[1:]), 1, 2))
    return folded_like(call, call.add.move(result, 2, 1), x, call.shape[1:])


def as_channels(call: CallSite, x: Operand, layer: Callable[[Operand], Operand]) -> Operand:
    """For a layer that keeps channels apart, what shares the batch's axis is more channels."""
    result = layer(by_sample(call, x, x.shape[2:]))
    return folded_like(call, result, x, (-1, *result.shape[2:]))


def by_sample(call: CallSite, x: Operand, trail: Shape) -> Operand:
    """As batch × -1 × `trail`. The spec's tensor is the same wherever the batch is in its axis."""
    if not x.fold or x.fold.axis:
        raise InexpressibleError("has something other than the batch in its first axis")
    first = Operand(x.port, Fold(0, 1, x.fold.rest, x.fold.batch))
    return call.add.reshape(first, (x.fold.batch, -1, *trail))


def folded_like(call: CallSite, result: Operand, x: Operand, trail: Shape) -> Operand:
    """Undoes `by_sample`."""
    return Operand(call.add.reshape(result, (x.shape[0], *trail)).port, x.fold)


def _affine(
    call: CallSite, x: Operand, weight: Operand | None, bias: Operand | None, trail: int = 0
) -> Operand:
    for name, operand in (("Mul", weight), ("Add", bias)):
        if operand:
            x = call.add(name, x, call.add.reshape(operand, (*operand.shape, *[1] * trail)))
    return x


@translates(COMPOSITES, "layer_norm rms_norm")
def _feature_norm(
    call: CallSite,
    input: Operand,
    normalized_shape: Shape,
    eps: float,
    weight: Operand | None,
    bias: Operand | None = None,
) -> Operand:
    name = "LayerNorm" if call.name == "layer_norm" else "RMSNorm"
    x = call.add(name, input, normalized_shape=normalized_shape, eps=eps, elementwise_affine=False)
    return _affine(call, x, weight, bias)


@translates(COMPOSITES, "group_norm")
def _group_norm(
    call: CallSite,
    input: Operand,
    num_groups: int,
    eps: float,
    weight: Operand | None,
    bias: Operand | None,
) -> Operand:
    grouped = call.add.reshape(input, (input.shape[0], num_groups, -1))
    x = call.add("LayerNorm", grouped, eps=eps, elementwise_affine=False)
    return _affine(call, call.add.reshape(x, input.shape), weight, bias, input.rank - 2)


@translates(COMPOSITES, "batch_norm instance_norm")
def _channel_norm(
    call: CallSite,
    input: Operand,
    weight: Operand | None,
    bias: Operand | None,
    running_mean: Operand | None,
    running_var: Operand | None,
    eps: float,
    training: bool = False,
    use_input_stats: bool = False,
) -> Operand:
    if use_input_stats or (training and input.shape[0] == 1):
        return _group_norm(call, input, input.shape[1], eps, weight, bias)
    if training or not (running_mean and running_var):
        raise InexpressibleError("uses the statistics of the batch, even in evaluation mode")
    scale = call.add("Rsqrt", call.add("Add", running_var, other=eps))
    centred = _affine(call, input, None, call.add("Mul", running_mean, other=-1), input.rank - 2)
    x = _affine(call, centred, scale, None, input.rank - 2)
    return _affine(call, x, weight, bias, input.rank - 2)


@translates(COMPOSITES, "roi_align")
def _crops(
    call: CallSite,
    input: Operand,
    rois: Operand,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Operand:
    """Each box starts with its sample's number, and all samples must have as many, in order."""
    if input.fold != Fold():
        raise InexpressibleError("has something other than the batch in its first axis")
    corners = call.add.reshape(call.add("Slice", rois, dim=1, start=1), (input.shape[0], -1, 4))
    settings = {
        "spatial_scale": spatial_scale,
        "sampling_ratio": sampling_ratio,
        "aligned": aligned,
    }
    size = single((pooled_height, pooled_width))
    crops = call.add.emit("RoIAlign", [input, corners], input.fold, output_size=size, **settings)
    return call.add.reshape(crops[0], call.shape)
