"""Models with each construct are optimised, exported, copied, trained, and run in half precision."""

import copy
import pickle

import onnx
import onnxruntime
import pytest
import torch
from support.constructs import EVERY_CONSTRUCT, HEADS, MIXTURE, RECURRENCE, counted_flops
from support.tensors import randomised

import nnspec
from nnspec.pytorch.optimize import pipeline
from nnspec.pytorch.optimize.program import operand
from nnspec.pytorch.private import tree_leaves

each_construct = pytest.mark.parametrize("text", EVERY_CONSTRUCT.values(), ids=EVERY_CONSTRUCT)


def inputs_for(arch, dtype=torch.float32):
    return [torch.randn(3, *x.shape, dtype=dtype) for x in arch.checked.graph.inputs.values()]


@each_construct
@pytest.mark.parametrize("portable", [False, True])
def test_an_optimised_copy_gives_the_outputs_of_evaluation(load, text, portable):
    arch = load(text)
    model, inputs = randomised(arch.build()).train(), inputs_for(arch)
    fast = arch.optimize(model, portable=portable)
    torch.testing.assert_close(fast(*inputs), model.eval()(*inputs))


@pytest.mark.parametrize("text", [MIXTURE, RECURRENCE], ids=["experts", "scan"])
def test_an_optimised_copy_takes_any_length_and_does_no_more_work(load, text):
    arch = load(text)
    model = arch.build().eval()
    fast, [x] = arch.optimize(model, portable=True), inputs_for(arch)
    longer = torch.cat([x, -x], 1)
    torch.testing.assert_close(copy.deepcopy(fast)(longer), model(longer))
    assert counted_flops(fast, x[:1]) == arch.flops
    ours = {weight.data_ptr() for weight in fast.state_dict().values()}
    assert ours.isdisjoint(weight.data_ptr() for weight in model.parameters())


def test_a_fault_in_an_expert_that_no_token_picks_is_caught(load, monkeypatch):
    def drop_last_tanh(program):
        for body in program.bodies()[-1:]:
            for node in body.find("tanh"):
                body.replace(node, body.call(torch.sigmoid, operand(node)))

    arch = load(MIXTURE)
    model = arch.build()
    model.scores.bias.data[-1] = -100
    monkeypatch.setattr(pipeline, "PORTABLE", (drop_last_tanh,))
    with pytest.raises(nnspec.NnspecError, match=r"tanh in `mixed\.3\.act`"):
        arch.optimize(model, portable=True)


def test_a_model_without_weights_or_float_inputs_is_optimised(load):
    arch = load("""
        inputs: {ids: {shape: [4, 3], dtype: int}}
        nodes: {gain: {op: Constant, value: 0.5, shape: [3]}, y: {op: Mul, from: [ids, gain]}}
    """)
    ids = torch.ones(2, 4, 3, dtype=torch.long)
    torch.testing.assert_close(arch.optimize(arch.build())(ids), ids / 2)


def test_a_scan_that_draws_noise_is_optimised_and_stays_random(load):
    arch = load(RECURRENCE.replace("op: Mul, other: 2", "op: RandnLike"))
    fast, inputs = arch.optimize(arch.build()), inputs_for(arch)
    assert not torch.equal(fast(*inputs)["y"], fast(*inputs)["y"])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (MIXTURE, {"dynamic_sizes": True}),
        (RECURRENCE, {"optimize": True}),
        *((EVERY_CONSTRUCT[name], {}) for name in ("training_only", "many", "times")),
    ],
    ids=EVERY_CONSTRUCT,
)
def test_an_exported_file_gives_the_outputs_of_evaluation(load, tmp_path, text, options):
    arch = load(text)
    model, inputs = randomised(arch.build()).train(), inputs_for(arch)
    if "dynamic_sizes" in options:
        inputs = [x.repeat(1, 3, 1) for x in inputs]
    arch.export(model, tmp_path / "model.onnx", **options)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    feeds = {name: x.numpy() for name, x in zip(arch.checked.graph.inputs, inputs, strict=True)}
    found = [torch.as_tensor(y) for y in session.run(None, feeds)]
    torch.testing.assert_close(found, tree_leaves(model.eval()(*inputs)))
    if text is HEADS:
        weights = onnx.load(tmp_path / "model.onnx").graph.initializer
        assert {weight.name.rpartition(".")[0] for weight in weights} == {"body.main", "head"}


def test_a_scan_of_free_length_is_refused_under_dynamic_sizes(load, tmp_path):
    arch = load(RECURRENCE)
    with pytest.raises(nnspec.NnspecError, match="the length of the scan `run` follows"):
        arch.export(arch.build(), tmp_path / "model.onnx", dynamic_sizes=True)


@each_construct
def test_a_model_is_pickled_copied_and_trained(load, text):
    arch = load(text)
    model, inputs = arch.build(), inputs_for(arch)

    def loss(module):
        return sum(y.square().mean() for y in tree_leaves(module(*inputs)))

    copies = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    before = loss(model)
    before.backward()
    torch.optim.SGD(model.parameters(), 1e-3).step()
    assert loss(model) < before
    for other in copies:
        assert loss(other) == before
        learning = [weight for weight in other.parameters() if weight.requires_grad]
        assert sum(map(torch.numel, learning)) == arch.trainable_parameters


@each_construct
@pytest.mark.parametrize("autocast", [False, True])
def test_a_model_runs_forward_and_backward_in_bfloat16(load, text, autocast):
    torch.manual_seed(0)
    arch = load(text.replace("k: 2", "k: 4"))  # with every expert chosen, no near tie matters
    model, inputs = arch.build(), inputs_for(arch)
    wanted = tree_leaves(model(*inputs))
    if not autocast:
        model, inputs = model.bfloat16(), [x.bfloat16() for x in inputs]
    with torch.autocast("cpu", enabled=autocast):
        found = tree_leaves(model(*inputs))
    sum(y.sum() for y in found).backward()
    assert autocast or {y.dtype for y in found} == {torch.bfloat16}
    torch.testing.assert_close(found, wanted, check_dtype=False, rtol=0.03, atol=0.03)
