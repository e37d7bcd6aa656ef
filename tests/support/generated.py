"""Looking at generated source."""

import ast
import subprocess
import sys


def ruff(*arguments):
    """What ruff, with its default settings, objects to. Empty if nothing."""
    command = [sys.executable, "-m", "ruff", *map(str, arguments), "--isolated", "--no-cache"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr if done.returncode else ""


def classes_in(source):
    """The text of each class, by name."""
    found = [node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
    return {node.name: ast.get_source_segment(source, node) + "\n" for node in found}
