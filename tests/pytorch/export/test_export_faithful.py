"""An ONNX file gives the model's results, or is not kept."""

import json
import math
import warnings

import onnxruntime
import pytest
import torch
from click.testing import CliRunner
from onnxscript import opset18
from support.random_graphs import random_inputs, random_spec
from support.tensors import randomised
from torch.utils._pytree import tree_leaves

import nnspec
from nnspec.cli.exporting import export
from nnspec.pytorch.export import saving, translations

SEEDS = range(9)
LINEAR = "inputs: {x: [64]}\nnodes: {fc: {op: Linear, out_features: 64}}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@torch.no_grad()
def assert_agrees(path, model, *inputs, **limits):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    arrays = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), inputs, strict=True)}
    wanted = [y for y in tree_leaves(model.eval()(*inputs)) if y is not None]
    torch.testing.assert_close(
        list(map(torch.as_tensor, session.run(None, arrays))), wanted, **limits
    )
    return [output.name for output in session.get_outputs()]


def test_constants_near_zero_and_one_are_kept(load, path):
    arch = load("""
        inputs: {x: [3]}
        nodes:
          plus:  {op: Add, from: x, other: 1e-8}
          minus: {op: Sub, from: x, other: 1e-12}
          times: {op: Mul, from: x, other: 1.000001}
        outputs: [plus, minus, times]
    """)
    model = arch.build()
    assert_agrees(arch.export(model, path), model, torch.tensor([[0.0, 1, -1]]), rtol=0, atol=0)


def test_pools_hold_at_every_size(load, path):
    arch = load("""
        inputs: {x: [2, 4, 4]}
        nodes:
          divided:  {op: AvgPool2d, from: x, kernel_size: 2, divisor_override: 1}
          ceiled:   {op: AvgPool2d, from: x, kernel_size: 3, stride: 2, padding: 1, ceil_mode: true}
          average:  {op: AdaptiveAvgPool2d, from: x, output_size: 2}
          largest:  {op: AdaptiveMaxPool2d, from: x, output_size: [2, 3]}
          padded:   {op: ZeroPad2d, from: x, padding: 1}
          bordered: {op: MaxPool2d, kernel_size: 2}
        outputs: [divided, ceiled, average, largest, bordered]
    """)
    model = arch.build()
    arch.export(model, path, dynamic_sizes=True)
    for size in [(4, 4), (5, 5), (8, 8), (3, 11)]:
        assert_agrees(path, model, torch.randn(2, 2, *size))


def test_attention_holds_for_a_masked_row_and_a_negative_scale(load, path):
    arch = load("""
        inputs: {x: [1, 2, 2], added: [1, 2, 2], seen: {shape: [1, 2, 2], dtype: bool}}
        nodes:
          floats:   {op: ScaledDotProductAttention, from: [x, x, x, added]}
          bools:    {op: ScaledDotProductAttention, from: [x, x, x, seen]}
          negative: {op: ScaledDotProductAttention, from: [x, x, x], scale: -0.5}
        outputs: [floats, bools, negative]
    """)
    model, added = arch.build(), torch.tensor([[[[-math.inf, -math.inf], [0, 0]]]])
    assert_agrees(arch.export(model, path), model, torch.rand(1, 1, 2, 2), added, added == 0)


def test_mixed_types_and_arithmetic_on_free_sizes_export(load, path):
    arch = load("""
        inputs: {x: [12]}
        nodes:
          clamped: {op: Clamp, min: 0, max: 0.5}
          above:   {op: Gt, other: 0.2}
          stacked: {op: Stack, from: [above, clamped], dim: 1}
          thirds:  {op: Chunk, from: x, chunks: 3, dim: 1}
          floored: {op: Mul, from: x, other: (x.features - 10) // 4}
        outputs: [stacked, thirds, floored]
    """)
    model = arch.build()
    arch.export(model, path, dynamic_sizes=True)
    for size in (9, 12, 30):
        assert_agrees(path, model, torch.randn(2, size))


@pytest.mark.parametrize("test", ["> 5", "< 300", "== 9"])
def test_a_choice_that_the_exporter_froze_is_refused(load, path, test):
    arch = load(
        f"inputs: {{x: [40]}}\nnodes: {{scaled: {{op: Mul, other: 2 if x.features {test} else 3}}}}"
    )
    with pytest.raises(nnspec.NnspecError, match=r"was not kept: .*`scaled`"):
        arch.export(arch.build(), path, dynamic_sizes=True)


def test_an_output_may_have_a_name_that_the_exporter_uses(load, path):
    arch = load("""
        inputs: {x: [3]}
        nodes:
          fc:     {op: Linear, out_features: 3}
          act:    {op: ReLU}
          linear: {op: Linear, out_features: 2}
          relu:   {op: ReLU}
        outputs: {linear: linear, relu: relu, again: relu, x: x}
    """)
    model = arch.build()
    names = assert_agrees(arch.export(model, path), model, torch.randn(2, 3))
    assert names == ["linear", "relu", "again", "x"]


