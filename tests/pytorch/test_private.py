"""PyTorch's private API stays in one file."""

import ast
import re
from pathlib import Path

import pytest

import nnspec

SOURCE = Path(nnspec.__file__).parent
PRIVATE = SOURCE / "pytorch" / "private.py"
# Python's own, which are documented despite their names.
STANDARD = {"_replace", "_asdict", "_fields", "_getframe"}


def private_names(source: str) -> set[str]:
    """The underscore names that code imports or looks up, but does not define."""
    used, defined = set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                defined.add(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                used.update(name.split("."))
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(name), *_]
            ):
                used.add(name)
    return {name for name in used - defined - STANDARD if re.match("_[A-Za-z]", name)}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from torch._ops import OpOverload", "_ops"),
        ("from torch.nn.modules.dropout import _DropoutNd", "_DropoutNd"),
        ("self._modules.update(parts)", "_modules"),
        ("getattr(module, '_orig_mod', None)", "_orig_mod"),
    ],
)
def test_a_private_name_is_noticed(source, name):
    assert private_names(source) == {name}


def test_only_one_file_uses_private_names():
    files = [*SOURCE.glob("pytorch/**/*.py"), *SOURCE.glob("importing/**/*.py")]
    found = {file: private_names(file.read_text(encoding="utf-8")) for file in files}
    assert found.pop(PRIVATE)
    assert {file: names for file, names in found.items() if names} == {}
