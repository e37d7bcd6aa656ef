"""A Python-Markdown extension that draws each fenced `nnspec` block. MkDocs is optional."""

from __future__ import annotations

import logging
import re
import textwrap
from pathlib import Path
from typing import Any

import yaml
from markdown import Extension, Markdown
from markdown.preprocessors import Preprocessor

from nnspec.project.embedding import Embedded, embed, failed

# A strict build of MkDocs counts the warnings of the loggers under its own.
LOG = logging.getLogger("mkdocs.extensions.nnspec")
# It matches every fence, so that an example inside another is left alone.
FENCE = re.compile(
    r"^(?P<indent> *)(?P<fence>`{3,}|~{3,})(?P<language>[^`\n]*)\n"
    r"(?P<body>.*?)^(?P=indent)(?P=fence)[`~]* *$",
    re.MULTILINE | re.DOTALL,
)
PRIORITY = 26  # just before the extensions for fenced code


class NnspecExtension(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors.register(_Fences(md), "nnspec", PRIORITY)


class _Fences(Preprocessor):
    def run(self, lines: list[str]) -> list[str]:
        return FENCE.sub(self._replaced, "\n".join(lines)).split("\n")

    def _replaced(self, fence: re.Match[str]) -> str:
        if fence["language"].strip() != "nnspec":
            return fence[0]
        page, folders = "<markdown>", []
        line = fence.string.count("\n", 0, fence.start()) + 1
        if site := self._site():
            page = site.file.src_uri
            root = Path(site.config.config_file_path or "mkdocs.yml").parent
            folders = [Path(site.config.docs_dir, page).parent, root]
            before, found, _ = site.file.content_string.partition(fence[0])
            if found:  # Markdown is given the page without its front matter
                line = before.count("\n") + 1
        made = _embedded(textwrap.dedent(fence["body"]), folders, f"{page}:{fence.start()}")
        if made.error:
            LOG.warning("%s:%d: %s", page, line, made.error)
        if site:  # `mkdocs serve` reads this list after its first build
            site.config.watch += [str(f) for f in made.files if str(f) not in site.config.watch]
        return f"\n{fence['indent']}{self.md.htmlStash.store(made.html)}\n"

    def _site(self) -> Any:
        """The processor that MkDocs adds for links, which alone knows the page and the config."""
        processors = self.md.treeprocessors
        return processors["relpath"] if "relpath" in processors else None  # noqa: SIM401  (no `get`)


def _embedded(body: str, folders: list[Path], key: str) -> Embedded:
    try:
        options = yaml.load(body, yaml.BaseLoader)
    except yaml.YAMLError as error:
        return failed(
            f"the block is not YAML; a pattern that starts with `*` needs quotes\n{error}"
        )
    if not isinstance(options, dict) or not isinstance(spec := options.pop("spec", None), str):
        return failed("the block needs a line such as `spec: yolo9:t`")
    return embed(spec, options, folders, key)
