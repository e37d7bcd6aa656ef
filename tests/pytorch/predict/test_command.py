import json

import pytest
import torch
from click.testing import CliRunner
from support.cli import contents, run
from support.photos import photo, probe

import nnspec
from nnspec.cli.commands import app


@pytest.fixture
def folder(tmp_path, write, monkeypatch):
    spec = write(probe("kind: classify, output: flat") + "nnspec: 1\nname: test\n")
    state = nnspec.load(spec).build().state_dict()
    names = {label: f"kind {label}" for label in range(24)}
    torch.save({"model": state, "names": names}, tmp_path / "w.pt")
    (tmp_path / "in").mkdir()
    for seed, name in enumerate(["a.jpg", "a.png", "b.PNG"]):
        photo(50, 70, seed).save(tmp_path / "in" / name)
    (tmp_path / "in/notes.txt").write_text("not a photo")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def predict(line):
    return CliRunner().invoke(app, ["predict", "spec.yaml", *line.split()])


def test_a_folder_gives_a_file_for_each_photo_with_a_progress_bar(folder):
    done = run("predict", "spec.yaml", "in", "--weights", "w.pt", "-o", "out", cwd=folder)
    assert list(contents(folder / "out")) == ["a.jpg.jpg", "a.png.jpg", "b.jpg"]
    assert "Predicting" in done.stderr and "100%" in done.stderr


def test_json_goes_to_standard_output_with_the_checkpoints_names(folder):
    found = json.loads(predict("in/a.png --weights w.pt --top-k 2").stdout)
    assert found == nnspec.load("spec.yaml").predict("in/a.png", weights="w.pt", top_k=2).data()
    assert [find["name"] for find in found["finds"]] == [
        f"kind {f['label']}" for f in found["finds"]
    ]
    assert len(found["finds"]) == 2
    assert len(json.loads(predict("in --random-weights").stdout)) == 3


def test_names_may_come_from_a_file(folder):
    (folder / "names.txt").write_text("tabby cat\n" * 24)
    predict("in/b.PNG --weights w.pt --names names.txt -o out --format json")
    assert json.loads((folder / "out/b.json").read_text())["finds"][0]["name"] == "tabby cat"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in/a.png -o x.png", "--random-weights"),
        ("in/a.png --weights w.pt --random-weights", "either"),
        ("in/a.png --weights w.pt -o in/a.png", "input photo"),
        ("in/a.jpg --weights w.pt -o in", "input photo"),
        ("in --weights w.pt -o x.png", "needs a folder"),
        ("in/a.png --weights w.pt -o x.txt", "known suffixes"),
        ("in/a.png --weights w.pt -o x.png --format json", "disagrees"),
        ("in/a.png --weights w.pt --iou 0.5", "means nothing"),
        ("in/a.png --weights w.pt --names in/notes.txt", "24, not 1"),
    ],
)
def test_wrong_usage_writes_nothing(folder, line, message):
    before, done = contents(folder), predict(line)
    assert done.exit_code == 2 and message in done.stderr
    assert contents(folder) == before


def test_one_unreadable_photo_leaves_every_output_as_it_was(folder):
    assert predict("in --random-weights -o out").exit_code == 0
    (folder / "in/z.png").write_bytes((folder / "in/a.png").read_bytes()[:500])
    before, error = contents(folder), predict("in --weights w.pt -o out").exception
    assert isinstance(error, nnspec.NnspecError) and "z.png" in str(error)
    assert contents(folder) == before


@pytest.mark.parametrize("form", ["jpg", "png", "webp", "json"])
def test_in_a_folder_it_replaces_only_its_own_files(folder, form):
    line, file = f"in/b.PNG --random-weights --format {form} -o .", folder / f"b.{form}"
    file.write_bytes(mine := (folder / "in/a.jpg").read_bytes())
    assert "--force" in str(predict(line).exception)
    assert file.read_bytes() == mine
    assert predict(f"{line} --force").exit_code == 0
    assert predict(f"{line} --top-k 1").exit_code == 0


def test_it_never_writes_over_its_other_inputs(folder):
    (folder / "names.json").write_text("cat\n" * 24)
    assert "an input" in predict("in/a.png --weights w.pt --names names.json -o names.json").stderr
