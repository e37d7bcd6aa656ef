"""Generated code at the edges: very many terms, too many tokens, and PyTorch's own tools."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import nnspec

SMALL_TEXT = {"vocabulary": 9, "context": 6, "length": 4, "embed": 8, "depth": 1, "heads": 2}


def test_a_sum_of_thousands_compiles(load):
    arch = load("inputs: {x: [4000, 2]}\nnodes: {a: {op: Unbind, dim: 1}, b: {op: Add}}")
    x = torch.rand(1, 4000, 2, dtype=torch.float64)
    torch.testing.assert_close(arch.build()(x), x.sum(1))


def test_a_long_product_of_several_ranks_verifies(load):
    nodes = "a: {op: Unbind, dim: 1}, b: {op: Mul, from: [a, x, a]}"
    arch = load(f"inputs: {{x: [40, 2]}}\nnodes: {{{nodes}}}")
    x = 1 + torch.rand(3, 40, 2, dtype=torch.float64) / 10
    torch.testing.assert_close(arch.build()(x), x * x.prod(1, keepdim=True) ** 2)
    assert arch.verify().steps == 81


@pytest.mark.parametrize(("spec", "more"), [("gpt2", {}), ("llama", {"kv_heads": 1, "hidden": 8})])
def test_too_many_tokens_are_refused_by_name(spec, more):
    model = nnspec.load(spec, **SMALL_TEXT, **more).build()
    assert model(torch.zeros(1, 6, dtype=torch.long)).shape == (1, 6, 9)
    with pytest.raises(ValueError, match="ids has length=7; the most is 6"):
        model(torch.zeros(1, 7, dtype=torch.long))
    with pytest.raises(nnspec.SpecError, match="`ids` has length=7, but takes at most 6"):
        nnspec.load(spec, **SMALL_TEXT | {"length": 7}, **more)


@pytest.mark.parametrize(
    "nodes",
    [
        "a: {op: ReLU}, y: {op: Mul, from: [x, a]}",
        "a: {op: Reshape, shape: [2, 2]}, b: {op: Linear, out_features: 4}, y: {op: Add, from: [x, b]}",
        "a: {op: Expand, shape: [3, 4]}",
    ],
)
def test_flops_can_be_counted_under_no_grad_and_weights_still_learn(load, nodes):
    arch = load(
        f"inputs: {{x: [4]}}\nnodes: {{w: {{op: Parameter, shape: [4], init: 1}}, {nodes}}}"
    )
    model = arch.build()
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(torch.rand(1, 4))
    assert counter.get_total_flops() == arch.flops
    model(torch.rand(1, 4)).sum().backward()
    assert model.w.grad.any()
    arch.verify(model)
