from functools import cache

import numpy as np
import pytest
import torch
from libreyolo.models.rtdetr.model import RTDETR_CONFIGS
from libreyolo.models.rtdetr.nn import RTDETRModel
from libreyolo.postprocess.rtdetr import postprocess
from libreyolo.preprocess.rtdetr import preprocess_numpy
from support.published import FAULT, Float64, loaded, parameters, photo
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise

import nnspec

SMALL = {"embed": 32, "heads": 4, "hidden": 48, "queries": 20, "classes": 7}
WIDE = (64, 416)  # from 400 pixels on, the outermost anchors are left out


def network(size, embed=256, heads=8, hidden=1024, queries=300, classes=80, **others):
    config = RTDETR_CONFIGS[size]
    return RTDETRModel(
        num_classes=classes,
        backbone_depth=config["backbone_depth"],
        expansion=config["encoder_expansion"],
        num_decoder_layers=config["num_decoder_layers"],
        hidden_dim=embed,
        nhead=heads,
        dim_feedforward=hidden,
        num_queries=queries,
        **others,
    )


@cache
def reference(size):
    frozen = RTDETR_CONFIGS[size]["backbone_freeze_norm"]  # as in its checkpoints
    model = network(size, **SMALL, backbone_freeze_norm=frozen).double()
    with Float64():
        return sensitise(model, images(2, 96, 96, seed=100))


def guess(found):
    return {"logits": found["pred_logits"], "boxes": found["pred_boxes"]}


def run(model, batch):
    with Float64():
        return model(batch)


@torch.no_grad()
def distance(arch, model, batch):
    found = loaded(arch, model.state_dict())(batch)
    del found["predictions"]
    return difference(found, guess(run(model, batch)))


@pytest.mark.parametrize(("size", "count"), [("r18", 20_184_464), ("r50", 42_944_620)])
def test_it_has_libreyolos_parameters(size, count):
    arch = nnspec.load(f"rtdetr:{size}")
    assert arch.parameters == parameters(network, size) == count
    assert not arch.warnings


@pytest.mark.parametrize(("size", "shape"), [("r18", WIDE), ("r50", (96, 64))], ids=str)
def test_it_equals_libreyolo(size, shape):
    arch = nnspec.load(f"rtdetr:{size}", **SMALL)
    assert distance(arch, reference(size), images(2, *shape)) < FLOAT64_LIMIT


def test_it_equals_libreyolo_when_even_the_outermost_cells_are_queries():
    cells = sum(WIDE[0] * WIDE[1] // stride**2 for stride in (8, 16, 32))
    model = network("r18", **SMALL | {"queries": cells}).double().eval()
    model.load_state_dict(reference("r18").state_dict())
    arch = nnspec.load("rtdetr", **SMALL | {"queries": cells})
    assert distance(arch, model, images(1, *WIDE)) < FLOAT64_LIMIT


@torch.no_grad()
def test_training_adds_libreyolos_auxiliary_outputs():
    state, batch = reference("r18").state_dict(), images(2, 64, 96)
    model = network("r18", **SMALL).double()
    model.load_state_dict(state)
    *early, proposals = map(guess, run(model, batch)["aux_outputs"])
    found = loaded(nnspec.load("rtdetr", **SMALL), state).train()(batch)
    assert difference(found["early"], [list(each.values()) for each in early]) < FLOAT64_LIMIT
    assert difference(found["proposals"], list(proposals.values())) < FLOAT64_LIMIT


@pytest.mark.parametrize(
    "edit",
    ["Places.reach: {set: {other: points}}", "Selection.surest: {set: {op: Mean, dim: -1}}"],
)
def test_a_planted_fault_is_far_from_libreyolo(load, edit):
    arch = load(f"extends: rtdetr\nedits:\n  {edit}", **SMALL)
    assert distance(arch, reference("r18"), images(1, 64, 96)) > FAULT


@torch.no_grad()
def test_predict_gives_libreyolos_answer():
    model, image = reference("r18"), photo("coffee")
    pixels, _ = preprocess_numpy(np.asarray(image), 96)
    wanted = postprocess(run(model, torch.from_numpy(pixels).double()), 0.25, 0, image.size)
    arch = nnspec.load("rtdetr", height=96, width=96, **SMALL)
    found = arch.predict(image, loaded(arch, model.state_dict()))
    assert found.labels.tolist() == wanted["classes"].tolist() != []
    assert found.scores.tolist() == pytest.approx(wanted["scores"].tolist(), abs=1e-5)
    clipped = wanted["boxes"].clamp(min=0).minimum(torch.tensor(2 * image.size))
    assert found.boxes.flatten().tolist() == pytest.approx(clipped.flatten().tolist(), abs=1e-2)
