"""What reaches the terminal, and what happens when it cannot."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support.cli import run

from nnspec.renderers.text.tables import markdown_text

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\u2066]|^::stop", re.MULTILINE)
NASTY = r"a\e[31m\0\x9b\r\u202e\u2066\n::stop b"
SPEC = f"""
    nnspec: 1
    name: net
    title: "{NASTY}"
    doc: "{NASTY}"
    source: "{NASTY}"
    inputs: {{x: [4]}}
    nodes: {{a: {{op: ReLU, label: "{NASTY}"}}}}
"""
NAME = "a\x1b[31m\u202e\n::stop"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["summary", "spec.yaml"], 0),
        (["summary", "spec.yaml", "--format", "markdown"], 0),
        (["compile", "spec.yaml"], 0),
        (["check", f"{NAME}.yaml"], 1),
        (["check", f"{NAME}.yaml", "--format", "github"], 1),
        (["summary", f"{NAME}.yaml"], 1),
        (["summary", f"{NAME}.absent"], 1),
        (["render", "spec.yaml", "-o", f"{NAME}.svg"], 0),
        (["render", "spec.yaml", "-o", f"spec.yaml/{NAME}.svg"], 1),
        (["render", "spec.yaml", "--panel", "\x1b[31m"], 1),
        (["compile", "spec.yaml", "-o", "\x1b[31m\u202e"], 2),
    ],
    ids=ascii,
)
def test_control_characters_do_not_reach_the_terminal(write, tmp_path, arguments, status):
    write(SPEC), write(f'{SPEC}    "{NASTY}": 1  # \u202e', f"{NAME}.yaml")
    done = run(*arguments, cwd=tmp_path, status=status)
    assert not CONTROL.search(done.stdout + "\n" + done.stderr)


def test_control_characters_do_not_reach_the_gallery(write, tmp_path):
    run("generate", write(SPEC), cwd=tmp_path)
    assert not CONTROL.search((tmp_path / "generated/README.md").read_text("utf-8"))
    assert "\x1b" not in (tmp_path / "generated/index.html").read_text("utf-8")


@pytest.mark.parametrize(
    "text", ["- a", "+ a", "---", "1. a", "2) a", "# a", "> <b>*a*</b> [a](b)"]
)
def test_markdown_from_a_spec_stays_text(text):
    opening, inline, _ = MarkdownIt().parse(markdown_text(text))
    assert opening.type == "paragraph_open"
    assert [(token.type, token.content) for token in inline.children] == [("text", text)]


def written_to(stdout, line):
    command = [sys.executable, "-m", "nnspec", *line.split()]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    return done.returncode, done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["list", "compile tiny", "check tiny --format json", "--help"])
def test_a_full_disk_is_one_message(line):
    with Path("/dev/full").open("w") as full:
        assert written_to(full, line) == (1, "error: No space left on device\n")


@pytest.mark.parametrize("line", ["list", "compile tiny"])
def test_a_closed_pipe_fails_quietly(line):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert written_to(pipe, line) == (1, "")
