import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support.photos import photo, probe

from nnspec import NnspecError
from nnspec.pytorch.predict.drawing import colour_of

DETECT = "kind: detect, output: four"
FITS = ["letterbox", "letterbox, anchor: center", "stretch", "short_side, multiple: 8"]
TASKS = [
    "kind: classify, output: flat",
    DETECT,
    "kind: detect_queries, logits: four, boxes: four",
    "kind: segment, output: maps",
    "kind: instance, logits: four, masks: maps",
    "kind: panoptic, logits: four, masks: maps",
]


def red_patch():
    pixels = np.zeros((150, 100, 3), np.uint8)
    pixels[40:100, 20:70, 0] = 255
    return pixels


def find_red(batch):
    rows, columns = (batch[0, 0] > 0.5).nonzero().T
    return torch.tensor(
        [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0, 0.9]
    ).view(1, 6, 1)


@pytest.mark.parametrize("resizer", ["pillow", "torch", "opencv"])
@pytest.mark.parametrize("fit", FITS)
def test_a_box_lands_on_its_object(load, fit, resizer):
    arch = load(probe(f"{DETECT}, fit: {fit}, resizer: {resizer}, names: [cat, patch]"))
    found = arch.predict(red_patch(), find_red)
    assert found.names == ["patch"]
    np.testing.assert_allclose(found.boxes, [[20, 40, 70, 100]], atol=150 / 32)
    assert found.draw().getpixel((int(found.boxes[0, 0]), 70)) == colour_of(1)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("fit", [*FITS, "tiles"])
def test_a_map_lands_on_its_object_and_its_json_decodes_to_it(load, fit, stride):
    def model(batch):
        red = torch.nn.functional.avg_pool2d(batch[:, :1], stride)
        return torch.cat([1 - red, red, *[0 * red] * 4], dim=1)

    found = load(probe(f"kind: segment, output: maps, fit: {fit}")).predict(red_patch(), model)
    assert (found.label_map == red_patch()[..., 0] // 255).mean() > 0.96
    counts = found.data()["finds"][1]["mask"]["counts"]
    decoded = np.repeat(np.arange(len(counts)) % 2, counts).reshape(100, 150).T
    assert np.array_equal(decoded, found.label_map)
    assert found.draw().getpixel((5, 140)) != (0, 0, 0)


def test_one_grey_channel_in_and_one_map_out_is_a_foreground(load):
    nodes = "nodes: {logit: {op: Sub, other: 0.1}}"
    arch = load(f"inputs: {{x: [1, 75, 50]}}\n{nodes}\ntask: {{kind: segment, resizer: torch}}")
    found = arch.predict(red_patch(), random_weights=True)
    assert (found.label_map[70, 45], found.label_map[5, 5], found.names) == (0, -1, ["0"])


@pytest.mark.parametrize(
    ("settings", "scores"),
    [
        ({}, [0.9, 0.6]),
        ({"multi_label": False}, [0.9]),
        ({"nms": False}, [0.9, 0.8, 0.6]),
        ({"iou": 0.95}, [0.9, 0.8, 0.6]),
        ({"confidence": 0.7}, [0.9]),
        ({"confidence": 1}, []),
        ({"max_detections": 1}, [0.9]),
    ],
)
def test_each_setting_changes_which_boxes_are_kept(load, settings, scores):
    output = torch.tensor([[0, 0, 10, 10, 0.9, 0.6], [0, 0, 10, 9, 0.8, 0]]).T[None]
    found = load(probe(DETECT)).predict(photo(32, 48), lambda _: output, **settings)
    assert found.scores.tolist() == pytest.approx(scores)


@pytest.mark.parametrize("size", [(1, 1), (3, 70), (60, 45)])
@pytest.mark.parametrize("task", TASKS)
def test_every_kind_saves_a_picture_and_json(load, tmp_path, task, size):
    torch.manual_seed(0)
    arch = load(probe(task))
    extremes = [{"confidence": 0}, {"confidence": 1}] if arch.checked.task.confidence else [{}]
    for settings in extremes:
        found = arch.predict(photo(*size), random_weights=True, **settings)
        assert json.loads(found.save(tmp_path / "a.json").read_text()) == found.data()
        with Image.open(found.save(tmp_path / "a.png")) as saved:
            assert np.array_equal(saved, found.draw()) and saved.size == size[::-1]
    assert (len(found.labels) == 0) == bool(settings)


def test_the_caller_wins_over_the_checkpoint_which_wins_over_the_spec(load):
    arch = load(probe(f"{DETECT}, names: [a, b]"))
    metadata = {"names": {"1": "recorded", "2": "no object"}}
    assert arch.predict(red_patch(), find_red, metadata=metadata).class_names == ("0", "recorded")
    assert arch.predict(red_patch(), find_red, metadata=metadata, names=["x", "y"]).names == ["y"]


def test_a_model_is_run_in_evaluation_mode_and_its_own_type_and_left_as_it_was(load):
    nodes = "nodes: {norm: {op: BatchNorm2d}, flat: {op: Flatten}}"
    arch = load(f"inputs: {{x: [3, 2, 2]}}\n{nodes}\ntask: {{kind: classify, top_k: 20}}")
    model = arch.build(dtype=torch.float64)
    scores = arch.predict(photo(9, 9), model).scores
    assert model.training and model.norm.training and model.norm.num_batches_tracked == 0
    assert scores.sum() == pytest.approx(1) and list(scores) == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "just one of"),
        ({"model": find_red, "weights": {}}, "just one of"),
        ({"model": find_red, "conf": 0.5}, "no setting `conf`"),
        ({"model": find_red, "confidence": 50}, "from 0 to 1"),
        ({"model": find_red, "top_k": 3}, "nothing with `kind: detect`"),
        ({"model": find_red, "metadata": {"letterbox_pad": "left"}}, "checkpoint's metadata"),
        ({"model": lambda x: find_red(x) * torch.nan}, "NaN"),
        ({"model": lambda x: {}}, "did not return"),
        ({"random_weights": True, "device": "abacus"}, "cannot use the device"),
    ],
)
def test_a_wrong_call_gets_one_message(load, options, message):
    with pytest.raises(NnspecError, match=message):
        load(probe(DETECT)).predict(red_patch(), **options)


def test_a_sliver_is_refused_before_it_fills_memory(load):
    with pytest.raises(NnspecError, match="times as long"):
        load(probe("kind: segment, output: maps, fit: tiles")).predict(photo(1, 40), find_red)


def test_a_missing_extra_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision.ops", None)
    with pytest.raises(NnspecError, match=r"pip install.*\[photos\]"):
        load(probe(DETECT)).predict(red_patch(), find_red)


def test_saving_spares_the_photo_under_any_name(load, tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(red_patch()).save(path)
    (tmp_path / "link.png").symlink_to(path)
    with Image.open(path) as opened:
        for source in (path, opened):
            found = load(probe(DETECT)).predict(source, find_red)
            for name in ("a.png", "link.png", "missing/../a.png"):
                with pytest.raises(NnspecError, match="input photo"):
                    found.save(tmp_path / name)
