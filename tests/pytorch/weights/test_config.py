"""A checkpoint's config is held against the values that the spec stands for."""

import json
import re
import shlex

import pytest
import torch
from safetensors.torch import save_file

import nnspec

SPEC = """
params: {width: 8, head_width: 4, eps: 1e-5, classes: 2, smooth: true}
inputs: {x: [width]}
nodes:
  norm: {op: LayerNorm, eps: eps}
  fc:   {op: Linear, out_features: classes}
weights:
  config:
    size: {value: width, identifies: true}
    heads: width // head_width
    norm.eps: {value: eps, also: old_eps, default: 1e-5}
    act: {one_of: "['silu', 'swish'] if smooth else ['relu']"}
    window: none
  layouts:
    other: {rename: {fc: head}, config: {heads: null, groups: 1}}
"""


@pytest.fixture
def beside(tmp_path):
    """Loads `arch` from its own weights, or those of `source`, with this config.json."""

    def attempt(arch, config, source=None, layout="renamed", **options):
        source = source or arch
        state = source.save_weights(source.build(), names=layout)
        save_file({key: x.clone() for key, x in state.items()}, tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps(config))
        return arch.load_weights(arch.build(), tmp_path, **options)

    return attempt


def suggested(refusal):
    words = shlex.split(re.search("would fit with `(.*)`", str(refusal.value))[1])
    return dict(word.split("=") for word in words if "=" in word)


@pytest.mark.parametrize(
    "config",
    [
        {"size": 8, "heads": 2, "norm": {"eps": 9.999999747378752e-06}, "act": "swish"},
        {"size": 8, "norm": None, "window": None},
        {"size": 768, "heads": 12},  # another network's
        {"heads": 12},
    ],
)
def test_a_config_that_agrees_or_is_unrelated_loads(load, beside, config):
    assert beside(load(SPEC), config).loaded


def test_another_networks_config_gives_no_names(load, beside):
    assert beside(load(SPEC), {"size": 768, "id2label": {"0": "a"}}).metadata == {}
    assert beside(load(SPEC), {"id2label": {"0": "a"}}).metadata == {"names": {0: "a"}}


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("params", "config", "fix"),
    [
        ({}, {"heads": 4}, {"head_width": "2"}),
        ({}, {"norm": {"eps": 1.23456789e-6}}, {"eps": "1.23456789e-06"}),
        ({}, {"old_eps": 1e-12, "act": "relu"}, {"eps": "1e-12", "smooth": "false"}),
        ({"eps": 0.1}, {"norm": None}, {"eps": "1e-5"}),
    ],
)
def test_a_contradiction_is_refused_with_a_setting_that_loads(
    load, beside, params, config, fix, strict
):
    config = {"size": 8} | config
    with pytest.raises(nnspec.WeightsError, match="its config differs") as refusal:
        beside(load(SPEC, **params), config, strict=strict)
    assert suggested(refusal) == fix
    assert beside(load(SPEC, **params | fix), config).loaded
    assert beside(load(SPEC, **params), config, check_config=False).loaded


@pytest.mark.parametrize(
    "config", [{"act": "gelu"}, {"window": 4}, {"old_eps": {"a": 1}}, {"heads": "("}]
)
def test_no_setting_is_offered_that_would_not_fit(load, beside, config):
    with pytest.raises(nnspec.WeightsError, match="no variant or setting"):
        beside(load(SPEC), {"size": 8} | config)


def test_shapes_and_config_are_cured_together_and_a_transfer_keeps_its_shapes(load, beside):
    config = {"size": 8, "heads": 4}
    for strict, fix in [(True, {"classes": "2"}), (False, {})]:
        with pytest.raises(nnspec.WeightsError) as refusal:
            beside(load(SPEC, classes=5), config, load(SPEC), strict=strict)
        assert suggested(refusal) == {"head_width": "2"} | fix


