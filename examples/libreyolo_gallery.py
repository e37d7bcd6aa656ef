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

TWO_TOWERS = {"clip": "visual", "pe": "visual", "siglip2": "vision_model"}  # the image's


def only_predictions(model, inputs, result):
    """Some detectors also return what only their losses read."""
    if isinstance(result, dict) and "pred_logits" in result:
        return {key: value for key, value in result.items() if key.startswith("pred_")}
    return result


def import_family(kind, most_sizes):
    """With random weights. Sizes that take another image, or give other outputs, are left out."""

    def network(size):
        if kind.FAMILY in TWO_TOWERS:  # whose constructors always download weights
            model = kind._init_model(SimpleNamespace(size=size))
            return getattr(model, TWO_TOWERS[kind.FAMILY])
        classes = re.search(r"(\d+).class", kind.__doc__ or "")  # as many as the subtitle says
        options = {"nb_classes": int(classes[1])} if classes else {}
        model = kind._from_scratch(size=size, device="cpu", **options).model
        model.register_forward_hook(only_predictions)
        if kind.FAMILY == "depth_anything3":  # without the rule of thumb for the sky, as exported
            model.export = True
        return model.det if kind.FAMILY == "ppocr" else model  # the first of its two networks

    def build(size):
        model = network(size)
        if kind.FAMILY in TWO_TOWERS:
            model.__doc__ = "The image tower of a zero-shot classifier."
        elif kind.FAMILY != "ppocr" and "wrapper" not in (kind.__doc__ or "wrapper"):
            model.__doc__ = kind.__doc__  # it names the task, and becomes the subtitle
        return model

    sides = kind.TASK_INPUT_SIZES.get(kind.DEFAULT_TASK, kind.INPUT_SIZES)
    side = next(iter(sides.values()))
    sizes = [size for size in sides if sides[size] == side][:most_sizes]
    image = side if isinstance(side, tuple) else (side, side)
    failures = []
    for shape in ((3, *image), (4, *image), (16, 3, *image)):  # or with a mask, or as a clip
        for chosen in (sizes, sizes[:1])[: len(sizes)]:
            example, variants = torch.rand(1, *shape), {size: {"size": size} for size in chosen}
            try:
                return nnspec.from_factory(build, example, variants=variants, name=kind.FAMILY)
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
