"""Differences that one run on ordinary inputs in evaluation mode would not show."""

import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import nnspec

SPEC = """
inputs: {x: [3, 8, 8]}
nodes:
  conv: {op: Conv2d, out_channels: 4, kernel_size: 3, padding: 1}
  bn:   {op: BatchNorm2d}
  act:  {op: ReLU}
  drop: {op: Dropout, p: 0.25}
  pool: {op: Mean, dim: [2, 3]}
  mu:   {op: Linear, out_features: 3}
  var:  {op: Linear, from: pool, out_features: 3}
outputs: [mu, var]
"""


class Net(nn.Module):
    def __init__(self, **parts):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.mu, self.var = nn.Linear(4, 3), nn.Linear(4, 3)
        usual = {"first": nn.Identity(), "act": nn.ReLU(), "drop": nn.Dropout(0.25)}
        for name, part in (usual | {"last": lambda *both: both} | parts).items():
            setattr(self, name, part)

    def forward(self, x):
        x = self.drop(self.act(self.bn(self.conv(self.first(x))))).mean((2, 3))
        return self.last(self.mu(x), self.var(x))


class FrozenStatistics(nn.BatchNorm2d):
    def train(self, mode=True):
        return super().train(False)


class DoubledInTraining(nn.Module):
    def forward(self, x):
        return 2 * x if self.training else x


class Noisy(nn.Module):
    def forward(self, x):
        return x + 0 * torch.rand_like(x) if self.training else x


def check_shape():
    """A name that generated code has too, which must not make this file pass for ours."""


def message(arch, module):
    with pytest.raises(nnspec.VerificationError) as caught:
        arch.verify(module)
    return caught.value.diagnostics[0].message


DRIFTS = {
    "swapped": ({"last": lambda a, b: (b, a)}, "it is `mu` in the spec, but `var` in the module"),
    "swapped among more": ({"last": lambda a, b: (b, a, a[:, :1])}, "returns `var` before `mu`"),
    "relu6": ({"act": nn.ReLU6()}, "`act` (ReLU)"),
    "far clamp": ({"act": lambda x: x.clamp(0, 5e4)}, "a threshold at 50000, which the spec lacks"),
    "abs": ({"first": torch.abs}, "is fed the result of `abs`"),
    "input clamp": ({"first": lambda x: x.clamp(0, 1)}, "is fed the result of `clamp`"),
    "rescaled": ({"first": lambda x: x / 255 if x.max() > 2 else x}, "large and negative inputs"),
    "padding mode": (
        {"conv": nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect")},
        "`padding_mode` is reflect in the module, but zeros in the spec",
    ),
    "exit": ({"first": lambda x: sys.exit(0)}, "SystemExit"),
}
TRAINING_DRIFTS = {
    "rate": ({"drop": nn.Dropout(0.5)}, "`p` is 0.5 in the module, but 0.25 in the spec"),
    "no dropout": ({"drop": nn.Identity()}, "`drop` (Dropout): the module drops nothing here"),
    "extra dropout": ({"first": nn.Dropout(0.1)}, "drops values with p=0.1"),
    "kind": ({"drop": nn.Dropout2d(0.25)}, "another kind of dropout"),
    "momentum": ({"bn": nn.BatchNorm2d(4, momentum=None)}, "`momentum` is none in the module"),
    "statistics": ({"bn": FrozenStatistics(4)}, "keeps its statistics frozen"),
    "frozen": ({"mu": nn.Linear(4, 3).requires_grad_(False)}, "`mu.weight` is frozen"),
    "other path": ({"first": DoubledInTraining()}, "is fed the result of `mul`"),
    "noise": ({"first": Noisy()}, "draws random numbers"),
}


def test_the_right_module_passes_in_both_modes_and_is_left_as_it_was(load):
    module = Net().eval()
    found = load(SPEC).verify(module)
    assert (found.training, found.warnings) == (True, ())
    assert not any(part.training for part in module.modules())
    assert module.bn.num_batches_tracked == 0


@pytest.mark.parametrize(("parts", "text"), DRIFTS.values(), ids=DRIFTS)
def test_a_drift_is_found(load, parts, text):
    assert text in message(load(SPEC), Net(**parts))


@pytest.mark.parametrize(("parts", "text"), TRAINING_DRIFTS.values(), ids=TRAINING_DRIFTS)
def test_a_drift_in_training_mode_is_found_unless_that_is_left_out(load, parts, text):
    arch, module = load(SPEC), Net(**parts)
    assert text in message(arch, module)
    assert not arch.verify(module, training=False).training


def test_a_module_that_is_frozen_whole_gets_a_warning(load):
    [warning] = load(SPEC).verify(Net().requires_grad_(False)).warnings
    assert "all of the module's are frozen" in warning.message


class Gate(nn.Module):
    def __init__(self, last):
        super().__init__()
        self.fc, self.last = nn.Linear(8, 1), last

    def forward(self, x):
        return self.last(self.fc(x))


def gate(load, *nodes):
    listed = ", ".join(f"n{number}: {{op: {node}}}" for number, node in enumerate(nodes))
    return load(f"inputs: {{x: [8]}}\nnodes: {{fc: {{op: Linear, out_features: 1}}, {listed}}}")


def test_another_threshold_is_found_though_no_value_lies_between(load):
    arch = gate(load, "Sigmoid", "Gt, other: 0.5")
    found = message(arch, Gate(lambda x: x.sigmoid() > 0.501))
    assert "the threshold is 0.501 in the module, but 0.5 in the spec" in found


@pytest.mark.parametrize(
    ("nodes", "spelling"),
    [
        (["Hardswish"], lambda x: x * F.relu6(x + 3) / 6),
        (["Sigmoid"], lambda x: x.sigmoid().clamp(0, 1)),
        (["Sigmoid", "Gt, other: 0.5"], lambda x: 2 * x.sigmoid() > 1),
    ],
)
def test_thresholds_may_be_spelt_in_another_way(load, nodes, spelling):
    assert gate(load, *nodes).verify(Gate(spelling)).warnings == ()
