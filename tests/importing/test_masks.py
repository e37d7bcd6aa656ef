"""A mask that can hide nothing is left out, and any other stays."""

import pytest
import torch
import torch.nn.functional as F
from support.importing import Wrap, built, import_whole, imported, ops
from torch import nn


def all_ops(spec):
    return {op for graph in (spec, *spec.get("blocks", {}).values()) for op in ops(graph)}


def padding_of(x, fill):
    mask = torch.full((len(x), 16, 16), fill)
    return F.interpolate(mask[None].float(), size=x.shape[-2:])[0].bool()


@pytest.mark.parametrize("fill", [False, True])
def test_a_resized_mask_of_padding_goes_only_if_it_is_blank(fill):
    def masked(self, x):
        x = self.conv(x)
        return x + x.masked_fill(padding_of(x, fill)[:, None], 0)

    spec = imported(Wrap(masked, conv=nn.Conv2d(2, 2, 1)), (2, 8, 8))
    assert ("MaskedFill" in all_ops(spec)) == fill


def test_attention_loses_a_mask_that_allows_everything():
    def attend(self, x):
        x = self.fc(x)
        allowed = ~torch.zeros(len(x), 1, 1, x.shape[2], dtype=torch.bool)
        return F.scaled_dot_product_attention(x, x, x, allowed)

    spec = imported(Wrap(attend, fc=nn.Linear(4, 4)), (2, 6, 4))
    [attention] = (x for x in spec["nodes"].values() if x["op"] == "ScaledDotProductAttention")
    assert len(attention["from"]) == 3


def test_a_window_stays_though_it_hides_nothing_of_a_short_text():
    def windowed(self, x):
        return self.fc(x).masked_fill((torch.arange(x.shape[1]) >= 500)[:, None], 0)

    module = Wrap(windowed, fc=nn.Linear(4, 4))
    model, long = built(import_whole(module, torch.rand(1, 6, 4)), module), torch.rand(2, 600, 4)
    torch.testing.assert_close(model(long), module(long))


def test_a_constant_that_follows_the_size_is_no_mask():
    def scaled(self, x):
        stride = torch.empty((), dtype=torch.int64).fill_(x.shape[-1] // 2)
        return self.conv(x) + torch.arange(x.shape[-1]) * stride

    module = Wrap(scaled, conv=nn.Conv2d(2, 2, 1))
    assert import_whole(module, torch.rand(1, 2, 8, 8)).opaque == []


class Masked(nn.Module):
    def __init__(self, mask):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, x):
        x = self.fc(x)
        return F.scaled_dot_product_attention(x, x, x, self.mask)


@pytest.mark.parametrize("diagonal", [1, 2])
def test_a_long_table_that_hides_just_the_later_keys_is_causal(diagonal):
    spec = imported(Masked(torch.full((77, 77), -torch.inf).triu(diagonal)), (2, 77, 4))
    [attention] = (x for x in spec["nodes"].values() if x["op"] == "ScaledDotProductAttention")
    assert attention.get("is_causal", False) == (diagonal == 1)


@pytest.mark.parametrize(("test", "is_said"), [(torch.le, True), (torch.eq, False)])
def test_a_mask_says_that_it_is_causal_by_blocks(test, is_said):
    frames = torch.arange(40) // 8
    mask = F.pad(test(frames, frames[:, None]), (1, 0, 1, 0), value=True)
    arch = import_whole(Masked(mask), torch.rand(1, 2, 41, 4))
    assert ("Causal in blocks of 8 tokens." in arch.text) == is_said
    assert ("Causal in blocks" in arch.svg()) == is_said


@pytest.mark.parametrize(
    ("sees", "is_seen", "said"),
    [
        (True, True, "sees all, and all see it."),
        (True, False, "sees all, and no later one sees it."),
        (False, True, "has its own rule."),
    ],
)
def test_a_causal_mask_says_what_its_first_token_sees(sees, is_seen, said):
    frames = torch.arange(40) // 8
    mask = F.pad(frames <= frames[:, None], (1, 0, 1, 0), value=True)
    mask[0, 1:], mask[1:, 0] = sees, is_seen
    assert f"The first token {said}" in import_whole(Masked(mask), torch.rand(1, 2, 41, 4)).text
