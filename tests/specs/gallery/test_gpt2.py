import pytest
import torch
from support.published import FAULT, assert_sound, loaded, parameters, token_ids
from support.sensitive import FLOAT64_LIMIT, difference, sensitise
from transformers import GPT2Config, GPT2LMHeadModel
from transformers.pytorch_utils import Conv1D

import nnspec

TRAINED = "openai-community/gpt2"
SIZES = {"small": (768, 12, 12), "medium": (1024, 24, 16)}
SMALL = {"embed": 48, "depth": 2, "heads": 3, "vocabulary": 50, "context": 20}


def reference(embed, depth, heads, vocabulary=50257, context=1024):
    config = GPT2Config(
        n_embd=embed, n_layer=depth, n_head=heads, vocab_size=vocabulary, n_positions=context
    )
    return GPT2LMHeadModel(config)


@pytest.fixture(scope="module")
def oracle():
    model = reference(**SMALL).double()
    for layer in model.modules():
        layer.transposed = isinstance(layer, Conv1D)  # tells `sensitise` which axis is the input
    return sensitise(model).requires_grad_(False)


@pytest.fixture(scope="module")
def model(oracle):
    return loaded(nnspec.load("gpt2", length=12, **SMALL), oracle.state_dict())


@pytest.mark.parametrize("variant", SIZES)
def test_every_size_verifies_and_has_transformers_parameters(variant):
    arch = nnspec.load("gpt2", variant)
    assert arch.parameters == parameters(reference, *SIZES[variant])
    assert arch.checked.params["heads"] == SIZES[variant][2]
    assert_sound(arch)


@pytest.mark.parametrize("length", [1, 7, 20])
def test_it_equals_transformers_at_any_length_up_to_its_limit(model, oracle, length):
    ids = token_ids(2, length, 50)
    assert difference(model(ids), oracle(ids).logits) < FLOAT64_LIMIT


def test_it_refuses_one_token_too_many(model):
    with pytest.raises(ValueError, match="21"):
        model(token_ids(1, 21, 50))


def test_it_loads_what_transformers_saves(oracle, tmp_path):
    oracle.save_pretrained(tmp_path)
    found, ids = loaded(nnspec.load("gpt2", length=12, **SMALL), tmp_path), token_ids(1, 7, 50)
    assert difference(found(ids), oracle(ids).logits) < FLOAT64_LIMIT


def test_the_exact_gelu_is_far_from_transformers(load, oracle):
    arch = load("extends: gpt2\nedits: {layers: {set: {act: GELU}}}", length=12, **SMALL)
    ids = token_ids(2, 20, 50)
    assert difference(loaded(arch, oracle.state_dict())(ids), oracle(ids).logits) > FAULT


@pytest.mark.hub
@torch.no_grad()
def test_the_trained_checkpoint_equals_transformers():
    wanted = GPT2LMHeadModel.from_pretrained(TRAINED, dtype=torch.float64)
    found, ids = loaded(nnspec.load("gpt2:small"), f"hf://{TRAINED}"), token_ids(1, 40, 50257)
    assert difference(found(ids), wanted(ids).logits) < FLOAT64_LIMIT
