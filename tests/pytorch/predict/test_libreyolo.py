"""With the same weights and photo, predict answers as libreyolo's own pipeline does."""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from libreyolo import LibreEoMT, LibreYOLO9, LibreYOLO9E2E
from support.photos import photo
from support.sensitive import sensitise

import nnspec
from nnspec.pytorch.predict.fitting import Size, model_inputs, place

SHAPES = [(75, 131), (150, 97), (40, 40)]


@cache
def detector(kind, spec):
    theirs = kind(None, size="t", nb_classes=5, device="cpu")
    arch = nnspec.load(spec, classes=5, height=96, width=96)
    # BatchNorm must have seen padding, or every score saturates and the order is left to ties.
    tasks = [replace(arch.checked.task, anchor=anchor) for anchor in ("topleft", "center")]
    sensitise(theirs.model, torch.cat([prepared(photo(*s), t) for s in SHAPES for t in tasks]))
    model = arch.build("meta")
    arch.load_weights(model, theirs.model.state_dict())
    return theirs, arch, model


def assert_same_boxes(ours, boxes):
    assert ours.labels.tolist() == boxes.cls.tolist()
    np.testing.assert_allclose(ours.scores, boxes.conf, atol=1e-4)
    np.testing.assert_allclose(ours.boxes, boxes.xyxy, atol=0.02)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("pad", ["topleft", "center"])
@pytest.mark.parametrize(("kind", "spec"), [(LibreYOLO9, "yolo9"), (LibreYOLO9E2E, "yolo9-e2e")])
def test_detections_equal_libreyolos(kind, spec, pad, shape):
    theirs, arch, model = detector(kind, spec)
    theirs.letterbox_pad = pad
    picture = photo(*shape)
    expected = theirs(picture, imgsz=96, conf=0.55, iou=0.7, max_det=40).boxes
    settings = {"confidence": 0.55, "iou": 0.7, "max_detections": 40}
    ours = arch.predict(picture, model, metadata={"letterbox_pad": pad}, **settings)
    assert len(ours.labels) > 5 and len(set(ours.labels)) > 1
    assert_same_boxes(ours, expected)


def segmenter(task, pixels=64):
    theirs = LibreEoMT(None, size="s", nb_classes=4, device="cpu", task=task, num_queries=12)
    theirs._rebuild_for_new_image_size(pixels)
    return theirs


@cache
def eomt(task, spec):
    theirs = segmenter(task)
    network = sensitise(theirs.model).eomt
    network.attn_mask_probs.fill_(1)
    with torch.no_grad():  # confident queries with small masks, as after training
        network.class_predictor.weight *= 8
        network.mask_head.fc3.weight *= 4
    arch = nnspec.load(spec, classes=4, queries=12, height=64, width=64)
    model = arch.build("meta")
    arch.load_weights(model, network.state_dict())
    return theirs, arch, model


@pytest.mark.parametrize("shape", [*SHAPES, (50, 190)])
def test_semantic_labels_equal_libreyolos(shape):
    theirs, arch, model = eomt("semantic", "eomt:s")
    picture = photo(*shape)
    ours = arch.predict(picture, model)
    assert len(ours.labels) > 1
    np.testing.assert_array_equal(ours.label_map, theirs(picture).semantic_mask.data)


@pytest.mark.parametrize("shape", SHAPES)
def test_instances_equal_libreyolos(shape):
    theirs, arch, model = eomt("segment", "eomt-instance:s")
    picture = photo(*shape)
    ours, expected = arch.predict(picture, model), theirs(picture)
    assert len(ours.labels) > 3 and 0 < ours.masks.mean() < 1
    assert_same_boxes(ours, expected.boxes)

    def masks_from_their_network(shift):
        def network(batch):
            found = theirs.model(batch)
            masks = found["masks_queries_logits"] + shift
            return {"class_logits": found["class_queries_logits"], "mask_logits": masks}

        return arch.predict(picture, network).masks

    np.testing.assert_array_equal(masks_from_their_network(0), expected.masks.data)
    # The two networks round differently, which can flip only a pixel whose logit is all but zero.
    inner, outer = masks_from_their_network(-1e-3), masks_from_their_network(1e-3)
    assert (inner <= ours.masks).all() and (ours.masks <= outer).all()
    assert (inner != outer).mean() < 1e-3


