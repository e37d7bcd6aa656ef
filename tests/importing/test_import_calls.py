"""Single calls and random changes of layout, imported and run on inputs that the import never saw."""

import random
from math import inf, prod
from operator import iand, ior

import numpy
import pytest
import torch
import torch.nn.functional as F
from support.importing import import_whole
from torch import nn

import nnspec


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.w = nn.Parameter(torch.randn(4, 6))
        self.kernel = nn.Parameter(torch.randn(4, 2, 3, 3))

    def forward(self, x):
        return self.function(x, self)


def assert_imports(module, *shape):
    arch = import_whole(module, torch.randn(1, *shape))
    module, model = module.double().eval(), arch.build(dtype=torch.float64).eval()
    arch.load_weights(model, module.state_dict())
    x = 2 * torch.randn(5, *shape, dtype=torch.float64)
    torch.testing.assert_close(model(x), module(x.clone()), rtol=1e-10, atol=1e-10)
    arch.verify()
    return arch


def assign(x, m):
    y = x.clone()
    y[:, 1:3, :, 2] = x[:, :2, :, 0].exp()
    y[..., -2:] *= 3
    return y


def best_rows(x, m):
    rows = x.flatten(2)
    best = rows.max(-1).values.topk(2, dim=1).indices
    gathered = rows.gather(1, best[..., None].repeat(1, 1, rows.shape[-1])).detach()
    samples = torch.arange(len(x))
    return gathered + rows[samples[:, None], best] + rows[samples, best[:, 0]][:, None]


def route(x, m):
    odds, chosen = x.softmax(-1).topk(2)
    gates = torch.zeros_like(x).scatter(-1, chosen, odds / odds.sum(-1, keepdim=True))
    return gates + F.one_hot(chosen, 6).sum(-2)


def filtered(x, m):
    spectrum = torch.view_as_real(torch.fft.rfft2(x, norm="ortho")) * m.w[:, :2]
    return torch.fft.irfft2(torch.view_as_complex(spectrum), s=x.shape[2:], norm="ortho")


def written(*writes, start=torch.clone):
    """A call that makes each write, a pair of an index and a function of the input, in turn."""

    def call(x, m):
        y = start(x)
        for index, value in writes:
            y[index(x) if callable(index) else index] = value(x) if callable(value) else value
        return y

    return call


def written_through_other_views(x, m):
    y = x.clone()
    part = y[:, :2]
    y.transpose(2, 3)[:, 1:, :3] = x[:, :3, :, :3].mT.exp()
    return part * 2


def rotated(x, m):
    angles = torch.outer(torch.arange(8.0), torch.tensor([1, 0.5, 0.125])).to(x.dtype)
    turns = torch.polar(torch.ones_like(angles), angles + m.w[0, :3])[:5].unsqueeze(0)
    pairs = torch.view_as_complex(x.reshape(*x.shape[:3], 3, 2))
    return torch.view_as_real(pairs * turns - pairs.conj_physical() * 2j / 3).flatten(3)


def rewritten_by_mask(x, m):
    y, large = x.clone(), x > 0.5
    y[large] = 1 - x[large].log() * y[large]
    y[x[..., 0] < 0] *= 2
    return y


def cropped(x, m):
    from torchvision.ops import roi_align

    corners = x[:, 0, :3, :4].sigmoid().cumsum(-1)
    return roi_align(x, list(corners), (2, 3), 1.5, 2).view(len(x), -1)


AT, ROWS, COLUMNS = numpy.s_, torch.tensor([[3], [0]]), torch.tensor([4, -3, 1])

