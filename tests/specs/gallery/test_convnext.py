from importlib.resources import files

import pytest
import torch
import torchvision
from PIL import Image
from support.oracles import Oracle
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise

import nnspec

SIZES = {"t": "tiny", "s": "small", "b": "base"}


def reference(variant, classes=1000):
    return torchvision.models.get_model(f"convnext_{SIZES[variant]}", num_classes=classes)


@pytest.fixture(scope="module")
def oracle():
    with torch.device("meta"):
        model = reference("t", classes=7).double()
    sensitise(model.to_empty(device="cpu"))
    return Oracle(model.state_dict(), model)


@pytest.mark.parametrize("variant", SIZES)
def test_every_size_verifies_and_has_torchvisions_parameters(variant):
    arch = nnspec.load("convnext", variant)
    with torch.device("meta"):
        assert arch.parameters == sum(weight.numel() for weight in reference(variant).parameters())
    assert not arch.warnings
    arch.verify()


def test_it_equals_torchvision(oracle):
    arch = nnspec.load("convnext:t", classes=7)
    assert oracle.distance(arch, images(2, 45, 70)) < FLOAT64_LIMIT


def test_the_approximate_gelu_is_far_from_torchvision(load, oracle):
    edit = "ConvNeXtBlock.act: {set: {approximate: tanh}}"
    arch = load(f"extends: convnext\nedits:\n  {edit}", classes=7)
    assert oracle.distance(arch, images(1, 32, 32)) > 1e-5


@torch.no_grad()
def test_stochastic_depth_follows_torchvisions_schedule_and_rests_in_evaluation(oracle):
    arch = nnspec.load("convnext:t", classes=7, stochastic_depth=0.1)
    model = arch.build("meta")
    arch.verify(model)
    found = [layer.p for layer in model.modules() if isinstance(layer, torch.nn.Dropout1d)]
    layers = oracle.run.modules()
    wanted = [layer.p for layer in layers if isinstance(layer, torchvision.ops.StochasticDepth)]
    assert found == pytest.approx(wanted)
    assert oracle.distance(arch, images(1, 32, 32)) < FLOAT64_LIMIT


def test_it_saves_back_under_torchvisions_keys_and_shapes(oracle):
    arch = nnspec.load("convnext:t", classes=7)
    model = arch.build("meta", torch.float64)
    arch.load_weights(model, oracle.state)
    assert difference(arch.save_weights(model), oracle.state) == 0


@torch.no_grad()
def test_predict_prepares_a_photo_as_torchvision_does(oracle):
    photo = files("skimage.data") / "chelsea.png"
    prepare = torchvision.models.ConvNeXt_Tiny_Weights.DEFAULT.transforms()
    scores, labels = oracle.run(prepare(Image.open(photo))[None].double())[0].softmax(0).topk(5)
    found = nnspec.load("convnext:t", classes=7).predict(photo, weights=oracle.state)
    assert found.labels.tolist() == labels.tolist()
    assert found.scores.tolist() == pytest.approx(scores.tolist(), abs=1e-5)
