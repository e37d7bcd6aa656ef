"""The reference pages for the language and the errors agree with the source."""

import re
from pathlib import Path

import pytest
from support.codes import codes_in_source

from nnspec.compiler.language import keys
from nnspec.compiler.language.expressions import FUNCTIONS
from nnspec.core import limits
from nnspec.project.targets import check_targets

DOCS = Path(__file__).parents[3] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["language.md", "errors.md"])
def test_each_example_passes_or_gives_the_text_that_follows_it(name, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = {}
    for language, text in re.findall(r"^```(yaml|text)\n(.*?)^```", page(name), re.M | re.S):
        if language == "yaml":
            file = text.partition("\n")[0].removeprefix("# ")
            write(text, file)
        expected[file] = text if language == "text" else ""
    assert len(expected) >= 2
    for file, text in expected.items():
        assert "".join(f"{found}\n" for found in check_targets([file]).diagnostics) == text


def test_every_code_in_the_source_is_documented():
    documented = set(re.findall(r"^\| `([a-z-]+)` \|", page("errors.md"), re.M))
    codes = codes_in_source()
    assert {"tab", "shape-mismatch", "unused-node", "model-mismatch"} <= codes
    assert codes - documented == set()


def test_every_key_and_function_is_documented():
    tables = keys.MODEL_KEYS, keys.NODE_KEYS, keys.EDIT_KEYS, keys.EXPECT_KEYS, FUNCTIONS
    text = page("language.md")
    assert [key for table in tables for key in table if f"`{key}`" not in text] == []


def test_the_table_of_limits_has_the_sources_values():
    stated = re.findall(r"\| ([\d,]+) \|$", page("language.md").partition("## Limits")[2], re.M)
    values = [value for name, value in vars(limits).items() if name.isupper()]
    assert sorted(int(value.replace(",", "")) for value in stated) == sorted(values)
