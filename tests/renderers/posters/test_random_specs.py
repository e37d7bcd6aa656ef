"""Every renderer takes any valid spec: blocks, lists, sharing, conditions and all."""

import json
import os

import pytest
from support.posters import Picture
from support.random_graphs import random_spec

import nnspec
from nnspec.compiler.graph.difference import compare
from nnspec.renderers.formats import Look, picture, render
from nnspec.renderers.text.diff import diff_markdown

SEEDS = 60 * int(os.environ.get("FUZZ_ROUNDS", "1"))


@pytest.fixture(scope="module")
def architectures(tmp_path_factory):
    found, path = {}, tmp_path_factory.mktemp("specs") / "spec.yaml"
    for seed in range(SEEDS):
        path.write_text(json.dumps(random_spec(seed), indent=1).replace('": "",', '": ,'))
        try:
            found[seed] = nnspec.load(path)
        except nnspec.SpecError:
            continue
    assert len(found) > SEEDS // 3
    return found


def test_the_poster_is_clean_and_the_other_formats_can_be_made(architectures):
    for seed, arch in architectures.items():
        for view in ("poster", "family"):
            assert Picture(arch.svg(view=view)).faults() == [], seed
        blocks = [graph.name for graph in arch.checked.graph.descendants()[:-1]]
        for opened in ([], blocks):
            assert Picture(arch.svg(view="figure", width="20in", open=opened)).faults() == [], seed
        assert render(arch.checked, ".dot", Look()).startswith("digraph")
        assert "Fit diagram" in render(arch.checked, ".html", Look())
        rows = arch.summary(9)["nodes"]
        assert sum(row["parameters"] for row in rows if not row["depth"]) == arch.parameters, seed


def test_a_resolved_spec_is_the_same_network(architectures, write):
    for seed, arch in architectures.items():
        again = nnspec.load(write(arch.resolved()))
        assert compare(arch.checked, again.checked).changes == [], seed
        assert again.checked.weights() == arch.checked.weights(), seed


def test_any_two_specs_can_be_compared(architectures):
    models = [arch.checked for arch in architectures.values()]
    for old, new in zip(models, models[1:], strict=False):  # noqa: RUF007
        found = compare(old, new)
        assert found.changes and "Parameters" in diff_markdown(found)
        for look in (Look(), Look("figure", width="20in")):
            assert Picture(picture(found.new, ".svg", look, found)).faults() == []
