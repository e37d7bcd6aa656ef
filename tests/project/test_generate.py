import json
import shutil
from pathlib import Path

import pytest
from support.cli import contents, run

SPEC = """
    nnspec: 1
    name: {name}
    variants: {{{variants}}}
    inputs: {{x: [8]}}
    nodes: {{a: {{op: Linear, out_features: width}}}}
"""


@pytest.fixture
def project(write, tmp_path):
    class Project:
        folder = tmp_path / "generated"

        def save(self, name, variants="s: {width: 4}, m: {width: 8}"):
            write(SPEC.format(name=name, variants=variants), f"specs/{name}.yaml")

        def generate(self, *arguments, status=0):
            return run("generate", *arguments, cwd=tmp_path, status=status)

        def findings(self):
            report = json.loads(self.generate("--check", "--format", "json", status=1).stdout)
            return {d["file"].removeprefix("generated/"): d["code"] for d in report["diagnostics"]}

    made = Project()
    made.save("net")
    made.generate()
    return made


def test_it_writes_a_module_and_a_poster_for_each_variant_a_page_and_a_gallery(project):
    assert set(contents(project.folder)) == {
        ".nnspec.json",
        "README.md",
        "index.html",
        "net/index.html",
        "net/net-s.svg",
        "net/net_s.py",
        "net/net-m.svg",
        "net/net_m.py",
    }
    assert "[poster](net/net-m.svg) · [module](net/net_m.py)" in (
        project.folder / "README.md"
    ).read_text("utf-8")
    assert project.generate("--check").stdout == "generated: up to date\n"


def test_the_gallery_says_what_a_spec_was_proved_against_but_not_for_its_child(project, write):
    write("extends: resnet\nname: child", "specs/child.yaml")
    project.generate("specs/child.yaml:r18", "vit:s16")
    gallery = (project.folder / "README.md").read_text("utf-8")
    assert "| [child](#child) | r18 |  |" in gallery
    assert "| [vit](#vit) | s16 | transformers, with random weights and trained google/" in gallery


def test_check_names_each_stale_missing_and_orphaned_file_and_writes_nothing(project):
    project.save("net", "s: {width: 5}, l: {width: 16}")
    before = contents(project.folder)
    assert project.findings() == {
        **dict.fromkeys(
            ["net/net_s.py", "net/net-s.svg", "net/index.html", "README.md", "index.html"],
            "stale-file",
        ),
        **dict.fromkeys(["net/net_l.py", "net/net-l.svg"], "missing-file"),
        **dict.fromkeys(["net/net_m.py", "net/net-m.svg"], "orphaned-file"),
    }
    assert contents(project.folder) == before
    project.generate()
    project.generate("--check")
    assert not (project.folder / "net/net_m.py").exists()


def test_it_never_overwrites_a_file_that_it_did_not_write(project):
    project.save("other")
    (project.folder / "other").mkdir()
    (project.folder / "other/other_s.py").write_text("mine")
    before = contents(project.folder)
    assert (
        "other_s.py:1:1: error: nnspec did not write this file" in project.generate(status=1).stderr
    )
    assert contents(project.folder) == before


def test_it_deletes_only_its_own_unedited_files(project, tmp_path):
    (project.folder / "net/notes.txt").write_text("mine")
    (project.folder / "net/net_s.py").write_text("edited")
    (tmp_path / "specs/net.yaml").unlink()
    project.save("other")
    project.generate()
    assert contents(project.folder / "net") == {"net_s.py": b"edited", "notes.txt": b"mine"}


def test_a_manifest_cannot_point_outside_its_folder(project, tmp_path):
    manifest = project.folder / ".nnspec.json"
    manifest.write_text(manifest.read_text().replace("net/net_s.py", "../specs/net.yaml"))
    assert "is damaged" in project.generate(status=1).stderr
    assert (tmp_path / "specs/net.yaml").exists()


def test_one_spec_or_variant_can_be_regenerated_without_losing_the_rest(project):
    project.save("other")
    project.generate("specs/other.yaml")
    project.generate("specs/net.yaml:m")
    project.generate("--check")


def test_line_ends_that_git_changed_are_not_stale(project):
    for name, data in contents(project.folder).items():
        (project.folder / name).write_bytes(data.replace(b"\n", b"\r\n"))
    project.generate("--check")


