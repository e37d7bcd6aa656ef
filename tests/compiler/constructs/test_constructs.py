"""Experts, scans, tied loops, frozen and training-only nodes, and any number of inputs."""

import pytest
import torch
from support.constructs import FUSION, HEADS, LOOP, MIXTURE, RECURRENCE, counted_flops
from torch import fx

import nnspec
from nnspec.compiler.graph.difference import compare
from nnspec.pytorch.build import load_module


def test_each_token_runs_only_its_experts(load):
    arch = load(MIXTURE)
    model, x = arch.build(), torch.randn(3, 5, 6)
    weights, indices = model.scores(x).softmax(-1).topk(2)
    every = torch.stack([expert(x) for expert in model.mixed], 2)
    picked = every.gather(2, indices[..., None].expand(-1, -1, -1, 6))
    torch.testing.assert_close(model(x), (picked * weights[..., None]).sum(2))
    assert counted_flops(model, x[:1]) == arch.flops
    assert (arch.parameters, arch.active_parameters) == (28 + 4 * 97, 28 + 2 * 97)
    assert arch.build("meta")(x.to("meta")).shape == (3, 5, 6)


def test_a_scan_carries_its_state_at_any_length(load):
    arch = load(RECURRENCE)
    model, x = arch.build(), torch.randn(2, 9, 4)
    state, steps = torch.zeros(2, 3), []
    for step in x.unbind(1):
        state = model.run.fc(torch.cat([step, state], 1)).tanh()
        steps.append(2 * state)
    torch.testing.assert_close(model(x), {"y": torch.stack(steps, 1), "h": state})
    assert counted_flops(model, x[:1, :5]) == arch.flops


def test_training_only_nodes_run_in_training_alone_and_cost_no_inference(load):
    arch = load(HEADS)
    model, x = arch.build(), torch.randn(1, 4)
    assert list(model(x)) == ["head", "again", "side"]
    assert list(model.eval()(x)) == ["head"]
    assert counted_flops(model, x) == arch.flops
    assert arch.checked.counts.training_only == 15 + 4


def test_a_list_lacks_its_training_only_part_however_deep_it_is_passed(load):
    wrapped = HEADS.replace("{op: Body}", "{op: Wrap}") + "  Wrap: {nodes: {all: {op: Body}}}\n"
    arch = load(wrapped.replace("[head, again, body.side]", "[head, again, body]"))
    assert [x and x.shape for x in arch.checked.outputs["body"].items] == [(5,), None]
    with pytest.raises(nnspec.SpecError, match="`head` runs in evaluation"):
        load(wrapped.replace("body.main", "body.side"))


def test_a_block_takes_any_number_of_inputs(load):
    model, (a, b, c) = load(FUSION).build(), torch.randn(3, 2, 3)
    first, second = model.two.weight, model.three.weight
    wanted = second[0] * (first[0] * a + first[1] * b) + second[1] * b + second[2] * c
    torch.testing.assert_close(model(a, b, c), wanted)


def test_frozen_copies_get_no_gradient_and_a_loop_has_one_set_of_weights(load):
    arch = load(LOOP)
    model, x = arch.build(), torch.randn(2, 4)
    torch.testing.assert_close(model(x), model.loop(model.loop(model.loop(model.first(x)))))
    learning = [key for key, weight in model.named_parameters() if weight.requires_grad]
    assert learning == ["first.2.weight", "first.2.bias", "loop.weight", "loop.bias"]
    assert (arch.parameters, arch.trainable_parameters) == (80, 40)
    assert counted_flops(model, x[:1]) == arch.flops


@pytest.mark.parametrize("text", [MIXTURE, RECURRENCE, HEADS, FUSION, LOOP])
def test_each_construct_verifies_both_ways_and_resolves(load, text):
    arch = load(text)
    assert arch.warnings == []
    assert arch.verify().parameters == arch.parameters
    assert arch.verify(arch.build(), method="run").difference < 1e-12
    assert not compare(arch.checked, nnspec.loads(arch.resolved()).checked).changes


@pytest.mark.parametrize("text", [MIXTURE, RECURRENCE, FUSION, LOOP])
def test_torch_fx_traces_each_construct(load, text):
    arch = load(text)
    model = arch.build()
    inputs = [torch.randn(2, *x.shape) for x in arch.checked.graph.inputs.values()]
    torch.testing.assert_close(fx.symbolic_trace(model)(*inputs), model(*inputs))


