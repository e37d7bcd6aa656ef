"""ONNX for the ops that the exporter would get wrong, or refuse.

- Attention: a negative scale, a row that is masked whole, and any number of axes.
- Average pools: `divisor_override`, and the last window under `ceil_mode`.
- Adaptive pools: windows that follow the input's size.
- Antialiased resizing: the filter, and a scale that is not the ratio of the sizes.
- Arithmetic on dynamic sizes: `//` of a negative number, `sqrt` and `round`.

Each function has its ATen operator's arguments. A size is an int, or a tensor if it is dynamic.
"""

import operator
from collections.abc import Callable
from functools import partial
from math import inf, prod
from typing import Any

import torch
from onnxscript import ir, opset18

from nnspec.pytorch.private import ANTIALIASED_BICUBIC, ANTIALIASED_BILINEAR, SYMBOLIC_SQRT

aten = torch.ops.aten
op: Any = opset18  # its annotations do not allow for the lists and numbers that it takes


def _number(value: float, like: Any) -> Any:
    return op.Cast(op.Constant(value=ir.tensor(value, dtype=ir.DataType.DOUBLE)), to=like.dtype)


def _integer(value: Any) -> Any:
    return op.Constant(value_int=value) if isinstance(value, int) else op.Squeeze(value)


def _size(x: Any, axis: int) -> Any:
    return op.Gather(op.Shape(x), _integer(axis))


def _count_to(end: Any) -> Any:
    return op.Range(_integer(0), end, _integer(1))


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p:
        raise NotImplementedError("attention with dropout is random, even in evaluation mode")
    rank = len(key.shape)
    if enable_gqa:
        group = op.Div(_size(query, -3), _size(key, -3))
        heads = op.Div(_count_to(_size(query, -3)), group)
        key, value = op.Gather(key, heads, axis=-3), op.Gather(value, heads, axis=-3)
    if scale is None:
        factor = op.Reciprocal(op.Sqrt(op.Cast(_size(query, -1), to=ir.DataType.DOUBLE)))
        factor = op.Cast(factor, to=query.dtype)
    else:
        factor = _number(scale, query)
    keys = op.Transpose(key, perm=[*range(rank - 2), rank - 1, rank - 2])
    scores = op.MatMul(op.Mul(query, factor), keys)
    zero, hidden = _number(0.0, query), _number(-inf, query)
    if is_causal:
        rows = op.Unsqueeze(_count_to(_size(query, -2)), [1])
        seen = op.GreaterOrEqual(rows, _count_to(_size(key, -2)))
        scores = op.Add(scores, op.Where(seen, zero, hidden))
    if attn_mask is None:
        return op.MatMul(op.Softmax(scores, axis=-1), value)
    if attn_mask.dtype == ir.DataType.BOOL:
        attn_mask = op.Where(attn_mask, zero, hidden)
    result = op.MatMul(op.Softmax(op.Add(scores, attn_mask), axis=-1), value)
    # PyTorch gives zeros to a query that sees no key, where the softmax gives NaN.
    visible = op.Cast(op.Greater(attn_mask, hidden), to=ir.DataType.FLOAT)
    return op.Where(op.Cast(op.ReduceMax(visible, [-1]), to=ir.DataType.BOOL), result, zero)


