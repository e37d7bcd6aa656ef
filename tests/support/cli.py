"""Runs the command line as a user does, in a process of its own."""

import os
import subprocess
import sys


def run(*arguments, cwd=None, status=0, **environment):
    done = subprocess.run(
        [sys.executable, "-m", "nnspec", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
