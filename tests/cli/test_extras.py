"""Without the `torch` extra, checking and drawing work, and all else says what to install."""

import subprocess
import sys

import pytest

TORCH_EXTRA = ["torch", "numpy", "safetensors", "huggingface_hub", "PIL"]
COMMAND = "from nnspec.cli import main; main()"
ABSENT = """
import sys

class Absent:
    def find_spec(self, name, path, target=None):
        if name in {}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)

sys.meta_path.insert(0, Absent())
"""


@pytest.fixture
def without(tmp_path):
    def run(modules, code, *arguments):
        command = [sys.executable, "-c", ABSENT.format(modules) + code, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("verify tiny", "torch"),
        ("verify tiny:s --against mine:Net", "torch"),
        ("import mine:Net --input 8", "torch"),
        ("--ops mine check tiny", "torch"),
        ("compare tiny --time", "torch"),
        ("export tiny -o x.onnx", "onnx"),
        ("predict resnet . --random-weights", "photos"),
    ],
)
def test_a_command_names_the_one_extra_that_it_takes(without, write, command, extra):
    write("import torch", "mine.py")
    done = without(TORCH_EXTRA, COMMAND, *command.split())
    assert done.returncode == 1
    assert done.stderr.startswith("error: `nnspec ")
    assert done.stderr.endswith(f'pip install ".[{extra}]"\n')


def test_comparing_needs_torch_only_for_timing(without):
    assert "tiny-m" in without(TORCH_EXTRA, COMMAND, "compare", "tiny").stdout


def test_so_does_each_method(without):
    calls = {
        "arch.build()": "torch",
        "arch.build_with('x.pt')": "torch",
        "arch.verify()": "torch",
        "arch.optimize(None)": "torch",
        "arch.load_weights(None, 'x.pt')": "torch",
        "arch.save_weights(None)": "torch",
        "nnspec.from_module(None, None)": "torch",
        "arch.export(None, 'x.onnx')": "onnx",
        "arch.predict('x.jpg')": "photos",
    }
    attempts = (f"try: {call}\nexcept nnspec.NnspecError as e: print(e)\n" for call in calls)
    done = without(TORCH_EXTRA, "import nnspec; arch = nnspec.load('tiny')\n" + "".join(attempts))
    advice = [line.split()[-1] for line in done.stdout.splitlines()]
    assert advice == [f'".[{extra}]"' for extra in calls.values()]


def test_someone_with_only_torch_is_stopped_only_by_what_they_use(without):
    code = """
import nnspec
arch = nnspec.load("tiny")
model = arch.build()
try: arch.load_weights(model, "hf://owner/name")
except nnspec.NnspecError as error: print(error)
"""
    done = without(["safetensors", "huggingface_hub", "PIL"], code)
    assert done.stdout.startswith("loading weights needs `")


def test_another_missing_module_is_not_blamed_on_an_extra(without, write):
    write("import absent_library", "mine.py")
    done = without(TORCH_EXTRA, COMMAND, "--ops", "mine", "list")
    assert "absent_library" in done.stderr and "pip install" not in done.stderr


def test_missing_glyphs_are_found_without_pillow(without):
    code = """
from nnspec.renderers.converting import _undrawable
print(*map(ord, _undrawable(["A", chr(0x378), "g", chr(0x379)])))  # Unicode leaves both unassigned
"""
    assert without(TORCH_EXTRA, code).stdout.split() == [str(0x378), str(0x379)]
