import pytest
import torch
from support.oracles import Oracle
from support.published import FAULT, assert_sound, loaded, parameters, photo
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise
from transformers import ViTConfig, ViTForImageClassification, pipeline

import nnspec

TRAINED = "google/vit-base-patch16-224"
SIZES = {"s16": (384, 12, 6), "b16": (768, 12, 12), "l16": (1024, 24, 16)}
SMALL = {"embed": 48, "depth": 2, "heads": 3, "classes": 7, "height": 32, "width": 48}


def reference(embed, depth, heads, classes=1000, height=224, width=224):
    config = ViTConfig(
        hidden_size=embed,
        num_hidden_layers=depth,
        num_attention_heads=heads,
        intermediate_size=4 * embed,
        num_labels=classes,
        image_size=(height, width),
    )
    return ViTForImageClassification(config)


@pytest.fixture(scope="module")
def model():
    return sensitise(reference(**SMALL).double())


@pytest.fixture(scope="module")
def oracle(model):
    return Oracle(model.state_dict(), lambda batch: model(batch).logits)


@pytest.mark.parametrize("variant", SIZES)
def test_every_size_verifies_and_has_transformers_parameters(variant):
    arch = nnspec.load("vit", variant)
    assert arch.parameters == parameters(reference, *SIZES[variant])
    assert arch.checked.params["heads"] == SIZES[variant][2]
    assert_sound(arch)


def test_it_equals_transformers_on_a_wide_image(oracle):
    assert oracle.distance(nnspec.load("vit", **SMALL), images(2, 32, 48)) < FLOAT64_LIMIT


def test_it_loads_what_transformers_saves(model, oracle, tmp_path):
    model.save_pretrained(tmp_path)
    found = loaded(nnspec.load("vit", **SMALL), tmp_path)(images(1, 32, 48))
    assert difference(found, oracle.run(images(1, 32, 48))) < FLOAT64_LIMIT


def test_a_class_token_at_the_wrong_end_is_far_from_transformers(load, oracle):
    arch = load("extends: vit\nedits: {tokens: {set: {from: [flat, cls]}}}", **SMALL)
    assert oracle.distance(arch, images(1, 32, 48)) > FAULT


def test_it_refuses_another_grid_with_as_many_patches():
    with pytest.raises(ValueError, match="height=48"):
        nnspec.load("vit", **SMALL).build()(torch.zeros(1, 3, 48, 32))


@pytest.mark.hub
@torch.no_grad()
def test_the_trained_checkpoint_equals_transformers():
    wanted = ViTForImageClassification.from_pretrained(TRAINED, dtype=torch.float64)
    found, batch = loaded(nnspec.load("vit:b16"), f"hf://{TRAINED}"), 2 * images(1, 224, 224) - 1
    assert difference(found(batch), wanted(batch).logits) < FLOAT64_LIMIT


@pytest.mark.hub
def test_predict_gives_the_publishers_answer_for_a_cat():
    wanted = pipeline("image-classification", TRAINED, device="cpu")(photo("chelsea"))
    found = nnspec.load("vit:b16").predict(photo("chelsea"), weights=f"hf://{TRAINED}")
    assert "cat" in found.names[0]
    assert found.names == [each["label"] for each in wanted]
    assert found.scores.tolist() == pytest.approx([each["score"] for each in wanted], abs=1e-4)
