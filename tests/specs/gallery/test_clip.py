import pytest
import torch
from support.published import FAULT, assert_sound, loaded, parameters, token_ids
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise
from transformers import CLIPConfig, CLIPModel

import nnspec

END = 49
SMALL = {"embed": 12, "patch": 8, "height": 24, "width": 24, "vocabulary": END + 1}
SMALL |= {"context": 9, "length": 9}
SMALL |= {"image_width": 24, "image_depth": 2, "image_heads": 3}
SMALL |= {"text_width": 16, "text_depth": 3, "text_heads": 2}


def tower(width, depth, heads, **others):
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": depth}
    return sizes | {"num_attention_heads": heads} | others


@pytest.fixture(scope="module")
def reference():
    tokens = {"vocab_size": END + 1, "bos_token_id": END - 1, "eos_token_id": END}
    config = CLIPConfig(
        vision_config=tower(24, 2, 3, image_size=24, patch_size=8),
        text_config=tower(16, 3, 2, max_position_embeddings=9, **tokens),
        projection_dim=12,
    )
    return sensitise(CLIPModel(config).double())


@torch.no_grad()
def distance(model, reference, photos=2, texts=3, length=9):
    image, ids = images(photos, 24, 24), token_ids(texts, length, END)
    for early, text in enumerate(ids, 1):  # each ends elsewhere, and is padded with the end token
        text[-early:] = END
    found = reference(input_ids=ids, pixel_values=image)
    wanted = {
        "logits": found.logits_per_image,
        "image_vector": found.image_embeds,
        "text_vector": found.text_embeds,
    }
    return difference(model(image, ids), wanted)


def test_it_verifies_and_has_transformers_parameters():
    arch = nnspec.load("clip:b32")
    assert arch.parameters == parameters(CLIPModel, CLIPConfig()) == 151_277_313
    assert_sound(arch)


@pytest.mark.parametrize("sizes", [(2, 3, 9), (4, 1, 5), (1, 4, 6)], ids=str)
def test_it_equals_transformers_for_any_numbers_of_images_and_texts(reference, sizes):
    model = loaded(nnspec.load("clip", **SMALL), reference.state_dict())
    assert distance(model, reference, *sizes) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit", ["TextEncoder.layers: {set: {causal: false}}", "QuickGELU.steep: {set: {other: 1.7}}"]
)
def test_a_planted_fault_is_far_from_transformers(load, reference, edit):
    arch = load(f"extends: clip\nedits:\n  {edit}", **SMALL)
    assert distance(loaded(arch, reference.state_dict()), reference) > FAULT


def test_a_saved_model_loads_unless_its_config_has_other_heads(reference, tmp_path):
    reference.save_pretrained(tmp_path)
    assert distance(loaded(nnspec.load("clip", **SMALL), tmp_path), reference) < FLOAT64_LIMIT
    with pytest.raises(nnspec.WeightsError, match="text_heads=2"):
        loaded(nnspec.load("clip", **SMALL | {"text_heads": 4}), tmp_path)


def test_its_saved_weights_have_transformers_names_and_shapes(reference):
    arch = nnspec.load("clip", **SMALL)
    saved = arch.save_weights(loaded(arch, reference.state_dict()))
    assert difference(saved, dict(reference.state_dict())) == 0
