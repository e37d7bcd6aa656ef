"""Waits for one of a spec's files to change, appear or go.

What counts is whether a file's status differs from when it was read. Events only say when to
look, because a folder that git deletes and makes again sends no more of them.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import watchfiles

from nnspec.core.files import real_path

STEP = 3  # milliseconds without an event that end a save
PATIENCE = 100  # milliseconds after which we look without an event


class Watched:
    def __init__(self, folder: Path) -> None:
        """Relative paths start from `folder`."""
        self.folder = folder
        self.statuses: dict[Path, object] = {}

    def add(self, path: Path) -> None:
        """Call it before reading the file, so that no save falls between the two."""
        self.statuses.setdefault(self.folder / path, _status(self.folder / path))

    def changed(self) -> bool:
        return any(_status(path) != status for path, status in self.statuses.items())

    def wait(self) -> None:
        while not self.changed():
            # Whole folders, because editors save by renaming a new file over the old one.
            folders = self._folders()
            with suppress(FileNotFoundError):  # one has gone just now
                for _ in watchfiles.watch(
                    *folders,
                    watch_filter=None,
                    recursive=False,
                    step=STEP,
                    debounce=PATIENCE,
                    rust_timeout=PATIENCE,
                    yield_on_timeout=True,
                    ignore_permission_denied=True,
                ):
                    if self.changed() or self._folders() != folders:
                        break

    def _folders(self) -> set[Path]:
        """For each file, the nearest folder above it that exists."""
        return {
            next(filter(os.path.isdir, real_path(path).parents))
            for path in self.statuses
            if "\0" not in str(path)
        }


def _status(path: Path) -> object:
    try:
        status = path.stat()
    except (OSError, ValueError):  # a spec can name what no file system could hold
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
