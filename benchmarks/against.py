"""How long checking someone else's model against a spec takes, at the spec's full input size."""

import sys

from timing import NNSPEC, process, race, show

LARGE = """
from transformers import ViTConfig, ViTForImageClassification

def vit():
    sizes = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
    return ViTForImageClassification(ViTConfig(**sizes, intermediate_size=4096, num_labels=1000))
"""

# The spec, the model, and its arguments.
CASES = {
    "libreyolo's YOLO9-T, 640 × 640": (
        "yolo9:t",
        "libreyolo.models.yolo9.nn:LibreYOLO9Model",
        {"config": "t"},
    ),
    "torchvision's ResNet-50": ("resnet:r50", "torchvision.models:resnet50", {}),
}


def verifying(folder, spec, model, arguments):
    options = [f"--arg={name}={value}" for name, value in arguments.items()]
    return process(NNSPEC, "verify", spec, "--against", model, *options, cwd=folder)


def building(folder, spec, model, arguments):
    """The floor. It spares the garbage collector as the command does."""
    module, name = model.split(":")
    lines = (
        "import gc; gc.disable()",
        f"from {module} import {name}; {name}(**{arguments})",
        "gc.freeze()",
    )
    return process(sys.executable, "-c", "\n".join(lines), cwd=folder)


def against(folder):
    for title, case in CASES.items():
        jobs = {
            "importing and building the model": building(folder, *case),
            "nnspec verify --against": verifying(folder, *case),
        }
        show(f"{title}, as cold processes", race(jobs, 3))


def against_large(folder):
    (folder / "large.py").write_text(LARGE)
    jobs = {"nnspec verify --against": verifying(folder, "vit:l16", "large:vit", {})}
    show(
        "transformers' ViT-L/16, 304 M parameters, as a cold process", race(jobs, 1, warm_up=False)
    )
