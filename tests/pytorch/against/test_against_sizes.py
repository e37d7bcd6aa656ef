"""Large images are compared at a small size, and no fault that needs the full size slips by."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import nnspec
from nnspec.core.diagnostics import VerificationError

SPEC = """
nnspec: 1
name: net
inputs: {image: [3, 128, 96]}
nodes:
  stem: {op: Conv2d, out_channels: 4, kernel_size: 3, stride: 16, padding: 1}
  peak: {op: MaxPool2d, kernel_size: 5, stride: 1, padding: 2}
  act:  {op: SiLU}
  head: {op: Conv2d, out_channels: 2, kernel_size: 1}
  out:  {op: Tanh}
"""


def pool(x, size=5):
    return F.max_pool2d(x, size, 1, size // 2)


def middle(x):
    return F.silu(pool(x))


class Net(nn.Module):
    def __init__(self, middle=middle, end=torch.tanh, in_training=None):
        super().__init__()
        self.stem, self.head = nn.Conv2d(3, 4, 3, 16, 1), nn.Conv2d(4, 2, 1)
        self.middle, self.end, self.in_training = middle, end, in_training or middle

    def forward(self, x):
        between = self.in_training if self.training else self.middle
        return self.end(self.head(between(self.stem(x))))


def sizes_computed(arch, net):
    sizes = set()
    net.register_forward_pre_hook(lambda _, x: None if x[0].is_meta else sizes.add(x[0].shape[2:]))
    found = arch.verify(net)
    assert (found.steps, found.training) == (2, True)
    return sizes


@pytest.fixture
def arch(write):
    return nnspec.load(write(SPEC))


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"middle": lambda x: (y := pool(pool(x, 3), 3)) * y.sigmoid()},
        {"end": lambda x: (2 * x).sigmoid_().mul(2).sub_(torch.ones(1, device=x.device))},
    ],
)
def test_the_same_network_is_only_computed_at_a_small_size(arch, parts):
    assert sizes_computed(arch, Net(**parts)) == {(32, 32)}


@pytest.mark.parametrize(
    "parts",
    [
        {"end": lambda x: x.view(-1, 2, 8, 6).tanh()},
        {"middle": lambda x: middle(x if x.isfinite().all() else -x)},
        {"middle": lambda x: middle(x.contiguous() if x.shape[2] < 4 else x.clone())},
    ],
)
def test_a_module_that_needs_its_size_or_its_values_is_computed_at_the_full_size(arch, parts):
    assert (128, 96) in sizes_computed(arch, Net(**parts))


def test_a_spec_that_refuses_small_inputs_is_compared_at_its_own_size(write):
    arch = nnspec.load(write(SPEC.replace("stride: 1, padding: 2", "stride: 1")))
    assert sizes_computed(arch, Net(lambda x: F.silu(F.max_pool2d(x, 5, 1)))) == {(128, 96)}


# Each is right on the 2 × 2 map that a small input gives.
FAULTS = {
    "a larger pool": {"middle": lambda x: F.silu(pool(x, 7))},
    "a pool of it all": {"middle": lambda x: F.silu(x.amax((2, 3), True).expand_as(x))},
    "a shift": {"end": lambda x: x.roll(2, 3).tanh()},
    "a crop": {"end": lambda x: x[..., :4].tanh()},
    "a scale from the size": {"end": lambda x: (x * x.shape[2] / 2).tanh()},
    "a branch on the size": {"end": lambda x: x.tanh() if x.shape[2] < 4 else x.sigmoid()},
    "a table from the size": {"end": lambda x: (x + torch.arange(x.shape[3]) // 2).tanh()},
    "a dropout in large maps": {
        "in_training": lambda x: F.dropout(middle(x), 0.5 if x.shape[2] > 4 else 0.0)
    },
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_only_the_full_size_shows_is_caught(write, arch, fault):
    small = nnspec.load(write(SPEC.replace("128, 96", "32, 32")))
    assert small.verify(Net(**FAULTS[fault])).steps == 2
    with pytest.raises(VerificationError):
        arch.verify(Net(**FAULTS[fault]))
