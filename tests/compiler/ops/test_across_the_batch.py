"""AcrossBatch and Unbatch, through every stage."""

import onnxruntime
import pytest
import torch
from support.tensors import assert_same

import nnspec

TOWERS = """
    inputs: {image: [6], text: [5]}
    nodes:
      seen:    {op: Linear, from: image, out_features: 4}
      read:    {op: Linear, from: text, out_features: 4}
      texts:   {op: AcrossBatch}
      columns: {op: Transpose, dim0: 1, dim1: 2}
      scores:  {op: MatMul, from: [seen, columns]}
      odds:    {op: Softmax, dim: -1}
      all:     {op: AcrossBatch, from: scores}
      turned:  {op: Transpose, dim0: 1, dim1: 2}
      by_text: {op: Unbatch}
      places:  {op: Arange, end: 4}
      anchors: {op: Unbatch}
    outputs: [odds, by_text, anchors]
"""


def wanted(model, image, text):
    scores = model.seen(image) @ model.read(text).T
    return {"odds": scores.softmax(-1), "by_text": scores.T, "anchors": torch.arange(4)}


def test_the_batch_is_shown_by_name_and_counted_as_one(load):
    arch = load(TOWERS)
    assert [str(x) for x in arch.checked.outputs.values()] == ["batch", "batch × batch", "4 (int)"]
    assert "4 × batch" in str(arch.summary())
    assert arch.flops == 2 * (6 * 4 + 5 * 4 + 4)


@pytest.mark.parametrize(("images", "texts"), [(1, 1), (3, 3), (2, 5), (4, 1)])
def test_two_towers_take_any_two_batch_sizes(load, images, texts):
    arch = load(TOWERS)
    model = arch.build(dtype=torch.float64).eval()
    inputs = torch.randn(images, 6).double(), torch.randn(texts, 5).double()
    assert_same(model(*inputs), wanted(model, *inputs))
    assert_same(arch.optimize(model)(*inputs), wanted(model, *inputs))


def test_the_onnx_file_takes_any_two_batch_sizes(load, tmp_path):
    arch = load(TOWERS)
    model, image, text = arch.build(), torch.randn(2, 6), torch.randn(5, 5)
    session = onnxruntime.InferenceSession(arch.export(model, tmp_path / "towers.onnx"))
    assert [x.shape[0] for x in session.get_inputs()] == ["image_batch", "text_batch"]
    found = session.run(None, {"image": image.numpy(), "text": text.numpy()})
    expected = list(wanted(model, image, text).values())
    torch.testing.assert_close(list(map(torch.from_numpy, found)), expected)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("by_text: {op: Unbatch}", "by_text: {op: Identity}", "`by_text` \\(Unbatch\\)"),
        ("turned:  {op: Transpose, dim0: 1, dim1: 2}", "turned: {op: Identity}", "`turned`"),
        ("texts:   {op: AcrossBatch}", "texts: {op: Reshape, shape: [1, 4]}", "`texts`"),
    ],
)
def test_verify_notices_another_use_of_the_batch(load, right, wrong, message):
    arch = load(TOWERS)
    arch.verify(arch.build())
    with pytest.raises(nnspec.VerificationError, match=message):
        arch.verify(load(TOWERS.replace(right, wrong)).build())


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("b: {op: Conv1d, out_channels: 2, kernel_size: 1}", "cannot be built into the model"),
        ("b: {op: Reshape, shape: [4]}", "cannot be built into the model"),
        ("b: {op: Parameter, shape: 'a.shape[1:]'}", "cannot be built into the model"),
        ("b: {op: ReLU, repeat: a.channels}", "cannot be built into the model"),
        ("b: {op: Flatten}", "would resize the batch"),
        ("b: {op: Concat, from: [a, a], dim: 1}", "would resize the batch"),
        ("b: {op: Div, other: a.channels}", "`other` cannot depend on the batch size"),
        ("b: {op: Parameter, shape: [3, 4]}, c: {op: Add, from: [a, b]}", "batch and 3 do not"),
        ("b: {op: AcrossBatch}", "they all share this one"),
        ("b: {op: Unbatch, from: x}", "differs between them"),
        ("b: {op: Unbatch}, c: {op: ReLU}", "only the model's outputs may"),
    ],
)
def test_what_would_hold_for_one_batch_size_only_is_refused(load, nodes, message):
    with pytest.raises(nnspec.SpecError, match=message):
        load(f"inputs: {{x: [4]}}\nnodes: {{a: {{op: AcrossBatch}}, {nodes}}}")
