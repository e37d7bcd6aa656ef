"""Wrong specs, each beside the full text that `nnspec check` gives for it.

A case in `cases/*.txt` is a title, some files, an optional command line and the expected text.
Unless its header says `(whole)`, a file is completed with the top-level keys that it leaves out.

After changing a message, run `UPDATE_GOLDEN=1 pytest tests/compiler/errors` and read the diff.
"""

import os
import re
import shlex
from pathlib import Path

import pytest
from support.codes import codes_in_source

from nnspec.compiler.language.loader import bundled_folder
from nnspec.compiler.resolve import override
from nnspec.core.diagnostics import SpecError
from nnspec.project.targets import check_targets

TABLES = sorted((Path(__file__).parent / "cases").glob("*.txt"))
EXPECTED = "--- expected\n"
DEFAULTS = {"nnspec": "1", "name": "test", "inputs": "{image: [3, 32, 32]}"}


def cases_in(table):
    return re.split(r"^(?==== )", table.read_text(encoding="utf-8"), flags=re.M)[1:]


def completed(text):
    keys = set(re.findall(r"^(\w+):", text, re.M))
    if "extends" in keys:
        return text
    wanted = DEFAULTS if "nodes" in keys else ("nnspec", "name")
    return text + "".join(f"{key}: {DEFAULTS[key]}\n" for key in wanted if key not in keys)


def report(case, folder, monkeypatch):
    folder.mkdir()
    monkeypatch.chdir(folder)
    words = ["spec.yaml"]
    parts = re.split(r"^--- (.*)\n", case.partition(EXPECTED)[0], flags=re.M)[1:]
    for header, text in zip(parts[::2], parts[1::2], strict=True):
        name, _, note = header.partition(" ")
        if name == "$":
            words = shlex.split(note)
        else:
            text = text if note == "(whole)" else completed(text)
            Path(name).write_text(text, encoding="latin-1" if note == "(latin-1)" else "utf-8")
    settings = [word.split("=", 1) for word in words[2::2]]  # SPEC --set a=1 --set b=2
    try:
        found = check_targets(words[:1], {k: override(k, v) for k, v in settings}).diagnostics
    except SpecError as error:
        found = error.diagnostics
    text = "".join(f"{diagnostic}\n" for diagnostic in found)
    # Positions in bundled specs are left out, so that editing one does not change the tables.
    return re.sub(rf"{re.escape(str(bundled_folder()))}.([\w.-]+):\d+:\d+", r"bundled \1", text)


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.stem)
def test_each_wrong_spec_gets_its_message(table, tmp_path, monkeypatch):
    refreshed = []
    for number, case in enumerate(cases_in(table)):
        text = report(case, tmp_path / str(number), monkeypatch)
        assert text, f"nothing is reported for\n{case}"
        refreshed.append(f"{case.partition(EXPECTED)[0]}{EXPECTED}{text}")
    if os.environ.get("UPDATE_GOLDEN"):
        table.write_text("\n".join(refreshed), encoding="utf-8")
    for found, case in zip(refreshed, cases_in(table), strict=True):
        assert found.rstrip() == case.rstrip()


def test_the_tables_show_every_code_that_checking_can_give():
    text = "".join(table.read_text(encoding="utf-8") for table in TABLES)
    shown = set(re.findall(r": (?:error|warning): .* \[([a-z-]+)\]$", text, re.M))
    checking = "compiler/language", "compiler/resolve", "compiler/ops", "project/targets.py"
    assert codes_in_source(*checking) == shown
