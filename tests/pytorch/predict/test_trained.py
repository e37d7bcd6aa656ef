"""Trained weights give their publisher's answer, on photos that scikit-image ships."""

import numpy as np
import pytest
import torch
from PIL import Image

import nnspec

pytestmark = pytest.mark.hub


def sample(name):
    from skimage import data

    return Image.fromarray(getattr(data, name)())


def assert_same_ranking(ours, logits):
    scores, labels = logits[0].softmax(0).topk(5)
    assert ours.labels.tolist() == labels.tolist()
    np.testing.assert_allclose(ours.scores, scores, atol=1e-4)


@torch.no_grad()
def test_resnet_ranks_a_cat_as_timm_does():
    import timm

    cat, hub_id = sample("chelsea"), "timm/resnet18.a1_in1k"
    theirs = timm.create_model(f"hf-hub:{hub_id}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    ours = nnspec.load("resnet:r18").predict(cat, weights=f"hf://{hub_id}")
    assert_same_ranking(ours, theirs(transform(cat)[None]))


@torch.no_grad()
def test_vit_ranks_a_cat_as_transformers_does():
    from transformers import ViTForImageClassification, ViTImageProcessorPil

    cat, hub_id = sample("chelsea"), "google/vit-base-patch16-224"
    inputs = ViTImageProcessorPil.from_pretrained(hub_id)(cat, return_tensors="pt")
    ours = nnspec.load("vit:b16").predict(cat, weights=f"hf://{hub_id}")
    assert_same_ranking(ours, ViTForImageClassification.from_pretrained(hub_id)(**inputs).logits)
    assert ours.names[0] == "Egyptian cat"


@torch.no_grad()
def test_detr_finds_what_transformers_does():
    from transformers import DetrForObjectDetection, DetrImageProcessorPil

    table, hub_id = sample("coffee"), "facebook/detr-resnet-50"
    ours = nnspec.load("detr").predict(table, weights=f"hf://{hub_id}")
    processor = DetrImageProcessorPil.from_pretrained(hub_id)
    outputs = DetrForObjectDetection.from_pretrained(hub_id)(
        **processor(table, return_tensors="pt")
    )
    (expected,) = processor.post_process_object_detection(outputs, target_sizes=[table.size[::-1]])
    order = expected["scores"].argsort(descending=True)
    assert ours.labels.tolist() == expected["labels"][order].tolist()
    np.testing.assert_allclose(ours.scores, expected["scores"][order], atol=1e-4)
    np.testing.assert_allclose(ours.boxes, expected["boxes"][order], atol=0.02)
    assert {"cup", "spoon"} <= set(ours.names)
