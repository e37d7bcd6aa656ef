"""Loading a spec again reuses what is unchanged, and always gives what a first load would."""

import os

import pytest

import nnspec
from nnspec.compiler.language.loader import load_spec, locate
from nnspec.compiler.resolve import override, resolve
from nnspec.compiler.resolve.graphs import GraphWalk

SPEC = """
nnspec: 1
name: test
params: {classes: 10, side: 32, step: 1, flat: false, act: ReLU, drop: false, zero: 0.0}
inputs: {x: [3, side, side]}
nodes:
  stem: {op: Stem}
  body: {op: Outer}
  pool: {op: AdaptiveAvgPool2d, output_size: 1}
  head: {op: Head}
blocks:
  Stem:
    nodes:
      conv: {op: Conv2d, out_channels: 4, kernel_size: 3, stride: 2}
      wide: {op: Reshape, shape: "[4, conv.shape[2] * conv.shape[3], 1]"}
  Outer:
    nodes:
      inner: {op: Inner, repeat: 2}
      shift: {op: Shift, by: zero}
  Inner:
    nodes:
      pool: {op: MaxPool2d, kernel_size: 1, stride: step}
      norm: {op: LayerNorm, normalized_shape: "pool.shape[2:]", when: flat}
      act: {op: act}
      drop: {op: Dropout, p: 0.5, when: drop}
  Shift:
    params: {by: 0}
    nodes:
      add: {op: Add, other: by}
  Head:
    nodes:
      flat: {op: Flatten}
      out: {op: Linear, out_features: classes}
"""


def facts(arch):
    axes = [(axis.pinned, axis.stride) for axes in arch.checked.axes.values() for axis in axes]
    graphs = len(arch.checked.graph.descendants())
    return axes, graphs, arch.parameters, arch.flops, arch.source(), arch.svg(view="overview")


def afresh(spec, params):
    path, variant = locate(spec)
    overrides = {name: override(name, value) for name, value in params.items()}
    return nnspec.Architecture(resolve(load_spec(path), variant, overrides))


@pytest.mark.parametrize(
    "change",
    [
        {"classes": 3},
        {"side": 48},
        {"step": 2},
        {"flat": True},
        {"act": "SiLU"},
        {"drop": True},
        {"zero": -0.0},
    ],
    ids=str,
)
def test_a_param_can_be_changed_and_changed_back(write, change):
    path = write(SPEC)
    first = nnspec.load(path, classes=10)
    before = facts(first)
    for params in (change, {"classes": 10}):
        assert facts(nnspec.load(path, **params)) == facts(afresh(path, params))
    assert facts(first) == before


@pytest.mark.parametrize("spec", ["yolo9:t", "detr:r50"])
def test_so_it_is_with_bundled_specs(spec):
    for classes in (5, 6):
        assert facts(nnspec.load(spec, classes=classes)) == facts(
            afresh(spec, {"classes": classes})
        )


def test_only_the_blocks_that_a_param_reaches_are_walked_again(write, monkeypatch):
    path, walked, run = write(SPEC), [], GraphWalk.run
    nnspec.load(path, classes=4)
    monkeypatch.setattr(
        GraphWalk, "run", lambda walk, given: walked.append(walk.graph.name) or run(walk, given)
    )
    nnspec.load(path, classes=5)
    assert walked == ["test", "Head"]


def test_a_mistake_is_reported_as_it_is_the_first_time(write):
    path = write(SPEC)
    nnspec.load(path)
    with pytest.raises(nnspec.SpecError) as again:
        nnspec.load(path, step=0)
    with pytest.raises(nnspec.SpecError) as first:
        afresh(path, {"step": 0})
    assert str(again.value).replace("load()", "--set") == str(first.value)


def test_an_edit_of_a_parent_is_seen_though_it_keeps_the_size_and_time(write):
    parent, child = write(SPEC, "parent.yaml"), write("extends: parent\nname: child\n")
    assert nnspec.load(child).params["classes"] == 10
    before = parent.stat()
    write(SPEC.replace("classes: 10", "classes: 11"), "parent.yaml")
    os.utime(parent, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert nnspec.load(child).params["classes"] == 11


def test_a_new_file_that_hides_a_bundled_parent_is_seen(write):
    child = write("extends: tiny\nname: child\n")
    assert "zero" not in nnspec.load(child).params
    hiding = write(SPEC, "tiny.yaml")
    assert "zero" in nnspec.load(child).params
    hiding.unlink()
    assert "zero" not in nnspec.load(child).params
