"""Builds real sites with MkDocs and Sphinx, in a process where torch cannot be imported."""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from xml.etree import ElementTree

import pytest
from support.browser import browser, watched_page  # noqa: F401

import nnspec
from nnspec.renderers.themes import THEMES

markdown = pytest.importorskip("markdown")
pytest.importorskip("mkdocs")
pytest.importorskip("sphinx")

PARENT = """
    nnspec: 1
    name: parent
    params: {out: 123}
    inputs: {x: [8]}
    nodes:
      y: {op: Linear, out_features: out, label: A <b> label}
"""
PAGE = """
    ---
    title: Front matter
    ---
    # Models

    ```nnspec
    spec: ../specs/child.yaml
    ```

    !!! note
        ```nnspec
        spec: tiny:s
        view: overview
        theme: light
        ```

    ````markdown
    ```nnspec
    spec: only an example
    ```
    ````

    ```nnspec
    spec: specs/child.yaml
    view: summary
    set: {out: 77}
    ```
"""
RST = """
    Models
    ======

    .. nnspec:: ../specs/child.yaml

    .. nnspec:: tiny:s
       :view: overview
       :theme: light

    .. nnspec:: ../specs/child.yaml
       :view: summary
       :set: out=77
"""
COMMANDS = {
    "mkdocs": ["mkdocs", "build", "--strict"],
    "sphinx": ["sphinx", "-W", "-q", "docs", "site"],
}
WITHOUT_TORCH = "import runpy, sys; sys.modules['torch'] = None; runpy.run_module(sys.argv.pop(1), run_name='__main__')"


@pytest.fixture
def project(write, tmp_path):
    write(PARENT, "specs/parent.yaml")
    write("{name: child, extends: parent}", "specs/child.yaml")
    write(
        "{site_name: T, theme: {name: mkdocs, highlightjs: false}, markdown_extensions: [admonition, nnspec]}",
        "mkdocs.yml",
    )
    write(PAGE, "docs/index.md")
    write('extensions = ["nnspec.sphinx"]', "docs/conf.py")
    write(RST, "docs/index.rst")
    return tmp_path


def build(tool, folder, passes=True):
    command = [sys.executable, "-c", WITHOUT_TORCH, *COMMANDS[tool]]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert (done.returncode == 0) == passes and "Traceback" not in done.stderr, done.stderr
    return (folder / "site/index.html").read_text("utf-8") if passes else done.stderr


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, (time.time() + 2,) * 2)  # later than the last build, on any file system


@pytest.mark.parametrize(("tool", "place"), [("mkdocs", "index.md:6:"), ("sphinx", "index.rst:4:")])
def test_a_site_follows_its_specs_and_fails_with_them(project, tool, place):
    html = build(tool, project)
    assert html.count('class="poster"') == 2 and "A &lt;b&gt; label" in html
    assert " 123<" in html and ">693</td>" in html
    ids = Counter(re.findall(r' id="(nnspec[^"]*)"', html))
    assert set(ids.values()) == {1} and set(re.findall(r"url\(#([^)]*)\)", html)) <= ids.keys()
    assert ("only an example" in html) == (tool == "mkdocs")

    edit(project / "specs/parent.yaml", "123", "456")
    assert " 456<" in build(tool, project)

    edit(project / "specs/parent.yaml", "Linear", "Lineer")
    messages = build(tool, project, passes=False)
    assert place in messages and "parent.yaml:6:11: error" in messages


def test_sphinx_keeps_failing_until_a_missing_spec_appears(project, write):
    write("Title\n=====\n\n.. nnspec:: new.yaml", "docs/index.rst")
    for _ in range(2):
        assert "`new.yaml` is neither a file" in build("sphinx", project, passes=False)
    write(PARENT, "docs/new.yaml")
    assert " 123<" in build("sphinx", project)


def test_mkdocs_is_told_to_watch_the_specs(project):
    from mkdocs.commands.build import build
    from mkdocs.config import load_config

    config = load_config(str(project / "mkdocs.yml"))
    build(config)
    assert {str(project / f"specs/{name}.yaml") for name in ("parent", "child")} <= set(
        config.watch
    )


def test_diagrams_follow_the_theme_unless_they_name_one(project, browser):  # noqa: F811
    html = markdown.markdown(
        "```nnspec\nspec: tiny\n```\n\n```nnspec\nspec: tiny\ntheme: light\n```",
        extensions=["nnspec"],
    )
    light, dark = (
        "rgb({}, {}, {})".format(*bytes.fromhex(THEMES[name].paper[1:]))
        for name in ("light", "dark")
    )
    cases = [
        ("", "dark", light),
        ("data-md-color-scheme=default", "dark", light),
        ("data-md-color-scheme=slate", "light", dark),
        ("data-bs-theme=dark", "light", dark),
        ("data-theme=dark", "light", dark),
        ("data-theme=auto", "dark", dark),
        ("data-theme=auto", "light", light),
    ]
    with watched_page(browser) as page:
        for mark, system, wanted in cases:
            page.emulate_media(color_scheme=system)
            page.set_content(f"<body {mark}>{html}")
            fills = page.eval_on_selector_all(
                ".paper", "all => all.map(x => getComputedStyle(x).fill)"
            )
            assert fills == [wanted, light], (mark, system)


@pytest.mark.parametrize(
    ("block", "params", "look"),
    [
        (
            "panel: SPPELAN\nset: height=320, width=64",
            {"height": 320, "width": 64},
            {"panel": "SPPELAN"},
        ),
        (
            "view: figure\nwidth: 7in\nopen: [none]\nhide: Decode, SPPELAN",
            {},
            {"view": "figure", "width": "7in", "open": "none", "hide": ["Decode", "SPPELAN"]},
        ),
    ],
)
def test_renders_options_reach_the_picture(block, params, look):
    def texts(svg):
        return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]

    html = markdown.markdown(f"```nnspec\nspec: yolo9:t\n{block}\n```", extensions=["nnspec"])
    drawn = nnspec.load("yolo9:t", **params).svg(**look)
    assert texts(re.search("<svg.*</svg>", html, re.DOTALL)[0]) == texts(drawn)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("tiny", "needs a line such as"),
        ("spec: tiny\nhide: *x", "needs quotes"),
        ("spec: tiny\npanl: x", "did you mean `panel`?"),
        ("spec: tiny\npanel: [a, b]", "takes one value"),
        ("spec: tiny\npanel: <Absent>", "<Absent>"),
        ("spec: tiny\nset: x", "takes NAME=VALUE"),
        ("spec: tiny\ndepth: 1", "only to `view: summary`"),
        ("spec: tiny\nview: summary\ndepth: 0", "whole number"),
        ("spec: tiny\nview: summary\ntheme: dark", "takes no `theme`"),
    ],
)
def test_a_wrong_block_is_logged_and_shown(block, message, caplog):
    html = markdown.markdown(f"Text\n\n```nnspec\n{block}\n```", extensions=["nnspec"])
    [record] = caplog.records
    assert record.getMessage().startswith("<markdown>:3: ") and message in record.getMessage()
    assert 'class="nnspec-error"' in html and "<Absent>" not in html
