"""How long checking someone else's model against a spec takes, at the spec's full input size."""

from timing import NNSPEC, process, race, show

LARGE = """
from transformers import ViTConfig, ViTForImageClassification

def vit():
    sizes = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
    return ViTForImageClassification(ViTConfig(**sizes, intermediate_size=4096, num_labels=1000))
"""

CASES = {
    "libreyolo's YOLO9-T, 640 × 640": (
        "yolo9:t --against libreyolo.models.yolo9.nn:LibreYOLO9Model --arg config=t"
    ),
    "torchvision's ResNet-50": "resnet:r50 --against torchvision.models:resnet50",
    "transformers' ViT-L/16, 304 M parameters": "vit:l16 --against large:vit",
}


def against(folder):
    (folder / "large.py").write_text(LARGE)
    jobs = {
        name: process(NNSPEC, "verify", *line.split(), cwd=folder) for name, line in CASES.items()
    }
    show("nnspec verify --against, as cold processes", race(jobs, 3))
