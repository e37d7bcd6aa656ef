"""A prediction as a picture or a file."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from nnspec.core.diagnostics import NnspecError, listing
from nnspec.core.files import check_not_inputs, write_files
from nnspec.pytorch.predict.drawing import draw
from nnspec.pytorch.predict.finds import Finds
from nnspec.pytorch.predict.records import json_text, record

PICTURES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Finds):
    """Finds that can be drawn and saved."""

    def __repr__(self) -> str:
        return f"<Prediction {self.kind}: {', '.join(self.names) or 'nothing'}>"

    def data(self) -> dict[str, Any]:
        """Plain lists and numbers, as in the JSON file."""
        return record(self)

    def draw(self) -> Image.Image:
        """A copy of the photo with the finds on it."""
        return draw(self)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Writes the picture or the data, as the suffix says, but never over the photo."""
        file = Path(path)
        check_destinations([file], [self.path] if self.path else [])
        write_files({file: self.encoded(file.suffix.lower())}, force=force)
        return file

    def _repr_png_(self) -> bytes:
        return self.encoded(".png")

    def encoded(self, suffix: str) -> bytes:
        """The content of a file with that suffix."""
        if suffix == ".json":
            return json_text(self.data()).encode()
        buffer = io.BytesIO()
        try:
            self.draw().save(buffer, PICTURES[suffix], quality=92, compress_level=2)
        except (OSError, ValueError) as error:  # the format has a limit on size
            raise NnspecError(f"cannot write this picture as {suffix}: {error}") from None
        return buffer.getvalue()


def check_destinations(files: list[Path], photos: list[Path]) -> None:
    check_not_inputs(files, photos, "an input photo")
    for file in files:
        if file.suffix.lower() not in (*PICTURES, ".json"):
            suffixes = listing([*PICTURES, ".json"])
            raise NnspecError(f"cannot write {file}: the known suffixes are {suffixes}")
