"""Checks the specs that a command names: files, bundled names and whole folders."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from nnspec.compiler.graph.checked import Model, called_by
from nnspec.compiler.language.loader import (
    SUFFIXES,
    bundled_folder,
    bundled_names,
    load_spec,
    locate,
)
from nnspec.compiler.language.spec import Spec
from nnspec.compiler.resolve import Checked, check
from nnspec.compiler.resolve.model import Overrides
from nnspec.core import limits
from nnspec.core.diagnostics import Diagnostic, Source, Span, SpecError
from nnspec.core.files import real_path

_SKIPPED_FOLDERS = ("node_modules", "site-packages")


def check_targets(targets: Iterable[str], overrides: Overrides | None = None) -> Checked:
    """Checks every variant of each target, unless it names one."""
    models: list[Model] = []
    found: list[Diagnostic] = []
    done: set[tuple[Path, str | None]] = set()
    for target in targets:
        try:
            for path, variant in _expand(target):
                if (real_path(path), variant) not in done:
                    done.add((real_path(path), variant))
                    checked = check_file(path, variant, overrides)
                    models += checked.models
                    found += checked.diagnostics
        except SpecError as error:
            found += error.diagnostics
    return Checked(models, _once(found))  # a parent's mistake shows in each of its children


def _once(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    firsts: dict[object, Diagnostic] = {}
    for item in diagnostics:
        firsts.setdefault((real_path(item.file), item.line, item.column, item.code), item)
    return list(firsts.values())


def check_file(
    path: Path,
    variant: str | None,
    overrides: Overrides | None,
    load: Callable[[Path], Spec] = load_spec,
) -> Checked:
    try:
        path.stat()
    except OSError as error:  # a folder may hold a link that leads nowhere, or to itself
        span, message = Span(Source(str(path), b"")), f"cannot read {path}: {error.strerror}"
        return Checked([], [Diagnostic(span, "file-not-found", message)])
    try:
        models, diagnostics = check(load(path), variant, overrides)
    except SpecError as error:
        return Checked([], list(error.diagnostics))
    refusals = {model: _compile_errors(model) for model in models}
    diagnostics += [diagnostic for found in refusals.values() for diagnostic in found]
    return Checked([model for model in models if not refusals[model]], _once(diagnostics))


def _compile_errors(model: Model) -> Sequence[Diagnostic]:
    """Only writing its class shows whether one can serve unlike calls of a shared block."""
    graphs = model.graph.descendants() if model.shared else []
    uses = [node for graph in graphs for node in graph.nodes.values() if node.shared]
    blocks = {(node.shared, block) for node in uses for block in called_by([node])}
    if len(blocks) == len(dict(blocks)):
        return ()
    from nnspec.compiler.codegen import generate_source

    try:
        generate_source(model)
    except SpecError as error:
        return error.diagnostics
    return ()


def namesake(name: str, folder: Path) -> Path | None:
    """A file in `folder` that has the name of a bundled spec, and is not that spec."""
    if name not in bundled_names() or real_path(folder) == real_path(bundled_folder()):
        return None
    return next(filter(os.path.isfile, (folder / (name + suffix) for suffix in SUFFIXES)), None)


def is_folder(target: str) -> bool:
    """Whether `target` means a folder. One without specs does not hide a bundled name."""
    return os.path.isdir(target) and any(_specs_in(Path(target)))  # noqa: PTH112


def _expand(target: str) -> list[tuple[Path, str | None]]:
    if is_folder(target):
        return [(path, None) for path in _specs_in(Path(target))]
    try:
        return [locate(target)]
    except SpecError:
        if not os.path.isdir(target):  # noqa: PTH112
            raise
    message = f"the folder `{target}` holds no spec"
    hint = "a spec is a .yaml or .yml file with an `nnspec` key"
    raise SpecError([Diagnostic(Span(Source(target, b"")), "file-not-found", message, hint)])


def _specs_in(folder: Path) -> Iterator[Path]:
    for root, folders, files in os.walk(folder):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SKIPPED_FOLDERS)
        for name in sorted(files):
            path = Path(root, name)
            if name[0] != "." and name.lower().endswith(SUFFIXES) and _looks_like_spec(path):
                yield path


def _looks_like_spec(path: Path) -> bool:
    """Goes by the text, so that a broken spec is still reported and other YAML is not."""
    try:
        with path.open("rb") as file:
            source = Source(path.name, file.read(limits.FILE_BYTES))
    except OSError:
        return True
    keys = {line.lstrip(" \t{\"'").partition(":")[0].rstrip(" \"'") for line in source.lines}
    unreadable = not source.lines and b"nnspec" in source.data.replace(b"\0", b"")
    return (
        unreadable
        or "nnspec" in keys
        or {"inputs", "nodes"} <= keys
        or {"extends", "name"} <= keys
        or {"extends", "edits"} <= keys
    )
