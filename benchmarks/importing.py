"""How long importing takes."""

from timing import NNSPEC, process, race, show

YOLO = "libreyolo.models.yolo9.nn:LibreYOLO9Model"


def importing(folder):
    def command(target, shape, *arguments):
        options = ["--input", shape, "-o", folder / "imported.yaml", *arguments]
        return process(NNSPEC, "import", target, *options)

    jobs = {
        "YOLO9-T, 640 × 640": command(YOLO, "3x640x640", "--arg", "config=t"),
        "ResNet-50, 224 × 224": command("torchvision.models:resnet50", "3x224x224"),
        "ViT-L/16, 224 × 224": command("torchvision.models:vit_l_16", "3x224x224"),
    }
    show("nnspec import, from a cold process", race(jobs, rounds=1))
