"""Keeps the last few specs that were read, for a sweep that loads one again and again.

A spec is reused only if every place where it looked for a file still holds the same bytes, or
still holds none. Times of modification are too coarse to say so.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from nnspec.compiler.language.definitions import KNOWN_OPS
from nnspec.compiler.language.loader import load_spec
from nnspec.compiler.language.spec import Spec
from nnspec.core import limits

KEPT = 8
Contents = tuple[str, bytes | None]  # where a path leads, and what is there


class _Read(NamedTuple):
    spec: Spec
    files: dict[Path, Contents]
    ops: dict[str, object]  # a custom op may be defined again


_recent: dict[Path, _Read] = {}  # the latest last


def recent_spec(path: Path) -> Spec:
    """As `load_spec`."""
    last = _recent.pop(path, None)
    if last and last.ops == KNOWN_OPS and _are_current(last.files):
        _recent[path] = last
        return last.spec
    files = {path: _contents(path)}
    spec = load_spec(path, lambda other: files.setdefault(other, _contents(other)))
    # A file may have been saved between the look at it and the reading.
    if all(source.data == files[Path(source.name)][1] for source in spec.libraries):
        _recent[path] = _Read(spec, files, dict(KNOWN_OPS))
        for oldest in list(_recent)[:-KEPT]:
            _recent.pop(oldest, None)
    return spec


def forget() -> None:
    _recent.clear()


def _are_current(files: dict[Path, Contents]) -> bool:
    return all(_contents(path) == contents for path, contents in files.items())


def _contents(path: Path) -> Contents:
    if not os.path.isfile(path):  # noqa: PTH113  (unlike Path.is_file, it never raises)
        return "", None
    try:
        with path.open("rb") as file:
            return os.path.realpath(path), file.read(limits.FILE_BYTES + 1)
    except OSError:
        return os.path.realpath(path), None