def test_a_png_is_kept_up_to_date_until_it_is_dropped(project):
    project.generate("--png", "net:m")
    project.save("net", "s: {width: 4}, m: {width: 9}")
    assert project.findings()["net/net-m.png"] == "stale-file"
    project.generate()
    assert (project.folder / "net/net-m.png").read_bytes().startswith(b"\x89PNG")
    project.generate("--png", "none")
    assert not (project.folder / "net/net-m.png").exists()


def test_two_specs_of_one_name_are_refused(project, write):
    write("extends: net\nparams: {width: 2}\nnnspec: 1", "specs/child.yaml")
    assert "give each its own `name`" in project.generate(status=1).stderr


@pytest.mark.parametrize("name", ["net/net_s.py", "README.md"])
def test_an_edit_to_a_generated_file_survives_until_it_is_forced(project, name):
    with (project.folder / name).open("a") as file:
        file.write("# mine\n")
    assert project.findings() == {name: "edited-file"}
    project.save("net", "s: {width: 5}")
    before = contents(project.folder)
    assert "has been edited" in project.generate(status=1).stderr
    assert contents(project.folder) == before
    project.generate("--force")
    project.generate("--check")


def test_it_does_not_write_through_a_dangling_link(project, tmp_path):
    (project.folder / "README.md").unlink()
    (project.folder / "README.md").symlink_to(tmp_path / "elsewhere.md")
    assert "foreign-file" in project.generate(status=1).stderr
    assert not (tmp_path / "elsewhere.md").exists()


def test_each_folder_of_specs_removes_only_its_own_output(project, write, tmp_path):
    for name in ("one", "two"):
        write(SPEC.format(name=name, variants="s: {width: 2}"), f"other/deep/{name}.yaml")
    before = contents(project.folder / "net")
    assert "also holds `net`" in project.generate("other", "--force").stdout
    (tmp_path / "other/deep/two.yaml").unlink()
    project.generate("--check")
    run("generate", ".", "-o", "../generated", cwd=tmp_path / "other")
    assert contents(project.folder / "net") == before
    assert {path.name for path in project.folder.iterdir() if path.is_dir()} == {"net", "one"}


def test_a_namesake_from_another_folder_is_refused_but_a_moved_spec_is_not(
    project, write, tmp_path
):
    write(SPEC.format(name="net", variants="x: {width: 2}"), "other/net.yaml")
    before = contents(project.folder)
    assert "would replace the output of specs" in project.generate("other", status=1).stderr
    assert contents(project.folder) == before
    (tmp_path / "specs").rename(tmp_path / "models")
    project.generate("models", "--check")
    project.generate("models")
    assert origins(project.folder) == {"net": "../models/net.yaml"}


def origins(folder):
    return json.loads((folder / ".nnspec.json").read_text()).get("origins", {})


def test_the_manifest_holds_no_path_from_outside_the_project(project, tmp_path):
    project.generate(tmp_path / "specs", "tiny:s", "-o", tmp_path / "generated")
    assert origins(project.folder) == {"net": "../specs/net.yaml"}
    run("generate", ".", "-o", tmp_path / "far/away", cwd=tmp_path / "specs")
    assert origins(tmp_path / "far/away") == {}


def test_a_folder_whose_manifest_has_no_origins_loses_nothing(write, tmp_path):
    shutil.copytree(
        Path(__file__).parents[1] / "stored/without_origins", tmp_path, dirs_exist_ok=True
    )
    folder = tmp_path / "generated"
    write(SPEC.format(name="other", variants="s: {width: 2}"), "specs/other.yaml")
    before = contents(folder / "net")
    run("generate", cwd=tmp_path)
    assert contents(folder / "net") == before
    (folder / "net/net_s.py").write_text("edited")
    write(SPEC.format(name="net", variants="s: {width: 2}"), "specs/net.yaml")
    assert "edited-file" in run("generate", cwd=tmp_path, status=1).stderr
    (tmp_path / "specs/net.yaml").unlink()
    shutil.rmtree(folder / "net")
    run("generate", cwd=tmp_path)
    assert "net" not in (folder / "README.md").read_text("utf-8").split()
