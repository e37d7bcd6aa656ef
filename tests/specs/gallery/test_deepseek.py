import json

import pytest
import torch
from support.published import FAULT, Float64, assert_sound, loaded, logits, parameters, token_ids
from support.sensitive import FLOAT64_LIMIT, difference, sensitise
from transformers import DeepseekV3Config, DeepseekV3ForCausalLM

import nnspec

# Our param, transformers' key, and a small value. No two widths are equal.
SIZES = [
    ("embed", "hidden_size", 32),
    ("depth", "num_hidden_layers", 3),
    ("dense_depth", "first_k_dense_replace", 1),
    ("vocabulary", "vocab_size", 50),
    ("hidden", "intermediate_size", 40),
    ("heads", "num_attention_heads", 2),
    ("q_rank", "q_lora_rank", 20),
    ("kv_rank", "kv_lora_rank", 12),
    ("content_width", "qk_nope_head_dim", 6),
    ("rope_width", "qk_rope_head_dim", 16),
    ("value_width", "v_head_dim", 10),
    ("expert_count", "n_routed_experts", 12),
    ("chosen", "num_experts_per_tok", 3),
    ("shared_count", "n_shared_experts", 2),
    ("expert_hidden", "moe_intermediate_size", 7),
    ("groups", "n_group", 4),
    ("open_groups", "topk_group", 2),
]
SMALL = {name: value for name, _, value in SIZES} | {"length": 9}
YARN = {"rope_type": "yarn", "factor": 40.0, "original_max_position_embeddings": 4096}
YARN |= {"mscale": 1.0, "mscale_all_dim": 1.0}


def reference(rope):
    config = DeepseekV3Config(
        **{key: value for _, key, value in SIZES},
        num_key_value_heads=2,
        max_position_embeddings=163840,
        rope_parameters={"rope_theta": 1e4, **rope},
        experts_implementation="eager",  # its grouped product has no float64
    )
    with Float64():
        model = sensitise(DeepseekV3ForCausalLM(config).double())
    generator = torch.Generator().manual_seed(0)
    for layer in model.model.layers[1:]:
        layer.mlp.gate.e_score_correction_bias.normal_(std=0.3, generator=generator)
    return model


@pytest.fixture(scope="module")
def oracle():
    return reference(YARN)


def distance(arch, oracle, checkpoint, length=30):
    ids = token_ids(2, length, 50)
    return difference(loaded(arch, checkpoint)(ids), logits(oracle, ids))


def test_it_has_transformers_sizes_and_a_token_skips_248_experts():
    arch, config = nnspec.load("deepseek:v3"), DeepseekV3Config()
    assert arch.parameters == parameters(DeepseekV3ForCausalLM, config) == 671_026_404_352
    assert arch.active_parameters == arch.parameters - 58 * 248 * 3 * 7168 * 2048
    for name, key, _ in SIZES:
        assert arch.checked.params[name] == getattr(config, key)
    assert not arch.warnings


def test_its_module_matches_it():
    assert_sound(nnspec.load("deepseek", **SMALL))


@pytest.mark.parametrize("length", [1, 30])
def test_it_equals_transformers_from_stacked_experts(oracle, length):
    arch = nnspec.load("deepseek", **SMALL)
    assert distance(arch, oracle, oracle.state_dict(), length) < FLOAT64_LIMIT


def test_it_equals_transformers_from_its_files_which_hold_each_expert_apart(oracle, tmp_path):
    oracle.save_pretrained(tmp_path)
    arch = nnspec.load("deepseek", **SMALL)
    report = arch.load_weights(arch.build("meta"), tmp_path)
    assert "model.layers.2.mlp.experts.11.up_proj.weight" in report.loaded.values()
    assert distance(arch, oracle, tmp_path) < FLOAT64_LIMIT
    with pytest.raises(nnspec.WeightsError, match="would fit with `--set open_groups=2`"):
        loaded(nnspec.load("deepseek", **SMALL | {"open_groups": 3}), tmp_path)


def test_it_passes_over_the_extra_layer_but_refuses_float8_weights(oracle, tmp_path):
    arch, extra = nnspec.load("deepseek", **SMALL), "model.layers.61.eh_proj.weight"
    torch.save(oracle.state_dict() | {extra: torch.ones(2, 2)}, tmp_path / "model.pt")
    config = {"hidden_size": 32, "rope_theta": 10000, "rope_scaling": YARN}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert arch.load_weights(arch.build(), tmp_path).ignored == (extra,)
    config["quantization_config"] = {"quant_method": "fp8"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(nnspec.WeightsError, match="quant_method is"):
        arch.load_weights(arch.build(), tmp_path, strict=False)


def test_it_equals_transformers_without_yarn(tmp_path):
    plain = reference({"rope_type": "default"})
    plain.save_pretrained(tmp_path)
    arch = nnspec.load("deepseek", **SMALL, rope_factor=1)
    assert distance(arch, plain, tmp_path) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit",
    [
        "Router.allowed: {set: {when: false}}",
        "Router.picked: {set: {from: [biased, best.indices]}}",
        "BestGroups.leaders: {set: {k: 1}}",
        "LatentAttention.sharper: {set: {when: false}}",
        "RotaryAngles.slowed: {set: {when: false}}",
        "Rotate.paired: {set: {when: false}}",
    ],
)
def test_wrong_routing_or_rotation_is_far_from_transformers(load, oracle, edit):
    arch = load(f"extends: deepseek\nedits:\n  {edit}", **SMALL)
    assert distance(arch, oracle, oracle.state_dict()) > FAULT


def test_verify_accepts_transformers_model_but_not_with_every_group_open():
    arch, module = nnspec.load("deepseek", **SMALL), reference(YARN).float()
    assert arch.verify(module).difference < 1e-5
    module.model.layers[2].mlp.gate.topk_group = 4
    with pytest.raises(nnspec.VerificationError, match=r"sparse\.1\.mlp\.gate"):
        arch.verify(module)
