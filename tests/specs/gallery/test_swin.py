import pytest
import torch
import torchvision
from support.oracles import Oracle
from support.published import FAULT, assert_sound, parameters
from support.sensitive import FLOAT64_LIMIT, images, sensitise

import nnspec

SMALL = {"embed": 8, "head_width": 4, "pairs": [1, 1, 2, 1], "classes": 7}


@pytest.fixture(scope="module")
def oracle():
    model = torchvision.models.SwinTransformer(
        patch_size=[4, 4],
        embed_dim=8,
        depths=[2, 2, 4, 2],
        num_heads=[2, 4, 8, 16],
        window_size=[7, 7],
        num_classes=7,
    )
    return Oracle(sensitise(model.double()).state_dict(), model)


@pytest.mark.parametrize("variant", ["t", "s", "b"])
def test_every_size_verifies_and_has_torchvisions_parameters(variant):
    arch = nnspec.load("swin", variant)
    assert arch.parameters == parameters(torchvision.models.get_model, f"swin_{variant}")
    assert_sound(arch)


@pytest.mark.parametrize(
    ("height", "width"),
    [
        (224, 224),  # whole windows, and a single one in the last stage
        (76, 132),  # padded windows, odd maps, and stages that shift along one axis only
    ],
)
def test_it_equals_torchvision(oracle, height, width):
    arch = nnspec.load("swin", height=height, width=width, **SMALL)
    arch.verify()
    assert oracle.distance(arch, images(2, height, width)) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit",
    ["Windowed.seams: {set: {when: false}}", "RelativeBias.offset: {set: {from: [cells, query]}}"],
)
def test_a_wrong_mask_or_bias_is_far_from_torchvision(load, oracle, edit):
    arch = load(f"extends: swin\nedits:\n  {edit}", height=56, width=56, **SMALL)
    assert oracle.distance(arch, images(1, 56, 56)) > FAULT


def test_it_refuses_a_size_that_its_masks_were_not_made_for():
    with pytest.raises(ValueError, match="width=448"):
        nnspec.load("swin", **SMALL).build()(images(1, 224, 448).float())


def test_stochastic_depth_grows_as_in_torchvision():
    with torch.device("meta"):
        theirs = torchvision.models.swin_t().modules()
    wanted = [layer.p for layer in theirs if isinstance(layer, torchvision.ops.StochasticDepth)]
    ours = nnspec.load("swin:t", stochastic_depth=0.2).build("meta").named_modules()
    found = [layer.p for name, layer in ours if name.endswith("branch2")]
    assert [0, *found] == pytest.approx(wanted)
