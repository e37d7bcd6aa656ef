"""How long importing, proving and drawing a model takes, beside torchview's drawing of it."""

import sys

from timing import process, race, show

UNET = (
    "from monai.networks.nets import UNet; "
    "model = UNet({}, 1, 2, channels=(16, 32, 64, 128), strides=(2, 2, 2), num_res_units=2)"
)
# The code that makes `model`, and the shape of its input.
CASES = {
    "libreyolo's YOLO9-S": (
        "from libreyolo.models.yolo9.nn import LibreYOLO9Model; model = LibreYOLO9Model('s')",
        (1, 3, 640, 640),
    ),
    "MONAI's 2-d U-Net": (UNET.format(2), (1, 1, 256, 256)),
    "MONAI's 3-d U-Net": (UNET.format(3), (1, 1, 96, 96, 96)),
}
LARGE = ("from torchvision.models import vit_l_16; model = vit_l_16()", (1, 3, 224, 224))
TOOLS = {
    "torchview": "import torchview; "
    "torchview.draw_graph(model, x, depth=3, device='cpu').visual_graph.pipe('svg')",
    "nnspec": "import nnspec; nnspec.from_module(model, x).svg()",
    "only building the model": "",
}


def _race(title, making, shape, rounds):
    start = f"import torch; {making}; model.eval(); x = torch.rand{shape}"
    jobs = {name: process(sys.executable, "-c", f"{start}\n{use}") for name, use in TOOLS.items()}
    show(f"{title}, as cold processes", race(jobs, rounds, warm_up=False), "torchview")


def importing(folder):
    for title, case in CASES.items():
        _race(title, *case, rounds=3)


def importing_large(folder):
    _race("torchvision's ViT-L/16", *LARGE, rounds=1)
