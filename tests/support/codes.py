"""Finds the diagnostic codes that the source can give."""

import ast
from pathlib import Path

import nnspec

# The calls that take a code, and its position among their arguments.
CODE_POSITIONS = {"Fault": 0, "refuse": 0, "Diagnostic": 1, "warning": 1, "report": 1}


def codes_in_source(*parts):
    """The codes in some files and folders of the package, or in all of it."""
    roots = [Path(nnspec.__file__).parent / part for part in parts or [""]]
    paths = [path for root in roots for path in (root.rglob("*.py") if root.is_dir() else [root])]
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in paths]
    given = [value for tree in trees for node in ast.walk(tree) for value in _codes_given(node)]
    texts = {value.value for value in given if isinstance(value, ast.Constant)}
    return {text for text in texts if isinstance(text, str) and text.replace("-", "").isalpha()}


def _codes_given(node):
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        yield from (keyword.value for keyword in node.keywords if keyword.arg == "code")
        if name in CODE_POSITIONS:
            yield from node.args[CODE_POSITIONS[name] :][:1]
    elif isinstance(node, ast.arguments):
        defaults = zip(node.kwonlyargs, node.kw_defaults, strict=True)
        yield from (default for argument, default in defaults if argument.arg == "code")
