"""A `Parameter` with `buffer: true` is saved, but not trained or counted."""

import pytest
import torch
from torch import nn

import nnspec

SPEC = """
inputs: {x: [3]}
nodes:
  shift: {op: Parameter, shape: [3], buffer: true}
  sum:   {op: Add, from: [x, shift]}
"""


class Shifted(nn.Module):
    def __init__(self, combine):
        super().__init__()
        self.shift, self.combine = nn.Buffer(torch.zeros(3)), combine

    def forward(self, x):
        return self.combine(x, self.shift)


def test_it_is_loaded_and_used_but_is_no_parameter(load):
    arch = load(SPEC)
    model = arch.build("meta")
    arch.load_weights(model, {"shift": torch.arange(3.0)})
    assert model(torch.ones(1, 3)).tolist() == [[1, 2, 3]]
    assert arch.parameters == len(list(model.parameters())) == 0
    arch.verify(model)


def test_verify_tells_it_from_a_parameter(load):
    plain, buffered = load(SPEC.replace("true", "false")), load(SPEC)
    with pytest.raises(nnspec.VerificationError, match="has no buffer `shift`"):
        buffered.verify(plain.build())
    with pytest.raises(nnspec.VerificationError, match="has no parameter `shift`"):
        plain.verify(buffered.build())


def test_a_module_that_misuses_it_is_caught_although_it_starts_at_zero(load):
    arch = load(SPEC)
    arch.verify(Shifted(torch.add))
    with pytest.raises(nnspec.VerificationError, match="`sum`"):
        arch.verify(Shifted(torch.sub))
