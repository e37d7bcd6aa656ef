"""Finds a spec's files, and follows `extends` and `imports` between them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path

from nnspec.compiler.language.definitions import Library, Origin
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
from nnspec.compiler.language.edits import apply_edit
from nnspec.compiler.language.files import File
from nnspec.compiler.language.imports import bring_params, hidden_blocks
from nnspec.compiler.language.inherit import inherit, params_of, with_defaults
from nnspec.compiler.language.keys import FORMAT_VERSION, MODEL_KEYS, unknown_keys
from nnspec.compiler.language.names import FILE_NAME
from nnspec.compiler.language.op_edits import OP_TARGET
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
    if target.endswith(".json") and os.path.isfile(target):  # noqa: PTH113  (it never raises)
        return not _has_format_key(target)  # JSON is YAML, so a spec may be saved as it
    in_folder = os.path.isfile(Path(target, "config.json"))  # noqa: PTH113
    return target.startswith("hf://") or in_folder


def _has_format_key(file: str) -> bool:
    with suppress(OSError), open(file, "rb") as stream:  # noqa: PTH123
        return bool(re.search(rb'nnspec"?\s*:', stream.read(limits.FILE_BYTES)))
    return True  # the loader says why it cannot be read


def locate(target: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file and the variant that `yolo9:t` or `my.yaml:s` names."""
    name, variant = _without_variant(os.fspath(target))
    # A bare name means the bundled spec, even beside a file of that name.
    for path in (Path(name), *_candidates(name, bundled_folder()), *_candidates(name, Path())):
        if os.path.isfile(path):  # noqa: PTH113  (unlike Path.is_file, it never raises)
            return path, variant or None
    choices = bundled_names()
    message = f"`{name}` is neither a file nor a bundled spec"
    hint = suggest(name, choices, "the bundled specs are")
    raise SpecError([Diagnostic(Span(Source(name, b"")), "file-not-found", message, hint)])


def _without_variant(text: str) -> tuple[str, str]:
    name, colon, variant = text.rpartition(":")
    if not colon or not FILE_NAME.fullmatch(variant) or variant.lower().endswith(SUFFIXES):
        return text, ""
    return name, variant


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
        return loader.spec(loader.load(path, None, (), {}))
    except Fault as fault:
        diagnostic = fault.diagnostic(Span(Source(str(path), b"")))
        raise SpecError([*loader.reader.diagnostics, diagnostic]) from None


Imported = dict[tuple[Path, str], File]  # by path and variant


