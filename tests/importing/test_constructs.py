"""Routed experts become `experts`, and loops `scan` or `times`, however the code spells them."""

import pytest
import torch
from support.importing import Wrap
from torch import nn
from torch.nn import functional as F

import nnspec
from nnspec.importing.modules.constructs import ROUTED, rewrite
from nnspec.importing.modules.experts import fold_experts
from nnspec.pytorch.capture import capture

WIDTH, HIDDEN = 4, 8


class MLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)

    def forward(self, x):
        return self.down(self.up(x).relu())


def layers():
    return nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH), nn.Tanh())


class Mixture(nn.Module):
    """`mix` runs the experts, which are modules if there is an `expert` to make them."""

    def __init__(self, mix, expert=None, count=12, chosen=2):
        super().__init__()
        self.mix, self.count, self.chosen = mix, count, chosen
        self.router = nn.Linear(WIDTH, count)
        if expert:
            self.experts = nn.ModuleList(expert() for _ in range(count))
        else:
            self.up = nn.Parameter(torch.randn(count, WIDTH, HIDDEN))
            self.up_bias = nn.Parameter(torch.randn(count, HIDDEN))
            self.down = nn.Parameter(torch.randn(count, WIDTH, HIDDEN))

    def forward(self, x):
        rows = x.reshape(-1, WIDTH)
        shares, choices = self.router(rows).softmax(-1).topk(self.chosen)
        return x + self.mix(self, rows, choices, shares).view(x.shape)


def added(self, x, choices, shares, start=torch.zeros_like):
    total = start(x)
    for number in choices.unique().tolist():
        token, rank = torch.where(choices == number)
        total.index_add_(0, token, self.experts[number](x[token]) * shares[token, rank, None])
    return total


def added_to_input(self, x, choices, shares):
    return added(self, x, choices, shares, torch.sin)


def masked(self, x, choices, shares):
    total = torch.zeros_like(x)
    for rank in range(self.chosen):
        for number, expert in enumerate(self.experts):
            if (mask := choices[:, rank] == number).any():
                total[mask] += shares[mask, rank, None] * expert(x[mask])
    return total


def every_expert(self, x, choices, shares):
    rows = x.repeat_interleave(self.chosen, 0)
    results = torch.empty_like(rows)
    for number, expert in enumerate(self.experts):
        results[choices.flatten() == number] = expert(rows[choices.flatten() == number])
    return (results.view(-1, self.chosen, WIDTH) * shares[..., None]).sum(1)


