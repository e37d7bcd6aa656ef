"""The `nnspec` directive of Sphinx."""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path

from docutils import nodes
from docutils.parsers.rst import directives
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective
from sphinx.util.typing import ExtensionMetadata

from nnspec.project.embedding import OPTIONS, embed

LOG = logging.getLogger(__name__)


class NnspecDirective(SphinxDirective):
    required_arguments = 1
    final_argument_whitespace = True
    option_spec = dict.fromkeys(OPTIONS, directives.unchanged_required)

    def run(self) -> list[nodes.Node]:
        env = self.env
        folders = [Path(env.doc2path(env.docname)).parent, Path(env.srcdir)]
        key = f"{env.docname}:{env.new_serialno('nnspec')}"
        made = embed(self.arguments[0], self.options, folders, key, table_class="docutils table")
        for file in made.files:
            env.note_dependency(str(file))
        if made.error:
            LOG.warning("%s", made.error, location=self.get_location(), type="nnspec")
            env.note_reread()  # or the next build would pass
        return [nodes.raw("", made.html, format="html")]


def setup(app: Sphinx) -> ExtensionMetadata:
    app.add_directive("nnspec", NnspecDirective)
    return {"version": version("nnspec"), "parallel_read_safe": True, "parallel_write_safe": True}
