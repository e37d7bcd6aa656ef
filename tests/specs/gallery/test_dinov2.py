import pytest
import torch
from support.oracles import Oracle
from support.published import FAULT, Float64, assert_sound, loaded, parameters
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise
from transformers import Dinov2Config, Dinov2ForImageClassification, Dinov2Model

import nnspec

TRAINED = "facebook/dinov2-small"
SIZES = {"s": (384, 12, 6), "b": (768, 12, 12), "l": (1024, 24, 16)}
SMALL = {"embed": 48, "depth": 2, "heads": 3, "grid": 4}


def config(embed, depth, heads, grid=37, **more):
    return Dinov2Config(
        hidden_size=embed,
        num_hidden_layers=depth,
        num_attention_heads=heads,
        image_size=14 * grid,
        **more,
    )


def features(model, batch):
    with Float64():  # it resizes its positions in float32
        found = model(batch)
    return {"cls": found.pooler_output, "patches": found.last_hidden_state[:, 1:]}


@pytest.fixture(scope="module")
def oracle():
    model = sensitise(Dinov2Model(config(**SMALL)).double())
    return Oracle(model.state_dict(), lambda batch: features(model, batch))


@pytest.mark.parametrize("variant", SIZES)
def test_every_size_verifies_and_has_transformers_parameters(variant):
    arch = nnspec.load("dinov2", variant)
    # The mask token serves only in pretraining.
    assert arch.parameters == parameters(Dinov2Model, config(*SIZES[variant], use_mask_token=False))
    assert arch.checked.params["heads"] == SIZES[variant][2]
    assert_sound(arch)


@pytest.mark.parametrize("size", [(56, 56), (28, 42), (75, 100)], ids=str)
def test_it_equals_transformers_on_and_off_the_learned_grid(oracle, size):
    assert oracle.distance(nnspec.load("dinov2", **SMALL), images(2, *size)) < FLOAT64_LIMIT


@torch.no_grad()
def test_its_linear_classifier_equals_transformers():
    model = sensitise(Dinov2ForImageClassification(config(**SMALL, num_labels=7)).double())
    found = loaded(nnspec.load("dinov2", classes=7, **SMALL), model.state_dict())
    batch = images(2, 56, 56)
    assert difference(found(batch)["logits"], model(batch).logits) < FLOAT64_LIMIT


def test_bilinear_positions_are_far_from_transformers(load, oracle):
    arch = load(
        "extends: dinov2\nedits: {PatchEmbedding.resized: {set: {mode: bilinear}}}", **SMALL
    )
    assert oracle.distance(arch, images(1, 28, 42)) > FAULT


@pytest.mark.hub
@torch.no_grad()
def test_the_trained_checkpoint_equals_transformers():
    wanted = Dinov2Model.from_pretrained(TRAINED, dtype=torch.float64)
    found, batch = loaded(nnspec.load("dinov2:s"), f"hf://{TRAINED}"), 4 * images(1, 224, 280) - 2
    assert difference(found(batch), features(wanted, batch)) < FLOAT64_LIMIT
