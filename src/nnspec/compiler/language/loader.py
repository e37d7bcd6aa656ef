"""Finds a spec's files, and follows `extends` and `imports` between them."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from nnspec.compiler.language.definitions import Library
from nnspec.compiler.language.document import (
    Entry,
    Item,
    Mapping,
    Parser,
    Scalar,
    Sequence,
    as_items,
    as_mapping,
    as_scalar,
    section,
)
from nnspec.compiler.language.edits import apply_edit, edited_nodes
from nnspec.compiler.language.inherit import inherit, params_of, with_defaults
from nnspec.compiler.language.keys import FORMAT_VERSION, MODEL_KEYS, unknown_keys
from nnspec.compiler.language.names import FILE_NAME
from nnspec.compiler.language.reader import Reader
from nnspec.compiler.language.spec import Spec
from nnspec.core import limits
from nnspec.core.diagnostics import Diagnostic, Fault, Source, Span, SpecError, suggest

SUFFIXES = (".yaml", ".yml")
TEXT_PATH = Path("<text>")  # what messages call a spec that has no file


def bundled_folder() -> Path:
    """A wheel holds the specs inside the package; a checkout holds them at its top."""
    package = Path(__file__).parents[2]
    return package / "specs" if (package / "specs").is_dir() else package.parents[1] / "specs"


def bundled_names() -> list[str]:
    return sorted(path.stem for path in bundled_folder().glob("*.yaml"))


def names_config(target: str) -> bool:
    """Whether it is a config of transformers or diffusers, from which a spec can be imported."""
    in_folder = os.path.isfile(Path(target, "config.json"))  # noqa: PTH113  (it never raises)
    return target.startswith("hf://") or target.endswith(".json") or in_folder


def locate(target: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file and the variant that `yolo9:t` or `my.yaml:s` names."""
    text = os.fspath(target)
    name, colon, variant = text.rpartition(":")
    if not colon or not FILE_NAME.fullmatch(variant) or variant.lower().endswith(SUFFIXES):
        name, variant = text, ""
    # A bare name means the bundled spec, even beside a file of that name.
    for path in (Path(name), *_candidates(name, bundled_folder()), *_candidates(name, Path())):
        if os.path.isfile(path):  # noqa: PTH113  (unlike Path.is_file, it never raises)
            return path, variant or None
    choices = bundled_names()
    message = f"`{name}` is neither a file nor a bundled spec"
    hint = suggest(name, choices, "the bundled specs are")
    raise SpecError([Diagnostic(Span(Source(name, b"")), "file-not-found", message, hint)])


def _candidates(name: str, folder: Path) -> list[Path]:
    if name.lower().endswith(SUFFIXES):
        return [] if folder == bundled_folder() else [folder / name]
    return [folder / (name + suffix) for suffix in SUFFIXES]


def load_spec(path: Path, notice: Callable[[Path], object] | None = None) -> Spec:
    """Raises `SpecError` only for a mistake that leaves nothing to check.

    `notice` is told of each place where a parent or an import could be, before it is looked for.
    """
    return _load(path, _Loader({}, notice))


def read_spec(text: str) -> Spec:
    """As `load_spec`. The files that the text names are looked for in the current folder."""
    return _load(TEXT_PATH, _Loader({TEXT_PATH: text.encode()}))


def _load(path: Path, loader: _Loader) -> Spec:
    try:
        file = loader.load(path, None, ())
        library = loader.library(file)
        return loader.reader.spec(file.document, file.sources[0], library, loader.libraries)
    except Fault as fault:
        diagnostic = fault.diagnostic(Span(Source(str(path), b"")))
        raise SpecError([*loader.reader.diagnostics, diagnostic]) from None


@dataclass
class _File:
    """A document, with those that it extends folded in."""

    document: Mapping
    sources: list[Source]
    imports: list[Library]


