from importlib.resources import files

import pytest
import torch
from support.oracles import Oracle
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise
from torchvision.ops import box_convert

import nnspec

# On a narrower image the two largest pools of SPP see the same cells.
WIDTH = 224


def reference(variant, classes=80):
    from libreyolo.models.yolox.nn import LibreYOLOXModel

    return LibreYOLOXModel(variant, classes)


def oracle_for(variant, classes):
    from libreyolo.postprocess.yolox import decode_outputs

    model = sensitise(reference(variant, classes).double(), images(2, 64, WIDTH, seed=100))

    def run(batch):
        maps = model(batch)  # with the sigmoids applied
        boxes, objectness, odds = decode_outputs(maps).split([4, 1, classes], -1)
        rows = torch.cat([box_convert(boxes, "cxcywh", "xyxy"), objectness * odds], -1)
        raw = [torch.cat([found[:, :4], found[:, 4:].logit()], 1) for found in maps]
        return {"predictions": rows.mT, "raw": raw}

    return Oracle(model.state_dict(), run)


@pytest.fixture(scope="module")
def oracle():
    return oracle_for("s", classes=3)


@pytest.mark.parametrize("variant", "sml")
def test_every_size_verifies_and_has_libreyolos_parameters(variant):
    arch = nnspec.load("yolox", variant)
    with torch.device("meta"):
        assert arch.parameters == sum(weight.numel() for weight in reference(variant).parameters())
    assert not arch.warnings
    arch.verify()


def test_its_maps_and_decoded_boxes_equal_libreyolos(oracle):
    arch = nnspec.load("yolox:s", classes=3)
    assert oracle.distance(arch, images(2, 64, WIDTH)) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit",
    [
        "Focus.corners: {set: {dims: [0, 3, 5, 1, 2, 4]}}",
        "SPP.join: {set: {from: [conv1, pool5, pool13, pool9]}}",
        "Corners.corner: {set: {other: 0}}",
    ],
)
def test_a_wrong_spec_is_far_from_libreyolo(load, oracle, edit):
    arch = load(f"extends: yolox\nedits:\n  {edit}", classes=3)
    assert oracle.distance(arch, images(1, 32, WIDTH)) > 1e-3


@torch.no_grad()
def test_predict_finds_libreyolos_boxes_in_a_photo():
    from libreyolo.postprocess.yolox import postprocess
    from libreyolo.preprocess.yolox import preprocess_image

    photo = str(files("skimage.data") / "chelsea.png")
    batch, _, size, ratio = preprocess_image(photo, input_size=128)
    model = sensitise(reference("s", classes=3), batch)
    wanted = postprocess(model(batch), 0.35, 0.45, 128, size, ratio)
    arch = nnspec.load("yolox:s", classes=3, height=128, width=128)
    found = arch.predict(photo, weights=model.state_dict(), confidence=0.35)
    assert wanted["num_detections"] > 5
    assert found.labels.tolist() == wanted["classes"]
    assert difference(torch.tensor(found.scores), torch.tensor(wanted["scores"])) < 5e-4
    assert difference(torch.tensor(found.boxes), torch.tensor(wanted["boxes"])) < 5e-4


def test_the_heads_biases_start_at_libreyolos_prior():
    arch, theirs = nnspec.load("yolox:s"), reference("s")
    theirs.init_weights()
    found, wanted = arch.save_weights(arch.build()), theirs.state_dict()
    keys = [f"head.{name}_preds.{level}.bias" for name in ("obj", "cls") for level in range(3)]
    assert difference([found[key] for key in keys], [wanted[key] for key in keys]) < 1e-6
