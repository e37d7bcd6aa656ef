import pytest
import torch
from support.oracles import Oracle
from support.published import FAULT, assert_sound, loaded, parameters, photo
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise
from transformers import DetrConfig, DetrForObjectDetection, pipeline

import nnspec

TRAINED = "facebook/detr-resnet-50"
SMALL = {
    "embed": 32,
    "heads": 4,
    "hidden": 48,
    "encoder_depth": 2,
    "decoder_depth": 3,
    "queries": 5,
    "classes": 7,
}


def outputs(model, batch):
    found = model(batch)
    return {"logits": found.logits, "boxes": found.pred_boxes}


@pytest.fixture(scope="module")
def oracle():
    config = DetrConfig(
        d_model=32,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=48,
        decoder_ffn_dim=48,
        encoder_layers=2,
        decoder_layers=3,
        num_queries=5,
        num_labels=7,
    )
    model = sensitise(DetrForObjectDetection(config).double(), images(2, 64, 64, seed=100))
    return Oracle(model.state_dict(), lambda batch: outputs(model, batch))


def test_it_verifies_and_has_transformers_parameters():
    arch, config = nnspec.load("detr:r50"), DetrConfig(num_labels=91)
    with torch.device("meta"):
        buffers = DetrForObjectDetection(config).named_buffers()
    # It keeps the gains and biases of its backbone's norms as buffers.
    frozen = sum(tensor.numel() for name, tensor in buffers if name.endswith(("weight", "bias")))
    assert arch.parameters == parameters(DetrForObjectDetection, config) + frozen
    assert_sound(arch)


@pytest.mark.parametrize("size", [(64, 96), (100, 45)], ids=str)
def test_it_equals_transformers_at_any_size(oracle, size):
    assert oracle.distance(nnspec.load("detr", **SMALL), images(2, *size)) < FLOAT64_LIMIT


def test_positions_in_the_values_are_far_from_transformers(load, oracle):
    edit = "CrossAttention.attention: {set: {from: [asking, keys, keys]}}"
    arch = load(f"extends: detr\nedits:\n  {edit}", **SMALL)
    assert oracle.distance(arch, images(1, 64, 96)) > FAULT


@pytest.mark.hub
@torch.no_grad()
def test_the_trained_checkpoint_equals_transformers():
    wanted = DetrForObjectDetection.from_pretrained(TRAINED, dtype=torch.float64)
    found, batch = loaded(nnspec.load("detr"), f"hf://{TRAINED}"), 4 * images(1, 160, 224) - 2
    assert difference(found(batch), outputs(wanted, batch)) < FLOAT64_LIMIT


@pytest.mark.hub
def test_predict_gives_the_publishers_answer_for_a_cup_of_coffee():
    wanted = pipeline("object-detection", TRAINED, device="cpu")(photo("coffee"), threshold=0.5)
    wanted.sort(key=lambda each: -each["score"])
    found = nnspec.load("detr").predict(photo("coffee"), weights=f"hf://{TRAINED}")
    assert {"cup", "spoon"} <= set(found.names)
    assert found.names == [each["label"] for each in wanted]
    assert found.scores.tolist() == pytest.approx([each["score"] for each in wanted], abs=1e-4)
    corners = [corner for each in wanted for corner in each["box"].values()]
    assert found.boxes.flatten().tolist() == pytest.approx(corners, abs=1)  # it drops fractions
