"""Reads `hf://owner/name@revision/path`. Nothing else is ever sent to Hugging Face.

The revision is resolved once, so that every file comes from one commit, even during a push.
"""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from nnspec.core.diagnostics import WeightsError, visible

SCHEME = "hf://"
_ADDRESS = re.compile(
    r"(?P<repository>\w[\w.-]*/\w[\w.-]*)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[\w.-]+|[\w.%+-]+))?"
    r"(?P<path>(?:/[^/@\\]+)*)/?",
    re.ASCII,
)


class Address(NamedTuple):
    repository: str
    revision: str | None
    path: PurePosixPath  # of a folder or file within it


def parse(text: str) -> Address:
    found = _ADDRESS.fullmatch(text.removeprefix(SCHEME))
    if found is None or ".." in re.split("[/@]", unquote(text)):
        form = f"{SCHEME}owner/name, with an optional @revision and then /folder or /file"
        raise WeightsError(f"{visible(text)} must read {form}")
    revision = found["revision"] and unquote(found["revision"])
    return Address(found["repository"], revision, PurePosixPath(found["path"].lstrip("/")))


def could_be_id(text: str) -> bool:
    """Ids have dots too, as in resnet18.a1_in1k and Llama-3.1-8B, but do not end in a bare word."""
    found = _ADDRESS.fullmatch(text)
    return bool(found and not found["path"] and not re.search(r"\.[A-Za-z]+$", text))


class Snapshot:
    """One folder of one commit. If the hub cannot be reached, it holds what the cache does."""

    def __init__(self, address: Address, folder: PurePosixPath, needed: Sequence[str]) -> None:
        """Offline, a file among `needed` that the cache knows it lacks is an error."""
        from huggingface_hub import HfApi

        self.api, self.repository, self.folder = HfApi(), address.repository, folder
        with _explained(self.repository):
            root = self.api.snapshot_download(
                self.repository,
                revision=address.revision,
                allow_patterns=[glob.escape(str(folder / name)) for name in needed],
                tqdm_class=_hidden_bar(),
            )
        self.root = Path(root)
        self.commit = self.root.name
        self.outage: WeightsError | None = None
        self.published: set[str] = set()
        try:  # one list, since offline the client would wait and retry for each missing file
            with _explained(self.repository):
                files = self.api.model_info(self.repository, revision=self.commit).siblings
            self.published = {file.rfilename for file in files or ()}
        except WeightsError as error:
            self.outage = error

    def fetch(self, name: str) -> Path | None:
        """The file in the hub's cache, or None if the folder has no such file."""
        place = str(self.folder / name)
        if (self.root / place).is_file():
            return self.root / place
        if place not in self.published:
            return None
        with _explained(f"{place} of {self.repository}"):
            return Path(self.api.hf_hub_download(self.repository, place, revision=self.commit))

    def tensor_names(self, name: str) -> list[str]:
        """Those in a safetensors file, of which only the header is read."""
        place = str(self.folder / name)
        with _explained(f"{place} of {self.repository}"):
            read = self.api.parse_safetensors_file_metadata
            return list(read(self.repository, place, revision=self.commit).tensors)


def _hidden_bar() -> Any:
    """The client would draw a progress bar on every load, even with nothing to download."""
    from huggingface_hub.utils.tqdm import tqdm

    class Hidden(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

    return Hidden


@contextmanager
def _explained(wanted: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # those of the HTTP client share no base with the hub's
        lines = [visible(line) for line in str(error).splitlines() if line.strip()]
        heading = f"Hugging Face did not give {wanted}:"
        raise WeightsError("\n  ".join([heading, *(lines or [repr(error)])])) from None
