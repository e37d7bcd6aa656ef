"""Writes an ONNX file, and the second file that large weights need.

The user names only the first. So a second file that is already there is replaced only if it is
ours and unchanged, which it is if the ONNX file that is being replaced has recorded its digest.
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnxscript import ir

from nnspec.core.diagnostics import NnspecError
from nnspec.core.files import write_files

# A protobuf holds 2 GiB at most. This is where PyTorch's exporter also starts a second file.
INLINE_BYTES = 1536 * 2**20
DIGEST_KEY = "nnspec.weights_sha256"


def weights_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def save_draft(model: ir.Model, draft: Path) -> None:
    weights = (value.const_value for value in model.graph.initializers.values())
    is_large = sum(weight.nbytes for weight in weights if weight is not None) > INLINE_BYTES
    second = weights_file(draft).name if is_large else None
    try:
        draft.parent.mkdir()
        ir.save(model, draft, format="protobuf", external_data=second)
        if is_large:
            proto = onnx.load(draft, format="protobuf", load_external_data=False)
            proto.metadata_props.add(key=DIGEST_KEY, value=_digest(weights_file(draft)))
            draft.write_bytes(proto.SerializeToString())
    except OSError as error:
        raise NnspecError(f"cannot write the draft {draft}: {error.strerror}") from None


def keep(draft: Path, path: Path, force: bool) -> None:
    contents = {path: draft}
    if weights_file(draft).exists():
        second = weights_file(path)
        if os.path.lexists(second) and not force and not _owns_weights_file(path):
            raise NnspecError(
                f"the weights need a second file, {second}, which nnspec did not write for "
                f"{path}; move it, or replace it with --force (`force=True`)"
            )
        contents = {second: weights_file(draft)} | contents
    write_files(contents, force=force)


def written_files(path: Path) -> list[Path]:
    """The files that make up the export at `path`."""
    return [path, weights_file(path)] if _recorded_digest(path) else [path]


def _owns_weights_file(path: Path) -> bool:
    recorded = _recorded_digest(path)
    try:
        return recorded is not None and recorded == _digest(weights_file(path))
    except OSError:
        return False


def _recorded_digest(path: Path) -> str | None:
    if not weights_file(path).is_file() or not path.is_file():
        return None
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError):
        return None
    return next((entry.value for entry in proto.metadata_props if entry.key == DIGEST_KEY), None)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
