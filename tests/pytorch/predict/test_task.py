import re
from dataclasses import fields
from pathlib import Path

import pytest
from support.photos import photo, probe

import nnspec
from nnspec.compiler.language.task import SETTINGS, Task

MAPS = "kind: segment, output: maps"
MISTAKES = [  # the task, the code, the text that is pointed at, and part of the message
    ("fit: crop", "missing-key", "fit", "needs a `kind`"),
    ("kind: detcet", "bad-value", "detcet", "one of classify, detect"),
    ("kind: [1]", "bad-value", "[1]", "one of classify, detect"),
    ("kind: classify", "missing-key", "classify", "needs `output`"),
    ("kind: instance, logits: four", "missing-key", "instance", "needs `masks`"),
    ("kind: classify, output: flot", "bad-value", "flot", "no output `flot`"),
    ("kind: classify, output: maps", "bad-value", "maps", "[classes], but `maps` is [6, 32, 48]"),
    ("kind: segment, output: labels", "bad-value", "labels", "holds ints"),
    ("kind: detect, output: few", "bad-value", "few", "[4 + classes, candidates]"),
    ("kind: detect_queries, logits: four, boxes: few", "bad-value", "few", "[queries, 4]"),
    ("kind: panoptic, logits: few, masks: maps", "bad-value", "maps", "[queries, rows, columns]"),
    ("kind: panoptic, logits: four, masks: maps, things: 4", "bad-value", "4", "3 classes"),
    ("kind: panoptic, logits: four, masks: maps, things: [3]", "bad-value", "[3]", "3 classes"),
    ("kind: detect, output: four, fit: tiles", "bad-value", "tiles", "cannot use"),
    ("kind: detect, output: four, nms: no", "bad-value", "no", "true or false"),
    ("kind: detect, output: four, iou: 45", "bad-value", "45", "from 0 to 1"),
    (f"{MAPS}, fil: 3", "unknown-key", "fil", "unknown key"),
    (f"{MAPS}, iou: 0.5", "unknown-key", "iou", "nothing with `kind: segment`"),
    (f"{MAPS}, fit: stretch, fill: 3", "unknown-key", "fill", "nothing with `fit: stretch`"),
    (f"{MAPS}, fill: 256", "bad-value", "256", "0 to 255"),
    (f"{MAPS}, std: [1, 0, 1]", "bad-value", "[1, 0", "positive"),
    (f"{MAPS}, mean: [1, 2]", "bad-value", "[1, 2]", "each channel: 3, not 2"),
    (f"{MAPS}, names: [cat]", "bad-value", "[cat]", "each class: 6, not 1"),
]


@pytest.mark.parametrize(("task", "code", "culprit", "message"), MISTAKES)
def test_a_mistake_in_a_task_is_pointed_at(load, task, code, culprit, message):
    with pytest.raises(nnspec.SpecError) as caught:
        load(probe(task))
    (found,) = caught.value.diagnostics
    assert found.code == code and message in found.message
    assert found.span.source.line(found.line)[found.column - 1 :].startswith(culprit)


def test_a_task_needs_an_image_for_its_input(load):
    with pytest.raises(nnspec.SpecError, match="1 or 3 channels"):
        load(probe(MAPS, channels=4))


def test_short_side_is_refused_for_a_model_of_one_size(load):
    with pytest.raises(nnspec.SpecError, match="runs at any size"):
        load("extends: eomt\ntask: {kind: segment, output: scores, fit: short_side}")


def test_a_spec_without_a_task_or_its_output_checks_but_cannot_predict(load):
    with pytest.raises(nnspec.NnspecError, match="has no `task`"):
        load("extends: yolo9\ntask: {}").predict(photo(8, 8), random_weights=True)
    with pytest.raises(nnspec.NnspecError, match="needs `predictions`"):
        nnspec.load("yolo9", decode=False).predict(photo(8, 8), random_weights=True)


def test_every_setting_is_a_field_and_is_in_the_docs_tables():
    page = (Path(__file__).parents[3] / "docs/predict.md").read_text(encoding="utf-8")
    tables = "".join(line for line in page.splitlines() if line.startswith("|"))
    assert set(SETTINGS) <= set(re.findall(r"`(\w+)`", tables)) & {f.name for f in fields(Task)}