CALLS = {
    "best rows": best_rows,
    "routing": route,
    "spectrum": filtered,
    "cells": lambda x, m: (9 * x).long() % 4 + torch.div(x.argsort(1), 2, rounding_mode="floor"),
    "sorted with the batch moved": lambda x, m: x.transpose(0, 2).sort(0)[0].transpose(0, 2),
    "tiles of a folded batch": lambda x, m: x.flatten(0, 1).repeat(1, 2, 1).view(len(x), -1),
    "clamp": lambda x, m: x.clamp(-1, 0.5) + x.clamp_min(0.1) + F.hardtanh(x) + F.relu6(x),
    "tensor bounds": lambda x, m: x.clamp(-m.w[0].abs(), m.w[1].abs()),
    "extremes": lambda x, m: torch.min(2**x, x.exp() - 1).min(1)[0] + x.min(1)[1],
    "empty cache": lambda x, m: torch.cat([torch.tensor([]), x.sin()], 2),
    "gather": lambda x, m: m.w[:1].expand(len(x), 6).gather(1, x[:, 0].argmax(2)),
    "powers": lambda x, m: x**3 + (x.square() + 1).rsqrt() + x.erf() + 2 / x.exp(),
    "signs": lambda x, m: torch.add(-x, 1 - x.tanh(), alpha=3) - torch.maximum(x, x.flip(1, 3)),
    "addcmul": lambda x, m: torch.addcmul(x, x.sin(), x.cos(), value=2),
    "where": lambda x, m: torch.where(x > 0, x, m.w[0]) + torch.where(x < 1, 2.0, -1.0),
    "masks": lambda x, m: x.masked_fill(~((x > 1) | (x < -1)) & (x != 0), 3) * (x > 0).to(x.dtype),
    "infinity": lambda x, m: x.masked_fill(torch.ones(5, 6).triu(1).bool(), -inf).softmax(-1),
    "statistics": lambda x, m: x.var(1) + x.std(1, unbiased=False) + sum(torch.var_mean(x, 1)),
    "largest": lambda x, m: x.max(2)[0] + x.amax(2) + x.argmax(2) + x.cumsum(2).sum(2),
    "norms": lambda x, m: F.normalize(x, dim=1) + x.norm(1, -1, keepdim=True),
    "gates": lambda x, m: F.glu(x, 1) + F.logsigmoid(F.prelu(x, m.w[:, 0]))[:, ::2],
    "pieces": lambda x, m: torch.stack(x.unbind(2)[::-1], -1).narrow(1, 1, 2),
    "uneven parts": lambda x, m: torch.cat(x.chunk(3, 2)[::-1], 2),
    "repeats": lambda x, m: x.repeat(1, 2, 1, 1) + x.repeat_interleave(2, 1),
    "shuffle": lambda x, m: F.pixel_shuffle(F.channel_shuffle(x, 2), 2),
    "indices": lambda x, m: x[:, [3, 0, 0]] + m.w[:, torch.tensor([5, 1, 1, 2, 0, 3])][0],
    "pads": lambda x, m: sum(
        F.pad(x, (1, 2, 0, 1), k) for k in ("reflect", "circular", "constant")
    ),
    "filled pad": lambda x, m: F.pad(x, (1, 2), value=0.5),
    "resizing": lambda x, m: F.interpolate(x, (7, 9), mode="bicubic", align_corners=True),
    "computed matrix": lambda x, m: F.linear(x, m.w.tanh(), m.w[:, 0]),
    "computed kernel": lambda x, m: F.conv2d(x, m.kernel - m.kernel.mean(), None, 2, 1, 1, 2),
    "computed scale": lambda x, m: F.layer_norm(x, (6,), 1 + m.w[0], m.w[1]),
    "vector product": lambda x, m: x @ m.w[0] + (m.w @ x.mT).sum(2),
    "einsum": lambda x, m: torch.einsum("cbhw,cw->hb", x.transpose(0, 1), m.w).T,
    "stretched": lambda x, m: torch.cat([m.w.expand(len(x), 4, 4, 6), x, x.new_ones(x.shape)], 2),
    "frames": lambda x, m: F.conv2d(x.view(-1, 2, 5, 6), m.kernel).view(len(x), -1),
    "grouped queries": lambda x, m: F.scaled_dot_product_attention(
        x, x[:, :2], x[:, 2:], enable_gqa=True, is_causal=True
    ),
    "windows": lambda x, m: (
        F.unfold(x, (2, 3), (2, 1), (1, 0), 2) + x.unfold(2, 3, 2).sum((1, 2, 3, 4))[:, None, None]
    ),
    "one-hot": lambda x, m: F.one_hot(x.argmax(1), 4).swapaxes(1, 2) * x[:, :1, :1, :4],
    "own sample": lambda x, m: x[torch.arange(len(x))[:, None], torch.tensor([[2, 0]])],
    "assignment": assign,
    "complex rotation": rotated,
    "whole spectrum": lambda x, m: (
        torch.fft.fftn(x, dim=(1, 2)).real + torch.fft.ifft(torch.fft.fft2(x, norm="ortho")).abs()
    ),
    "limited integers": lambda x, m: m.w[x.argsort(3).clamp(1, 3)],
    "rewritten by a mask": rewritten_by_mask,
    "crops": cropped,
    "mean of the batch": lambda x, m: x - x.mean(0),
    "sum of the batch": lambda x, m: x / x.sum(),
    "largest of a folded batch": lambda x, m: x - x.view(-1, 5, 6).max(),
    "rolled batch": lambda x, m: x.roll(1, 0),
    "pairs of samples": lambda x, m: (x.flatten(1) @ x.flatten(1).T).sum(1),
    "counts": lambda x, m: (
        x
        * (x > 0).cumsum(-1, dtype=torch.long)
        * (x < 1).sum(1, True, dtype=x.dtype)
        * torch.div(7, 2, rounding_mode="trunc")
    ),
    "search": lambda x, m: torch.searchsorted(x.sort()[0], x[..., :2].cos(), side="right"),
    "strided": lambda x, m: x.exp().as_strided((len(x), 3, 2, 4), (120, 20, 7, 2)),
    "strided after a transpose": lambda x, m: (
        x.exp().mT[:, 1:].as_strided((len(x), 2, 2, 4), (120, 30, 2, 6), 31)
    ),
    "weight read as a number": lambda x, m: x.exp().pow(m.w[0, 0].item()) * m.w[1, 1].item(),
    "two batches in one": lambda x, m: torch.sub(
        *F.max_pool2d(F.conv2d(torch.cat([x[:, :2], x[:, 2:]]), m.kernel), 2).chunk(2)
    ),
    "pooled frames": lambda x, m: F.interpolate(
        F.max_pool2d(x.view(-1, 2, 5, 6), 2), scale_factor=2
    ).view(len(x), -1),
    "folded volumes": lambda x, m: F.conv3d(
        x.view(-1, 1, 2, 5, 6), m.kernel[:, None], m.w[:, 0]
    ).view(len(x), -1),
    "masks in place": lambda x, m: x * iand(ior(x > 1, x < 0), x > -1),
    "blank": written(
        (AT[:, :1], 2.0), (AT[:, 1:], lambda x: x[:, :3].exp()), start=torch.empty_like
    ),
    "alternate columns": written(
        (AT[..., 0::2], lambda x: x[..., :3].sin()),
        (AT[..., 1::2], lambda x: x[..., 3:].cos()),
        start=torch.empty_like,
    ),
    "alternate rows": written((AT[:, 1:, 0::2], lambda x: x[:, :3, 1:4])),
    "other views": written_through_other_views,
    "masked assignment": written(
        (lambda x: x < 0.1, 0), (lambda x: x[..., 0] > 1, torch.arange(6.0).double())
    ),
    "indexed assignment": written(
        (AT[:, [2, 0]], lambda x: x[:, :2].exp()), (AT[:, ROWS, COLUMNS], 7.0)
    ),
    "added rows": lambda x, m: x.index_add(1, ROWS[:, 0], x[:, :2], alpha=2).index_fill(
        2, ROWS[0], 3
    ),
    "several indices": lambda x, m: x[:, ROWS, COLUMNS] + x[:, :2, None, 0][:, :, [-1, 0, 0]],
    "indices that stand apart": lambda x, m: x[:, ROWS, :, COLUMNS].movedim((2, 0), (0, 3)),
    "own cells": lambda x, m: x[
        torch.arange(len(x)), x[:, :, 0, 0].argmax(1), x[:, 0, :, 0].argmax(1)
    ],
    "masked scatter": lambda x, m: x.masked_scatter(x >= x.amax(1, keepdim=True), x[:, 0].exp()),
    "along": lambda x, m: x.take_along_dim(x[..., :1].argsort(2), 2),
    "diagonals": lambda x, m: (
        x.diagonal(1, 2, 3).diag_embed() + x.diagonal(-1, 3, 2)[..., None] + m.w.diag()[0]
    ),
    "made from numbers": lambda x, m: x * torch.eye(5, 6) + torch.linspace(-1, 3, 6, dtype=x.dtype),
    "split at": lambda x, m: torch.cat(
        [*x.tensor_split((1, 1, -2), 3)[::-1], *x.tensor_split(4, 3)[1:]], 3
    ),
    "broadcast": lambda x, m: torch.hstack(torch.broadcast_tensors(x[:, :1], m.w[:, None])),
    "vectors": lambda x, m: (
        x * torch.dot(m.w.mv(m.w[0]), m.w[:, 1]) + torch.linalg.vecdot(x, m.w[0])[..., None]
    ),
    "contraction": lambda x, m: torch.tensordot(x, m.w, ([3, 1], [1, 0])),
    "distances": lambda x, m: (
        torch.cdist(x, m.w)
        + (F.cosine_similarity(x, m.w[0], -1) + F.pairwise_distance(x, m.w[1]))[..., None]
    ),
    "errors": lambda x, m: F.mse_loss(x, x.sin(), reduction="none") + F.l1_loss(m.w, m.w.cos()),
    "blends": lambda x, m: x.lerp(x.sin(), 0.3).lerp(x.cos(), m.w[0]).addcdiv(x, x.exp(), value=2),
    "logarithms": lambda x, m: (
        x.abs().log2() + x.exp2().log10() + x.sinh() * x.cosh() + x.logaddexp(m.w[0])
    ),
    "towards zero": lambda x, m: (
        x.trunc() + x.frac() ** 2 + x.fmod(0.7) + (9 * x).long().div(2, rounding_mode="trunc")
    ),
    "not finite": lambda x, m: (
        x * x.log().isnan()
        + (1 / x.relu()).isinf() * 2.0
        + x.log().isfinite() * 4.0
        + x.relu().log().isneginf() * 8.0
    ),
    "buckets": lambda x, m: (
        torch.bucketize(x, torch.tensor([-1.0, 0, 2])) + torch.isin(x.argsort(3), ROWS)
    ),
    "differences": lambda x, m: x.diff(2, 2, prepend=x[:, :, :1]),
    "running extremes": lambda x, m: sum(x.cummax(2)) + sum(x.round().cummin(1)),
    "padded integers": lambda x, m: F.pad(x.argsort(1), (1, -2, 0, 0, 0, 2, 0, 0), value=7),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_imports_with_equal_results(name):
    torch.manual_seed(0)
    assert_imports(Function(CALLS[name]), 4, 5, 6)


def test_a_large_table_is_written_by_its_pattern():
    cells = torch.cartesian_prod(torch.arange(18), torch.arange(18))
    offsets = (cells[:, None] - cells + 17) @ torch.tensor([35, 1])
    areas = (cells > 8).sum(1)
    apart = (areas[:, None] != areas) * -4.0

    def call(x, m):
        return x @ (m.kernel.flatten().repeat(18)[offsets] + apart)

    module = Function(call)
    del module.w
    assert len(assert_imports(module, 324).text) < offsets.numel() / 10


LAYERS = [
    nn.Conv1d(4, 6, 3, padding="same", dilation=2, bias=False),
    nn.Conv1d(4, 6, 3, padding=1, padding_mode="reflect"),
    nn.ConvTranspose1d(4, 6, 3, stride=2, output_padding=1, groups=2),
    nn.BatchNorm1d(4, eps=0.1, affine=False),
    nn.InstanceNorm1d(4, affine=True),
    nn.GroupNorm(2, 4),
    nn.LayerNorm((4, 8), bias=False),
    nn.RMSNorm(8, eps=0.1),
    nn.MaxPool1d(3, ceil_mode=True),
    nn.AvgPool1d(3, 2, 1, count_include_pad=False),
    nn.Upsample(scale_factor=1.5, mode="linear"),
    nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 6, 3)),
    nn.utils.parametrizations.spectral_norm(nn.Conv1d(4, 6, 3)),
    nn.ELU(0.5),
    nn.GELU("tanh"),
    nn.LogSoftmax(1),
    nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
]


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: type(layer).__name__)
def test_a_layer_imports_with_equal_results(layer):
    assert_imports(nn.Sequential(layer), 4, 8)


