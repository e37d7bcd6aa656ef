"""What a model found in one photo, as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image


@dataclass(frozen=True, eq=False, repr=False)
class Finds:
    """`labels`, `scores`, `boxes` and `masks` have one row for each find.

    Positions are in the pixels of `photo`, which is upright. What a kind lacks is `None`.
    """

    kind: str
    photo: Image.Image
    path: Path | None
    class_names: tuple[str, ...]
    labels: NDArray[np.int64]
    scores: NDArray[np.float32] | None = None
    boxes: NDArray[np.float32] | None = None  # left, top, right, bottom
    masks: NDArray[np.bool_] | None = None
    label_map: NDArray[np.int32] | None = None  # each pixel's class, or -1
    segment_map: NDArray[np.int32] | None = None  # each pixel's find, counting from 1, or 0

    @property
    def names(self) -> list[str]:
        """The class name of each find."""
        return [self.class_names[label] for label in self.labels]

    def mask(self, index: int) -> NDArray[np.bool_] | None:
        """The pixels of one find, if the kind has any."""
        if self.segment_map is not None:
            return np.equal(self.segment_map, index + 1)
        if self.label_map is not None:
            return np.equal(self.label_map, int(self.labels[index]))
        return None if self.masks is None else self.masks[index]