def sorted_runs(self, x, choices, shares):
    order = choices.flatten().argsort()
    counts = choices.flatten().bincount(minlength=self.count).tolist()
    runs = x[order // self.chosen].split(counts)
    results = torch.cat([expert(run) for expert, run in zip(self.experts, runs, strict=True)])
    weighted = results * shares.flatten()[order, None]
    return torch.zeros_like(x).index_add(0, order // self.chosen, weighted)


def stacked_loop(self, x, choices, shares):
    total = torch.zeros_like(x)
    for number in choices.unique():
        token, rank = torch.where(choices == number)
        hidden = (x[token] @ self.up[number] + self.up_bias[number]).relu()
        total[token] += F.linear(hidden, self.down[number]) * shares[token, rank, None]
    return total


def batched(self, x, choices, shares):
    ids, rows = choices.flatten(), x.repeat_interleave(self.chosen, 0)
    hidden = torch.bmm(rows[:, None], self.up[ids]).squeeze(1) + self.up_bias[ids]
    results = torch.bmm(self.down[ids], hidden.relu()[..., None]).view(-1, self.chosen, WIDTH)
    return torch.einsum("tkw,tk->tw", results, shares)


def grouped(self, x, choices, shares):
    ids, order = choices.flatten().sort()
    ends = ids.float().histc(self.count, 0, self.count - 1).cumsum(0, dtype=torch.int32)
    hidden = F.grouped_mm(x[order // self.chosen], self.up, offs=ends) + self.up_bias[ids]
    results = F.grouped_mm(hidden.relu(), self.down.mT, offs=ends)
    weighted = (results * shares.flatten()[order, None])[order.argsort()]
    return weighted.view(-1, self.chosen, WIDTH).sum(1)


def agrees(arch, module, x):
    """On the original's weights, which also come back under their own keys."""
    model, state = arch.build(), module.state_dict()
    arch.load_weights(model, state)
    torch.testing.assert_close(model(x), module(x), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(arch.save_weights(model, names="renamed"), state)
    assert arch.parameters == sum(weight.numel() for weight in module.parameters())


@pytest.mark.parametrize("chosen", [1, 2])
@pytest.mark.parametrize(
    ("mix", "expert"),
    [
        (added, MLP),
        (added, layers),
        (added_to_input, MLP),
        (masked, MLP),
        (every_expert, MLP),
        (sorted_runs, MLP),
        (stacked_loop, None),
        (batched, None),
        (grouped, None),
    ],
)
def test_routed_experts(mix, expert, chosen):
    module = Mixture(mix, expert, chosen=chosen)
    arch = nnspec.from_module(module, torch.rand(1, 3, WIDTH), strict=True)
    assert "experts: 12" in arch.text
    assert not arch.notes
    agrees(arch, module, torch.randn(3, 20, WIDTH))


class Handed(Mixture):
    def forward(self, x, choices, shares):
        return self.mix(self, x, choices, shares)


def with_a_skip(scores):
    shares, choices = scores.topk(2)
    return choices.masked_fill(choices == 5, 0), shares.masked_fill(choices == 5, 0)


def from_a_table(scores):
    choices = torch.tensor([[0, 3], [4, 1]])[(scores[:, 0] > scores[:, 1]).long()]
    return choices, scores.gather(1, choices)


@pytest.mark.parametrize("choose", [with_a_skip, from_a_table])
def test_choices_that_are_not_just_the_best_scores(choose):
    module = Wrap(
        lambda m, x: m.experts(x, *choose(m.router(x).softmax(-1))),
        router=nn.Linear(WIDTH, 6),
        experts=Handed(grouped, count=5),
    )
    arch = nnspec.from_module(module, torch.rand(1, WIDTH), strict=True)
    assert "experts: 5" in arch.text
    agrees(arch, module, torch.randn(40, WIDTH))


def test_a_norm_that_all_experts_share_and_a_limit_that_no_row_reaches():
    def normed(self, x, choices, shares):
        ids, rows = choices.flatten(), x.repeat_interleave(self.chosen, 0)
        hidden = torch.bmm(rows[:, None], self.up[ids]).squeeze(1).clamp(max=500)
        results = self.norm(torch.bmm(self.down[ids], hidden[..., None]).squeeze(2))
        return (results.view(-1, self.chosen, WIDTH) * shares[..., None]).sum(1)

    module = Mixture(normed, count=3)
    module.norm = nn.LayerNorm(WIDTH)
    arch = nnspec.from_module(module, torch.rand(1, 6, WIDTH), strict=True)
    assert "experts: 3" in arch.text
    agrees(arch, module, torch.randn(3, 20, WIDTH))
    arch.verify(module)
    with pytest.raises(nnspec.VerificationError, match="threshold"):
        nnspec.loads(arch.text.replace("max: 500", "max: 600")).verify(module)


def test_choices_that_are_made_one_by_one():
    class InTurn(Mixture):
        def forward(self, x):
            scores = self.router(x).softmax(-1)
            first = scores.argmax(-1, keepdim=True)
            second = scores.scatter(-1, first, 0).argmax(-1, keepdim=True)
            choices = torch.cat([first, second], -1)
            return self.mix(self, x, choices, scores.gather(-1, choices))

    module = InTurn(added, MLP, count=3)
    arch = nnspec.from_module(module, torch.rand(1, WIDTH), strict=True)
    assert "experts: 3" in arch.text
    agrees(arch, module, torch.randn(9, WIDTH))


def test_shares_that_are_read_from_the_scores_of_all_experts():
    class Sorting(Mixture):
        def forward(self, x):
            scores, total = self.router(x).sigmoid(), torch.zeros_like(x)
            choices = scores.argsort(-1, descending=True)[..., :2]
            for number, expert in enumerate(self.experts):
                mask = (choices == number).any(-1)
                total[mask] += expert(x[mask]) * scores[mask][:, number, None]
            return total

    module = Sorting(None, MLP, count=5)
    arch = nnspec.from_module(module, torch.rand(1, 3, WIDTH), strict=True)
    assert "experts: 5" in arch.text
    agrees(arch, module, torch.randn(2, 9, WIDTH))


def test_the_number_of_experts_and_of_choices_become_params():
    module = nn.Sequential(Mixture(added, MLP, 3, 1), Mixture(added, MLP, 5, 2))
    arch = nnspec.from_module(module, torch.rand(1, 3, WIDTH), strict=True)
    assert arch.text.count("route:") == 1
    agrees(arch, module, torch.randn(2, 7, WIDTH))


@pytest.mark.parametrize("mix", [batched, grouped])
def test_experts_are_found_from_shapes_alone(mix):
    with torch.device("meta"):
        module, x = Mixture(mix, count=256), torch.empty(2, 3, WIDTH)
    run = capture(module, x, float64=True)
    assert rewrite(run, [lambda run: fold_experts(run, module, 2)])
    assert [node.target for node in run.graph.nodes].count(ROUTED) == 1


def test_a_wrong_guess_is_not_kept():
    def squared_shares(self, x, choices, shares):
        total = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            token, rank = torch.where(choices == number)
            total[token] += (expert(x[token]) * shares[token, rank, None]) ** 2
        return total

    arch = nnspec.from_module(Mixture(squared_shares, MLP, count=3), torch.rand(1, 3, WIDTH))
    assert arch.opaque
    assert "route:" not in arch.text


def test_experts_beside_an_opaque_node():
    def bessel(self, x, choices, shares):
        return torch.special.i0(added(self, x, choices, shares))

    arch = nnspec.from_module(Mixture(bessel, MLP, count=3), torch.rand(1, 3, WIDTH))
    assert len(arch.opaque) == 1
    assert "experts: 3" in arch.text


class Loop(nn.Module):
    def __init__(self, run, layer):
        super().__init__()
        self.run, self.layer = run, layer

    def forward(self, x):
        return self.run(self.layer, x)


def last_state(layer, x):
    state = x.new_zeros(len(x), WIDTH)
    for step in x.unbind(1):
        state = torch.tanh(step + layer(state))
    return state


def two_states(cell, x):
    hidden = memory = torch.zeros(len(x), HIDDEN)
    results = []
    for t in range(x.shape[1]):
        hidden, memory = cell(x[:, t], (hidden, memory))
        results.append(hidden)
    return torch.stack(results, 1) + memory[:, None]


def backwards(layer, x):
    state, results = x.mean(1), []
    for t in reversed(range(x.shape[1])):
        state = layer(state).sin() * x[:, t]
        results.insert(0, 2 * state)
    return torch.stack(results, 1)


def time_first(layer, x):
    state, context, results = x[:, 0], x.sum(1), []
    for step in x.transpose(0, 1)[1:]:
        state = torch.tanh(layer(state) + step * context)
        results.append(state[None])
    return torch.cat(results).transpose(0, 1)


def along_the_last_axis(layer, x):
    x, state, results = x.mT, x.mean(1), []
    for t in range(x.shape[2]):
        state = torch.tanh(layer(state) + x[:, :, t])
        results.append(state)
    return torch.stack(results, -1)


def slices(layer, x):
    state, results = x[:, :1], []
    for t in range(x.shape[1]):
        state = torch.tanh(layer(state) + x[:, t : t + 1])
        results.append(state)
    return torch.cat(results, 1)


def last_output(layer, x):
    state = x.mean(1)
    for step in x.unbind(1):
        state = torch.tanh(state + step)
        result = layer(state)
    return result


@pytest.mark.parametrize(
    "run", [last_state, two_states, backwards, time_first, along_the_last_axis, slices, last_output]
)
def test_a_loop_along_an_axis_is_a_scan_of_any_length(run):
    module = Loop(run, nn.LSTMCell(WIDTH, HIDDEN) if run is two_states else MLP())
    arch = nnspec.from_module(module, torch.rand(1, 5, WIDTH), strict=True)
    assert "scan:" in arch.text
    assert ("along: 2" in arch.text) == (run is along_the_last_axis)
    agrees(arch, module, torch.randn(3, 17, WIDTH))


@pytest.mark.parametrize("layer", [MLP, layers])
@pytest.mark.parametrize("residual", [False, True])
def test_weights_that_run_again_on_their_result(layer, residual):
    def again(layer, x):
        for _ in range(4):
            x = x + layer(x) if residual else layer(x)
        return x

    module = Loop(again, layer())
    arch = nnspec.from_module(module, torch.rand(1, 5, WIDTH), strict=True)
    assert "times: 4" in arch.text
    agrees(arch, module, torch.randn(3, 6, WIDTH))


def test_a_loop_whose_turns_differ_is_written_out():
    def fading(layer, x):
        state = x[:, 0]
        for t in range(4):
            state = layer(state) + x[:, t] / (t + 2)
        return state

    module = Loop(fading, MLP())
    arch = nnspec.from_module(module, torch.rand(1, 4, WIDTH), strict=True)
    assert "scan:" not in arch.text
    agrees(arch, module, torch.randn(3, 4, WIDTH))
