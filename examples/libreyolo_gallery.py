"""Imports each of libreyolo's families as one spec with a variant for each size, and draws it.

python examples/libreyolo_gallery.py gallery [FAMILY ...] [--sizes 2]
nnspec generate gallery/specs -o gallery/site     # the pages and their index
"""

import argparse
import re
from pathlib import Path
from types import SimpleNamespace

import torch
from libreyolo.models import try_ensure_rfdetr
from libreyolo.models.base.model import BaseModel

import nnspec

TWO_TOWERS = ("clip", "pe", "siglip2")
TASKS = {  # for the subtitle, and the name of a lone result
    "classify": ("Image classification", "class_logits"),
    "depth": ("Monocular depth estimation", "depth_map"),
    "detect": ("Object detection", "predictions"),
    "edge": ("Edge detection", "edge_map"),
    "embed": ("Video embedding", "embeddings"),
    "gaze": ("Gaze estimation (from a face crop to scores for bins of each angle)", None),
    "matte": ("Alpha matting", "matte_logits"),
    "normal": ("Surface normal estimation", "normal_map"),
    "ocr": ("Text detection, then recognition of each crop", None),
    "point": ("Object localisation by centre points", "class_grid"),
    "pose": ("Human pose estimation", "keypoint_heatmaps"),
    "restore": ("Image restoration", None),
    "segment": ("Instance segmentation", None),
    "semantic": ("Semantic segmentation", "class_logits_per_pixel"),
    "towers": ("Zero-shot classification by the similarity of two embeddings", None),
}


class TextReader(torch.nn.Module):
    def __init__(self, stages):
        super().__init__()
        self.det, self.rec = stages.det, stages.rec

    def forward(self, image, text_crop):
        return {"text_map": self.det(image), "characters": self.rec(text_crop)}


class TwoTowers(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image, token_ids):
        image_embedding = torch.nn.functional.normalize(self.model.encode_image(image))
        text_embedding = torch.nn.functional.normalize(self.model.encode_text(token_ids))
        similarity = (image_embedding * text_embedding).sum(1) * self.model.logit_scale.exp()
        return {"class_logit": similarity + getattr(self.model, "logit_bias", 0)}


def network(kind, size):
    """With random weights."""
    if kind.FAMILY in TWO_TOWERS:  # whose constructors always download weights
        return TwoTowers(kind._init_model(SimpleNamespace(size=size)))
    classes = re.search(r"(\d+).class(es)?\b", kind.__doc__ or "")
    options = {"nb_classes": 1000} if kind.DEFAULT_TASK == "classify" else {}
    options |= {"nb_classes": int(classes[1])} if classes else {}
    model = kind._from_scratch(size=size, device="cpu", **options).model
    if kind.FAMILY == "depth_anything3":  # without the rule of thumb for the sky, as exported
        model.export = True
    return TextReader(model) if kind.DEFAULT_TASK == "ocr" else model


def import_family(kind, most_sizes):
    """Sizes that take another image, or give other outputs, are left out."""
    task, result_name = TASKS["towers" if kind.FAMILY in TWO_TOWERS else kind.DEFAULT_TASK]
    result_name = "matte" if kind.FAMILY == "vitmatte" else result_name  # which ends in a sigmoid
    purpose = re.findall("colorization|low-light|super-resolution", kind.__doc__ or "")

    def name_results(model, inputs, result):
        if kind.FAMILY in ("ppyoloe", "yolonas"):  # the rest is for the losses, as below
            return dict(zip(("boxes", "scores"), result[0], strict=True))
        if isinstance(result, dict) and any(key.startswith("pred") for key in result):
            return {key: value for key, value in result.items() if key.startswith("pred")}
        if isinstance(result, dict) and "anchors" in result:  # which are constants
            return {key: x for key, x in result.items() if key not in ("anchors", "level_sizes")}
        lone = result[0] if isinstance(result, list) and len(result) == 1 else result
        return {result_name: lone} if result_name and torch.is_tensor(lone) else result

    def build(size):
        model = network(kind, size)
        model.register_forward_hook(name_results)
        model.__doc__ = f"{task}{f' ({purpose[0]})' if purpose else ''}: the network alone."
        return model

    sides = kind.TASK_INPUT_SIZES.get(kind.DEFAULT_TASK, kind.INPUT_SIZES)
    side = next(iter(sides.values()))
    sizes = [size for size in sides if sides[size] == side][:most_sizes]
    image = side if isinstance(side, tuple) else (side, side)
    more = [torch.rand(1, 3, 48, 320)] if kind.DEFAULT_TASK == "ocr" else []
    if kind.FAMILY in TWO_TOWERS:
        with torch.device("meta"):
            towers = network(kind, sizes[0]).model
        more = [torch.randint(100, (1, getattr(towers, "text", towers).context_length))]
    name, failures = kind.__name__.removeprefix("Libre"), []
    for shape in ((3, *image), (4, *image), (16, 3, *image)):  # or with a mask, or as a clip
        for chosen in (sizes, sizes[:1])[: len(sizes)]:
            example, variants = (torch.rand(1, *shape), *more), {x: {"size": x} for x in chosen}
            try:
                return nnspec.from_factory(build, example, variants=variants, name=name)
            except nnspec.NnspecError as error:
                failures.append(str(error))
    raise RuntimeError(failures[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--sizes", type=int, help="only so many of the smallest sizes")
    options = parser.parse_args()
    try_ensure_rfdetr()
    kinds = {kind.FAMILY: kind for kind in BaseModel._registry if kind.FAMILY}
    for family in options.families or kinds:
        torch.manual_seed(0)
        try:
            arch = import_family(kinds[family], options.sizes)
        except Exception as error:  # some need a download, or several inputs
            print(f"{family}: passed over: {str(error).splitlines()[0]}", flush=True)
            continue
        arch.save(options.folder / "specs" / f"{family}.yaml", force=True)
        arch.render(options.folder / f"{family}.png")
        print(f"{family}: {len(arch.text.splitlines())} lines", flush=True)


if __name__ == "__main__":
    main()
