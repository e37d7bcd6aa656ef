"""From a config to a module and its inputs."""

import json

import pytest
import torch

from nnspec import NnspecError
from nnspec.importing.configs.building import build
from nnspec.importing.configs.examples import accepted_inputs, example_inputs
from nnspec.importing.configs.fields import Fields
from nnspec.importing.configs.reading import config_of, read_config
from nnspec.importing.configs.shrinking import shrinkings

transformers = pytest.importorskip("transformers")


def count(module):
    return sum(weight.numel() for weight in module.parameters())


def small_model(fields):
    config = config_of(fields)
    return build(config, next(shrinkings(config)))


def test_a_folder_gives_the_class_that_it_names(tmp_path):
    transformers.GPT2Config(architectures=["GPT2LMHeadModel"]).save_pretrained(tmp_path)
    module = build(read_config(str(tmp_path)), meta=True)
    assert type(module) is transformers.GPT2LMHeadModel
    assert count(module) == 124_439_808  # the published figure, with the head tied
    assert all(weight.is_meta for weight in module.parameters())
    assert list(example_inputs(module)) == ["input_ids", "attention_mask"]


def test_a_huge_model_has_real_buffers_and_no_weights():
    module = build(config_of({"model_type": "deepseek_v3"}), meta=True)
    assert count(module) > 6e11
    assert not module.rotary_emb.inv_freq.is_meta


def test_a_saved_field_that_was_worked_out_still_follows_its_source(tmp_path):
    transformers.DeepseekV3Config(num_hidden_layers=1, own_number=5).save_pretrained(tmp_path)
    config = build(read_config(str(tmp_path)), {"qk_rope_head_dim": 32}, meta=True).config
    assert (config.head_dim, config.own_number) == (32, 5)


def test_the_numbers_of_labels_are_not_fields():
    config = config_of({"model_type": "vit", "label2id": {"cat": 0, "dog": 1}})
    assert [name for name in Fields(config).full if "label" in name] == []


def test_a_change_reaches_a_sub_config_and_what_derives_from_it():
    config = config_of({"model_type": "clip", "text_config": {"num_hidden_layers": 1}})
    module = build(config, {"vision_config.num_hidden_layers": 3}, meta=True)
    assert len(module.text_model.encoder.layers) == 1
    assert len(module.vision_model.encoder.layers) == 3
    llama = build(config_of({"model_type": "llama"}), {"hidden_size": 64}, meta=True)
    assert (llama.config.head_dim, llama.config.use_cache) == (2, False)


@pytest.mark.parametrize(
    ("fields", "inputs"),
    [
        ({"model_type": "t5"}, "input_ids attention_mask decoder_input_ids"),
        ({"model_type": "whisper"}, "input_features decoder_input_ids"),
        ({"model_type": "llava"}, "input_ids attention_mask pixel_values"),
        ({"model_type": "mamba2"}, "input_ids attention_mask"),
        ({"_class_name": "DiTTransformer2DModel"}, "hidden_states timestep class_labels"),
    ],
)
def test_a_small_model_runs(fields, inputs):
    module = small_model(fields)
    example = accepted_inputs(module)
    assert list(example) == inputs.split()
    assert count(module) < 1e6
    assert torch.isfinite(module(**example)[0]).all()


def test_every_kind_of_layer_remains():
    module = small_model({"model_type": "gemma3_text"})
    assert module.config.layer_types == ["sliding_attention", "full_attention"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "is not valid JSON"),
        ("[]", "is not a config of transformers or diffusers"),
        (json.dumps({"model_type": "own", "auto_map": {}}), "never runs a repository's own code"),
        (json.dumps({"_class_name": "DDPMPipeline"}), "which is not a model of diffusers"),
    ],
)
def test_a_bad_config_is_explained(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(NnspecError, match=message):
        read_config(str(tmp_path))


def test_a_pipeline_lists_its_parts(tmp_path):
    (tmp_path / "unet").mkdir()
    (tmp_path / "unet/config.json").write_text("{}")
    with pytest.raises(NnspecError, match="these folders of it have one: unet"):
        read_config(str(tmp_path))