def _per_axis(value: Any, axes: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * axes if len(values) == 1 else values


def _end_padding(reach: list[int], stride: list[int], padding: list[int]) -> list[int]:
    """What makes rounding down give the windows of `ceil_mode`, for an input of any size.

    Rounding up is `stride - 1` more padding, but PyTorch starts no window past the input's end.
    """
    return [min(p + s - 1, r - 1) for r, s, p in zip(reach, stride, padding, strict=True)]


def average_pool(
    axes: int,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    kernel, before = _per_axis(kernel_size, axes), _per_axis(padding, axes)
    steps = _per_axis(stride or kernel, axes)
    after = _end_padding(kernel, steps, before) if ceil_mode else before
    pool = partial(op.AveragePool, kernel_shape=kernel, strides=steps)
    if divisor_override:
        mean = pool(x, pads=before + after, count_include_pad=1)
        return op.Mul(mean, _number(prod(kernel) / divisor_override, x))
    if not count_include_pad or not any(before):
        return pool(x, pads=before + after, count_include_pad=0)
    if after == before:
        return pool(x, pads=before + after, count_include_pad=1)
    # The padding that was asked for counts, and what rounding up adds does not.
    extra = [total - asked for total, asked in zip(after, before, strict=True)]
    return pool(op.Pad(x, [0, 0, *before] * 2), pads=[0] * axes + extra, count_include_pad=0)


def _windows(x: Any, axis: int, count: Any) -> tuple[Any, Any, Any]:
    """Splits an axis into [count, longest window]. A shorter window repeats its last element.

    Also gives which elements are no repeats, and each window's length, as [count, 1].
    """
    size, count, one = _size(x, axis), _integer(count), _integer(1)
    begins = op.Mul(op.Unsqueeze(_count_to(count), [1]), size)
    first = op.Div(begins, count)
    last = op.Div(op.Sub(op.Add(begins, size), one), count)
    lengths = op.Add(op.Sub(last, first), one)
    places = op.Add(first, _count_to(op.ReduceMax(lengths, keepdims=0)))
    return op.Gather(x, op.Min(places, last), axis=axis), op.LessOrEqual(places, last), lengths


def _even_kernel(x: Any, counts: list[Any]) -> list[int] | None:
    """The one window size that an adaptive pool has, if fixed sizes divide evenly."""
    pairs = list(zip(x.shape[2:], counts, strict=True))
    if all(isinstance(size, int) and isinstance(n, int) and size % n == 0 for size, n in pairs):
        return [size // count for size, count in pairs]
    return None


def adaptive_average_pool(x: Any, output_size: Any) -> Any:
    counts, rank = list(output_size), len(x.shape)
    axes = list(range(rank - len(counts), rank))
    if all(isinstance(count, int) and count == 1 for count in counts):
        return op.ReduceMean(x, axes)
    if kernel := _even_kernel(x, counts):
        return op.AveragePool(x, kernel_shape=kernel, strides=kernel)
    zero, dtype = _number(0.0, x), x.dtype
    for axis, count in zip(axes, counts, strict=True):
        windows, real, lengths = _windows(x, axis, count)
        if later := list(range(2, rank - axis + 1)):
            real, lengths = op.Unsqueeze(real, later), op.Unsqueeze(lengths, later)
        shares = op.Div(op.Where(real, windows, zero), op.Cast(lengths, to=dtype))
        x = op.ReduceSum(shares, [axis + 1], keepdims=0)
    return x


def adaptive_max_pool(x: Any, output_size: Any) -> Any:
    """Gives the values alone, which are all that the language's op returns."""
    counts, rank = list(output_size), len(x.shape)
    if kernel := _even_kernel(x, counts):
        return [op.MaxPool(x, kernel_shape=kernel, strides=kernel)[0]]
    for axis, count in enumerate(counts, rank - len(counts)):
        x = op.ReduceMax(_windows(x, axis, count)[0], [axis + 1], keepdims=0)
    return [x]


def _triangle(distance: Any, number: Callable[[float], Any]) -> Any:
    return op.Relu(op.Sub(number(1), distance))


def _cubic(distance: Any, number: Callable[[float], Any]) -> Any:
    """Keys' kernel with a = -1/2. Each piece is in factors, and is 0 at its outer end."""
    near, far = op.Sub(number(1), distance), op.Relu(op.Sub(number(2), distance))
    bend = op.Add(number(1), op.Mul(distance, op.Sub(number(1), op.Mul(distance, number(1.5)))))
    outer = op.Mul(op.Mul(far, far), number(0.5))
    return op.Mul(near, op.Where(op.Less(distance, number(1)), bend, outer))


def antialiased(
    kernel: Callable[..., Any],
    x: Any,
    output_size: Any,
    align_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Any:
    """Each axis in turn is multiplied by a matrix of weights, of old size × new size."""
    number = partial(_number, like=x)
    real = partial(op.Cast, to=x.dtype)
    rows, columns = output_size
    for count, scale in ((columns, scales_w), (rows, scales_h)):
        old, new = _size(x, 3), _integer(count)
        if align_corners:
            spans = op.Sub(real(old), number(1)), op.Sub(real(new), number(1))
            step = op.Where(op.Greater(new, _integer(1)), op.Div(*spans), number(0))
        else:
            step = number(1 / scale) if scale else op.Div(real(old), real(new))
        step = op.Where(op.Equal(old, new), number(1), step)  # PyTorch skips such an axis
        sources = op.Unsqueeze(op.Add(real(_count_to(old)), number(0.5)), [1])
        centres = op.Mul(op.Add(real(_count_to(new)), number(0.5)), step)
        distance = op.Div(op.Abs(op.Sub(sources, centres)), op.Max(step, number(1)))
        weights = kernel(distance, number)
        weights = op.Div(weights, op.ReduceSum(weights, [0]))
        x = op.Transpose(op.MatMul(x, weights), perm=[0, 1, 3, 2])
    return x


def floor_divide(size: Any, divisor: Any) -> Any:
    """ONNX divides towards zero, but its remainder is Python's."""
    return op.Div(op.Sub(size, op.Mod(size, divisor)), divisor)


def square_root(size: Any) -> Any:
    return op.Sqrt(op.Cast(size, to=ir.DataType.FLOAT))


def rounded(size: Any, digits: int | None = None) -> Any:
    if digits is not None:
        raise NotImplementedError("ONNX rounds only to whole numbers")
    return op.Cast(op.Round(size), to=ir.DataType.INT64)


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: attention,
    aten.avg_pool1d.default: partial(average_pool, 1),
    aten.avg_pool2d.default: partial(average_pool, 2),
    aten.avg_pool3d.default: partial(average_pool, 3),
    aten.adaptive_avg_pool1d.default: adaptive_average_pool,
    aten.adaptive_avg_pool2d.default: adaptive_average_pool,
    aten.adaptive_avg_pool3d.default: adaptive_average_pool,
    aten.adaptive_max_pool1d.default: adaptive_max_pool,
    aten.adaptive_max_pool2d.default: adaptive_max_pool,
    aten.adaptive_max_pool3d.default: adaptive_max_pool,
    ANTIALIASED_BILINEAR: partial(antialiased, _triangle),
    ANTIALIASED_BICUBIC: partial(antialiased, _cubic),
    operator.floordiv: floor_divide,
    SYMBOLIC_SQRT: square_root,
    round: rounded,
}
