"""Runs the examples of the README and the guides, each page in a folder of its own."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from nnspec.project.schema import op_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def runs_here(page):
    # The language and error references have a test of their own.
    has_examples = any(kind in ("console", "python") for kind, _ in blocks(page))
    return has_examples and page.stem not in ("language", "errors")


def execute(arguments, folder):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    )


@pytest.mark.parametrize("page", list(filter(runs_here, PAGES)), ids=lambda page: page.stem)
def test_the_examples_do_what_the_page_says(page, write, tmp_path):
    if page.stem == "fine-tuning":
        import libreyolo  # noqa: F401  (where it is absent, this is what skips the page)
    program = []
    for kind, text in blocks(page):
        if named := re.match(r"# ([\w/-]+\.(yaml|py))\n", text):
            write(text, named[1])
        elif kind == "python":
            program.append(text)
        elif kind == "sh":
            for command in re.findall(r"^nnspec .*", text, re.MULTILINE):
                done = execute(["-m", *shlex.split(command, comments=True)], tmp_path)
                assert done.returncode == 0, done.stdout
        elif kind == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", text, re.MULTILINE):
                pattern = re.escape(shown.strip()).replace(r"\.\.\.", ".*")
                output = execute(["-m", *shlex.split(command)], tmp_path).stdout
                assert re.fullmatch(pattern, output.strip(), re.DOTALL), f"$ {command}\n{output}"
    done = execute(["-c", "\n".join(program)], tmp_path)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readmes_spec_is_the_one_on_its_poster():
    assert ("yaml", (ROOT / "specs/tiny.yaml").read_text("utf-8")) in blocks(ROOT / "README.md")


def test_the_op_reference_is_current():
    assert (ROOT / "docs/ops.md").read_text("utf-8").endswith(op_reference()), "run `make generate`"
