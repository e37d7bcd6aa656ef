import pytest
import torch
from support import oracles
from support.sensitive import FLOAT64_LIMIT, difference, images

import nnspec

FLOAT32_LIMIT = 3e-5
SMALL = {"height": 64, "width": 64, "classes": 7, "queries": 10}


@pytest.fixture(scope="module")
def oracle():
    return oracles.eomt("s", 64, classes=7, queries=10)


def test_it_equals_libreyolo_with_guidance(oracle):
    assert oracle.distance(nnspec.load("eomt:s", **SMALL), images(2, 64, 64)) < FLOAT64_LIMIT


def test_it_equals_libreyolo_without_guidance():
    oracle = oracles.eomt("s", 64, classes=7, queries=10, guidance=False)
    arch = nnspec.load("eomt:s", guidance=False, **SMALL)
    assert oracle.distance(arch, images(2, 64, 64)) < FLOAT64_LIMIT


@torch.no_grad()
def test_it_equals_libreyolos_own_normalisation_and_task_output_in_float32():
    # Without guidance, because rounding can flip a bit of the mask.
    wrapper = oracles.eomt_wrapper("s", 64, classes=7, queries=10, guidance=False)
    arch, batch = nnspec.load("eomt:s", guidance=False, **SMALL), images(2, 64, 64).float()
    model = arch.build("meta").eval()
    arch.load_weights(model, wrapper.state_dict())
    found, wanted = model(batch), wrapper(batch)
    assert difference(found["mask_logits"], wanted["masks_queries_logits"]) < FLOAT32_LIMIT
    assert difference(found["class_logits"], wanted["class_queries_logits"]) < FLOAT32_LIMIT
    assert difference(found["scores"], wanted["semantic_logits"]) < FLOAT32_LIMIT


@pytest.mark.slow
def test_eomt_s_equals_libreyolo_at_full_size():
    oracle = oracles.eomt("s", 512)
    assert oracle.distance(nnspec.load("eomt:s"), images(1, 512, 512)) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit",
    [
        "EncoderBlock.act: {set: {approximate: tanh}}",
        "EncoderBlock.sum2: {set: {op: Identity, from: scale2}}",
        "GuidedBlock.mask: {set: {when: false}}",
        "tokens: {set: {from: [cls, placed, register]}}",
    ],
)
def test_a_wrong_spec_is_far_from_libreyolo(load, oracle, edit):
    arch = load(f"extends: eomt\nedits:\n  {edit}", **SMALL)
    assert oracle.distance(arch, images(1, 64, 64)) > FLOAT32_LIMIT


@torch.no_grad()
def test_it_builds_verifies_and_runs_for_a_wide_image():
    arch = nnspec.load("eomt:s", **SMALL | {"height": 32, "width": 80, "embed": 24})
    model = arch.build()
    arch.verify(model)
    found = model(images(2, 32, 80).float())
    assert {name: tuple(value.shape) for name, value in found.items()} == {
        "labels": (2, 32, 80),
        "scores": (2, 7, 32, 80),
        "class_logits": (2, 10, 8),
        "mask_logits": (2, 10, 32, 80),
    }


@pytest.mark.parametrize(
    ("height", "width", "message"),
    [
        (256, 1024, "height=256"),  # as many patches as 512 × 512
        (512, 256, "width=256"),
        (520, 512, "height=520"),  # the same patch grid
    ],
)
def test_it_refuses_an_image_of_another_size_by_the_axis_name(height, width, message):
    model = nnspec.load("eomt:s").build("meta")
    with pytest.raises(ValueError, match=f"image has {message}.* 512"):
        model(torch.empty(1, 3, height, width, device="meta"))
