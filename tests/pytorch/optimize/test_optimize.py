"""`Architecture.optimize`, as a user meets it."""

import copy
import pickle

import pytest
import torch
from PIL import Image
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise
from support.tensors import randomised
from torch.utils._pytree import tree_leaves

import nnspec
from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.optimize import pipeline
from nnspec.pytorch.optimize.layers import read_layer
from nnspec.pytorch.optimize.program import name_of

SPEC = """
inputs: {image: [3, 8, 8]}
nodes:
  conv:  {op: Conv2d, out_channels: 4, kernel_size: 3, padding: 1}
  norm:  {op: BatchNorm2d}
  act:   {op: ReLU}
  down:  {op: Conv2d, out_channels: 4, kernel_size: 3, padding: 1, stride: 2}
  up:    {op: Upsample, scale_factor: 2}
  join:  {op: Concat, from: [up, act], dim: 1}
  maps:  {op: Conv2d, out_channels: 2, kernel_size: 1}
  side:  {op: Sin, from: act}
  table: {op: Parameter, shape: [3]}
outputs: [maps, side, table]
"""
SMALL_GPT = {"vocabulary": 16, "context": 8, "embed": 16, "heads": 2, "depth": 1, "length": 8}


@pytest.fixture
def arch(load):
    torch.manual_seed(0)
    return load(SPEC)


@pytest.fixture
def model(arch):
    return randomised(arch.build())


def calls(fast):
    return [name_of(node) for node in fast.graph.nodes]


