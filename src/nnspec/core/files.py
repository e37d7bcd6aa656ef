"""Writes files so that a failed run leaves the old ones whole, and no run loses a user's work.

A spec, a source file, or a file whose name the user did not choose, is replaced only if it has
nnspec's stamp, or holds the new content already. `force` lifts that rule.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from nnspec.core.diagnostics import NnspecError, visible
from nnspec.core.stamps import is_stamped, stamped, with_unix_lines

SOURCE_SUFFIXES = (".py", ".yaml", ".yml")


def write_files(contents: Mapping[Path, str | bytes | Path], *, force: bool = False) -> None:
    """Writes every file beside its place, and only then moves them all in.

    A content that is a path is copied from that file.
    """
    staged: list[tuple[Path, Path]] = []
    try:
        for path, content in contents.items():
            target = real_path(path)  # write through a link, not over it
            data = content.encode() if isinstance(content, str) else content
            if target.suffix.lower() in SOURCE_SUFFIXES and target.is_file() and not force:
                check_ours(path, data if isinstance(data, bytes) else None)
            with _writing(path):
                mode = _mode(path)
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
                draft.touch(exist_ok=False)
                staged.append((draft, target))
                if isinstance(data, Path):
                    import shutil  # slow to import, and only ONNX export copies files

                    shutil.copyfile(data, draft)
                else:
                    draft.write_bytes(data)
                if mode is not None:
                    draft.chmod(mode)
        for draft, target in staged:
            with _writing(target):
                draft.replace(target)
    finally:
        for draft, _ in staged:
            draft.unlink(missing_ok=True)


def write_stamped(path: Path, content: str | bytes, *, force: bool = False) -> None:
    """Writes a file that a later run may replace, for as long as nobody edits it."""
    data = content.encode() if isinstance(content, str) else content
    if not force:
        check_ours(path, data)
    write_files({path: stamped(data)}, force=True)


def check_ours(path: Path, content: bytes | None = None) -> None:
    """Refuses a file that would be lost by putting `content` in its place."""
    with _writing(path):
        if _mode(path) is not None:
            data = path.read_bytes()
            same = content is not None and with_unix_lines(data) == with_unix_lines(content)
            if same or is_stamped(data):
                return
            reason = "nnspec did not write it, or it has been edited"
        elif path.is_symlink():
            reason = "it is a link to a file that does not exist"
        else:
            return
    advice = "move it, or replace it with --force (`force=True`)"
    raise NnspecError(f"cannot write {visible(path)}: {reason}; {advice}")


def check_not_inputs(files: Iterable[Path], inputs: Iterable[Path], what: str) -> None:
    """Refuses to write over what is being read, under any of its names."""
    taken = set(map(_identity, inputs)) - {None}
    for file in files:
        if _identity(file) in taken:
            raise NnspecError(f"cannot write {visible(file)}: it is {what}")


def real_path(path: str | Path) -> Path:
    """As `Path.resolve`, which before Python 3.13 raises on a loop of links."""
    return Path(os.path.realpath(path))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = real_path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _mode(path: Path) -> int | None:
    """Of the file that is there, if any."""
    try:
        mode = real_path(path).stat().st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise NnspecError(f"cannot write {visible(path)}: it is not a regular file")
    return mode


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NnspecError(f"cannot write {visible(path)}: {error.strerror}") from None
