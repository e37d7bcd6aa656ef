"""Checkpoints go to and from libreyolo and transformers, and into edited variants."""

import pytest
import torch
from support import oracles

import nnspec

SMALL = {"height": 64, "width": 64, "classes": 7, "queries": 10}


def randomised(module):
    for tensor in module.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 1)
    return module


def same(first, second):
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)


@pytest.fixture(scope="module")
def yolo9():
    from libreyolo import LibreYOLO9

    theirs = LibreYOLO9(None, size="t", nb_classes=80, device="cpu")
    theirs.letterbox_pad = "center"
    randomised(theirs.model)
    return theirs


@pytest.fixture(scope="module")
def eomt():
    return oracles.eomt_wrapper("s", 64, classes=7, queries=10)


def test_yolo9_goes_from_libreyolos_file_to_ours_and_back(yolo9, tmp_path):
    from libreyolo import LibreYOLO

    arch = nnspec.load("yolo9:t")
    model = arch.build("meta")
    report = arch.load_weights(model, yolo9.save(tmp_path / "theirs.pt"))
    assert (report.metadata["letterbox_pad"], report.metadata["names"]) == ("center", yolo9.names)
    saved = arch.save_weights(model, tmp_path / "ours.pt", metadata=report.metadata)
    assert same(saved, yolo9.model.state_dict())
    again = LibreYOLO(str(tmp_path / "ours.pt"), device="cpu")
    assert same(again.model.state_dict(), saved) and again.letterbox_pad == "center"


def test_yolo9s_training_branches_are_ignored():
    from libreyolo.models.yolo9.nn import LibreYOLO9Model

    theirs, arch = LibreYOLO9Model("t"), nnspec.load("yolo9:t")
    theirs.enable_aux()
    report = arch.load_weights(arch.build("meta"), theirs.state_dict())
    assert {key.partition(".")[0] for key in report.ignored} == {"aux", "aux_head"}


def test_yolo9_p2_loads_strictly_into_libreyolo():
    from libreyolo.models.yolo9_p2.nn import LibreYOLO9P2Model

    theirs, arch = LibreYOLO9P2Model("t"), nnspec.load("yolo9-p2:t")
    saved = arch.save_weights(arch.build())
    theirs.load_state_dict(saved, strict=True)
    assert same(theirs.state_dict(), saved)


def test_eomt_goes_from_libreyolos_file_to_ours_and_back(eomt, tmp_path):
    from libreyolo import LibreEoMT
    from libreyolo.utils.serialization import wrap_libreyolo_checkpoint

    about = {"model_family": "eomt", "size": "s", "task": "semantic", "nc": 7, "imgsz": 64}
    theirs = LibreEoMT(
        wrap_libreyolo_checkpoint(eomt.state_dict(), **about), size="s", device="cpu"
    )
    arch = nnspec.load("eomt:s", **SMALL)
    model = arch.build("meta")
    report = arch.load_weights(model, theirs.save(tmp_path / "theirs.pt"))
    saved = arch.save_weights(model, tmp_path / "ours.pt", metadata=report.metadata)
    assert same(saved, eomt.state_dict())
    again = LibreEoMT(str(tmp_path / "ours.pt"), size="s", device="cpu")
    assert same(again.model.state_dict(), saved)
    again.model.eomt.load_state_dict(saved, strict=True)


def test_eomt_loads_from_the_shards_that_transformers_saves(eomt, tmp_path):
    eomt.eomt.save_pretrained(tmp_path, max_shard_size="40MB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    arch = nnspec.load("eomt:s", **SMALL)
    model = arch.build("meta")
    assert arch.load_weights(model, tmp_path).metadata["names"][6] == "class_6"
    assert same(arch.save_weights(model), eomt.state_dict())


@pytest.mark.parametrize(
    ("spec", "changes", "fix"),
    [
        ("eomt:s", {"guidance": False}, "--set guidance=true"),
        ("eomt:s", {"joint": 4}, "--set joint=3"),  # every weight fits, but it is another network
        ("eomt:s", {"depth": 10}, "--set depth=12"),
        ("eomt:s", {"height": 512, "width": 512}, "--set height=64 --set width=64"),
        ("eomt:l", {}, "eomt:s"),
        ("eomt:b", {"classes": 150, "queries": 100}, "eomt:s --set classes=7 --set queries=10"),
    ],
)
def test_a_refusal_names_the_eomt_that_would_fit(eomt, spec, changes, fix):
    arch = nnspec.load(spec, **SMALL | changes)
    with pytest.raises(nnspec.WeightsError, match=f"would fit with `{fix}`"):
        arch.load_weights(arch.build("meta"), eomt.state_dict())


def test_a_refusal_names_the_yolo9_that_would_fit(yolo9):
    arch = nnspec.load("yolo9:c", classes=3)
    with pytest.raises(nnspec.WeightsError, match="would fit with `yolo9:t --set classes=80`"):
        arch.load_weights(arch.build("meta"), yolo9.model.state_dict())


def test_every_untouched_weight_transfers_into_an_edited_variant(yolo9, load):
    edits = (
        "edits: {Backbone.b3: {insert: {extra: {op: Conv2d, out_channels: w3, kernel_size: 1}}}}"
    )
    arch, base = load(f"extends: yolo9\n{edits}", classes=90), nnspec.load("yolo9:t")
    source, model, theirs = base.build("meta"), arch.build(), yolo9.model.state_dict()
    base.load_weights(source, theirs)
    old = source.state_dict()
    initial = {key: value.clone() for key, value in model.state_dict().items()}
    report = arch.load_weights(model, theirs, strict=False)

    untouched = {key for key in old if old[key].shape == initial[key].shape}
    assert same(model.state_dict(), initial | {key: old[key] for key in untouched})
    assert (set(report.loaded), set(report.skipped)) == (untouched, old.keys() - untouched)
    assert all(".class" in key for key in report.skipped)
    assert report.skipped["head.0.class2.bias"] == ("head.cv3.0.2.bias", (80,), (90,))
    assert report.fresh == ("backbone.extra.weight", "backbone.extra.bias")
    with pytest.raises(nnspec.WeightsError, match="no initial values on the meta device"):
        arch.load_weights(arch.build("meta"), theirs, strict=False)
