from importlib.resources import files

import pytest
import torch
import torchvision
from PIL import Image
from support.oracles import Oracle
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise

import nnspec

VARIANTS = ["r18", "r34", "r50", "r101"]
TRAINED = {"r18": "timm/resnet18.a1_in1k", "r50": "timm/resnet50.a1_in1k"}


def reference(variant, classes=1000):
    return torchvision.models.get_model(f"resnet{variant[1:]}", num_classes=classes)


def oracle_for(variant):
    model = sensitise(reference(variant, classes=7).double(), images(2, 64, 64, seed=100))
    return Oracle(model.state_dict(), model)


@pytest.fixture(scope="module")
def oracles():
    return {variant: oracle_for(variant) for variant in ("r18", "r50")}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_depth_verifies_and_has_torchvisions_parameters(variant):
    arch = nnspec.load("resnet", variant)
    with torch.device("meta"):
        assert arch.parameters == sum(weight.numel() for weight in reference(variant).parameters())
    assert arch.checked.title == f"ResNet-{variant[1:]}"
    assert not arch.warnings
    arch.verify()


@pytest.mark.parametrize("variant", ["r18", "r50"])
def test_both_kinds_of_block_equal_torchvision_at_an_odd_size(oracles, variant):
    arch = nnspec.load("resnet", variant, classes=7)
    assert oracles[variant].distance(arch, images(2, 45, 70)) < FLOAT64_LIMIT


def test_the_papers_place_for_the_stride_is_far_from_torchvision(load, oracles):
    arch = load("""
        extends: resnet
        params: {classes: 7}
        variants: {r50}
        edits:
          Bottleneck.conv1: {set: {s: s}}
          Bottleneck.conv2: {set: {s: 1}}
    """)
    assert oracles["r50"].distance(arch, images(1, 64, 64)) > 1e-3


def test_another_spec_can_import_the_backbone(load):
    arch = load("""
        imports: [resnet]
        inputs: {image: [3, 64, 96]}
        nodes: {maps: {op: ResNetBackbone, block: BasicBlock, depths: [1, 1, 1, 1]}}
        outputs: [maps.c2, maps.c5]
    """)
    shapes = {name: value.shape for name, value in arch.checked.outputs.items()}
    assert shapes == {"c2": (64, 16, 24), "c5": (512, 2, 3)}


def test_convolutions_start_with_torchvisions_spread():
    torch.manual_seed(0)
    arch = nnspec.load("resnet:r18")
    found, wanted = arch.save_weights(arch.build()), reference("r18").state_dict()
    assert found.keys() == wanted.keys()
    for key, weight in wanted.items():
        if weight.dim() == 4:
            assert found[key].std().item() == pytest.approx(weight.std().item(), rel=0.05), key


@pytest.mark.hub
@pytest.mark.parametrize("variant", TRAINED)
@torch.no_grad()
def test_trained_weights_load_by_id_and_equal_timm(variant):
    import timm

    theirs = timm.create_model(f"hf-hub:{TRAINED[variant]}", pretrained=True).double().eval()
    arch, batch = nnspec.load("resnet", variant), images(1, 224, 224)
    model = arch.build("meta", torch.float64).eval()
    arch.load_weights(model, f"hf://{TRAINED[variant]}")
    assert difference(model(batch), theirs(batch)) < FLOAT64_LIMIT


@pytest.mark.hub
@pytest.mark.parametrize("variant", TRAINED)
@torch.no_grad()
def test_predict_gives_timms_answer_on_a_photo_of_a_cat(variant):
    import timm

    photo = files("skimage.data") / "chelsea.png"  # CC0, by Stefan van der Walt
    theirs = timm.create_model(f"hf-hub:{TRAINED[variant]}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    scores, labels = theirs(prepare(Image.open(photo))[None])[0].softmax(0).topk(5)
    assert labels[0] in range(281, 286)  # ImageNet's house cats

    # A bare state dict records no preprocessing, so the spec's own is tested too.
    for weights in (f"hf://{TRAINED[variant]}", theirs.state_dict()):
        found = nnspec.load("resnet", variant).predict(photo, weights=weights)
        assert found.labels.tolist() == labels.tolist()
        assert found.scores.tolist() == pytest.approx(scores.tolist(), abs=1e-5)
