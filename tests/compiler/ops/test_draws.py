"""Random draws and Detach, which no stage may fold, merge or overlook."""

import onnxruntime
import pytest
import torch
from support.tensors import assert_same, seeded
from torch import nn

import nnspec

NOISE = """
    inputs: {x: [64]}
    nodes:
      one:    {op: RandnLike, from: x}
      other:  {op: RandnLike, from: x}
      gap:    {op: Sub, from: [one, other]}
      even:   {op: Constant, value: 0.5, shape: [64]}
      coins:  {op: Bernoulli}
      shares: {op: RandLike, from: x}
    outputs: [gap, coins, shares]
"""
SAMPLER = """
    inputs: {x: [6]}
    nodes:
      mean:   {op: Linear, out_features: 4}
      still:  {op: Detach}
      noise:  {op: RandnLike, from: mean}
      sample: {op: Add, from: [still, noise]}
"""


class Sampler(nn.Module):
    def __init__(self, stop=torch.detach, draw=torch.randn_like):
        super().__init__()
        self.mean, self.stop, self.draw = nn.Linear(6, 4), stop, draw

    def forward(self, x):
        mean = self.mean(x)
        return self.stop(mean) + self.draw(mean)


def assert_fresh(run):
    (gap, coins, shares), (_, later_coins, _) = run(), run()
    assert (gap != 0).all()
    assert (shares[0] != shares[1]).any()
    assert (coins != later_coins).any()


def test_an_optimised_copy_draws_as_the_model_does(load):
    arch, x = load(NOISE), torch.zeros(2, 64)
    model = arch.build().eval()
    fast = arch.optimize(model)
    assert_fresh(lambda: fast(x).values())
    assert_same(seeded(fast, x), seeded(model, x))


def test_an_onnx_file_draws_afresh(load, tmp_path):
    arch = load(NOISE)
    session = onnxruntime.InferenceSession(arch.export(arch.build(), tmp_path / "noise.onnx"))
    assert_fresh(lambda: session.run(None, {"x": torch.zeros(2, 64).numpy()}))


def test_a_draw_that_all_samples_share_gets_a_warning(load):
    assert [warning.code for warning in load(NOISE).checked.warnings] == ["shared-draw"]


def test_verify_tells_one_draw_from_two(load):
    once = load(NOISE.replace("other:  {op: RandnLike, from: x}", "other: {op: Identity}")).build()
    with pytest.raises(nnspec.VerificationError, match="`other`"):
        load(NOISE).verify(once)

    class Reused(nn.Module):
        def forward(self, x):
            noise = torch.randn_like(x)
            return noise - noise

    nodes = "a: {op: RandnLike}, b: {op: RandnLike, from: x}, c: {op: Sub, from: [a, b]}"
    with pytest.raises(nnspec.VerificationError, match="`b`"):
        load(f"inputs: {{x: [4]}}\nnodes: {{{nodes}}}").verify(Reused(), method="trace")


def test_detach_stops_the_gradient(load):
    assert not load(SAMPLER).build()(torch.rand(2, 6)).requires_grad


@pytest.mark.parametrize("method", ["trace", "run"])
def test_verify_notices_a_missing_detach_or_another_draw(load, method):
    arch = load(SAMPLER)
    arch.verify(Sampler(), method=method)
    with pytest.raises(nnspec.VerificationError, match="`still`"):
        arch.verify(Sampler(stop=lambda x: x), method=method)
    with pytest.raises(nnspec.VerificationError, match="`noise`"):
        arch.verify(Sampler(draw=torch.rand_like), method=method)
