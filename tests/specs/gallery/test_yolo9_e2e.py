import pytest
import torch
from support.oracles import Oracle
from support.sensitive import FLOAT64_LIMIT, difference, images, sensitise
from torchvision.transforms.functional import to_pil_image

import nnspec

FLOAT32_LIMIT = 5e-4
TRAINING_HEAD = ("head.cv2.", "head.cv3.")


def reference(variant, classes=80):
    from libreyolo.models.yolo9_e2e.nn import LibreYOLO9E2EModel

    return LibreYOLO9E2EModel(variant, nb_classes=classes)


@pytest.fixture(scope="module")
def oracle():
    model = sensitise(reference("t", classes=3).double(), images(2, 96, 96, seed=100))

    def run(batch):
        found = model(batch)
        return {"predictions": found["predictions"], "raw": found["raw_outputs"]}

    return Oracle(model.state_dict(), run)


@pytest.mark.parametrize("variant", "tsmc")
def test_every_size_verifies_and_has_the_parameters_that_libreyolo_evaluates(variant):
    arch = nnspec.load("yolo9-e2e", variant)
    weights = reference(variant).named_parameters()  # it cannot be built on the meta device
    evaluated = [weight for key, weight in weights if not key.startswith(TRAINING_HEAD)]
    assert arch.parameters == sum(weight.numel() for weight in evaluated)
    assert not arch.warnings
    arch.verify()


def test_it_equals_libreyolo(oracle):
    arch = nnspec.load("yolo9-e2e:t", classes=3)
    assert oracle.distance(arch, images(2, 64, 96)) < FLOAT64_LIMIT


def test_a_spec_that_loads_the_training_head_is_far_from_libreyolo(load, oracle):
    arch = load("extends: yolo9\nweights: {ignore: [one2one_cv2, one2one_cv3]}", classes=3)
    assert oracle.distance(arch, images(1, 64, 64)) > 1e-3


@torch.no_grad()
def test_libreyolo_opens_a_saved_model_and_lacks_only_the_training_head(oracle, tmp_path):
    from libreyolo import LibreYOLO

    arch, batch = nnspec.load("yolo9-e2e:t", classes=3), images(1, 64, 64).float()
    model = arch.build("meta").eval()
    arch.load_weights(model, oracle.state)
    about = {"schema_version": "1.0", "libreyolo_version": "1.6.0", "model_family": "yolo9_e2e"}
    about |= {"size": "t", "task": "detect", "imgsz": 640, "nc": 3, "names": dict(enumerate("abc"))}
    saved = arch.save_weights(model, tmp_path / "e2e.pt", metadata=about)
    assert saved.keys() == {key for key in oracle.state if not key.startswith(TRAINING_HEAD)}
    theirs = LibreYOLO(str(tmp_path / "e2e.pt"), device="cpu").model.eval()
    assert difference(model(batch)["raw"], theirs(batch)["raw_outputs"]) < FLOAT32_LIMIT


@torch.no_grad()
def test_predict_keeps_libreyolos_best_scores_without_nms(oracle):
    from libreyolo.postprocess.yolo9_e2e import postprocess

    pixels = (255 * images(1, 64, 64)).byte()
    wanted = postprocess(oracle.run(pixels.double() / 255), 0.25, 0.45, 64, (64, 64), max_det=20)
    arch = nnspec.load("yolo9-e2e:t", classes=3, height=64, width=64)
    found = arch.predict(to_pil_image(pixels[0]), weights=oracle.state, max_detections=20)
    assert found.labels.tolist() == wanted["classes"].tolist()
    assert difference(torch.tensor(found.scores).double(), wanted["scores"]) < FLOAT32_LIMIT
    assert difference(torch.tensor(found.boxes).double(), wanted["boxes"]) < FLOAT32_LIMIT
