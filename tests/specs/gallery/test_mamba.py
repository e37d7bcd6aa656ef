import pytest
from support.published import FAULT, loaded, logits, parameters, token_ids
from support.sensitive import FLOAT64_LIMIT, difference, sensitise
from transformers import MambaConfig, MambaForCausalLM

import nnspec

SIZES = {
    "130m": (768, 24),
    "370m": (1024, 48),
    "790m": (1536, 48),
    "1.4b": (2048, 48),
    "2.8b": (2560, 64),
}
SMALL = {"embed": 24, "depth": 2, "state": 5, "vocabulary": 50, "length": 6}


def reference(embed=24, depth=2, **sizes):
    return MambaForCausalLM(MambaConfig(hidden_size=embed, num_hidden_layers=depth, **sizes))


@pytest.fixture(scope="module")
def oracle():
    return sensitise(reference(state_size=5, vocab_size=50).double())


def distance(arch, oracle, checkpoint, length=20):
    ids = token_ids(2, length, 50)
    return difference(loaded(arch, checkpoint)(ids), logits(oracle, ids))


@pytest.mark.parametrize("variant", SIZES)
def test_every_size_has_transformers_parameters_and_all_are_active(variant):
    arch = nnspec.load("mamba", variant)
    assert arch.parameters == arch.active_parameters == parameters(reference, *SIZES[variant])
    assert not arch.warnings


def test_the_smallest_is_the_default():
    assert nnspec.load("mamba").parameters == 129_135_360


@pytest.mark.parametrize("length", [1, 3, 40])
def test_it_equals_transformers_at_any_length(oracle, tmp_path, length):
    oracle.save_pretrained(tmp_path)
    assert distance(nnspec.load("mamba", **SMALL), oracle, tmp_path, length) < FLOAT64_LIMIT


def test_it_loads_the_authors_name_for_the_table(oracle):
    state = oracle.state_dict()
    state["backbone.embedding.weight"] = state.pop("backbone.embeddings.weight")
    assert distance(nnspec.load("mamba", **SMALL), oracle, state) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit",
    [
        "StateStep: {set: {outputs: {y: y, h: written}}}",
        "SelectiveSSM.run: {set: {scan: [x, delta, parts.2, parts.1]}}",
        "CausalConv.padded: {set: {padding: [2, 1]}}",
    ],
)
def test_a_wrong_recurrence_is_far_from_transformers(load, oracle, edit):
    arch = load(f"extends: mamba\nedits:\n  {edit}", **SMALL)
    assert distance(arch, oracle, oracle.state_dict()) > FAULT


def test_verify_accepts_transformers_model_but_not_with_another_activation():
    arch, module = nnspec.load("mamba", **SMALL), reference(state_size=5, vocab_size=50)
    arch.verify()
    assert arch.verify(module).difference < 1e-5
    module.backbone.layers[1].mixer.activation = "relu"
    with pytest.raises(nnspec.VerificationError, match=r"layers\.1\.act"):
        arch.verify(module)
