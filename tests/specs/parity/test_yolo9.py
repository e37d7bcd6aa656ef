import pytest
import torch
from support import oracles
from support.sensitive import FLOAT64_LIMIT, difference, images

import nnspec

FLOAT32_LIMIT = 5e-4
# On a smaller image SPPELAN's second pool already sees the whole map, which hides the third.
WIDTH = 224


@pytest.fixture(scope="module")
def oracle():
    return oracles.yolo9("t")


@pytest.mark.parametrize(
    ("spec", "classes"),
    [
        ("yolo9:s", 80),
        ("yolo9:m", 80),
        ("yolo9:c", 80),
        ("yolo9:t", 1),
        ("yolo9:t", 150),  # past the cap on the class tower's width
        ("yolo9-p2:t", 80),
        ("yolo9-p2:s", 3),
    ],
)
def test_every_size_and_class_count_equals_libreyolo(spec, classes):
    oracle = oracles.yolo9(spec[-1], classes, p2="p2" in spec)
    arch = nnspec.load(spec, classes=classes, height=64, width=WIDTH)
    assert oracle.distance(arch, images(2, 64, WIDTH)) < FLOAT64_LIMIT


@pytest.mark.parametrize("shape", [(1, 64, 64), (2, 128, 32), (3, 32, 32)])
def test_it_equals_libreyolo_at_sizes_other_than_the_declared_one(oracle, shape):
    assert oracle.distance(nnspec.load("yolo9:t"), images(*shape)) < FLOAT64_LIMIT


@torch.no_grad()
def test_a_float32_build_is_within_rounding_of_libreyolo(oracle):
    arch, batch = nnspec.load("yolo9:t"), images(1, 96, 96)
    model = arch.build().eval()
    arch.load_weights(model, oracle.state)
    found = [raw.double() for raw in model(batch.float())["raw"]]
    assert difference(found, oracle.run(batch)["raw"]) < FLOAT32_LIMIT


@pytest.mark.slow
def test_yolo9_t_equals_libreyolo_at_full_size(oracle):
    assert oracle.distance(nnspec.load("yolo9:t"), images(1, 640, 640)) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit",
    [
        "Neck.with_b5: {set: {from: [spp, down5]}}",
        "SPPELAN.join: {set: {from: [cv1, pool1, pool3, pool2]}}",
        "RepNBottleneck.sum: {set: {op: Identity, from: cv2}}",
        "Conv.bn: {set: {eps: 1e-5}}",
    ],
)
def test_a_wrong_spec_is_far_from_libreyolo(load, oracle, edit):
    arch = load(f"extends: yolo9\nedits:\n  {edit}")
    assert oracle.distance(arch, images(1, 64, WIDTH)) > FLOAT32_LIMIT
