"""The sets of models. A model's name is `SET/MEMBER`, such as `timm/resnet` or `libreyolo/yolo9`."""

import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from sweep import libre

SEED = 0
# One small member of each family.
TORCHVISION = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s"),
    *("googlenet", "inception_v3", "maxvit_t", "mnasnet0_5", "mobilenet_v2", "mobilenet_v3_small"),
    *("regnet_y_400mf", "resnet18", "resnext50_32x4d", "shufflenet_v2_x0_5", "squeezenet1_1"),
    *("swin_t", "swin_v2_t", "vgg11", "vit_b_32", "wide_resnet50_2"),
    *("deeplabv3_mobilenet_v3_large", "fcn_resnet50", "lraspp_mobilenet_v3_large"),
    *("fasterrcnn_mobilenet_v3_large_320_fpn", "fcos_resnet50_fpn", "keypointrcnn_resnet50_fpn"),
    *("maskrcnn_resnet50_fpn", "retinanet_resnet50_fpn", "ssd300_vgg16"),
    "ssdlite320_mobilenet_v3_large",
    *("mc3_18", "mvit_v1_b", "mvit_v2_s", "r2plus1d_18", "r3d_18", "s3d", "swin3d_t"),
    "raft_small",
]
DIFFUSERS = [
    *("UNet2DModel", "UNet2DConditionModel", "AutoencoderKL", "VQModel"),
    *("DiTTransformer2DModel", "PixArtTransformer2DModel"),
]


class Case(NamedTuple):
    module: Any
    example: Any  # as `from_module` takes it


class Set(NamedTuple):
    members: Callable[[], list[str]]
    build: Callable[[str], Case]
    drawn: int | None = None  # members are taken in order until this many run


def case(name):
    """The same weights and example each time. It raises if the model does not build or run."""
    import torch

    group, _, member = name.partition("/")
    torch.manual_seed(SEED)
    return SETS[group].build(member)


def called(module, example):
    if isinstance(example, dict):
        return module(**example)
    return module(*example) if isinstance(example, tuple) else module(example)


def _first_that_runs(module, shapes, copies=1):
    import torch

    module.eval()
    for shape in shapes:
        example = tuple(torch.rand(1, *shape) for _ in range(copies))
        try:
            with torch.no_grad():
                called(module, example)
        except Exception:
            if shape is shapes[-1]:
                raise
        else:
            return Case(module, example)
    raise ValueError("no shapes")


def _shuffled(names):
    return random.Random(SEED).sample(sorted(names), len(names))


def _libreyolo(family):
    own = next(iter(libre.sizes(family).values()))
    small = [(side, side) for side in (128, 112, 256) if side < max(own)] or [(16, 16)]
    images = [(channels, *sides) for channels in (3, 4) for sides in (*small, own)]
    clips = [(frames, 3, *sides) for sides in (*small, own) for frames in (2, 16)]
    return _first_that_runs(libre.build(family), [*images, *clips])


def _transformers_types():
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    return _shuffled(MODEL_MAPPING_NAMES)


def _from_config(**fields):
    """With the boldest shrinking at which the module builds and runs."""
    from nnspec import NnspecError
    from nnspec.importing.configs.building import build
    from nnspec.importing.configs.examples import accepted_inputs
    from nnspec.importing.configs.reading import config_of
    from nnspec.importing.configs.shrinking import MOST_PARAMETERS, shrinkings

    config = config_of(fields)
    for changes in shrinkings(config):
        with suppress(NnspecError):
            count = sum(x.numel() for x in build(config, changes, meta=True).parameters())
            if count <= MOST_PARAMETERS:
                module = build(config, changes)
                return Case(module, accepted_inputs(module))
    raise NnspecError("no small model was found that runs")


def _timm_families():
    import timm

    return _shuffled(timm.list_modules())


def _timm(family):
    """A family is one of timm's model files, and its member is the smallest of its first few."""
    import timm
    import torch

    def weights(name):
        with torch.device("meta"):
            return sum(weight.numel() for weight in timm.create_model(name).parameters())

    names = [name for name in timm.list_models(module=family) if "test" not in name]
    module = timm.create_model(min(names[:: max(1, len(names) // 8)], key=weights))
    channels, *sides = module.pretrained_cfg["input_size"]
    return _first_that_runs(module, [(channels, 64, 64), (channels, 128, 128), (channels, *sides)])


def _torchvision(name):
    import torchvision

    builder = torchvision.models.get_model_builder(name)
    area = builder.__module__.split(".")[2]
    options = {"weights_backbone": None} if area in ("detection", "segmentation") else {}
    if area == "detection" and "ssd" not in name:  # they resize each image to this
        options |= {"min_size": 128, "max_size": 192}
    if "rcnn" in name:
        options |= {"rpn_post_nms_top_n_test": 20}
    module = builder(**options)
    if area == "video":
        return _first_that_runs(module, [(3, 8, 32, 32), (3, 16, 224, 224)])
    copies = 2 if area == "optical_flow" else 1
    return _first_that_runs(module, [(3, side, side) for side in (64, 128, 224)], copies)


SETS = {
    "libreyolo": Set(lambda: list(libre.families()), _libreyolo),
    "transformers": Set(_transformers_types, lambda kind: _from_config(model_type=kind), 100),
    "timm": Set(_timm_families, _timm, 30),
    "torchvision": Set(lambda: TORCHVISION, _torchvision),
    "diffusers": Set(lambda: DIFFUSERS, lambda name: _from_config(_class_name=name)),
}
