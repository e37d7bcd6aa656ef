"""The settings can repeat the pipelines of timm and transformers."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.photos import photo, probe

IMAGENET = "mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]"
SQUARE = ("[3, 32, 48]", "[3, 48, 48]")


def seen_by_model(arch, picture, **options):
    model, seen = arch.build(), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    arch.predict(picture, model, **options)
    return seen[0]


def photos(count=25):
    rng, whole = random.Random(1), photo(200, 200)
    sizes = [(rng.randrange(20, 200), rng.randrange(20, 200)) for _ in range(count)]
    return [whole.crop((0, 0, *size)) for size in sizes]


def test_a_crop_equals_timms_and_follows_its_recorded_config(load):
    from timm.data import create_transform

    arch = load(probe(f"kind: classify, output: flat, {IMAGENET}").replace(*SQUARE))
    config = {
        "crop_pct": 0.9,
        "interpolation": "bicubic",
        "mean": [0.4, 0.5, 0.6],
        "std": [0.3] * 3,
    }
    for picture in photos():
        found = seen_by_model(arch, picture, metadata={"preprocessor": config})[0]
        torch.testing.assert_close(found, create_transform(48, **config)(picture))
        torch.testing.assert_close(seen_by_model(arch, picture)[0], create_transform(48)(picture))


def test_a_stretch_equals_that_of_transformers(load):
    from transformers import ViTImageProcessorPil

    arch = load(probe("kind: classify, output: flat, fit: stretch, mean: 0.5, std: 0.5"))
    theirs = ViTImageProcessorPil(size={"height": 32, "width": 48})
    for picture in photos(5):
        expected = theirs(picture, return_tensors="pt").pixel_values
        torch.testing.assert_close(seen_by_model(arch, picture), expected)


def test_queries_are_prepared_and_decoded_as_by_transformers(load):
    from transformers import DetrImageProcessorPil

    task = "kind: detect_queries, logits: four, boxes: four, fit: short_side, short_side: 40"
    arch = load(probe(f"{task}, long_side: 67, {IMAGENET}"))
    theirs = DetrImageProcessorPil(size={"shortest_edge": 40, "longest_edge": 67})
    for picture in photos():
        expected = theirs(picture, return_tensors="pt").pixel_values
        torch.testing.assert_close(seen_by_model(arch, picture), expected)

    output = 3 * torch.randn(1, 30, 4, generator=torch.Generator().manual_seed(0))
    outputs = SimpleNamespace(logits=output, pred_boxes=output)
    (expected,) = theirs.post_process_object_detection(outputs, target_sizes=[picture.size[::-1]])
    order = expected["scores"].argsort(descending=True)
    ours = arch.predict(picture, lambda _: output)
    assert 0 < len(order) < 30 and ours.labels.tolist() == expected["labels"][order].tolist()
    np.testing.assert_allclose(ours.scores, expected["scores"][order], atol=1e-6)
    np.testing.assert_allclose(ours.boxes, expected["boxes"][order], atol=1e-3)


@pytest.mark.parametrize(
    ("first", "task", "level"),
    [("Sub, other: 0.5", "", 1), ("Sub, other: 0.5", ", mean: 0", 2), ("Identity", "", 2)],
)
def test_a_recorded_normalisation_is_added_unless_the_model_has_its_own(load, first, task, level):
    spec = probe(f"kind: classify, output: flat{task}")
    arch = load(spec.replace("nodes:", f"nodes:\n  first: {{op: {first}}}"))
    metadata = {"preprocessor": {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}}
    white = np.full((40, 40, 3), 255, np.uint8)
    assert seen_by_model(arch, white, metadata=metadata).unique().tolist() == [level]
