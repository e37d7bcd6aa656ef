import pytest
import torch
from libreyolo.models.yolo9.nn import LibreYOLO9Model
from support import oracles
from support.published import loaded
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise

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


def with_aux(size):
    return LibreYOLO9Model(size).enable_aux()


@pytest.mark.parametrize("size", "tsmc")
def test_the_auxiliary_branch_has_libreyolos_parameters_and_adds_no_inference_cost(size):
    arch = nnspec.load(f"yolo9:{size}", aux=True)
    trained = (weight for weight in with_aux(size).parameters() if weight.requires_grad)
    assert arch.parameters == sum(weight.numel() for weight in trained)
    assert arch.flops == nnspec.load(f"yolo9:{size}").flops


@torch.no_grad()
def test_the_auxiliary_branch_equals_libreyolos_and_runs_in_training_alone(load):
    batch = images(2, 64, WIDTH)
    reference = sensitise(with_aux("t").double(), batch).train()
    b3, b4, spp, b5 = reference.backbone(batch, return_b5=True)
    wanted = {
        "raw": reference.head(list(reference.neck(b3, b4, spp))),
        "aux": reference.aux_head(list(reference.aux(b3, b4, b5))),
    }

    def trained(arch):
        return loaded(arch, reference.state_dict()).train()

    model = trained(nnspec.load("yolo9:t", aux=True, decode=False))
    assert difference(model(batch), wanted) < FLOAT64_LIMIT
    assert model.eval()(batch).keys() == {"raw"}
    edit = "aux_neck: {set: {from: [backbone.b3, backbone.b4, backbone.spp]}}"
    wrong = load(f"extends: yolo9\nedits:\n  {edit}", aux=True, decode=False)
    assert difference(trained(wrong)(batch), wanted) > FLOAT32_LIMIT


@pytest.mark.parametrize("spec", ["yolo9", "yolo9-p2", "yolo9-se", "yolo9-e2e"])
def test_the_auxiliary_branch_verifies_in_every_child(spec):
    arch = nnspec.load(spec, aux=True, depth=1)
    assert not arch.warnings and arch.parameters > nnspec.load(spec, depth=1).parameters
    arch.verify()
