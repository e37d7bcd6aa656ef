"""What `from_module` returns."""

from __future__ import annotations

import os
from pathlib import Path

from nnspec.architecture import Architecture
from nnspec.compiler.graph.checked import Model
from nnspec.core.files import write_stamped


class Imported(Architecture):
    """An architecture that was made from a module, and whose outputs equal that module's."""

    def __init__(self, checked: Model, text: str, notes: list[str], difference: float) -> None:
        super().__init__(checked)
        self.text = text  # the spec
        self.notes = notes  # what it leaves out or builds in
        self.difference = difference  # the largest that was seen, relative to an output's size

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Writes the spec. Only with `force` does it replace a file that someone else wrote."""
        write_stamped(Path(path), self.text, force=force)
        return Path(path)