@pytest.mark.parametrize("portable", [False, True])
def test_the_original_is_untouched_and_shares_nothing_with_the_copy(arch, model, portable):
    x = torch.rand(2, 3, 8, 8)
    wanted = {name: y.detach().clone() for name, y in model(x).items()}
    before = {key: value.clone() for key, value in model.state_dict().items()}
    fast = arch.optimize(model.train(), portable=portable)
    assert all(part.training for part in model.modules())
    assert all(weight.requires_grad for weight in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    randomised(model)
    torch.testing.assert_close(fast.train()(image=x), wanted)


@pytest.mark.parametrize("portable", [False, True])
@torch.no_grad()
def test_writing_to_an_output_changes_no_other_tensor(load, portable):
    arch = load("""
        inputs: {x: [2, 4]}
        nodes:
          first:  {op: Sigmoid}
          equal:  {op: Sigmoid, from: x}
          again:  {op: Sigmoid, from: x}
          flat:   {op: Flatten}
          more:   {op: Sigmoid, from: x}
          halves: {op: Chunk, chunks: 2, dim: 2}
          parts:  {op: Chunk, from: x, chunks: 2, dim: 1}
          whole:  {op: Concat, dim: 1}
          table:  {op: Parameter, shape: [3]}
          folded: {op: Sin}
        outputs: [first, equal, flat, halves, whole, folded]
    """)
    model, x = arch.build().eval(), torch.rand(2, 2, 4)
    fast, given = arch.optimize(model, portable=portable), x.clone()
    found, wanted = fast(given), model(x)
    for outputs in (found, wanted):
        for y in tree_leaves(outputs):
            y[0].add_(1)
    torch.testing.assert_close(
        [y[0] for y in tree_leaves(found)], [y[0] for y in tree_leaves(wanted)]
    )
    torch.testing.assert_close(given, x)
    torch.testing.assert_close(fast(x), model(x))


def test_an_output_with_memory_of_its_own_is_not_cloned(arch, model):
    assert "clone" not in calls(arch.optimize(model, outputs=["maps", "side"]))


@pytest.mark.parametrize("portable", [False, True])
def test_the_copy_predicts_with_what_the_checkpoint_recorded(load, tmp_path, portable):
    arch = load("""
        inputs: {image: [3, 8, 8]}
        nodes:
          mean:   {op: Mean, dim: [2, 3]}
          logits: {op: Linear, out_features: 2}
        task: {kind: classify}
    """)
    path = tmp_path / "weights.pt"
    arch.save_weights(model := arch.build(), path, metadata={"names": ["cat", "dog"]})
    arch.load_weights(model, path)
    found = arch.predict(Image.new("RGB", (40, 30)), arch.optimize(model, portable=portable))
    assert sorted(found.names) == ["cat", "dog"]


@torch.no_grad()
def test_a_transformer_runs_under_autocast():
    torch.manual_seed(0)
    arch = nnspec.load("gpt2", **SMALL_GPT)
    model, tokens = arch.build().eval(), torch.randint(16, (2, 8))
    fast, portable = arch.optimize(model), arch.optimize(model, portable=True)
    wanted = fast(tokens)
    with torch.autocast("cpu"):
        torch.testing.assert_close(
            [fast(tokens), fast.forward(tokens)], [wanted] * 2, rtol=0, atol=0
        )
        assert torch.is_autocast_enabled("cpu")
        assert difference(portable(tokens), model(tokens)) < 10 * torch.finfo(torch.bfloat16).eps


@pytest.mark.parametrize("save", [pickle.dumps, copy.deepcopy])
def test_saving_packed_weights_is_refused_with_advice(arch, model, save):
    with pytest.raises(NnspecError, match="save the original"):
        save(arch.optimize(model))


def test_writing_to_an_output_does_not_change_the_next_result(arch, model):
    fast, x = arch.optimize(model), torch.rand(1, 3, 8, 8, requires_grad=True)
    for y in fast(x).values():
        assert not y.requires_grad
        y.fill_(7)
    torch.testing.assert_close(fast(x), model(x))


def test_outputs_that_are_not_asked_for_are_not_computed(arch, model):
    fast, x = arch.optimize(model, outputs=["maps"]), torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(fast(x), {"maps": model(x)["maps"]})
    assert "sin" in calls(arch.optimize(model))
    assert "sin" not in calls(fast)


@pytest.mark.parametrize("outputs", [["map"], []])
def test_a_wrong_choice_of_outputs_lists_the_right_ones(arch, model, outputs):
    with pytest.raises(NnspecError, match=r"maps.*side.*table"):
        arch.optimize(model, outputs=outputs)


def test_it_refuses_a_model_that_is_not_the_specs(arch, model):
    model.norm.eps = 0.5
    with pytest.raises(nnspec.VerificationError, match="eps"):
        arch.optimize(model)


def test_it_refuses_a_model_without_weights(arch):
    with pytest.raises(NnspecError, match="meta"):
        arch.optimize(arch.build("meta"))


def test_the_copy_refuses_what_it_cannot_do(arch, model):
    fast = arch.optimize(model)
    with pytest.raises(ValueError, match=r"image is torch\.uint8"):
        fast(torch.ones(1, 3, 8, 8, dtype=torch.uint8))
    with pytest.raises(ValueError, match="image has"):
        fast(torch.ones(1, 4, 8, 8))
    with pytest.raises(NnspecError, match="move the original"):
        fast.double()
    assert fast.to("cpu", torch.float32) is fast
    for network in (model, fast):  # one row comes back as two, which a sum would broadcast to
        with pytest.raises(RuntimeError):
            network(torch.ones(1, 3, 1, 8))


def test_a_model_that_needs_two_samples_can_be_optimised(load):
    arch = load("inputs: {x: [3]}\nnodes: {norm: {op: BatchNorm1d, track_running_stats: false}}")
    model, x = arch.build().eval(), torch.rand(4, 3)
    torch.testing.assert_close(arch.optimize(model)(x), model(x))


def test_an_empty_batch_and_a_strided_input_run(arch, model):
    fast = arch.optimize(model)
    for x in (torch.rand(0, 3, 8, 8), torch.rand(2, 12, 6, 3).permute(0, 3, 2, 1)[..., ::2]):
        torch.testing.assert_close(fast(x), model(x))


@pytest.mark.parametrize(
    "op",
    [
        *("ReLU", "ReLU6", "ELU", "Hardsigmoid", "Hardswish", "SiLU", "Mish", "Tanh", "Sigmoid"),
        *("Softplus", "GELU", "GELU, approximate: tanh", "LeakyReLU, negative_slope: 0.3"),
    ],
)
def test_an_activation_after_a_layer_keeps_its_curve_and_passes_on_a_nan(load, op):
    arch = load(
        f"inputs: {{x: [1]}}\nnodes: {{a: {{op: Linear, out_features: 1}}, b: {{op: {op}}}}}"
    )
    model, x = arch.build(), torch.tensor([*range(-8, 9), torch.nan])[:, None]
    model.load_state_dict({"a.weight": torch.ones(1, 1), "a.bias": torch.zeros(1)})
    torch.testing.assert_close(arch.optimize(model)(x), model(x), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_passes_its_check(arch, model, dtype):
    x = torch.rand(2, 3, 8, 8)
    wanted = model(x)["maps"]
    found = arch.optimize(model.to(dtype))(x.to(dtype))["maps"]
    assert found.dtype == dtype
    assert difference(found.float(), wanted) < 10 * torch.finfo(dtype).eps


def test_the_check_catches_a_slip_that_has_faded_before_the_outputs(monkeypatch):
    def spoil_one_layer(program):
        node = list(program.find("conv2d"))[40]
        layer = read_layer(node)
        with program.graph.inserting_before(node):
            slip = torch.full_like(layer.offset, 1.01)
            program.replace(node, layer.scaled(slip, 0 * slip).add_to(program))

    torch.manual_seed(0)
    arch, x = nnspec.load("yolo9:t", height=32, width=32, depth=1), torch.rand(1, 3, 32, 32)
    model = arch.build().eval()
    monkeypatch.setattr(pipeline, "PORTABLE", (*pipeline.PORTABLE, spoil_one_layer))
    with pytest.raises(NnspecError, match=r"differs from the model: .* in `backbone\..* is off by"):
        arch.optimize(model)
    monkeypatch.setattr(pipeline, "check", lambda *_: None)
    assert difference(arch.optimize(model)(x), model(x)) < 1e-5


def test_the_check_allows_a_threshold_that_rounding_flips(load):
    arch = load("""
        inputs: {x: [4, 16, 16]}
        shared: {conv: {op: Conv2d, out_channels: 4, kernel_size: 1}}
        nodes:
          plain:  {use: conv, from: x}
          turned: {op: Transpose, from: x, dim0: 2, dim1: 3}
          again:  {use: conv}
          up:     {op: Mul, other: 3}
          down:   {op: Div, other: 3}
          back:   {op: Transpose, dim0: 2, dim1: 3}
          above:  {op: Gt, from: [plain, back]}
    """)
    torch.manual_seed(0)
    model, x = arch.build(), torch.rand(1, 4, 16, 16)
    assert (arch.optimize(model)(x) != model(x)).any()


@torch.no_grad()
def test_eomt_with_guidance_is_exact_in_float64_and_still_refuses_other_sizes():
    arch = nnspec.load("eomt:s", height=64, width=48, classes=7, queries=10, embed=24, depth=4)
    model, x = sensitise(arch.build(dtype=torch.float64)), images(3, 64, 48)
    fast = arch.optimize(model)
    assert difference(fast(x), model(x)) < FLOAT64_LIMIT
    assert calls(fast).count("scaled_dot_product_attention") == 4 + 3
    with pytest.raises(ValueError, match="image has height=48"):
        fast(images(1, 48, 64))


@torch.no_grad()
def test_a_portable_copy_exports_with_a_free_batch_and_free_sizes(arch, model, tmp_path):
    import onnxruntime

    path = arch.export(model, tmp_path / "fast.onnx", optimize=True, dynamic_sizes=True)
    x = torch.rand(3, 3, 12, 6)
    found = onnxruntime.InferenceSession(path).run(None, {"image": x.numpy()})
    torch.testing.assert_close(list(map(torch.from_numpy, found)), list(model(x).values()))


def test_labels_hold_for_ties_and_nan(load):
    arch = load("inputs: {x: [3]}\nnodes: {best: {op: Argmax, dim: 1}}")
    fast, nan = arch.optimize(arch.build()), float("nan")
    x = torch.tensor([[1, 2, 2], [9, nan, nan], [0, 0, 1]])
    assert fast(x).tolist() == [1, 1, 2]
