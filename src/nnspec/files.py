"""Writes files so that a failed run leaves the old ones whole."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from nnspec.compiler.diagnostics import NnspecError


def write_files(contents: Mapping[Path, str | bytes | Path]) -> None:
    """Writes every file beside its place, and only then moves them all in.

    A content that is a path is copied from that file.
    """
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            target = path.resolve()  # write through a link, not over it
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists() and not target.is_file():
                raise NnspecError(f"cannot write {path}: it is not a regular file")
            draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
            with draft.open("xb") as file:
                staged[target] = draft
                if not isinstance(content, Path):
                    file.write(content.encode() if isinstance(content, str) else content)
            if isinstance(content, Path):
                shutil.copyfile(content, draft)
            if target.exists():
                draft.chmod(target.stat().st_mode)
        for path, draft in staged.items():
            draft.replace(path)
    except OSError as error:
        raise NnspecError(f"cannot write {path}: {error.strerror}") from None
    finally:
        for draft in staged.values():
            draft.unlink(missing_ok=True)
