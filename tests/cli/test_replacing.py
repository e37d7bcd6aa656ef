"""Which files a command may replace."""

import io
import json
import subprocess
import sys

import pytest
import torch
from PIL import Image
from support.cli import contents, run

import nnspec
from nnspec.core.stamps import is_stamped, stamped

SPEC = '{"nnspec": 1, "name": "net", "params": {"n": 2}, "inputs": {"x": ["n"]}, "nodes": {"a": {"op": "ReLU"}}}'


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("compile net.yaml -o net.py", "net.py"),
        ("schema -o s.yaml", "s.yaml"),
        ("schema -o s.json", "s.json"),
        ("render net.yaml", "net.svg"),
    ],
)
def test_a_file_is_replaced_only_if_it_is_ours_and_unedited(write, tmp_path, line, name):
    write(SPEC, "net.yaml")
    file = write("mine", name)
    assert "--force" in run(*line.split(), cwd=tmp_path, status=1).stderr
    assert file.read_text() == "mine"
    run(*line.split(), "--force", cwd=tmp_path)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    write(SPEC.replace("2", "3"), "net.yaml")
    run(*line.split(), cwd=tmp_path)
    file.write_bytes(edited := file.read_bytes().replace(b"e", b"E", 1))
    run(*line.split(), cwd=tmp_path, status=1)
    assert file.read_bytes() == edited


def test_the_same_content_needs_no_stamp_and_a_stamp_no_formatting(write):
    file = write(nnspec.load("tiny").source(), "net.py")
    run("compile", "tiny", "-o", file)
    assert is_stamped(file.read_bytes())
    subprocess.run(
        [sys.executable, "-m", "ruff", "format", "--isolated", "--check", file], check=True
    )


def test_an_imported_spec_is_replaced_until_it_is_edited(tmp_path):
    file = tmp_path / "net.yaml"
    first, second = (nnspec.from_module(torch.nn.Linear(3, n), torch.rand(1, 3)) for n in (1, 2))
    first.save(file)
    assert nnspec.load(second.save(file)).parameters == 8
    file.write_text(file.read_text("utf-8") + "# mine\n", "utf-8")
    with pytest.raises(nnspec.NnspecError, match="edited"):
        first.save(file)
    assert nnspec.load(first.save(file, force=True)).parameters == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("diff tiny net.json -o net.json --force", "an input"),
        ("diff tiny tiny:m -o link.svg", "did not write it"),
        ("render tiny -o link.svg", "did not write it"),
        ("render net.json", "a link to a file that does not exist"),
        ("new dangling", "exists already"),
        ("compile tiny -o loop.py", "cannot write loop.py"),
        ("render tiny -o loop.py/x.svg", "cannot write loop.py"),
        ("generate tiny -o loop.py", "cannot read loop.py"),
        ("check .", "cannot read loop.yaml"),
    ],
)
def test_links_and_inputs_are_refused_clearly(write, tmp_path, line, message):
    write(SPEC, "net.json"), write(SPEC, "net.yaml")
    links = {"link.svg": "net.yaml", "net.svg": "a.svg", "dangling.yaml": "b.txt"}
    for name, target in (links | {"loop.py": "loop.py", "loop.yaml": "loop.yaml"}).items():
        (tmp_path / name).symlink_to(target)
    before = contents(tmp_path)
    assert message in run(*line.split(), cwd=tmp_path, status=1).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP"])
def test_a_stamped_image_has_the_same_pixels_and_shows_any_change(form):
    Image.radial_gradient("L").convert("RGB").save(plain := io.BytesIO(), form)
    data = stamped(plain.getvalue())
    Image.open(io.BytesIO(data)).verify()
    assert Image.open(io.BytesIO(data)).tobytes() == Image.open(plain).tobytes()
    assert is_stamped(data) and not is_stamped(plain.getvalue())
    assert not is_stamped(data[:200] + bytes([data[200] ^ 1]) + data[201:])


def test_content_may_quote_a_stamp():
    quoted = stamped(b"a: 1\n")
    assert is_stamped(stamped(quoted))
    data = stamped(json.dumps({"a": quoted.decode()}).encode())
    assert is_stamped(data) and json.loads(data).keys() == {"$comment", "a"}