FAULTS = {
    "another k": (MIXTURE, "K = 2", "K = 1", "`k` is 1 in the module"),
    "an edited expert": (MIXTURE, "nn.Tanh()", "nn.Sigmoid()", "`mixed.0.act`"),
    "weights ignored": (MIXTURE, "results = results * weights.", "_ = weights.", "edited `route`"),
    "a state not carried": (RECURRENCE, "inputs[place] = results[result]", "pass", "edited `scan`"),
    "the wrong state": (RECURRENCE, "{1: 0}", "{0: 0}", "`run` (Scan)"),
    "a cell that forgets": (RECURRENCE, "[x, h]", "[x, 0 * h]", "`run.both`"),
    "a head in evaluation": (HEADS, "if not self.training:", "if False:", "dict of head"),
    "a thawed layer": (LOOP, ".requires_grad_(False)", "", "which the spec freezes"),
    "a turn too few": (LOOP, "in range(3):", "in range(2):", "`loop`"),
}


@pytest.mark.parametrize(("text", "old", "new", "message"), FAULTS.values(), ids=FAULTS)
def test_verify_catches_a_planted_fault(load, text, old, new, message):
    arch = load(text)
    assert old in arch.source()
    with pytest.raises(nnspec.VerificationError) as caught:
        arch.verify(load_module(arch.source().replace(old, new)).build())
    assert message in caught.value.diagnostics[0].message


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (MIXTURE, "n: 4", "n: 1", "each token would run 2 experts, but there are 1"),
        (MIXTURE, "n: 4", "n: 8", "`best.indices` chooses among 4, but there are 8 experts"),
        (MIXTURE, "best.indices, best.values", "best.values, best.indices", "integer indices"),
        (MIXTURE, ", route: [best.indices, best.values]", "", "`experts` needs `route`"),
        (RECURRENCE, "out: 3", "out: 2", "the state `h` changes from 3 to 2 in one step"),
        (RECURRENCE, "h: new}", "g: new}", "`Cell` carries no state"),
        (RECURRENCE, "scan: x", "scan: x, along: 3", "not along `3`"),
        (HEADS, "body.main", "body.side", "`head` runs in evaluation, which lacks"),
        (HEADS, "[head, again, body.side]", "[again]", "gives nothing in evaluation"),
        (LOOP, "4, times", "5, times", "changes from 4 to 5 in one run"),
        (FUSION, "[a, b]}", "[a, b], repeat: 2}", "`repeat` cannot fill `xs`, the `many` input"),
        (FUSION, "from: [a, b]", "each: [a, b]", "`each` cannot fill `xs`"),
    ],
)
def test_a_mistake_gets_its_line_and_its_cause(load, text, old, new, message):
    with pytest.raises(nnspec.SpecError) as caught:
        load(text.replace(old, new))
    [found] = caught.value.diagnostics
    assert message in found.message
    assert found.line > 1


@pytest.mark.parametrize(
    ("text", "old", "new", "detail"),
    [
        (MIXTURE, "k: 2", "k: 3", "experts for each token: 2 → 3"),
        (LOOP, "i < 2", "false", "frozen: (true, true, false) → false"),
        (LOOP, "times: 3", "times: 2", "copies: 3 → 2"),
        (
            HEADS,
            "1, training_only: true",
            "1, training_only: true, frozen: true",
            "frozen: false → true",
        ),
    ],
)
def test_diff_names_a_changed_construct(load, text, old, new, detail):
    found = compare(load(text).checked, load(text.replace(old, new)).checked)
    assert any(detail in change.details for change in found.changes)


def test_calls_that_loop_an_op_with_several_results_keep_their_own_counts(load):
    arch = load("""
        inputs: {x: [2, 3]}
        nodes: {once: {op: Loop, n: 1}, thrice: {op: Loop, n: 3}}
        blocks:
          Loop:
            params: {n}
            nodes:
              parts: {op: Chunk, chunks: 1, dim: 1, times: n}
              last:  {op: Tanh, from: parts.0}
    """)
    assert arch.verify().steps == 1 + 3 + 2


@pytest.mark.parametrize("op", ["Scale", "chosen"])
def test_a_param_that_is_named_like_a_construct_wins(load, op):
    arch = load(f"""
        params: {{chosen: Scale, frozen: 2}}
        inputs: {{x: [1]}}
        nodes: {{a: {{op: {op}, times: 3, scan: frozen}}}}
        blocks:
          Scale: {{params: {{times, scan}}, nodes: {{m: {{op: Mul, other: times + scan}}}}}}
    """)
    assert arch.build()(torch.ones(1, 1)).item() == 5
