"""Rewrites the tables of docs/ops.md from the ops' definitions."""

from pathlib import Path

from nnspec.core.files import write_files
from nnspec.project.schema import op_reference

PAGE = Path(__file__).parents[1] / "docs/ops.md"
MARK = "<!-- `make generate` writes the rest of this page from the ops' definitions. -->\n\n"

if __name__ == "__main__":
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    write_files({PAGE: introduction + MARK + op_reference()})
