import pytest
import torch
from support.published import FAULT, Float64, assert_sound, loaded, logits, parameters, token_ids
from support.sensitive import FLOAT64_LIMIT, difference, sensitise
from transformers import LlamaConfig, LlamaForCausalLM

import nnspec

TRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = ("embed", "depth", "heads", "kv_heads", "hidden", "vocabulary")
SIZES = {
    "135m": (576, 30, 9, 3, 1536, 49152),
    "8b": (4096, 32, 32, 8, 14336, 128256),
    "70b": (8192, 80, 64, 8, 28672, 128256),
}
SMALL = dict(zip(NAMES, (48, 2, 6, 2, 80, 50), strict=True))
LIMIT = {"context": 20, "length": 12}


def reference(variant, embed, depth, heads, kv_heads, hidden, vocabulary, **rope):
    config = LlamaConfig(
        hidden_size=embed,
        num_hidden_layers=depth,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        intermediate_size=hidden,
        vocab_size=vocabulary,
        rms_norm_eps=1e-5,
        rope_parameters={"rope_type": "default", "rope_theta": 1e5 if variant == "135m" else 5e5}
        | rope,
        max_position_embeddings=131072,
        tie_word_embeddings=variant == "135m",
    )
    with Float64():  # it makes its rotary frequencies in float32
        return LlamaForCausalLM(config)


def distance(arch, oracle, length):
    ids = token_ids(2, length, 50)
    return difference(loaded(arch, oracle.state_dict())(ids), logits(oracle, ids))


@pytest.fixture(scope="module")
def oracles():
    return {name: sensitise(reference(name, **SMALL).double()) for name in ("135m", "8b")}


@pytest.mark.parametrize("variant", SIZES)
def test_every_size_verifies_and_has_transformers_parameters(variant):
    arch = nnspec.load("llama", variant)
    assert arch.parameters == parameters(reference, variant, *SIZES[variant])
    assert tuple(arch.checked.params[name] for name in NAMES) == SIZES[variant]
    assert_sound(arch)


@pytest.mark.parametrize("length", [1, 7, 20])
@pytest.mark.parametrize("variant", ["135m", "8b"], ids=["tied", "untied"])
def test_it_equals_transformers_at_any_length_up_to_its_limit(oracles, variant, length):
    arch = nnspec.load("llama", variant, **SMALL, **LIMIT)
    assert distance(arch, oracles[variant], length) < FLOAT64_LIMIT


def test_it_refuses_one_token_too_many():
    with pytest.raises(ValueError, match="21"):
        nnspec.load("llama", **SMALL, **LIMIT).build()(token_ids(1, 21, 50))


def test_a_tied_model_refuses_a_checkpoint_with_a_head_of_its_own(oracles):
    with pytest.raises(nnspec.WeightsError, match="lm_head"):
        loaded(nnspec.load("llama:135m", **SMALL), oracles["8b"].state_dict())


@pytest.mark.parametrize(
    "edit", ["QuarterTurn.minus_b: {set: {other: 1}}", "RotaryAngles.rates: {set: {base: 10000}}"]
)
def test_a_wrong_rotation_is_far_from_transformers(load, oracles, edit):
    arch = load(f"extends: llama\nedits:\n  {edit}", **SMALL)
    assert distance(arch, oracles["135m"], 20) > FAULT


@pytest.mark.hub
def test_the_trained_checkpoint_equals_transformers():
    wanted = LlamaForCausalLM.from_pretrained(TRAINED, dtype=torch.float64)
    with Float64():
        wanted.model.rotary_emb = type(wanted.model.rotary_emb)(wanted.config)
    found, ids = loaded(nnspec.load("llama:135m"), f"hf://{TRAINED}"), token_ids(1, 40, 49152)
    assert difference(found(ids), logits(wanted, ids)) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    ("scaling", "settings"),
    [
        ((8.0, 1.0, 4.0, 8192), {"rope_factor": 8}),
        (
            (32.0, 0.5, 6.0, 64),
            {"rope_factor": 32, "rope_low": 0.5, "rope_high": 6, "rope_context": 64},
        ),
    ],
)
def test_llama_3_1s_scaling_is_asked_for_and_then_equals_transformers(tmp_path, scaling, settings):
    keys = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
    sizes = SMALL | {"embed": 192}  # wide enough for slow, middling and fast pairs
    rope = dict(zip(keys, scaling, strict=True))
    oracle = sensitise(reference("8b", **sizes, rope_type="llama3", **rope).double())
    oracle.save_pretrained(tmp_path)
    plain = nnspec.load("llama:8b", **sizes)
    fix = " ".join(f"--set {name}={value}" for name, value in settings.items())
    with pytest.raises(nnspec.WeightsError, match=f"would fit with `{fix}`"):
        loaded(plain, tmp_path)
    arch, ids = nnspec.load("llama:8b", **sizes, **settings), token_ids(2, 100, 50)
    assert_sound(arch)
    assert difference(loaded(arch, tmp_path)(ids), logits(oracle, ids)) < FLOAT64_LIMIT
    assert distance(plain, oracle, 100) > FAULT


@pytest.mark.parametrize("factor", [1, 8])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rotary_angles_survive_half_precision(dtype, factor):
    arch = nnspec.load("llama:135m", depth=1, vocabulary=8, rope_factor=factor)
    [angles] = [m for m in arch.build("meta").modules() if type(m).__name__ == "RotaryAngles"]
    positions = torch.arange(2048)[None]
    exact, rough = (angles(positions, dtype=kind) for kind in (torch.float64, dtype))
    assert [wave.dtype for wave in rough] == [dtype] * 2
    torch.testing.assert_close([wave.double() for wave in rough], exact, rtol=0, atol=0.005)
    arch.verify(arch.build("meta", dtype))
