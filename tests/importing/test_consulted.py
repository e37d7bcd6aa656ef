"""A path that a stored tensor chose is never run with a checkpoint that would choose another."""

import pytest
import torch
from support.importing import import_whole
from torch import nn

import nnspec

EXAMPLE = torch.rand(1, 4, generator=torch.Generator().manual_seed(0))


class Switched(nn.Module):
    def __init__(self, switches):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in switches)
        self.register_buffer("switches", torch.tensor(switches))

    def forward(self, x):
        for layer, switch in zip(self.layers, self.switches, strict=True):
            x = layer(x.tanh() if switch > 0 else x)
        return x


@pytest.mark.parametrize("switches", [[1.0, 1.0], [0.3, 0.0], [1, 0], [True, True]])
def test_a_checkpoint_that_takes_another_path_is_refused(switches):
    module = Switched(switches)
    arch = import_whole(module, EXAMPLE)
    model, state = arch.build(), module.state_dict()
    arch.load_weights(model, state)
    torch.testing.assert_close(model(EXAMPLE), module(EXAMPLE))
    module.load_state_dict(arch.save_weights(model))
    with pytest.raises(nnspec.NnspecError, match="switches holds"):
        arch.load_weights(model, {**state, "switches": torch.zeros_like(module.switches)})


def test_the_poster_says_which_path_it_shows():
    assert "stored switches = 1." in import_whole(Switched([1.0, 1.0]), EXAMPLE).svg()


def test_the_buffer_follows_the_depth():
    def build(depth):
        return Switched([1.0] * depth)

    arch = nnspec.from_factory(build, EXAMPLE, variants={"s": {"depth": 3}, "m": {"depth": 5}})
    larger = nnspec.loads(arch.text, "m")
    assert larger.save_weights(larger.build())["switches"].tolist() == [1] * 5


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Parameter(torch.ones(()))

    def forward(self, x):
        return x * self.gate if self.gate.isfinite() else x


def test_a_tested_weight_that_the_spec_loads_is_noted():
    text = import_whole(Gated(), EXAMPLE).text
    assert "The code looks at `gate`." in text
    assert "constants" not in text


class Branching(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.gate, self.layer, self.run = nn.Parameter(torch.ones(())), nn.Linear(4, 4), forward

    def forward(self, x):
        return self.run(self.layer(x), self.gate)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x, gate: x * gate if gate.abs() < 100 else x,
        lambda x, gate: x.tanh() if gate > 0 else x,
    ],
)
def test_a_branch_that_a_loaded_weight_may_turn_is_opaque(forward):
    arch = nnspec.from_module(nn.Sequential(Branching(forward), nn.Linear(4, 2)), EXAMPLE)
    assert len(arch.opaque) == 1
    assert "branches on the values of a weight" in arch.text


def test_a_shortcut_for_some_values_of_a_weight_gives_way_to_the_general_path():
    module = Branching(lambda x, gate: x + (gate - 5).relu() * x.tanh() if gate > 5 else x)
    arch = import_whole(module, EXAMPLE)
    model = arch.build()
    module.gate.data.fill_(7)
    arch.load_weights(model, module.state_dict())
    torch.testing.assert_close(model(EXAMPLE), module(EXAMPLE))
