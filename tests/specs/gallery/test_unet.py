import pytest
import torch
from support.oracles import Oracle
from support.sensitive import FLOAT64_LIMIT, images, sensitise
from torchvision.transforms.functional import to_pil_image

import nnspec

FEATURES = {"s": (32, 64, 128, 256, 512, 32), "b": (64, 128, 256, 512, 1024, 64)}


def reference(variant, colours=3, classes=2):
    from monai.networks.nets import BasicUNet

    return BasicUNet(2, colours, classes, FEATURES[variant], act="relu", norm="batch", bias=False)


@pytest.fixture(scope="module")
def oracle():
    model = reference("s", colours=1, classes=5).double()
    sensitise(model, images(2, 48, 48, channels=1, seed=100))
    return Oracle(model.state_dict(), model)


@pytest.mark.parametrize("variant", FEATURES)
def test_every_size_verifies_and_has_monais_parameters(variant):
    arch = nnspec.load("unet", variant)
    with torch.device("meta"):
        assert arch.parameters == sum(weight.numel() for weight in reference(variant).parameters())
    assert not arch.warnings
    arch.verify()


def test_it_equals_monai(oracle):
    arch = nnspec.load("unet:s", colours=1, classes=5)
    assert oracle.distance(arch, images(2, 32, 48, channels=1)) < FLOAT64_LIMIT


def test_a_swapped_skip_is_far_from_monai(load, oracle):
    arch = load("extends: unet\nedits: {join4: {set: {from: [up4, enc4]}}}", colours=1, classes=5)
    assert oracle.distance(arch, images(1, 32, 32, channels=1)) > 1e-3


def test_a_size_at_which_the_skips_would_not_fit_is_refused():
    with pytest.raises(nnspec.SpecError, match="join4"):
        nnspec.load("unet", height=72)


@torch.no_grad()
def test_predict_labels_each_pixel_with_monais_best_class(oracle):
    pixels = (255 * images(1, 32, 48, channels=1)).byte()
    arch = nnspec.load("unet:s", colours=1, classes=5, height=32, width=48)
    found = arch.predict(to_pil_image(pixels[0]), weights=oracle.state)
    wanted = oracle.run(pixels.double() / 255)[0].argmax(0)
    assert len(wanted.unique()) > 1
    assert found.label_map.tolist() == wanted.tolist()