def assert_same_segments(ours, segment_map, segments):
    np.testing.assert_array_equal(ours.segment_map, segment_map)
    assert ours.labels.tolist() == [segment["category_id"] for segment in segments]
    np.testing.assert_allclose(ours.scores, [segment["score"] for segment in segments], atol=1e-4)


def test_panoptic_segments_equal_libreyolos():
    theirs, arch, model = eomt("panoptic", "eomt-panoptic:s")
    theirs.thing_class_ids, theirs.PANOPTIC_OVERLAP_THRESHOLD = [0, 1], 0.2
    for shape in SHAPES:
        picture = photo(*shape)
        ours = arch.predict(picture, model, metadata={"thing_class_ids": [0, 1]}, overlap=0.2)
        expected = theirs(picture).panoptic
        assert len(ours.labels) > 1
        assert_same_segments(ours, expected.data, expected.segments_info)


def test_the_default_panoptic_rules_equal_libreyolos_on_compact_masks():
    """Random weights give masks that all overlap, so these are discs."""
    theirs, arch, _ = eomt("panoptic", "eomt-panoptic:s")
    theirs.thing_class_ids, theirs.PANOPTIC_OVERLAP_THRESHOLD = [0, 1], 0.8
    grid = torch.stack(torch.meshgrid(*[torch.arange(64.0)] * 2, indexing="ij"))
    counts = set()
    for seed in range(20):
        generator = torch.Generator().manual_seed(seed)
        logits = 6 * torch.randn(1, 12, 5, generator=generator)
        centres = 64 * torch.rand(12, 2, 1, 1, generator=generator)
        masks = (10 - (grid - centres).norm(dim=1))[None]
        picture = photo(*SHAPES[seed % 3])
        outputs = {"class_logits": logits, "mask_logits": masks}
        ours = arch.predict(picture, lambda _, outputs=outputs: outputs, things=2)
        size = theirs._preprocess(picture)[2]
        named = {"class_queries_logits": logits, "masks_queries_logits": masks}
        expected = theirs._postprocess(named, 0, 0, size)
        assert_same_segments(ours, expected["panoptic"], expected["segments_info"])
        counts.add(len(ours.labels))
    assert len(counts) > 3


def prepared(picture, task):
    placement = place(Size(picture.height, picture.width), task)
    return torch.cat(list(model_inputs(picture, placement, task))).float()


def test_photos_of_any_size_are_prepared_to_the_bit():
    from libreyolo.preprocess import yolo9, yolox

    rng, whole = random.Random(0), photo(200, 200)
    tasks = {
        name: nnspec.load(name, height=64, width=64).checked.task
        for name in ("yolo9", "yolox", "eomt", "eomt-instance")
    }
    theirs = eomt("semantic", "eomt:s")[0]
    for _ in range(150):
        picture = whole.crop((0, 0, rng.randrange(30, 200), rng.randrange(30, 200)))
        expected = {
            "yolo9": yolo9.preprocess_numpy(np.array(picture), 64)[0][None],
            "yolox": yolox.preprocess_numpy(np.array(picture), 64)[0][None],
            "eomt-instance": theirs._preprocess_pil_pad(picture, 64)[0],
        }
        tiles, resized, offsets = theirs._preprocess_pil_split(picture, 64)
        if offsets[-1][2] == max(resized):  # their rounding can leave the last column uncovered
            expected["eomt"] = tiles
        for name, batch in expected.items():
            assert np.array_equal(prepared(picture, tasks[name]), batch), (name, picture.size)
