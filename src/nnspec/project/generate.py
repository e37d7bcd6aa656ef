"""Keeps a folder of modules, posters and pages in step with some specs.

A manifest in the folder lists what was written there, with its digest and its spec, so that
nothing else is ever overwritten or deleted, and so that one spec can be regenerated on its own.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from nnspec.compiler.codegen import generate_source
from nnspec.compiler.graph.checked import Model
from nnspec.core.diagnostics import (
    Diagnostic,
    NnspecError,
    RenderError,
    Source,
    Span,
    SpecError,
    suggest,
)
from nnspec.core.files import write_files
from nnspec.core.stamps import is_stamped
from nnspec.project.gallery import Family, family_of, gallery_html, gallery_markdown
from nnspec.project.origins import Origins
from nnspec.renderers.converting import draw_png
from nnspec.renderers.formats import Look, picture
from nnspec.renderers.layout.sheet import lay_out
from nnspec.renderers.page import draw_page
from nnspec.renderers.poster.views import poster_of
from nnspec.renderers.svg import draw_svg

MANIFEST = ".nnspec.json"
# No `..` and no root, so that a manifest cannot point outside its folder.
Name = Annotated[str, Field(pattern=r"^(\w[\w.-]*/)?\w[\w.-]*$")]


class Record(BaseModel):
    spec: str = ""  # empty for the gallery
    variant: str = ""  # empty for a family's page
    sha256: str
    drawn_from: str = ""  # for a PNG: its SVG's digest, since the pixels may differ by machine


class Manifest(BaseModel):
    files: dict[Name, Record] = {}
    families: dict[Name, Family] = {}
    origins: dict[Name, str] = {}  # each spec's file, relative to the folder, where that is known


@dataclass
class Plan:
    """What it takes to bring the folder up to date."""

    folder: Path
    force: bool
    writes: dict[Path, bytes] = field(default_factory=dict)
    removals: list[Path] = field(default_factory=list)
    findings: list[Diagnostic] = field(default_factory=list)
    current: int = 0  # how many files are right already
    others: list[str] = field(
        default_factory=list
    )  # specs whose files stay, though a folder lacks them

    def carry_out(self) -> None:
        losses = [found for found in self.findings if found.code in ("foreign-file", "edited-file")]
        if losses and not self.force:
            raise SpecError(losses)
        write_files(
            self.writes, force=True
        )  # the manifest has vouched for them, in place of stamps
        for path in self.removals:
            path.unlink()
            if path.parent != self.folder and not any(path.parent.iterdir()):
                path.parent.rmdir()

    def report(
        self, path: Path, code: str, message: str, hint: str = "run `nnspec generate`"
    ) -> None:
        self.findings.append(Diagnostic(Span(Source(str(path), b"")), code, message, hint))


def plan(
    models: list[Model],
    folder: Path,
    searched: Sequence[Path],
    pngs: Sequence[str] | None = None,
    force: bool = False,
) -> Plan:
    """`models` hold every spec of the `searched` folders. The files of specs from elsewhere stay.

    `pngs` names the variants that also get a PNG. Without it, those that have one keep it.
    """
    old, found = _read_manifest(folder), Plan(folder, force)
    families = _by_spec(models)
    origins = Origins(folder, searched, old.origins)
    if not force:
        origins.check_names(models)
    new = _without_outdated(old, families, origins)
    if searched:
        found.others = [spec for spec in new.families if spec not in families]
    contents: dict[str, bytes] = {}

    def add(name: str, content: str | bytes, **about: str) -> None:
        contents[name] = content.encode() if isinstance(content, str) else content
        new.files[name] = Record(sha256=_digest(contents[name], name), **about)

    wanted = _chosen(models, pngs or ())
    for spec, variants in families.items():
        for model in variants:
            stem, owner = f"{spec}/{model.name}", {"spec": spec, "variant": model.variant}
            add(f"{spec}/{module_name(model)}.py", generate_source(model), **owner)
            add(f"{stem}.svg", draw_svg(sheet := lay_out(poster_of(model))), **owner)
            for name in model.spec.figures:
                add(f"{stem}.{name}.svg", _figure(model, name), **owner)
            record, source = old.files.get(f"{stem}.png"), new.files[f"{stem}.svg"].sha256
            if model in wanted or (record and pngs is None):
                kept = _read(folder / f"{stem}.png")
                good = record and (record.drawn_from, record.sha256) == (
                    source,
                    _digest(kept, ".png"),
                )
                add(
                    f"{stem}.png",
                    kept if good and kept else draw_png(sheet),
                    drawn_from=source,
                    **owner,
                )
        first = variants[0].siblings()[0]  # the page holds every variant, whichever were named
        add(f"{spec}/index.html", draw_page(first, "poster", None, "light"), spec=spec)
        new.families[spec] = family_of(variants, new.families.get(spec), module_name)
        if origin := origins.of(variants[0]):
            new.origins[spec] = origin
    new.families = dict(sorted(new.families.items()))
    new.origins = dict(sorted(new.origins.items()))
    add("README.md", gallery_markdown(new.families))
    add("index.html", gallery_html(new.families))
    for name, content in contents.items():
        _compare(found, name, content, old.files.get(name))
    for name in sorted(old.files.keys() - new.files.keys()):
        _orphan(found, name, old.files[name])
    new.files = dict(sorted(new.files.items()))
    _compare_manifests(found, old, new)
    return found


def _figure(model: Model, name: str) -> str | bytes:
    try:
        return picture(model, ".svg", Look(figure=name))
    except RenderError as error:
        span = model.spec.figures[name].span
        raise SpecError([Diagnostic(span, "bad-value", str(error))]) from None


def module_name(model: Model) -> str:
    """A file name that Python can import."""
    return model.name.replace("-", "_").replace(".", "_")


def _by_spec(models: list[Model]) -> dict[str, list[Model]]:
    families: dict[str, list[Model]] = {}
    owners: dict[str, Model] = {}
    for model in models:
        # Some file systems ignore case.
        folder = owners.setdefault(model.spec.name.lower(), model)
        file = owners.setdefault(f"{model.spec.name}/{module_name(model)}".lower(), model)
        same_spec = folder.spec.file.data == model.spec.file.data
        if not same_spec or file.variant != model.variant:
            message = f"`{model.name}` would write the same files as one in {folder.spec.file.name}"
            span = Span(model.spec.file)
            raise SpecError(
                [Diagnostic(span, "duplicate-key", message, "give each its own `name`")]
            )
        if file is model:
            families.setdefault(model.spec.name, []).append(model)
    return families


def _chosen(models: list[Model], names: Sequence[str]) -> set[Model]:
    known = {model.spec.name: model for model in reversed(models)}
    known |= {f"{model.spec.name}:{model.variant}": model for model in models}
    for name in names:
        if name not in known and name != "none":
            hint = suggest(name, known) or "name a spec that is being generated"
            raise NnspecError(f"there is no `{name}` to make a PNG of; {hint}")
    return {known[name] for name in names if name in known}


def _without_outdated(
    old: Manifest, families: dict[str, list[Model]], origins: Origins
) -> Manifest:
    """What a run leaves as it is."""
    others = [spec for spec in old.families if spec not in families and not origins.is_gone(spec)]

    def stays(record: Record) -> bool:
        if record.spec not in families:
            return record.spec in others
        models = families[record.spec]
        redone = any(model.variant == record.variant for model in models)
        return record.variant in models[0].spec.variants and not redone

    files = {name: record for name, record in old.files.items() if stays(record)}
    return Manifest(
        files=files,
        families={
            spec: old.families[spec] for spec in old.families if spec in (*others, *families)
        },
        origins={spec: old.origins[spec] for spec in others if spec in old.origins},
    )


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise NnspecError(f"cannot read {path}: {error.strerror}") from None


def _read_manifest(folder: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(_read(folder / MANIFEST) or "{}")
    except ValidationError:
        hint = "restore it, or delete it and the files that it listed"
        raise NnspecError(f"{folder / MANIFEST} is damaged; {hint}") from None


def _digest(content: bytes | None, name: str) -> str:
    """Of text, without regard to the line ends that git may have changed."""
    data = content or b""
    return hashlib.sha256(
        data if name.endswith(".png") else data.replace(b"\r\n", b"\n")
    ).hexdigest()


def _compare(found: Plan, name: str, content: bytes, record: Record | None) -> None:
    path = found.folder / name
    existing = _read(path)
    if existing is not None and _digest(existing, name) == _digest(content, name):
        found.current += 1
        return
    found.writes[path] = content
    if existing is None and not path.is_symlink():
        found.report(path, "missing-file", "this generated file is missing")
    elif existing is None or record is None:
        hint = "move it, choose another folder with `-o`, or replace it with `--force`"
        found.report(
            path, "foreign-file", "nnspec did not write this file, and needs its name", hint
        )
    elif _digest(existing, name) == record.sha256 or is_stamped(existing):
        found.report(path, "stale-file", "this generated file does not match the specs")
    else:
        hint = "move the edit to the spec, then discard it here with `nnspec generate --force`"
        found.report(path, "edited-file", "this generated file has been edited", hint)


def _compare_manifests(found: Plan, old: Manifest, new: Manifest) -> None:
    path = found.folder / MANIFEST
    if new == old:
        found.current += 1
        return
    listing = json.dumps(new.model_dump(exclude_defaults=True), indent=1) + "\n"
    found.writes[path] = listing.encode()
    # It changes with every file, which has been named already. Where a spec lies changes no output.
    if not found.findings and (new.files, new.families) != (old.files, old.families):
        found.report(path, "stale-file", "this list of generated files does not match the specs")


def _orphan(found: Plan, name: str, record: Record) -> None:
    path = found.folder / name
    if (existing := _read(path)) is None:
        return
    if _digest(existing, name) == record.sha256:
        found.removals.append(path)
        found.report(path, "orphaned-file", "no spec generates this file any more")
    else:
        hint = "it has been edited, so `nnspec generate` will leave it to you"
        found.report(path, "orphaned-file", "no spec generates this file any more", hint)
