"""A checkpoint's recorded size and crop give the model the input that its publisher would."""

import json

import pytest
import torch
import transformers
from support.photos import photo

import nnspec

SPEC = """
params: {height: 32, width: height, classes: 4}
inputs: {image: [3, height, width]}
nodes:
  pool: {op: AdaptiveAvgPool2d, output_size: 1}
  flat: {op: Flatten}
  fc:   {op: Linear, out_features: classes}
task: {kind: classify, fit: %s, mean: 0.5, std: 0.5}
"""
PINNED = SPEC.replace("AdaptiveAvgPool2d, output_size: 1", "Identity")
PHOTOS = [photo(*size) for size in [(61, 90), (103, 47), (50, 50), (33, 120)]]


def seen(arch, picture, metadata, **settings):
    inputs = []
    arch.predict(
        picture, lambda x: inputs.append(x) or torch.zeros(1, 4), metadata=metadata, **settings
    )
    return inputs[0]


def square(side):
    return {"height": side, "width": side}


@pytest.mark.parametrize("fit", ["crop", "stretch"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ViT", {"size": {"height": 40, "width": 56}}),
        ("DeiT", {"size": square(51), "crop_size": square(40)}),
        ("Bit", {"size": {"shortest_edge": 47}, "crop_size": square(40)}),
        ("Bit", {"size": {"shortest_edge": 47}, "do_center_crop": False}),
        ("ConvNext", {"size": {"shortest_edge": 40}, "crop_pct": 0.9}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("Detr", {"size": {"shortest_edge": 40, "longest_edge": 67}}),
    ],
)
def test_the_input_equals_that_of_transformers(load, fit, name, options):
    arch, theirs = load(SPEC % fit), getattr(transformers, f"{name}ImageProcessorPil")(**options)
    metadata = {"preprocessor": json.loads(theirs.to_json_string())}
    for picture in PHOTOS:
        wanted = theirs(picture, return_tensors="pt").pixel_values
        torch.testing.assert_close(seen(arch, picture, metadata), wanted)


@pytest.mark.parametrize("fit", ["crop", "stretch"])
@pytest.mark.parametrize("mode", ["center", "squash"])
def test_the_input_equals_timms(load, fit, mode):
    from timm.data import create_transform

    config = {"input_size": [3, 40, 40], "crop_pct": 0.9, "crop_mode": mode}
    config |= {"interpolation": "bicubic", "mean": [0.4] * 3, "std": [0.3] * 3}
    for picture in PHOTOS:
        found = seen(load(SPEC % fit), picture, {"preprocessor": config})
        torch.testing.assert_close(found[0], create_transform(**config)(picture))


@pytest.mark.parametrize(
    ("params", "metadata", "size"),
    [
        ({}, {"imgsz": 64}, (64, 64)),
        ({}, {"imgsz": 64, "imgsz_h": 48, "imgsz_w": 64}, (48, 64)),
        ({}, {"preprocessor": {"size": 24}}, (24, 24)),
        ({"classes": 4}, {"imgsz": 64}, (64, 64)),
        ({"height": 32}, {"imgsz": 64}, (32, 32)),
    ],
)
def test_the_callers_size_wins_over_the_checkpoints(load, params, metadata, size):
    assert seen(load(SPEC % "letterbox", **params), PHOTOS[0], metadata).shape[2:] == size


def test_a_size_that_is_built_in_is_refused_with_the_setting(load):
    with pytest.raises(nnspec.NnspecError, match="--set height=64 --set width=64"):
        seen(load(PINNED % "crop"), PHOTOS[0], {"imgsz": 64})
    with pytest.raises(nnspec.NnspecError, match="records an input of 50 × 50"):
        seen(nnspec.load("yolo9:t"), PHOTOS[0], {"imgsz": 50})


@pytest.mark.parametrize(
    "config", [{"crop_pct": 1, "crop_mode": "border"}, {"size": {"pixels": 9}}, {"input_size": 3}]
)
def test_a_record_that_cannot_be_followed_is_refused(load, config):
    with pytest.raises(nnspec.NnspecError, match="does not suit the task"):
        seen(load(SPEC % "crop"), PHOTOS[0], {"preprocessor": config})


def test_a_detector_runs_at_the_size_of_its_checkpoint(tmp_path):
    arch, small = nnspec.load("yolo9:t"), nnspec.load("yolo9:t", height=64, width=64)
    arch.save_weights(arch.build(), tmp_path / "w.pt", metadata={"imgsz": 64})
    found, wanted = (
        each.predict(PHOTOS[0], weights=tmp_path / "w.pt", confidence=0) for each in (arch, small)
    )
    assert found.data() == wanted.data()


def test_a_new_head_does_not_keep_the_old_names(load):
    old, new = (
        load(SPEC.replace("  fc: ", "  norm: {op: LayerNorm}\n  fc: ") % "crop", classes=n)
        for n in (4, 2)
    )
    checkpoint = {"model": old.build().state_dict(), "names": list("abcd")}
    new.load_weights(model := new.build(), checkpoint, strict=False)
    assert new.predict(PHOTOS[0], model).class_names == ("0", "1")