class _Loader:
    def __init__(
        self, texts: dict[Path, bytes], notice: Callable[[Path], object] | None = None
    ) -> None:
        self.texts, self.notice = texts, notice
        self.parser = Parser()
        self.reader = Reader()
        self.files = 0
        self.warnings: list[Diagnostic] = []
        self.claimed: dict[File, set[str]] = {}  # the reader's claims when each file was complete

    def load(
        self, path: Path, mention: Span | None, chain: tuple[Path, ...], known: Imported
    ) -> File:
        if path.resolve() in chain:
            names = [step.name for step in (*chain[chain.index(path.resolve()) :], path)]
            raise Fault("cycle", f"files depend on each other: {' → '.join(names)}", mention)
        chain = (*chain, path.resolve())
        source = self._read(path, mention, len(chain))
        own = as_mapping(self.parser.parse(source), "a spec")
        if "nnspec" not in own and "backbone" in own and "head" in own:
            hint = "import the model that it builds, as docs/import.md shows under Ultralytics"
            raise Fault(
                "not-a-spec", "this is an Ultralytics model file, not a spec", own.span, hint
            )
        for fault in unknown_keys(own, MODEL_KEYS, "the spec"):
            if fault.misspelt:
                raise fault  # what it was meant to hold would be missed everywhere
            self.reader.report(fault)
        self.reader.claims.note(own)
        if isinstance(inputs := own.get("inputs"), Sequence):
            message = "the model's `inputs` must be a mapping, not a list"
            hint = "name each input: `inputs: {image: [3, 224, 224]}`"
            raise Fault("wrong-structure", message, inputs.span, hint)
        edits = section(own, "edits")
        if any(target.text.startswith(OP_TARGET) for target, _ in edits):
            known = {}  # such edits change imported blocks, so it has copies of its own
        if (base := own.get("extends")) is not None:
            parent = self.load(_find(base, path, self.notice), base.span, chain, known)
        else:
            parent = File(Mapping({}, own.span), path, [], [])
        listed = {as_scalar(n, "the name of a spec").text: n for n in as_items(own.get("imports"))}
        if len(listed) > limits.FILES:
            raise Fault("limit", f"a spec may span {limits.FILES} files", own.span)
        imports = [self._import(name, path, chain, known) for name in listed.values()]
        document = _with_defaults(inherit(parent.document, own))
        document = Mapping(document.entries, own.span)
        _check_version(document)
        variants = section(document, "variants")  # each of which holds every param
        self.parser.add_values(
            len(variants.entries) * len(params_of(document).entries), variants.span
        )
        visible = list(dict.fromkeys(reversed(parent.imports + imports)))[::-1]
        file = File(document, path, [source, *parent.sources], visible)
        self._edit(file, edits)
        self.warnings += hidden_blocks(file, imports)
        self.claimed[file] = set(self.reader.claims.anywhere)
        return file

    def _edit(self, file: File, edits: Mapping) -> None:
        reported = len(self.reader.diagnostics)
        for target, edit in edits:
            spend = partial(self.parser.add_values, span=target.span)
            try:
                apply_edit(file, target, edit, self.reader.claims.anywhere, spend)
            except Fault as fault:
                if fault.code == "limit":
                    raise
                self.reader.report(fault)
                if isinstance(edit, Mapping) and "insert" in edit:
                    break  # later edits may name what it would have added
        if len(self.reader.diagnostics) > reported:
            raise SpecError(self.reader.diagnostics)

    def spec(self, root: File) -> Spec:
        brought = bring_params(root)
        libraries: dict[File, Library] = {}
        for file in root.with_imports():
            imports = [libraries[other] for other in file.imports]
            self.reader.claims.anywhere = self.claimed[file]
            self.reader.claims.enter(file.document, imports)
            blocks = self.reader.blocks(file.document)
            library = libraries[file] = Library(blocks, imports, file.qualifiers, file.called)
            for block in library.blocks.values():
                block.imported = file is not root
            if file is not root and "nodes" in file.document:
                params = {param.name: name for param, name in brought.items() if param.file is file}
                library.origin = Origin(file.path.resolve(), file.variant, params)
        by_source = {source: libraries[file] for file in libraries for source in file.sources}
        spec = self.reader.spec(root.document, root.sources[0], libraries[root], by_source)
        spec.warnings, spec.imported_params = self.warnings, frozenset(brought.values())
        return spec

    def _import(self, item: Item, importer: Path, chain: tuple[Path, ...], known: Imported) -> File:
        name, variant = _without_variant(as_scalar(item, "the name of a spec").text)
        path = _find(Scalar(name, item.span), importer, self.notice)
        if (key := (path.resolve(), variant)) not in known:
            file = known[key] = self.load(path, item.span, chain, known)
            variants = section(file.document, "variants").entries
            if variant and variant not in variants:
                message, hint = (
                    f"`{name}` has no variant `{variant}`",
                    suggest(variant, variants, "the variants are"),
                )
                raise Fault("unknown-variant", message, item.span, hint)
            file.variant = variant or None
        return known[key]

    def _read(self, path: Path, mention: Span | None, distance: int) -> Source:
        if path.suffix.lower() == ".onnx":
            hint = (
                "nnspec writes ONNX but does not read it; `nnspec import` takes the PyTorch model"
            )
            raise Fault("not-a-spec", f"{path.name} is an ONNX file, not a spec", mention, hint)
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
