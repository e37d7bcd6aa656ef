"""Where the specs of a generated folder came from, so that a run removes only its own output.

An origin is a path from the generated folder. One that would leave the project tells of the
machine, so it is not recorded, and the output of a spec without an origin is never removed.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.loader import bundled_folder
from nnspec.core.diagnostics import Diagnostic, Span, SpecError
from nnspec.core.files import real_path


class Origins:
    def __init__(self, folder: Path, searched: Sequence[Path], recorded: Mapping[str, str]) -> None:
        self.folder = real_path(folder)
        self.searched = [real_path(path) for path in searched]
        self.recorded = recorded

    def of(self, model: Model) -> str | None:
        file, name = _file_of(model), model.spec.name
        if file == self._earlier(name):
            return self.recorded[name]
        if file.parent == real_path(bundled_folder()) and not self._was_searched(file):
            return None  # it lies wherever nnspec is installed
        for project in (real_path(Path()), self.folder.parent):
            holds_both = file.is_relative_to(project) and self.folder.is_relative_to(project)
            if holds_both and project != project.parent:
                return Path(os.path.relpath(file, self.folder)).as_posix()
        return None

    def is_gone(self, name: str) -> bool:
        """Whether a spec that the run did not find has left its folder, or lost its output."""
        if not self.searched:
            return False
        earlier = self._earlier(name)
        return bool(earlier and self._was_searched(earlier)) or not (self.folder / name).exists()

    def check_names(self, models: Sequence[Model]) -> None:
        """Refuses a spec whose output would replace that of one which this run does not see."""
        seen = set(map(_file_of, models))
        for model in models:
            name = model.spec.name
            earlier = self._earlier(name)
            if earlier is None or earlier in seen or self._was_searched(earlier):
                continue
            if earlier.is_file() and earlier.read_bytes() != model.spec.file.data:
                message = f"`{name}` would replace the output of {os.path.relpath(earlier)}"
                hint = "give each its own `name`, or pass `--force`"
                raise SpecError([Diagnostic(Span(model.spec.file), "duplicate-key", message, hint)])

    def _earlier(self, name: str) -> Path | None:
        if name not in self.recorded:
            return None
        return Path(os.path.normpath(self.folder / self.recorded[name]))

    def _was_searched(self, file: Path) -> bool:
        return any(file.is_relative_to(folder) for folder in self.searched)


def _file_of(model: Model) -> Path:
    """A spec that is a link belongs to the folder that holds the link."""
    path = Path(model.spec.file.name)
    return real_path(path.parent) / path.name