@pytest.mark.parametrize("outputs", ["{x: other}", "{raw: raw, raw_0: other}"])
def test_two_tensors_of_one_name_are_refused(load, path, outputs):
    nodes = "{raw: {op: Chunk, chunks: 2, dim: 1}, other: {op: Tanh, from: x}}"
    arch = load(f"inputs: {{x: [4]}}\nnodes: {nodes}\noutputs: {outputs}")
    with pytest.raises(nnspec.NnspecError, match="rename one of them"):
        arch.export(arch.build(), path)


def test_half_precision_is_run_as_it_is(load, path):
    arch = load(LINEAR)
    model = arch.build(dtype=torch.float16)
    with warnings.catch_warnings(action="error", category=UserWarning):
        arch.export(model, path)
    assert onnxruntime.InferenceSession(path).get_inputs()[0].type == "tensor(float16)"


def test_a_dtype_that_onnxruntime_cannot_run_is_checked_in_float32(load, path, monkeypatch):
    arch = load("inputs: {x: [4]}\nnodes: {fc: {op: Linear, out_features: 4}, squash: {op: Tanh}}")
    model = arch.build(dtype=torch.bfloat16)
    with pytest.warns(UserWarning, match="a float32 export was checked"):
        arch.export(model, path)
    monkeypatch.setitem(translations.TRANSLATIONS, torch.ops.aten.tanh.default, wrong_everywhere)
    with pytest.raises(nnspec.NnspecError, match="`squash`"):
        arch.export(model, path)


def wrong_everywhere(x):
    return opset18.Sigmoid(x)


def wrong_in_a_batch(x):
    return opset18.Tanh(opset18.Expand(opset18.ReduceMax(x, [0]), opset18.Shape(x)))


def wrong_at_another_size(x):
    longer = opset18.Greater(opset18.Shape(x, start=1), opset18.Constant(value_int=4))
    return opset18.Where(longer, x, opset18.Tanh(x))


@pytest.mark.parametrize("wrong", [wrong_everywhere, wrong_in_a_batch, wrong_at_another_size])
def test_a_wrong_translation_is_refused_by_node_and_the_old_file_stays(
    load, path, monkeypatch, wrong
):
    factor = 1e-9 if wrong is wrong_everywhere else 1
    arch = load(f"""
        inputs: {{x: [4]}}
        nodes:
          squash: {{op: Tanh}}
          scaled: {{op: Mul, other: {factor}}}
          sum:    {{op: Add, from: [x, scaled]}}
    """)
    monkeypatch.setitem(translations.TRANSLATIONS, torch.ops.aten.tanh.default, wrong)
    path.write_text("old")
    with pytest.raises(nnspec.NnspecError, match=r"was not kept: `squash` \(tanh\) is off by"):
        arch.export(arch.build(), path, dynamic_sizes=True)
    assert path.read_text() == "old"


def test_an_inline_op_is_blamed_by_its_node(load, path, monkeypatch):
    arch = load("inputs: {x: [4]}\nnodes: {wave: {op: Sin}, size: {op: Abs}}")
    monkeypatch.setitem(translations.TRANSLATIONS, torch.ops.aten.sin.default, wrong_everywhere)
    with pytest.raises(nnspec.NnspecError, match=r"`wave` \(sin\) is off by"):
        arch.export(arch.build(), path)


def test_the_second_file_is_named_and_replaces_only_our_own(load, write, path, monkeypatch):
    monkeypatch.setattr(saving, "INLINE_BYTES", 0)
    spec, second = write(f"nnspec: 1\nname: test\n{LINEAR}"), path.with_name("model.onnx.data")
    arch = nnspec.load(spec)
    second.write_text("mine")
    with pytest.raises(nnspec.NnspecError, match=r"model\.onnx\.data.*--force"):
        arch.export(arch.build(), path)
    assert second.read_text() == "mine" and not path.exists()
    done = CliRunner().invoke(export, [str(spec), "-o", str(path), "--force"])
    assert done.output == f"wrote {path} and {second}, with random weights\n"
    model = arch.build()
    assert_agrees(arch.export(model, path), model, torch.rand(2, 64))
    second.write_text("mine, since")
    with pytest.raises(nnspec.NnspecError, match="--force"):
        arch.export(model, path)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_specs_agree_with_pytorch(write, path, seed):
    spec = random_spec(seed)
    inputs = random_inputs(spec, batch=5)
    arch = nnspec.load(write(json.dumps(spec, indent=1).replace('": "",', '": ,')))
    model = randomised(arch.build())
    arch.export(model, path, dynamic_sizes=seed % 2 == 1, optimize=seed % 3 == 0)
    assert_agrees(path, model, *(x.float() if x.is_floating_point() else x for x in inputs))
