"""Checkpoint files, their wrappers and metadata, and what is and is not asked of the hub."""

import json
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import save_file

import nnspec
from nnspec.compiler.runtime import hub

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


@pytest.mark.parametrize(
    "path",
    [
        "best",
        "best.pt",
        "other/best.pt",
        "other/best.safetensor",
        "weights/best",
        "wieghts/best",
        "./a/b",
        "a/b/c",
        Path("a/b"),
    ],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(arch, monkeypatch, path):
    Path("weights").mkdir()
    monkeypatch.setattr(hub, "download", lambda *asked: pytest.fail(f"asked for {asked}"))
    with pytest.raises(nnspec.WeightsError, match="there is no checkpoint"):
        loaded(arch, path)


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "meta/Llama-3.1-8B", "hf://copy/a.b"])
def test_an_id_is_fetched_file_by_file(arch, state, monkeypatch, name):
    folder = shard(state, Path("copy")).parent

    def download(repository, file):
        assert repository == name.removeprefix("hf://")
        return folder / file if (folder / file).exists() else None

    monkeypatch.setattr(hub, "download", download)
    assert loaded(arch, name) == values(state)


def test_a_hub_that_cannot_be_reached_gets_one_message(arch, monkeypatch):
    def download(*_):
        raise ConnectionError("no route\nand a page of detail")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(nnspec.WeightsError, match=r"^some/net is no file here.*no route$"):
        loaded(arch, "some/net")


def test_a_mirrors_plain_404_means_that_the_file_is_absent(monkeypatch):
    def download(*_):
        cause = OSError()
        cause.response = SimpleNamespace(status_code=404)
        raise LocalEntryNotFoundError("not found") from cause

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert hub.download("some/net", "config.json") is None


@pytest.mark.hub
def test_a_published_checkpoint_arrives_with_its_preprocessing(load):
    arch = load("inputs: {x: [512]}\nnodes: {fc: {op: Linear, out_features: 1000}}")
    report = arch.load_weights(arch.build(), "timm/resnet18.a1_in1k", strict=False)
    assert set(report.loaded) == {"fc.weight", "fc.bias"}
    assert report.metadata["preprocessor"]["input_size"] == [3, 224, 224]
