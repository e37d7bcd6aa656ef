import pytest
import torch
from support.published import FAULT, Float64, loaded, logits, parameters, token_ids
from support.sensitive import FLOAT64_LIMIT, difference, sensitise
from transformers import MixtralConfig, MixtralForCausalLM

import nnspec

SMALL = {"embed": 32, "depth": 2, "heads": 4, "kv_heads": 2, "hidden": 24, "vocabulary": 50}
SMALL |= {"expert_count": 4, "context": 20, "length": 12}


def reference():
    config = MixtralConfig(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        intermediate_size=24,
        vocab_size=50,
        num_local_experts=4,
        experts_implementation="eager",  # its grouped product has no float64
    )
    with Float64():
        return MixtralForCausalLM(config)


@pytest.fixture(scope="module")
def oracle():
    return sensitise(reference().double())


def distance(arch, oracle, checkpoint, length=20):
    ids = token_ids(2, length, 50)
    return difference(loaded(arch, checkpoint)(ids), logits(oracle, ids))


def test_it_has_transformers_parameters_and_a_token_skips_six_experts():
    arch = nnspec.load("mixtral:8x7b")
    assert arch.parameters == parameters(MixtralForCausalLM, MixtralConfig()) == 46_702_792_704
    assert arch.active_parameters == arch.parameters - 32 * 6 * 3 * 4096 * 14336
    assert not arch.warnings


@pytest.mark.parametrize("length", [1, 20])
def test_it_equals_transformers_from_stacked_experts(oracle, length):
    arch = nnspec.load("mixtral", **SMALL)
    assert distance(arch, oracle, oracle.state_dict(), length) < FLOAT64_LIMIT


def test_it_equals_transformers_from_its_files_which_hold_each_expert_apart(oracle, tmp_path):
    oracle.save_pretrained(tmp_path)
    arch = nnspec.load("mixtral", **SMALL)
    report = arch.load_weights(arch.build("meta"), tmp_path)
    assert "model.layers.1.block_sparse_moe.experts.3.w2.weight" in report.loaded.values()
    assert distance(arch, oracle, tmp_path) < FLOAT64_LIMIT
    with pytest.raises(nnspec.WeightsError, match="would fit with `--set chosen=2`"):
        loaded(nnspec.load("mixtral", **SMALL, chosen=3), tmp_path)


def test_it_saves_stacked_experts_as_transformers_holds_them(oracle):
    arch, state = nnspec.load("mixtral", **SMALL), oracle.state_dict()
    saved = arch.save_weights(loaded(arch, state), names="stacked")
    torch.testing.assert_close(saved, state, rtol=0, atol=0)


@pytest.mark.parametrize(
    "edit", ["best: {set: {k: 3}}", "best: {set: {largest: false}}", "shares: {set: {dim: 1}}"]
)
def test_wrong_routing_is_far_from_transformers(load, oracle, edit):
    arch = load(f"extends: mixtral\nedits:\n  SparseMixture.{edit}", **SMALL)
    assert distance(arch, oracle, oracle.state_dict()) > FAULT


def test_verify_accepts_transformers_model_but_not_with_another_k():
    arch, module = nnspec.load("mixtral", **SMALL), reference().float()
    arch.verify()
    assert arch.verify(module).difference < 1e-5
    module.model.layers[1].mlp.gate.top_k = 3
    with pytest.raises(nnspec.VerificationError, match=r"layers\.1\.mlp"):
        arch.verify(module)
