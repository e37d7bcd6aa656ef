"""ATen calls that are not one op of ours: changes of layout, and calls that take several steps.

Each function gets the call and, by name, those of its ATen arguments that it asks for. Tensors
arrive as `Held`, and axes are the real ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, log, prod
from string import ascii_letters
from typing import Any, NamedTuple, TypeVar

from nnspec.compiler.tensors import Dtype, Shape
from nnspec.foreign.importing.batch import BATCH, Fold, Held, InexpressibleError, MixesSamplesError
from nnspec.foreign.importing.builder import Builder


class Call(NamedTuple):
    name: str
    add: Builder
    shape: Shape  # of its result, if it has only one
    dtype: Dtype
    batch_axis: int | None  # where its result has the batch, if no input of the model reaches it


Composite = Callable[..., Held | list[Held]]
Function = TypeVar("Function", bound=Composite)
LAYOUTS: dict[str, Composite] = {}  # tried first, since the batch decides which op they are
COMPOSITES: dict[str, Composite] = {}  # tried if no op claims the call


def _for(table: dict[str, Composite], names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        table.update(dict.fromkeys(names.split(), function))
        return function

    return register


@_for(LAYOUTS, "alias clone contiguous detach lift_fresh resolve_conj resolve_neg")
@_for(LAYOUTS, "to _to_copy type_as")
def _cast(call: Call, self: Held) -> Held:
    if self.dtype == call.dtype:
        return self
    if call.dtype == "bool":
        return call.add("Ne", self, other=0)
    if self.dtype == "float":
        raise InexpressibleError("rounds floats to integers, which no op does")
    return call.add("Mul", self, other=1.0 if call.dtype == "float" else 1)


@_for(LAYOUTS, "view _unsafe_view reshape view_as reshape_as flatten unflatten squeeze unsqueeze")
def _reshape(call: Call, self: Held) -> Held:
    return call.add.reshape(self, call.shape)


@_for(LAYOUTS, "permute")
def _permute(call: Call, self: Held, dims: Shape) -> Held:
    return call.add.permute(self, dims)


@_for(LAYOUTS, "transpose swapdims t mT")
def _transpose(call: Call, self: Held, dim0: int = -2, dim1: int = -1) -> Held:
    swaps = {dim0 % self.rank: dim1, dim1 % self.rank: dim0}
    return call.add.permute(self, [swaps.get(axis, axis) for axis in range(self.rank)])


@_for(LAYOUTS, "swapaxes")
def _swap_axes(call: Call, self: Held, axis0: int, axis1: int) -> Held:
    return _transpose(call, self, axis0, axis1)


@_for(LAYOUTS, "numpy_T")
def _reverse(call: Call, self: Held) -> Held:
    return call.add.permute(self, range(self.rank)[::-1])


@_for(LAYOUTS, "movedim moveaxis")
def _move(call: Call, self: Held, source: int, destination: int) -> Held:
    if not isinstance(source, int):
        raise InexpressibleError("moves several axes; write it with `permute`")
    return call.add.move(self, source, destination)


@_for(LAYOUTS, "expand expand_as broadcast_to")
def _expand(call: Call, self: Held) -> Held:
    return call.add.expand(self, call.shape, call.batch_axis)


@_for(LAYOUTS, "copy")
def _copy(call: Call, src: Held) -> Held:
    return _expand(call, _cast(call, src))


@_for(LAYOUTS, "repeat tile")
def _repeat(call: Call, self: Held) -> Held:
    old = (1,) * (len(call.shape) - self.rank) + self.shape
    if all(size in (1, new) for size, new in zip(old, call.shape, strict=True)):
        return _expand(call, self)
    pairs = [(new // size, size) for size, new in zip(old, call.shape, strict=True)]
    spread = call.add.reshape(self, [n for _, size in pairs for n in (1, size)])
    batch_axis = None if self.fold or call.batch_axis is None else 2 * call.batch_axis
    copies = call.add.expand(spread, tuple(n for pair in pairs for n in pair), batch_axis)
    return call.add.reshape(copies, call.shape)


@_for(LAYOUTS, "repeat_interleave")
def _interleave(call: Call, self: Held, repeats: int, dim: int | None) -> Held:
    if not isinstance(repeats, int) or dim is None:
        raise InexpressibleError("has an op only with an axis and one number of repeats")
    after = dim % self.rank + 1
    shape = (*self.shape[:after], repeats, *self.shape[after:])
    return call.add.reshape(call.add.expand(call.add.unsqueeze(self, after), shape), call.shape)


@_for(LAYOUTS, "chunk split split_with_sizes")
def _split(
    call: Call, self: Held, dim: int, chunks: int = 0, split_size: Any = 0, split_sizes: Shape = ()
) -> list[Held]:
    size, sizes = self.shape[dim], split_sizes or split_size or -(-self.shape[dim] // chunks)
    if isinstance(sizes, int):
        sizes = tuple(min(sizes, size - start) for start in range(0, size, sizes))
    if len(set(sizes)) == 1:
        return call.add.apply("Chunk", [self], {"chunks": len(sizes), "dim": dim})
    return call.add.apply("Split", [self], {"sizes": sizes, "dim": dim})


@_for(LAYOUTS, "stack")
def _stack(call: Call, tensors: Sequence[Held], dim: int) -> Held:
    axis, x = dim % (tensors[0].rank + 1), tensors[0]
    fold = x.fold and x.fold.at(x.fold.axis + (axis <= x.fold.axis))
    place = axis + 1 - bool(fold and fold.rest == 1 and axis > fold.axis)
    return call.add.emit("Stack", call.add.line_up(tensors)[0], fold, dim=place)[0]


@_for(LAYOUTS, "matmul bmm mm")
def _matmul(call: Call, self: Held, other: Held | None = None, mat2: Held | None = None) -> Held:
    left, right = self, other or mat2
    assert right is not None
    if (
        right.fold is None
        and right.rank == 2
        and not (left.fold and left.fold.axis + 1 == left.rank)
    ):
        return call.add.emit("MatMul", [left, right], left.fold)[0]
    if all(x.rank > 1 and not (x.fold and x.fold.axis >= x.rank - 2) for x in (left, right)):
        return call.add("MatMul", left, right)
    rows, columns = "m" * (left.rank > 1), "n" * (right.rank > 1)
    return _einsum(call, f"...{rows}k,...k{columns}->...{rows}{columns}", [left, right])


@_for(LAYOUTS, "einsum")
def _einsum(call: Call, equation: str, tensors: Sequence[Held]) -> Held:
    left, arrow, output = equation.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    spare, terms = "".join(c for c in ascii_letters if c not in equation), left.split(",")
    hidden = [x.rank - len(t.replace("...", "")) for t, x in zip(terms, tensors, strict=True)]
    *terms, output = (
        term.replace("...", spare[:extra][::-1])
        for term, extra in zip([*terms, output], [*hidden, max(hidden)], strict=True)
    )
    return call.add.einsum(terms, output, tensors)


@_for(LAYOUTS, "zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full")
@_for(LAYOUTS, "zero fill scalar_tensor")
def _full(call: Call, fill_value: Any = None, value: Any = None, s: Any = None) -> Held:
    filling = next((v for v in (fill_value, value, s) if v is not None), int("ones" in call.name))
    x = call.add.tensor(filling, call.dtype)
    return call.add.expand(x, call.shape, call.batch_axis)


@_for(LAYOUTS, "arange")
def _arange(call: Call, end: float, start: float = 0, step: float = 1) -> Held:
    if call.batch_axis is not None:
        raise InexpressibleError("numbers the samples of a batch, which no spec can do")
    return call.add("Arange", end=end, start=start, step=step, dtype=call.dtype)


@_for(COMPOSITES, "meshgrid")
def _meshgrid(call: Call, tensors: Sequence[Held], indexing: str = "ij") -> list[Held]:
    axes = list(range(len(tensors)))
    axes[:2] = axes[:2][:: -1 if indexing == "xy" else 1]
    shape = tuple(prod(tensors[axis].shape) for axis in axes)
    return [
        call.add.expand(call.add.reshape(x, (-1, *[1] * (len(axes) - axis - 1))), shape)
        for x, axis in zip(tensors, axes, strict=True)
    ]


@_for(COMPOSITES, "outer")
def _outer(call: Call, self: Held, vec2: Held) -> Held:
    return call.add("Mul", call.add.unsqueeze(self, 1), vec2)


@_for(COMPOSITES, "narrow")
def _narrow(call: Call, self: Held, dim: int, start: int, length: int) -> Held:
    return call.add("Slice", self, dim=dim, start=start, stop=start + length or None)


@_for(COMPOSITES, "channel_shuffle")
def _shuffle(call: Call, self: Held, groups: int) -> Held:
    grouped = call.add.reshape(self, (self.shape[0], groups, -1, *self.shape[2:]))
    return call.add.reshape(call.add.move(grouped, 1, 2), self.shape)


def _with(call: Call, name: str, x: Held, other: Held | float) -> Held:
    return call.add(name, x, other) if isinstance(other, Held) else call.add(name, x, other=other)


def _scaled(call: Call, x: Held | float, by: float) -> Any:
    return x if by == 1 else call.add("Mul", x, other=by) if isinstance(x, Held) else x * by


@_for(COMPOSITES, "add sub")
def _add(call: Call, self: Held, other: Held | float, alpha: float) -> Held:
    return _with(call, call.name.capitalize(), self, _scaled(call, other, alpha))


@_for(COMPOSITES, "neg")
def _negative(call: Call, self: Held) -> Held:
    return call.add("Mul", self, other=-1)


@_for(COMPOSITES, "rsub")
def _subtract_from(call: Call, self: Held, other: Held | float, alpha: float) -> Held:
    return _with(call, "Add", _scaled(call, self, -alpha), other)


@_for(COMPOSITES, "addcmul")
def _add_product(call: Call, self: Held, tensor1: Held, tensor2: Held, value: float) -> Held:
    return call.add("Add", self, _scaled(call, call.add("Mul", tensor1, tensor2), value))


@_for(COMPOSITES, "addmm baddbmm")
def _add_matmul(call: Call, self: Held, alpha: float, beta: float, **factors: Held) -> Held:
    product = _scaled(call, _matmul(call, *factors.values()), alpha)
    return call.add("Add", product, _scaled(call, self, beta))


@_for(COMPOSITES, "square reciprocal")
def _power(call: Call, self: Held) -> Held:
    return call.add("Pow", self, exponent=2 if call.name == "square" else -1)


@_for(COMPOSITES, "log_sigmoid")
def _log_sigmoid(call: Call, self: Held) -> Held:
    return _negative(call, call.add("Softplus", _negative(call, self), threshold=40.0))


@_for(COMPOSITES, "glu")
def _glu(call: Call, self: Held, dim: int) -> Held:
    values, gate = _split(call, self, dim, 2)
    return call.add("Mul", values, call.add("Sigmoid", gate))


@_for(COMPOSITES, "prelu")
def _prelu(call: Call, self: Held, weight: Held) -> Held:
    slopes = call.add.reshape(weight, (-1, *[1] * (self.rank - 2)))
    below = call.add("Mul", call.add("Clamp", self, max=0), slopes)
    return call.add("Add", call.add("ReLU", self), below)


@_for(COMPOSITES, "logical_not bitwise_not")
@_for(COMPOSITES, "logical_and bitwise_and __and__ logical_or bitwise_or __or__")
def _logic(call: Call, self: Held, other: Held | None = None) -> Held:
    if any(x.dtype != "bool" for x in (self, other or self)):
        raise InexpressibleError("has an op only for bool tensors")
    if other is None:
        return call.add("Eq", self, other=0)
    return call.add("Mul" if "and" in call.name else "Add", self, other)


@_for(COMPOSITES, "where")
def _where(call: Call, condition: Held, self: Held | float, other: Held | float) -> Held:
    return call.add("Choose", condition, *(call.add.tensor(x, call.dtype) for x in (self, other)))


@_for(COMPOSITES, "masked_fill")
def _masked_fill(call: Call, self: Held, mask: Held, value: Held | float) -> Held:
    return _where(call, mask, value, self)


@_for(COMPOSITES, "tril triu")
def _triangle(call: Call, self: Held, diagonal: int) -> Held:
    rows = call.add("Arange", start=diagonal, end=self.shape[-2] + diagonal)
    columns = call.add("Arange", end=self.shape[-1])
    kept = call.add("Le" if call.name == "tril" else "Ge", columns, call.add.unsqueeze(rows, 1))
    return _where(call, kept, self, 0)


@_for(COMPOSITES, "clamp clip clamp_min clamp_max")
def _limited(call: Call, self: Held, min: Held | None = None, max: Held | None = None) -> Held:
    for name, bound in (("Maximum", min), ("Minimum", max)):
        self = self if bound is None else call.add(name, self, call.add.tensor(bound))
    return self


@_for(COMPOSITES, "max min")
def _extreme(
    call: Call, self: Held, other: Held | None = None, dim: int | None = None, keepdim: bool = False
) -> Held | list[Held]:
    if other:
        return call.add("Maximum" if call.name == "max" else "Minimum", self, other)
    if dim is None:
        raise MixesSamplesError
    sign = 1 if call.name == "max" else -1
    x = _scaled(call, self, sign)
    value, place = (call.add(name, x, dim=dim, keepdim=keepdim) for name in ("Amax", "Argmax"))
    return [_scaled(call, value, sign), place]


@_for(COMPOSITES, "pow")
def _exponential(call: Call, self: Held | float, exponent: Held) -> Held:
    if isinstance(self, Held) or self <= 0:
        raise InexpressibleError("has ops only for a fixed exponent or a fixed, positive base")
    return call.add("Exp", call.add("Mul", exponent, other=log(self)))


@_for(COMPOSITES, "_weight_norm")
def _weight_norm(call: Call, v: Held, g: Held, dim: int) -> Held:
    others = tuple(axis for axis in range(v.rank) if axis != dim)
    return call.add("Mul", v, call.add("Div", g, _norm(call, v, others, keepdim=True)))


@_for(COMPOSITES, "var std var_mean std_mean")
def _variance(
    call: Call,
    self: Held,
    dim: Shape,
    keepdim: bool,
    correction: float | None = None,
    unbiased: bool = True,
) -> Held | list[Held]:
    centred = call.add("Sub", self, call.add("Mean", self, dim=dim, keepdim=True))
    spread = call.add("Mean", call.add("Pow", centred, exponent=2), dim=dim, keepdim=keepdim)
    if lost := unbiased if correction is None else correction:
        count = prod(self.shape[axis] for axis in dim)
        spread = call.add("Mul", spread, other=count / (count - lost))
    spread = call.add("Sqrt", spread) if "std" in call.name else spread
    if "mean" in call.name:
        return [spread, call.add("Mean", self, dim=dim, keepdim=keepdim)]
    return spread


@_for(COMPOSITES, "norm linalg_vector_norm linalg_norm")
def _norm(call: Call, self: Held, dim: Shape, keepdim: bool, p: Any = None, ord: Any = 2) -> Held:
    order = p or ord or 2
    if order == 2:
        squares = call.add("Pow", self, exponent=2)
        return call.add("Sqrt", call.add("Sum", squares, dim=dim, keepdim=keepdim))
    if order not in (1, inf):
        raise InexpressibleError("has ops only for the orders 1, 2 and infinity")
    total = "Sum" if order == 1 else "Amax"
    return call.add(total, call.add("Abs", self), dim=dim, keepdim=keepdim)


@_for(COMPOSITES, "scaled_dot_product_attention")
def _attend(
    call: Call,
    query: Held,
    key: Held,
    value: Held,
    attn_mask: Held | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> Held:
    """Attention in which several heads share each key and value."""
    if dropout_p or query.rank < 3:
        raise InexpressibleError("has no op for these arguments")

    def spread(x: Held) -> Held:
        shape = (*query.shape[:-2], *x.shape[-2:])
        return _interleave(call._replace(shape=shape), x, shape[-3] // x.shape[-3], -3)

    operands = [query, spread(key), spread(value), *filter(None, [attn_mask])]
    return call.add("ScaledDotProductAttention", *operands, is_causal=is_causal, scale=scale)


@_for(COMPOSITES, "embedding")
def _lookup(call: Call, weight: Held, indices: Held) -> Held:
    if weight.fold:
        raise InexpressibleError("picks from a tensor that differs between samples")
    return call.add.emit("Lookup", [weight, indices], indices.fold)[0]


@_for(COMPOSITES, "index_select")
def _index_select(call: Call, self: Held, dim: int, index: Held) -> Held:
    axis = dim % self.rank
    if self.fold and not index.fold:
        flat = call.add.reshape(index, (-1,))
        picked = call.add.emit("IndexSelect", [self, flat], self.fold, dim=self.axis(axis))[0]
        return call.add.reshape(picked, call.shape)
    rows = _lookup(call, call.add.move(self, axis, 0), index)
    before = range(index.rank, index.rank + axis)
    return call.add.permute(rows, [*before, *range(index.rank), *range(before.stop, rows.rank)])


@_for(COMPOSITES, "unfold")
def _windows(call: Call, self: Held, dimension: int, size: int, step: int, gap: int = 1) -> Held:
    axis, reach = dimension % self.rank, gap * (size - 1) + 1
    starts = call.add("Arange", end=self.shape[axis] - reach + 1, step=step)
    offsets = call.add("Arange", end=reach, step=gap)
    index = call.add("Add", call.add.unsqueeze(starts, 1), offsets)
    shape = (*self.shape[:axis], *index.shape, *self.shape[axis + 1 :])
    return call.add.move(_index_select(call._replace(shape=shape), self, axis, index), axis + 1, -1)


@_for(COMPOSITES, "im2col")
def _patches(
    call: Call, self: Held, kernel_size: Shape, dilation: Shape, padding: Shape, stride: Shape
) -> Held:
    x = call.add("ZeroPad2d", self, padding=(padding[1], padding[1], padding[0], padding[0]))
    for axis in range(2):
        x = _windows(call, x, axis + 2, kernel_size[axis], stride[axis], dilation[axis])
    return call.add.reshape(call.add.permute(x, (0, 1, 4, 5, 2, 3)), call.shape)


@_for(COMPOSITES, "one_hot")
def _one_hot(call: Call, self: Held, num_classes: int) -> Held:
    if num_classes < 0:
        raise InexpressibleError("takes its number of classes from the values")
    marks = call.add("Eq", call.add.unsqueeze(self, -1), call.add("Arange", end=num_classes))
    return _cast(call, marks)


@_for(COMPOSITES, "index")
def _index(call: Call, self: Held, indices: Sequence[Held | None]) -> Held:
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    if len(given) > 1 or given[0][1].dtype != "int":
        raise InexpressibleError("has an op only for one tensor of integer indices")
    return _index_select(call, self, *given[0])


@_for(COMPOSITES, "gather")
def _gather(call: Call, self: Held, dim: int, index: Held) -> Held:
    if self.ref.step in call.add.batched or prod(self.ref.shape) != self.shape[dim]:
        raise InexpressibleError("has an op only for a table that is the same for every sample")
    return _lookup(call, call.add.reshape(Held(self.ref, None), (-1,)), index)


# Layers whose weights are computed, tied to another kind of layer, or applied to a folded batch.


@_for(COMPOSITES, "linear")
def _linear(call: Call, input: Held, weight: Held, bias: Held | None) -> Held:
    return _affine(call, _matmul(call, input, _transpose(call, weight)), None, bias)


@_for(COMPOSITES, "conv1d conv2d conv3d")
def _convolve(
    call: Call,
    input: Held,
    weight: Held,
    bias: Held | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
) -> Held:
    if weight.fold:
        raise InexpressibleError("has a kernel that differs between samples")
    kernel = [weight, *filter(None, [bias])]
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    if not input.fold or input.fold == Fold():
        return call.add("Convolve", input, *kernel, groups=groups, **window)
    # What shares the batch's axis becomes one more spatial axis, with a kernel of size 1.
    kernel[0], axes = call.add.unsqueeze(weight, 2), weight.rank - 2
    for name, sizes in window.items():
        window[name] = (int(name != "padding"), *sizes * (axes // len(sizes)))
    return unfolded(
        call, input, lambda x: call.add("Convolve", x, *kernel, groups=groups, **window)
    )


def unfolded(call: Call, x: Held, layer: Callable[[Held], Held]) -> Held:
    assert x.fold
    if x.fold.axis or x.fold.outer > 1:
        raise InexpressibleError("has something other than the batch in its first axis")
    result = layer(call.add.move(call.add.reshape(x, (BATCH, -1, *x.shape[1:])), 1, 2))
    return call.add.reshape(call.add.move(result, 2, 1), call.shape)


def _affine(call: Call, x: Held, weight: Held | None, bias: Held | None, trail: int = 0) -> Held:
    for name, operand in (("Mul", weight), ("Add", bias)):
        if operand:
            x = call.add(name, x, call.add.reshape(operand, (*operand.shape, *[1] * trail)))
    return x


@_for(COMPOSITES, "layer_norm rms_norm")
def _feature_norm(
    call: Call,
    input: Held,
    normalized_shape: Shape,
    eps: float,
    weight: Held | None,
    bias: Held | None = None,
) -> Held:
    name = "LayerNorm" if call.name == "layer_norm" else "RMSNorm"
    x = call.add(name, input, normalized_shape=normalized_shape, eps=eps, elementwise_affine=False)
    return _affine(call, x, weight, bias)


@_for(COMPOSITES, "group_norm")
def _group_norm(
    call: Call, input: Held, num_groups: int, eps: float, weight: Held | None, bias: Held | None
) -> Held:
    grouped = call.add.reshape(input, (input.shape[0], num_groups, -1))
    x = call.add("LayerNorm", grouped, eps=eps, elementwise_affine=False)
    return _affine(call, call.add.reshape(x, input.shape), weight, bias, input.rank - 2)


@_for(COMPOSITES, "batch_norm instance_norm")
def _channel_norm(
    call: Call,
    input: Held,
    weight: Held | None,
    bias: Held | None,
    running_mean: Held | None,
    running_var: Held | None,
    eps: float,
    training: bool = False,
    use_input_stats: bool = False,
) -> Held:
    if use_input_stats or (training and input.shape[0] == 1):
        return _group_norm(call, input, input.shape[1], eps, weight, bias)
    if training or not (running_mean and running_var):
        raise InexpressibleError("uses the statistics of the batch, even in evaluation mode")
    scale = call.add("Rsqrt", call.add("Add", running_var, other=eps))
    centred = _affine(call, input, None, _negative(call, running_mean), input.rank - 2)
    x = _affine(call, centred, scale, None, input.rank - 2)
    return _affine(call, x, weight, bias, input.rank - 2)
