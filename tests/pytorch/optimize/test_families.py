"""Every bundled family, optimised once at a small size."""

import pytest
import torch
from support.sensitive import difference, images, sensitise
from torch.utils._pytree import tree_map

import nnspec

TRANSFORMER = {"embed": 48, "depth": 2, "heads": 3}
TEXT = TRANSFORMER | {"vocabulary": 50, "context": 20, "length": 12}
IMAGE = {"height": 64, "width": 64}
# A spec, its params, and the size to run it at: another one, if it takes any.
FAMILIES = {
    "tiny": ({}, (40, 24)),
    "yolo9": (IMAGE | {"depth": 1}, (96, 32)),
    "yolox": (IMAGE, (32, 96)),
    "eomt": (
        IMAGE | {"embed": 24, "depth": 4, "classes": 7, "queries": 10, "guidance": False},
        (64, 64),
    ),
    "resnet": (IMAGE, (45, 70)),
    "convnext": (IMAGE | {"depths": [1, 1, 1, 1], "stochastic_depth": 0.1}, (45, 70)),
    "unet": (IMAGE, (48, 32)),
    "vit": (IMAGE | TRANSFORMER, (64, 64)),
    "dinov2": (TRANSFORMER | {"height": 56, "width": 56, "grid": 4}, (28, 42)),
    "swin": ({"embed": 32, "pairs": [1, 1, 1, 1]}, (224, 224)),
    "detr": (IMAGE | {"embed": 32, "hidden": 48, "encoder_depth": 1, "decoder_depth": 2}, (96, 45)),
    "gpt2": (TEXT, (17,)),
    "llama": (TEXT | {"kv_heads": 1, "hidden": 80}, (17,)),
}


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_the_copy_is_about_as_near_to_the_exact_outputs_as_the_model(family):
    params, size = FAMILIES[family]
    torch.manual_seed(0)
    arch = nnspec.load(family, **params)
    x = images(3, *size).float() if len(size) == 2 else torch.randint(50, (3, *size))
    model = sensitise(arch.build("meta").to_empty(device="cpu"), x)
    fast, plain = arch.optimize(model)(x), model(x)
    exact = tree_map(single, model.double()(x.double() if x.is_floating_point() else x))
    # Rounding is 1e-7 in one family and 1e-4 in another, so each is its own yardstick.
    assert difference(fast, exact) <= 4 * difference(plain, exact)


def single(y):
    return y.float() if y.is_floating_point() else y
