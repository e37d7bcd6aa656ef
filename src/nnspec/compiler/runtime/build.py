"""Runs generated source as a real module, so that tracebacks and `inspect` can show it."""

from __future__ import annotations

import hashlib
import linecache
import sys
from types import ModuleType


def load_module(source: str) -> ModuleType:
    name = f"nnspec_generated_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = file = f"<nnspec>/{name}.py"
        # An entry without a time stamp is never checked against the disk.
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
        sys.modules[name] = module
    return sys.modules[name]
