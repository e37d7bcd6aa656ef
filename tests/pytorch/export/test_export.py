import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch
from support.cli import run
from support.sensitive import difference, images, sensitise
from torch.utils._pytree import tree_leaves

import nnspec

MODELS = {
    "yolo9:t": ({"classes": 3, "depth": 1}, ["predictions", "raw_0", "raw_1", "raw_2"], 5e-4),
    "eomt:s": (
        {"classes": 3, "queries": 4, "embed": 48, "depth": 2, "joint": 1},
        ["labels", "scores", "class_logits", "mask_logits"],
        3e-5,
    ),
}


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("optimize", [False, True], ids=["plain", "optimised"])
@pytest.mark.parametrize("spec", MODELS)
def test_onnxruntime_agrees_with_pytorch_at_two_batch_sizes(tmp_path, spec, optimize):
    params, names, limit = MODELS[spec]
    arch = nnspec.load(spec, height=64, width=96, **params)
    model = sensitise(arch.build(), images(2, 64, 96, seed=9).float()).train()
    runner = session(arch.export(model, tmp_path / "model.onnx", optimize=optimize))
    assert model.training
    assert [output.name for output in runner.get_outputs()] == names
    for batch in (1, 3):
        image = images(batch, 64, 96).float()
        found = list(map(torch.from_numpy, runner.run(None, {"image": image.numpy()})))
        with torch.no_grad():
            assert difference(found, tree_leaves(model.eval()(image))) < limit


def test_the_command_exports_given_weights_with_free_sizes_and_no_local_paths(tmp_path):
    model = sensitise(nnspec.load("tiny").build(), images(2, 64, 64).float()).eval()
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    done = run(
        "export",
        "tiny",
        "--weights",
        "weights.pt",
        "--dynamic-sizes",
        "-o",
        "tiny.onnx",
        cwd=tmp_path,
    )
    assert (done.stdout, done.stderr) == ("wrote tiny.onnx\n", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["tiny.onnx", "weights.pt"]
    onnx.checker.check_model(tmp_path / "tiny.onnx")
    assert str(Path(torch.__file__).parent).encode() not in (tmp_path / "tiny.onnx").read_bytes()
    image = images(2, 40, 56).float()
    [found] = session(tmp_path / "tiny.onnx").run(None, {"image": image.numpy()})
    assert difference(torch.from_numpy(found), model(image).detach()) < 1e-5


def test_a_missing_extra_is_named_and_the_old_file_stays(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    (path := tmp_path / "model.onnx").write_text("old")
    arch = nnspec.load("tiny")
    with pytest.raises(nnspec.NnspecError, match=r'pip install "\.\[onnx\]"'):
        arch.export(arch.build(), path)
    assert path.read_text() == "old"


def test_a_model_whose_scales_must_line_up_exports_for_multiples_of_its_stride(load, tmp_path):
    arch = load("""
        inputs: {image: [3, 32, 48]}
        nodes:
          fine: {op: Conv2d, out_channels: 4, kernel_size: 3, stride: 2, padding: 1}
          soft: {op: AvgPool2d, kernel_size: 2, stride: 1}
          down: {op: Conv2d, out_channels: 4, kernel_size: 3, stride: 2, padding: 1}
          more: {op: MaxPool2d, kernel_size: 2}
          back: {op: Upsample, scale_factor: 4}
          join: {op: Concat, from: [fine, back], dim: 1}
    """)
    model, image = arch.build(), images(3, 64, 24).float()
    runner = session(arch.export(model, tmp_path / "x.onnx", dynamic_sizes=True))
    [found] = runner.run(None, {"image": image.numpy()})
    assert difference(torch.from_numpy(found), model(image).detach()) < 1e-5
