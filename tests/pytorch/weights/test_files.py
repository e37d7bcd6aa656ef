"""Checkpoint files, their wrappers and metadata."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import nnspec

SPEC = """
inputs: {x: [3]}
nodes:
  model: {op: Linear, out_features: 4}
  fc:    {op: Linear, out_features: 2}
"""


@pytest.fixture
def arch(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return load(SPEC)


@pytest.fixture
def state(arch):
    return arch.build().state_dict()


def values(state):
    return {key: value.tolist() for key, value in state.items()}


def loaded(arch, checkpoint):
    model = arch.build()
    arch.load_weights(model, checkpoint)
    return values(model.state_dict())


def shard(state, folder):
    folder.mkdir()
    places = {key: f"{key.partition('.')[0]}-part.safetensors" for key in state}
    for name in set(places.values()):
        save_file({key: state[key] for key in state if places[key] == name}, folder / name)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": places}))
    return index


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.module.", "model._orig_mod."])
@pytest.mark.parametrize("wrapper", [None, "state_dict", "model"])
def test_the_usual_wrappers_come_off_but_not_a_node_of_the_same_name(arch, state, wrapper, prefix):
    content = {prefix + key: value for key, value in state.items()}
    torch.save({wrapper: content, "epoch": 3} if wrapper else content, "w.pth")
    assert loaded(arch, "w.pth") == values(state)


def test_the_older_pickle_format_loads(arch, state):
    torch.save(state, "w.pt", _use_new_zipfile_serialization=False)
    assert loaded(arch, "w.pt") == values(state)


def test_a_wrapped_model_loads_and_saves_under_bare_keys(arch, state):
    model = torch.nn.DataParallel(arch.build())
    arch.load_weights(model, state)
    assert values(arch.save_weights(model)) == values(state)


def test_shards_load_by_index_or_folder_and_a_missing_one_is_named(arch, state):
    index = shard(state, Path("run"))
    assert loaded(arch, index) == loaded(arch, "run") == values(state)
    Path("run/fc-part.safetensors").unlink()
    with pytest.raises(nnspec.WeightsError, match=r"fc-part\.safetensors, which is missing"):
        loaded(arch, "run")


def test_a_folder_may_hold_one_checkpoint_of_any_name(arch, state):
    with pytest.raises(nnspec.WeightsError, match="holds no checkpoint"):
        loaded(arch, ".")
    torch.save(state, "best.pt")
    assert loaded(arch, ".") == values(state)
    torch.save(state, "last.pt")
    with pytest.raises(nnspec.WeightsError, match="several checkpoints"):
        loaded(arch, ".")


@pytest.mark.parametrize(
    ("files", "preprocessor"),
    [
        (
            {"config": {"id2label": {"1": "b", "0": "a"}}, "preprocessor_config": {"size": 8}},
            {"size": 8},
        ),
        (
            {"config": {"label_names": ["a", "b"], "pretrained_cfg": {"crop_pct": 1}}},
            {"crop_pct": 1},
        ),
    ],
)
def test_metadata_comes_from_the_files_beside_the_weights(arch, state, files, preprocessor):
    save_file(state, "w.safetensors")
    for name, content in files.items():
        Path(f"{name}.json").write_text(json.dumps(content))
    report = arch.load_weights(arch.build(), "w.safetensors")
    assert report.metadata == {"names": {0: "a", 1: "b"}, "preprocessor": preprocessor}


@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
def test_saved_metadata_comes_back(arch, name):
    metadata = {"names": {0: "a", 1: "b"}, "letterbox_pad": "center", "thing_class_ids": [1]}
    arch.save_weights(arch.build(), name, metadata=metadata)
    assert arch.load_weights(arch.build(), name).metadata == metadata


@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
def test_a_file_cut_anywhere_gets_one_message_and_loads_nothing(arch, name):
    model = arch.build()
    before = values(model.state_dict())
    arch.save_weights(arch.build(), name)
    whole = Path(name).read_bytes()
    for content in [b"<html>Not found</html>", *(whole[:end] for end in range(0, len(whole), 37))]:
        Path(name).write_bytes(content)
        with pytest.raises(nnspec.WeightsError, match=f"^{name} is truncated, damaged or no"):
            arch.load_weights(model, name)
    assert values(model.state_dict()) == before


def test_a_pickled_module_is_refused_by_name(arch):
    torch.save({"model": torch.nn.Linear(1, 1)}, "w.pt")
    with pytest.raises(nnspec.WeightsError, match=r"pickled `torch\.nn\.modules\.linear\.Linear`"):
        loaded(arch, "w.pt")


@pytest.mark.parametrize("strict", [True, False])
def test_another_networks_checkpoint_is_refused(arch, strict):
    with pytest.raises(nnspec.WeightsError, match="share none"):
        arch.load_weights(arch.build(), {"conv.weight": torch.ones(1)}, strict=strict)


def test_a_refused_save_leaves_the_old_file(arch):
    Path("w.pt").write_text("old")
    with pytest.raises(nnspec.WeightsError, match="meta device"):
        arch.save_weights(arch.build("meta"), "w.pt")
    with pytest.raises(nnspec.WeightsError, match="metadata `where`"):
        arch.save_weights(arch.build(), "w.pt", metadata={"where": Path()})
    with pytest.raises(nnspec.WeightsError, match="suffix"):
        arch.save_weights(arch.build(), "w.onnx")
    assert {path.name for path in Path().iterdir()} == {"w.pt", "spec.yaml"}
    assert Path("w.pt").read_text() == "old"


@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
@pytest.mark.parametrize(
    "metadata",
    [
        {"state_dict": {"a": 1}},
        {"module": {}, "model_state_dict": {"model": {}}},
        {"ema": {"decay": 0.9}, "format": "mine", "nnspec": 1, "nnspec_config": "x"},
        {"names": "people"},
        {"names": {"cat": 0, "9" * 5000: 1}},
        {"large": 2**1999, "odd": "\ud800"},
    ],
)
def test_any_metadata_that_is_accepted_loads_again(arch, name, metadata):
    saved = arch.save_weights(arch.build(), name, metadata=metadata)
    assert arch.load_weights(arch.build(), name).metadata == metadata
    assert loaded(arch, name) == values(saved)


@pytest.mark.parametrize("metadata", [{"model": "mine"}, {Path(): 1}, {"large": 2**3000}])
def test_metadata_that_would_not_come_back_is_refused(arch, metadata):
    with pytest.raises(nnspec.WeightsError, match="metadata"):
        arch.save_weights(arch.build(), "w.pt", metadata=metadata)


@pytest.mark.parametrize("text", ["", "// mine\n{}", "[1]", '{"lr": 1, "label_names": "labels"}'])
def test_an_unrelated_config_is_passed_over(arch, state, text):
    save_file(state, "model.safetensors")
    Path("config.json").write_text(text)
    assert arch.load_weights(arch.build(), ".").metadata == {}


def test_a_models_config_that_is_cut_short_is_refused(arch, state):
    save_file(state, "model.safetensors")
    Path("config.json").write_text('{"architectures": ["Net"], "hea')
    with pytest.raises(nnspec.WeightsError, match="truncated"):
        loaded(arch, ".")


@pytest.mark.parametrize("entry", ["ema", "model_ema", "state_dict_ema", "ema_state_dict"])
@pytest.mark.parametrize("form", ["plain", "nested", "AveragedModel"])
def test_averaged_weights_are_preferred_and_reported(arch, state, entry, form):
    averaged = torch.optim.swa_utils.AveragedModel(arch.build())
    mean = averaged.module.state_dict()
    forms = {"plain": mean, "nested": {"module": mean}, "AveragedModel": averaged.state_dict()}
    torch.save({"model": state, entry: forms[form], "epoch": 3}, "w.pt")
    report = arch.load_weights(model := arch.build(), "w.pt")
    assert values(model.state_dict()) == values(mean)
    assert report.ema == entry and entry in str(report) and report.metadata == {"epoch": 3}
    assert arch.load_weights(model, "w.pt", ema=False).ema is None
    assert values(model.state_dict()) == values(state)


@pytest.mark.parametrize("ema", [[torch.ones(1)], {"shadow_params": [torch.ones(1)]}])
def test_an_average_that_cannot_be_loaded_is_not_passed_over(arch, state, ema):
    with pytest.raises(nnspec.WeightsError, match="ema=False"):
        loaded(arch, {"model": state, "ema": ema})


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(("dtype", "value"), [(torch.half, -1e5), (torch.float32, 1e39)])
def test_values_beyond_the_models_dtype_are_refused(arch, state, device, dtype, value):
    model = arch.build(device, dtype)
    state["fc.bias"] = torch.tensor([value, torch.inf], dtype=torch.float64)
    with pytest.raises(nnspec.WeightsError, match=r"fc\.bias reaches"):
        arch.load_weights(model, state, strict=False)
    state["fc.bias"][0] = 65504
    arch.load_weights(model, state)
    assert model.fc.bias.tolist() == [65504, torch.inf]


def test_an_optimised_copy_neither_saves_nor_loads(arch, state):
    fast = arch.optimize(arch.build())
    for names in ("own", "renamed"):
        with pytest.raises(nnspec.WeightsError, match="optimised copy"):
            arch.save_weights(fast, "w.pt", names=names)
    with pytest.raises(nnspec.WeightsError, match="optimised copy"):
        arch.load_weights(fast, state)
