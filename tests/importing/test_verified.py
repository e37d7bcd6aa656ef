"""`verify` accepts a module against the spec that was imported from it."""

from dataclasses import dataclass

import torch
from support.importing import Wrap, import_whole
from torch import nn


def assert_verifies(module, *example):
    compared = import_whole(module, example).verify(module)
    assert compared.difference < 1e-9


def test_a_limit_on_a_tensor_that_has_only_the_shape_of_the_input():
    def averaged(m, x):
        return m.fc(x) / torch.ones_like(x).sum(1, keepdim=True).clamp_min(1.0)

    assert_verifies(Wrap(averaged, fc=nn.Linear(4, 3)), torch.rand(1, 4))


def test_a_limit_that_a_scaled_root_cannot_pass():
    def length(m, x):
        return ((m.fc(x).square() + 1e-3).sqrt() * 1.0).clamp(0, 1)

    assert_verifies(Wrap(length, fc=nn.Linear(4, 3)), torch.rand(1, 4))


def test_a_limit_that_a_view_of_a_sigmoid_cannot_pass():
    def clamped(m, x):
        return m.fc(x).sigmoid().transpose(0, 1).transpose(0, 1).clamp(0, 1).log()

    assert_verifies(Wrap(clamped, fc=nn.Linear(4, 3)), torch.rand(1, 4))


def test_a_limit_in_a_loop_over_the_batch():
    def each(m, x):
        return torch.stack([row.clamp(max=900).exp() for row in m.fc(x).tanh() * 2 + 1])

    assert_verifies(Wrap(each, fc=nn.Linear(4, 3)), torch.rand(1, 4))


def test_a_view_of_a_float32_tensor_that_the_module_does_not_hold():
    table = torch.arange(4.0)
    module = Wrap(lambda m, x: m.fc(x) * table[None, :], fc=nn.Linear(4, 4))
    assert_verifies(module, torch.rand(1, 4))


def test_an_output_that_no_input_reaches():
    def both(m, x):
        return m.fc(x), m.queries.repeat(len(x), 1, 1).sigmoid().transpose(0, 1)

    module = Wrap(both, fc=nn.Linear(4, 4), queries=nn.Parameter(torch.randn(5, 3)))
    assert_verifies(module, torch.rand(1, 4))


def test_a_text_that_must_have_a_placeholder_for_each_feature():
    def merged(m, ids, features):
        text, places = m.embed(ids), (ids == 49)[..., None]
        if places.sum() * 4 != features.numel():
            raise ValueError("the placeholders do not match the features")
        return m.fc(text.masked_scatter(places, features))

    module = Wrap(merged, embed=nn.Embedding(50, 4), fc=nn.Linear(4, 2))
    assert_verifies(module, torch.tensor([[49, 49, 49, 3, 7, 1, 2]]), torch.rand(1, 3, 4))


def test_a_config_that_guards_its_fields():
    @dataclass
    class Config:
        heads: int = 2

        def __getattribute__(self, name):
            if name == "heads":
                raise LookupError("it differs between layers")
            return super().__getattribute__(name)

    def scaled(x, config):
        return 2 * x

    module = Wrap(lambda m, x: scaled(m.fc(x), Config()), fc=nn.Linear(4, 4))
    assert_verifies(module, torch.rand(1, 4))
