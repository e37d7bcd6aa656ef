"""An imported spec trains as its module does, or says where it does not."""

import pytest
import torch
import yaml
from support.importing import Wrap, built, import_whole
from torch import nn
from torch.testing import assert_close

from nnspec.importing import pipeline
from nnspec.importing.modules import runs
from nnspec.importing.modules.training import Training


def about_training(arch):
    return [note for note in arch.notes if "raining" in note]


def test_a_plain_average_of_statistics_is_kept():
    module, x = (
        nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2, momentum=None)),
        torch.randn(4, 3, 8, 8),
    )
    arch = import_whole(module, torch.rand(1, 3, 8, 8))
    model = built(arch, module).train()
    model(x), module(x)
    assert_close(arch.save_weights(model), dict(module.state_dict()))


@pytest.mark.parametrize("need_weights", [True, False])
def test_the_dropout_inside_attention_is_kept(need_weights):
    attention = nn.MultiheadAttention(4, 2, dropout=0.3, batch_first=True)
    module = Wrap(
        lambda m, x: m.attention(x, x, x, need_weights=need_weights)[0], attention=attention
    )
    arch = import_whole(module, torch.rand(1, 5, 4))
    assert "p: 0.3" in arch.text
    assert about_training(arch) == []
    assert arch.verify(module).training


def scaled_mask(x, keep):
    return x * x.new_empty(len(x), 1, 1).bernoulli_(keep).div_(keep)


def floored_noise(x, keep):
    return x.div(keep) * (keep + torch.rand(len(x), 1, 1)).floor_()


@pytest.mark.parametrize("drop", [scaled_mask, floored_noise])
def test_stochastic_depth_is_known_by_what_it_does(drop):
    def forward(m, x):
        return x + (drop(m.fc(x), 0.8) if m.training else m.fc(x))

    module = Wrap(forward, fc=nn.Linear(4, 4))
    arch = import_whole(module, torch.rand(1, 5, 4))
    assert "{op: StochasticDepth, p: 0.2}" in arch.text
    assert about_training(arch) == []
    assert arch.verify(module).training


class Noisy(nn.Module):
    def __init__(self, drop):
        super().__init__()
        self.conv, self.drop = nn.Conv2d(2, 2, 1), drop

    def forward(self, x):
        return self.drop(self.conv(x).relu()).sin() + x


@pytest.mark.filterwarnings("ignore:dropout3d")
@pytest.mark.parametrize("kind", [nn.Dropout, nn.Dropout3d])
def test_a_dropout_that_only_some_layers_have_is_kept_in_those(kind):
    module = nn.Sequential(Noisy(nn.Identity()), Noisy(kind(0.25)), Noisy(kind(0.25)))
    assert about_training(import_whole(module, torch.rand(1, 2, 4, 4))) == []


def frozen_outside(m, x):
    with torch.no_grad():
        y = m.teacher(x)
    return m.student(y)


@pytest.mark.parametrize("forward", [frozen_outside, lambda m, x: m.student(m.teacher(x).detach())])
def test_a_gradient_stops_where_it_did(forward):
    module = Wrap(forward, teacher=nn.Linear(4, 4), student=nn.Linear(4, 4))
    model = built(import_whole(module, torch.rand(1, 4)), module)
    model(torch.rand(2, 4)).sum().backward()
    assert model.teacher.weight.grad is None
    assert model.student.weight.grad is not None


class Unit(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 6), nn.Linear(6, 4)

    def forward(self, x):
        return x + self.down(self.up(x).relu())


@pytest.mark.parametrize("frozen", ["0.", "up.", "1.down.", "bias", "."])
def test_frozen_weights_stay_frozen(frozen):
    module = nn.Sequential(Unit(), Unit(), Unit())
    for key, weight in module.named_parameters():
        weight.requires_grad_(frozen not in key)
    arch = import_whole(module, torch.rand(1, 4))
    assert arch.trainable_parameters == sum(
        x.numel() for x in module.parameters() if x.requires_grad
    )
    assert about_training(arch) == []
    if frozen == "0.":
        assert yaml.safe_load(arch.text)["nodes"]["layers"]["frozen"] == "i == 0"


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: -gradient)


def with_fixed_statistics(m, x):
    return m.norm.eval()(m.fc(x))


@pytest.mark.parametrize(
    ("forward", "note"),
    [
        (lambda m, x: m.fc(x).tanh() * (2 if m.training else 3), "the output differs"),
        (with_fixed_statistics, "the output differs"),
        (lambda m, x: Reversed.apply(m.fc(x)).tanh(), "the gradient of `fc.weight` differs"),
        (lambda m, x: m.fc(x + torch.randn_like(x) if m.training else x), "random numbers"),
        (lambda m, x: m.fc(x).sum() if m.training else m.fc(x), "returns other outputs"),
    ],
)
def test_what_still_differs_is_noted(forward, note):
    arch = import_whole(Wrap(forward, fc=nn.Linear(4, 4), norm=nn.BatchNorm1d(4)), torch.rand(1, 4))
    assert any(note in text and text in arch.text for text in arch.notes)


def test_a_lost_dropout_would_be_noted(monkeypatch):
    monkeypatch.setattr(runs, "compare_modes", lambda *_: Training(outputs={"": ""}))
    module = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)
    notes = pipeline.import_module(module, torch.rand(1, 5, 8), pipeline.Options()).notes
    assert notes == ["Training is not as in the module: the output differs."]
