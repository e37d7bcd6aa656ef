"""Tells a Hugging Face id from a mistyped path, and downloads a repository's files."""

from __future__ import annotations

import re
from pathlib import Path

from nnspec.compiler.diagnostics import WeightsError, closest

SCHEME = "hf://"
_ID = re.compile(r"[A-Za-z0-9][\w-]*/\w[\w.-]*", re.ASCII)
# Ids have dots too, as in resnet18.a1_in1k and Llama-3.1-8B, but do not end in a bare word.
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]+$")


def could_be_id(text: str) -> bool:
    return bool(_ID.fullmatch(text)) and not _FILE_SUFFIX.search(text)


def repository(text: str) -> str | None:
    """The id that `text` names, unless it looks like a file or starts like a folder here."""
    if text.startswith(SCHEME):
        name = text.removeprefix(SCHEME)
        return name if _ID.fullmatch(name) else None
    if not could_be_id(text):
        return None
    owner = text.partition("/")[0]
    folders = [path.name for path in Path().iterdir() if path.is_dir()]
    return None if owner in folders or closest(owner, folders) else text


def download(repository: str, name: str) -> Path | None:
    """The file in the hub's cache, or None if the repository has no such file."""
    import huggingface_hub as client
    from huggingface_hub import errors

    try:
        return Path(client.hf_hub_download(repository, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # those of the HTTP client share no base with the hub's
        response = getattr(error.__cause__, "response", None)
        if (
            isinstance(error, errors.LocalEntryNotFoundError)
            and response is not None
            and response.status_code == 404
        ):
            return None  # a mirror's 404 lacks the header by which the client knows a missing file
        known = client.try_to_load_from_cache(repository, name)
        if known is not None and not isinstance(known, str):
            return None  # offline, but the cache remembers that there is no such file
        reason = str(error).strip().partition("\n")[0]
        raise WeightsError(
            f"{repository} is no file here, and Hugging Face did not give its {name}: {reason}"
        ) from None