def random_journey(rng):
    """Steps that move the batch and fold axes into it, with work in between, and their undoing."""
    sizes, steps = [0, 2, 3, 4, 1], []  # 0 stands for the batch
    for _ in range(3):
        order = rng.sample(range(len(sizes)), len(sizes))
        sizes = [sizes[axis] for axis in order]
        cut = rng.randrange(len(sizes) - 1)
        merged = [*sizes[:cut], prod(sizes[cut : cut + 2]), *sizes[cut + 2 :]]
        axis = rng.choice([a for a, size in enumerate(merged) if size])
        steps.append((order, cut, list(sizes), axis - len(merged) * rng.randrange(2)))

    def journey(x, m):
        for order, cut, own, axis in steps:
            x = x.permute(order).flatten(cut, cut + 1)
            x = x.cumsum(axis) + x.roll(1, axis).softmax(axis) - x.mean(axis).unsqueeze(axis)
            x = x.reshape([size or -1 for size in own])
        return x.movedim(sizes.index(0), 0)

    return journey


@pytest.mark.parametrize("seed", range(20))
def test_the_batch_is_followed_through_random_layouts(seed):
    assert_imports(Function(random_journey(random.Random(seed))), 2, 3, 4, 1)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("softmax", lambda x, m: x.flatten(0, 1).softmax(0).view_as(x)),
        ("add", lambda x, m: (x.transpose(0, 1).flatten(0, 1) + x.flatten(0, 1)).view_as(x)),
    ],
)
def test_a_call_that_mixes_samples_is_refused_by_name(name, function):
    with pytest.raises(nnspec.NnspecError, match=rf"`{name}` in Function at .*py:\d+: it mixes"):
        import_whole(Function(function), torch.randn(1, 4, 5, 6))
