"""Reads a model's outputs, with one function for each kind of task.

Each gets the outputs of every window, without the batch axis, and returns fields of a
`Prediction`. Maps are enlarged a few at a time: 150 of them at a camera's size take 7 GB.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import torch
from torch import Tensor

from nnspec.compiler.language.task import Task
from nnspec.core.extras import require
from nnspec.pytorch.predict.fitting import Placement, resize_maps

Tensors: TypeAlias = dict[str, Tensor]
NMS_CANDIDATES = 30_000
PIXELS_AT_ONCE = 4_000_000


def classify(windows: Iterable[Tensors], placement: Placement, task: Task) -> Tensors:
    (outputs,) = windows
    scores, labels = outputs["output"].softmax(0).topk(min(task.top_k, task.classes))
    return {"labels": labels, "scores": scores}


def detect(windows: Iterable[Tensors], placement: Placement, task: Task) -> Tensors:
    (outputs,) = windows
    corners, odds = outputs["output"][:4].T, outputs["output"][4:].T
    if task.multi_label:
        candidates, labels = (odds > task.confidence).nonzero(as_tuple=True)
    else:
        (candidates,) = (odds.amax(1) > task.confidence).nonzero(as_tuple=True)
        labels = odds[candidates].argmax(1)
    found = {"labels": labels, "scores": odds[candidates, labels], "boxes": corners[candidates]}
    most = max(NMS_CANDIDATES, task.max_detections) if task.nms else task.max_detections
    found = _best(found, most)

    height, width = placement.photo
    boxes = placement.boxes_on_photo(found["boxes"]).clamp(min=0)
    found["boxes"] = boxes = boxes.minimum(boxes.new_tensor([width, height] * 2))
    found = _rows(found, (boxes[:, 2:] > boxes[:, :2]).all(1))
    if not task.nms:
        return found
    batched_nms = require("torchvision.ops", "photos", "suppressing boxes").batched_nms
    kept = batched_nms(found["boxes"], found["scores"], found["labels"], task.iou)
    return _rows(found, kept[: task.max_detections])


def detect_queries(windows: Iterable[Tensors], placement: Placement, task: Task) -> Tensors:
    (outputs,) = windows
    found = _confident_queries(outputs["logits"], task)
    centres, sizes = outputs["boxes"][found.pop("queries")].chunk(2, dim=1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)
    pixels = corners * corners.new_tensor(placement.window[::-1] * 2)
    return found | {"boxes": placement.boxes_on_photo(pixels)}


def segment(windows: Iterable[Tensors], placement: Placement, task: Task) -> Tensors:
    maps = (outputs["output"] for outputs in windows)
    scores = next(maps) if len(placement.corners) == 1 else _stitched(maps, placement, task)
    best, label_map = _strongest(_on_photo(scores, placement))
    if task.classes == 1:  # a lone map has no rival, so it is the logit of its class
        label_map[best <= 0] = -1
    areas = torch.bincount(label_map.flatten() + 1)[1:]
    labels = areas.argsort(descending=True, stable=True)[: int(areas.count_nonzero())]
    return {"labels": labels, "label_map": label_map}


def instance(windows: Iterable[Tensors], placement: Placement, task: Task) -> Tensors:
    (outputs,) = windows
    found = _confident_queries(outputs["logits"], task)
    logits = outputs["masks"][found.pop("queries")]
    masks = torch.empty(len(logits), *placement.photo, dtype=torch.bool)
    boxes = torch.zeros(len(logits), 4)
    for index, enlarged in enumerate(_on_photo(logits, placement)):
        masks[index] = mask = enlarged.sigmoid() > 0.5
        rows, columns = mask.any(1).nonzero(), mask.any(0).nonzero()
        if len(rows):
            boxes[index] = torch.cat([columns[0], rows[0], columns[-1], rows[-1]])
    return found | {"boxes": boxes, "masks": masks}


def panoptic(windows: Iterable[Tensors], placement: Placement, task: Task) -> Tensors:
    """Each pixel goes to its strongest query, and a query that is mostly hidden is dropped."""
    (outputs,) = windows
    scores, labels = outputs["logits"].softmax(1).max(1)
    found = {"labels": labels, "scores": scores, "masks": outputs["masks"]}
    found = _rows(found, (labels < task.classes) & (scores > task.confidence))
    logits = found.pop("masks")

    best = logits.new_full(placement.photo, -1)
    winners = torch.zeros_like(best, dtype=torch.int32)
    covered = torch.zeros_like(best, dtype=torch.bool)  # by the winner's own mask
    areas = []
    for query, enlarged in enumerate(_on_photo(logits, placement)):
        odds = enlarged.sigmoid()
        own, strength = odds >= 0.5, odds * found["scores"][query]
        wins = strength > best
        best, covered = best.maximum(strength), own.where(wins, covered)
        winners.masked_fill_(wins, query)
        areas.append(int(own.sum()))
    won = winners.flatten().bincount(minlength=len(areas)).tolist()
    shown = winners[covered].bincount(minlength=len(areas)).tolist()

    founders: list[int] = []  # the first query of each segment
    stuff: dict[int, int] = {}
    segment_of = winners.new_zeros(len(areas) + 1)
    for query, label in enumerate(found["labels"].tolist()):
        if not shown[query] or won[query] / areas[query] <= task.overlap:
            continue
        if label not in stuff:
            founders.append(query)
            if task.things is not None and label not in task.things:
                stuff[label] = len(founders)
        segment_of[query] = stuff.get(label, len(founders))
    found = _rows(found, labels.new_tensor(founders))
    segment_map = segment_of[winners] * covered
    label_map = torch.cat([labels.new_tensor([-1]), found["labels"]]).int()[segment_map]
    return found | {"segment_map": segment_map, "label_map": label_map}


DECODERS: dict[str, Callable[[Iterable[Tensors], Placement, Task], Tensors]] = {
    decoder.__name__: decoder
    for decoder in (classify, detect, detect_queries, segment, instance, panoptic)
}


def _rows(found: Tensors, chosen: Tensor) -> Tensors:
    return {name: column[chosen] for name, column in found.items()}


def _best(found: Tensors, most: int) -> Tensors:
    return _rows(found, found["scores"].argsort(descending=True, stable=True)[:most])


def _confident_queries(logits: Tensor, task: Task) -> Tensors:
    scores, labels = logits.softmax(1)[:, :-1].max(1)
    queries = torch.arange(len(logits), device=logits.device)
    found = {"labels": labels, "scores": scores, "queries": queries}
    return _best(_rows(found, scores > task.confidence), task.max_detections)


def _stitched(tiles: Iterator[Tensor], placement: Placement, task: Task) -> Tensor:
    """The mean of the tiles' maps, over the resized photo."""
    height, width = placement.window
    total = counts = torch.empty(0)
    for tile, (top, left) in zip(tiles, placement.corners, strict=True):
        if not len(total):
            total = tile.new_zeros(task.classes, *placement.resized)
            counts = tile.new_zeros(placement.resized)
        total[:, top : top + height, left : left + width] += resize_maps(tile, placement.window)
        counts[top : top + height, left : left + width] += 1
    return total.div_(counts)


def _on_photo(maps: Tensor, placement: Placement) -> Iterator[Tensor]:
    step = max(1, PIXELS_AT_ONCE // (placement.photo.height * placement.photo.width))
    for start in range(0, len(maps), step):
        yield from placement.maps_on_photo(maps[start : start + step])


def _strongest(maps: Iterator[Tensor]) -> tuple[Tensor, Tensor]:
    """Each pixel's largest value, and the first map that has it."""
    best = next(maps).clone()
    winners = torch.zeros_like(best, dtype=torch.int32)
    for index, rival in enumerate(maps, 1):
        winners.masked_fill_(rival > best, index)
        torch.maximum(best, rival, out=best)
    return best, winners
