"""A prediction as JSON."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnspec.pytorch.predict.finds import Finds


def record(prediction: Finds) -> dict[str, Any]:
    return {
        "image": prediction.path and str(prediction.path),
        "width": prediction.photo.width,
        "height": prediction.photo.height,
        "kind": prediction.kind,
        "finds": [_find(prediction, index) for index in range(len(prediction.labels))],
    }


def json_text(data: object) -> str:
    return json.dumps(data) + "\n"


def _find(prediction: Finds, index: int) -> dict[str, Any]:
    label = int(prediction.labels[index])
    find: dict[str, Any] = {"label": label, "name": prediction.class_names[label]}
    if prediction.scores is not None:
        find["score"] = round(float(prediction.scores[index]), 6)
    if prediction.boxes is not None:
        find["box"] = [round(side, 2) for side in prediction.boxes[index].tolist()]
    if (mask := prediction.mask(index)) is not None:
        find["area"] = int(mask.sum())
        find["mask"] = {"size": list(mask.shape), "counts": _run_lengths(mask)}
    return find


def _run_lengths(mask: NDArray[np.bool_]) -> list[int]:
    """COCO's uncompressed form: down each column in turn, starting with a run of false."""
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    lengths: list[int] = np.diff(changes, prepend=0, append=mask.size).tolist()
    return lengths
