"""How long importing takes, and which models it can import."""

import random
import time
import warnings

from timing import NNSPEC, process, race, show

# One small member of each family, and the side of the image that it gets.
TORCHVISION = {
    "alexnet": 64,
    "convnext_tiny": 32,
    "densenet121": 64,
    "efficientnet_b0": 64,
    "efficientnet_v2_s": 64,
    "googlenet": 64,
    "inception_v3": 107,
    "maxvit_t": 224,
    "mnasnet0_5": 64,
    "mobilenet_v2": 64,
    "mobilenet_v3_small": 64,
    "regnet_y_400mf": 64,
    "resnet18": 64,
    "resnext50_32x4d": 64,
    "shufflenet_v2_x0_5": 64,
    "squeezenet1_1": 64,
    "swin_t": 64,
    "swin_v2_t": 64,
    "vgg11": 32,
    "vit_b_32": 224,
    "wide_resnet50_2": 64,
}
FAMILIES, SEED = 24, 0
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


def sweep(folder):
    import nnspec

    warnings.simplefilter("ignore")
    for library, models in [("torchvision", _torchvision), ("timm", _timm), ("others", _others)]:
        print(f"\n{library}")
        passed = []
        for name, model, example in models():
            start = time.process_time()
            try:
                arch = nnspec.from_module(model, example, name=name)
            except nnspec.NnspecError as error:
                passed.append(False)
                print(f"  {name:<36}FAILS: {error}", flush=True)
                continue
            passed.append(True)
            arch.save(folder / f"{name}.yaml")
            size = "fixed" if any("size is fixed" in note for note in arch.notes) else "free"
            facts = f"{len(arch.text.splitlines()):4} lines, {size:<5} size, {arch.difference:.0e}"
            print(f"  {name:<36}{facts}, {time.process_time() - start:.0f} s", flush=True)
        print(f"  {sum(passed)} of {len(passed)} import with equal outputs")


def _torchvision():
    import torch
    import torchvision

    for name, side in TORCHVISION.items():
        yield name, torchvision.models.get_model(name), torch.rand(1, 3, side, side)


def _timm():
    """A family is one of timm's model files, and its member is the one with the fewest weights."""
    import timm
    import torch

    def weights(name):
        with torch.device("meta"):
            return sum(weight.numel() for weight in timm.create_model(name).parameters())

    for family in sorted(random.Random(SEED).sample(sorted(timm.list_modules()), FAMILIES)):
        names = [name for name in timm.list_models(module=family) if "test" not in name]
        model = timm.create_model(name := min(names, key=weights))
        settings = model.pretrained_cfg
        channels, side, _ = settings["input_size"]
        side = side if settings.get("fixed_input_size") else min(side, 224)
        yield name, model, torch.rand(1, channels, side, side)


def _others():
    import torch
    from libreyolo.models.yolo9.nn import LibreYOLO9Model
    from transformers import BertConfig, BertModel

    yield "yolo9-t", LibreYOLO9Model("t"), torch.rand(1, 3, 128, 128)
    yield "bert", BertModel(BertConfig()), torch.randint(30_000, (1, 16))