def test_layouts_and_children_replace_and_remove_entries(load, write, beside):
    assert beside(load(SPEC), {"size": 8, "heads": 4}, layout="other").layout == "other"
    with pytest.raises(nnspec.WeightsError, match="groups is 2"):
        beside(load(SPEC), {"size": 8, "groups": 2}, layout="other")
    write(f"nnspec: 1\nname: parent\n{SPEC}", "parent.yaml")
    child = load("extends: parent.yaml\nweights: {config: {act: gelu, window: null}}")
    assert beside(child, {"size": 8, "act": "gelu", "window": 4}).loaded
    with pytest.raises(nnspec.WeightsError, match="heads is 4"):
        beside(child, {"size": 8, "heads": 4})


@pytest.mark.parametrize("metadata", [None, {"epoch": 1}])
@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
def test_a_saved_file_carries_its_own_config(load, tmp_path, name, metadata):
    arch, other = load(SPEC, head_width=2), load(SPEC)
    arch.save_weights(arch.build(), tmp_path / name, names="own", metadata=metadata)
    (tmp_path / "config.json").write_text('{"size": 8, "heads": 2}')
    assert arch.load_weights(arch.build(), tmp_path / name).metadata == (metadata or {})
    with pytest.raises(nnspec.WeightsError, match="--set head_width=2"):
        other.load_weights(other.build(), tmp_path / name)
    if name == "w.pt" and not metadata:
        arch.build().load_state_dict(torch.load(tmp_path / name))


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        ("widht", "unknown-name"),
        ("{one_of: 3}", "bad-value"),
        ("{value: 1, one_of: [1]}", "conflicting-keys"),
        ("{default: 1}", "missing-key"),
        ("{valeu: 1}", "unknown-key"),
    ],
)
def test_a_wrong_entry_is_a_mistake_in_the_spec(load, entry, code):
    with pytest.raises(nnspec.SpecError, match=code):
        load(SPEC.replace("window: none", f"window: {entry}"))


SMALL = {"embed": 24, "depth": 1, "heads": 2}
EOMT = {"depth": 2, "joint": 1, "height": 32, "width": 32}


@pytest.mark.parametrize(
    ("spec", "params", "config", "outcome"),
    [
        ("gpt2", SMALL, {"n_embd": 24, "n_head": 3}, "--set heads=3"),
        ("gpt2", SMALL, {"n_embd": 24, "activation_function": "gelu"}, "activation_function is"),
        ("vit", SMALL, {"hidden_size": 24, "layer_norm_eps": 1e-6}, "--set eps=1e-6"),
        ("dinov2", SMALL, {"hidden_size": 24, "num_attention_heads": 4}, "--set heads=4"),
        ("eomt", SMALL | EOMT, {"hidden_size": 24, "num_attention_heads": 4}, "--set heads=4"),
        ("detr", {"depths": [1] * 4, "embed": 32}, {"d_model": 32, "dilation": True}, "dilation"),
        (
            "resnet",
            {"depths": [1] * 4},
            {"num_features": 512, "architecture": "resnetblur18"},
            "blur",
        ),
        (
            "llama",
            SMALL | {"kv_heads": 1},
            {
                "hidden_size": 24,
                "num_attention_heads": 6,
                "num_key_value_heads": 3,
                "rms_norm_eps": 1e-5,
            }
            | {"rope_theta": 1e5, "rope_scaling": {"rope_type": "llama3", "factor": 32.0}},
            "--set heads=6 --set kv_heads=3 --set rope_factor=32",
        ),
        (
            "llama",
            SMALL | {"kv_heads": 1},
            {"hidden_size": 24, "rope_scaling": {"type": "linear", "factor": 2.0}},
            "no variant or setting",
        ),
    ],
)
def test_the_bundled_specs_say_what_they_stand_for(beside, spec, params, config, outcome):
    with pytest.raises(nnspec.WeightsError, match=outcome):
        beside(nnspec.load(spec, **params), config)
