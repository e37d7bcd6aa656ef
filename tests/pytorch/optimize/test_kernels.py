"""The CPU's faster kernels: Winograd's tiles in float32, and packed weights in bfloat16."""

import pytest
import torch
from support.tensors import randomised

from nnspec.pytorch.optimize.passes import tiles
from nnspec.pytorch.optimize.program import name_of

CONV = """
inputs: {x: [5, %d, %d]}
nodes:
  conv: {op: Conv2d, out_channels: 6, kernel_size: 3, padding: 1}
  act:  {op: SiLU}
"""


def calls(fast):
    return [name_of(node) for node in fast.graph.nodes]


@pytest.fixture
def tiled(load, monkeypatch):
    """A small model, and its copy that works in tiles."""
    monkeypatch.setattr(tiles, "FEWEST_CHANNELS", 0)
    monkeypatch.setattr(tiles, "FEWEST_PRODUCTS", 0)

    def make(*size):
        torch.manual_seed(0)
        arch = load(CONV % size)
        model = randomised(arch.build()).requires_grad_(False)
        fast = arch.optimize(model)
        assert "tiled_conv" in calls(fast)
        return model, fast

    return make


@pytest.mark.parametrize("band", [1, 2500, tiles.BAND])
@pytest.mark.parametrize("size", [(20, 20), (21, 18), (9, 11), (1, 50), (99, 1)])
def test_tiles_give_the_convolution_at_any_edge_and_in_any_bands(tiled, monkeypatch, size, band):
    monkeypatch.setattr(tiles, "BAND", band)
    model, fast = tiled(*size)
    monkeypatch.setattr(tiles, "PLAIN", None)  # so that the plain kernel cannot stand in
    x = torch.randn(3, 5, *size)
    wanted = model.double()(x.double()).float()
    torch.testing.assert_close(fast(x), wanted, rtol=0, atol=1e-5 * float(wanted.abs().max()))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_tiles_do_not_spread_a_value_that_is_not_finite(tiled, value):
    model, fast = tiled(20, 20)
    x = torch.randn(2, 5, 20, 20)
    x[0, 0, 5, 5] = value
    assert torch.equal(fast(x).isfinite(), model(x).isfinite())


@pytest.mark.parametrize("shape", [(0, 5, 20, 20), (2, 5, 7, 30)])
def test_a_tiled_copy_takes_other_sizes(tiled, shape):
    model, fast = tiled(20, 20)
    x = torch.randn(shape)
    torch.testing.assert_close(fast(x), model(x))


@pytest.mark.skipif(not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="needs the processor")
@pytest.mark.parametrize(("window", "pools"), [(2, 0), (3, 1)])
def test_bfloat16_is_packed_and_fused_but_a_ninth_is_not_rounded(load, window, pools):
    arch = load(CONV % (8, 8) + f"  pool: {{op: AvgPool2d, kernel_size: {window}}}\n")
    model, x = randomised(arch.build()).bfloat16(), torch.randn(2, 5, 9, 12).bfloat16()
    fast = arch.optimize(model)
    found = [calls(fast).count(name) for name in ("packed_conv", "avg_pool2d", "silu")]
    assert found == [2 - pools, pools, 0]
    wanted = model.float()(x.float()).detach()
    limit = 2 * torch.finfo(torch.bfloat16).eps * float(wanted.abs().max())
    torch.testing.assert_close(fast(x).float(), wanted, rtol=0, atol=limit)