class _Loader:
    def __init__(
        self, texts: dict[Path, bytes], notice: Callable[[Path], object] | None = None
    ) -> None:
        self.texts, self.notice = texts, notice
        self.parser = Parser()
        self.reader = Reader()
        self.files = 0
        self.imported: dict[Path, Library] = {}
        self.libraries: dict[Source, Library] = {}

    def load(self, path: Path, mention: Span | None, chain: tuple[Path, ...]) -> _File:
        if path.resolve() in chain:
            names = [step.name for step in (*chain[chain.index(path.resolve()) :], path)]
            raise Fault("cycle", f"files depend on each other: {' → '.join(names)}", mention)
        chain = (*chain, path.resolve())
        source = self._read(path, mention, len(chain))
        own = as_mapping(self.parser.parse(source), "a spec")
        for fault in unknown_keys(own, MODEL_KEYS, "the spec"):
            if fault.misspelt:
                raise fault  # what it was meant to hold would be missed everywhere
            self.reader.report(fault)
        self.reader.claims.note(own)
        if isinstance(inputs := own.get("inputs"), Sequence):
            message = "the model's `inputs` must be a mapping, not a list"
            hint = "name each input: `inputs: {image: [3, 224, 224]}`"
            raise Fault("wrong-structure", message, inputs.span, hint)
        if (base := own.get("extends")) is not None:
            parent = self.load(_find(base, path, self.notice), base.span, chain)
        else:
            parent = _File(Mapping({}, own.span), [], [])
        listed = {as_scalar(n, "the name of a spec").text: n for n in as_items(own.get("imports"))}
        if len(listed) > limits.FILES:
            raise Fault("limit", f"a spec may span {limits.FILES} files", own.span)
        imports = [self._import(name, path, chain) for name in listed.values()]
        document = _with_defaults(inherit(parent.document, own))
        document = Mapping(document.entries, own.span)
        _check_version(document)
        variants = section(document, "variants")  # each of which holds every param
        self.parser.add_values(
            len(variants.entries) * len(params_of(document).entries), variants.span
        )
        document = self._edited(document, section(own, "edits"))
        libraries = list(dict.fromkeys(reversed(parent.imports + imports)))[::-1]
        return _File(document, [source, *parent.sources], libraries)

    def _edited(self, document: Mapping, edits: Mapping) -> Mapping:
        reported = len(self.reader.diagnostics)
        for target, edit in edits:
            self.parser.add_values(edited_nodes(document, target), target.span)
            try:
                document = apply_edit(document, target, edit, self.reader.claims.anywhere)
            except Fault as fault:
                self.reader.report(fault)
                if isinstance(edit, Mapping) and "insert" in edit:
                    break  # later edits may name what it would have added
        if len(self.reader.diagnostics) > reported:
            raise SpecError(self.reader.diagnostics)
        return document

    def library(self, file: _File) -> Library:
        self.reader.claims.enter(file.document, file.imports)
        library = Library(self.reader.blocks(file.document), file.imports)
        self.libraries.update(dict.fromkeys(file.sources, library))
        return library

    def _import(self, name: Item, importer: Path, chain: tuple[Path, ...]) -> Library:
        path = _find(name, importer, self.notice)
        if path.resolve() not in self.imported:
            library = self.library(self.load(path, name.span, chain))
            self.imported[path.resolve()] = library
            for block in library.blocks.values():
                block.imported = True
        return self.imported[path.resolve()]

    def _read(self, path: Path, mention: Span | None, distance: int) -> Source:
        self.files += 1
        if self.files > limits.FILES:
            raise Fault("limit", f"a spec may span {limits.FILES} files", mention)
        try:
            with BytesIO(self.texts[path]) if path in self.texts else path.open("rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
        except OSError as error:
            raise Fault(
                "file-not-found", f"cannot read {path}: {error.strerror}", mention
            ) from None
        if len(data) > limits.FILE_BYTES:
            raise Fault("limit", f"{path} is larger than {limits.FILE_BYTES:,} bytes", mention)
        return Source(str(path), data, distance)


def _find(item: Item, referrer: Path, notice: Callable[[Path], object] | None) -> Path:
    name = as_scalar(item, "the name of a spec").text
    if notice:
        for path in (*_candidates(name, referrer.parent), *_candidates(name, bundled_folder())):
            notice(path)
    beside = [p for p in _candidates(name, referrer.parent) if os.path.isfile(p)]  # noqa: PTH113
    bundled = [p for p in _candidates(name, bundled_folder()) if os.path.isfile(p)]  # noqa: PTH113
    # A user's yolo9.yaml that extends `yolo9` means the bundled one.
    others = [path for path in beside + bundled if path.resolve() != referrer.resolve()]
    if found := others or beside:
        return found[0]
    neighbours = [p.stem for p in referrer.parent.glob("*.y*ml") if p.name != referrer.name]
    hint = suggest(name, [*sorted(neighbours), *bundled_names()])
    if ":" in name:
        spec, _, variant = name.partition(":")
        hint = f"write `{spec}`, and keep one variant with `variants: [{variant}]`"
    message = f"there is no spec `{name}` beside this file or among the bundled ones"
    raise Fault("file-not-found", message, item.span, hint)


def _with_defaults(document: Mapping) -> Mapping:
    blocks = section(document, "blocks")
    filled = {
        key.text: Entry(key, with_defaults(as_mapping(block, f"`{key.text}`")))
        for key, block in blocks
    }
    if filled:
        document = document.setting("blocks", Mapping(filled, blocks.span))
    return with_defaults(document)


def _check_version(document: Mapping) -> None:
    version = document.get("nnspec")
    if version is None:
        hint = f"start the file with `nnspec: {FORMAT_VERSION}`"
        raise Fault("missing-key", "the spec has no format version", document.span, hint)
    if not isinstance(version, Scalar) or version.text != str(FORMAT_VERSION):
        message = f"this release reads format version {FORMAT_VERSION} only"
        raise Fault("format-version", message, version.span, "a later version needs a newer nnspec")
