"""What an import brings besides its blocks, and what it cannot bring.

An imported block may read the params of its own file. Those that the model needs join its params
under longer names, such as `convnext_depths`, so that the model can set them like any other.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from nnspec.compiler.language.document import Entry, Item, Mapping, Scalar, Sequence, section
from nnspec.compiler.language.files import Definition, File, Names, prefix_of
from nnspec.compiler.language.inherit import params_of
from nnspec.compiler.language.mentions import in_block, in_expression, in_model, mentioned
from nnspec.core.diagnostics import Diagnostic


def bring_params(root: File) -> dict[Definition, str]:
    """Rewrites the documents, and gives the model's name for each param that it has brought."""
    names = Names(root)
    if "nodes" not in root.document or not any(names.params.values()):
        return {}
    reached = names.reached([*names.in_model(), *names.own_blocks()])
    brought = _model_names([found for found in reached if not found.is_block])
    if not brought:
        return {}

    def rename(name: Scalar) -> Scalar | None:
        found = names.meaning(name)
        return Scalar(brought[found], name.span) if found and found in brought else None

    params = params_of(root.document)
    entries = dict(params.entries)
    for found, name in brought.items():
        key, value = names.params[found.file][found.name]
        value = _sizes(found.file, root).get(found.name) or in_expression(value, rename)
        entries.setdefault(name, Entry(Scalar(name, key.span), value))
    for found in reached:
        if found.is_block:
            document, block = found.file.document, in_block(names.value(found), rename)
            blocks = section(document, "blocks").setting(found.name, block)
            found.file.document = document.setting("blocks", blocks)
    root.document = root.document.setting("params", Mapping(entries, params.span))
    return brought


def _model_names(params: list[Definition]) -> dict[Definition, str]:
    """A file that is imported twice, as two variants, has a number the second time."""
    prefixes: dict[File, str] = {}
    for file in dict.fromkeys(param.file for param in params):
        namesakes = sum(prefix_of(other) == prefix_of(file) for other in prefixes)
        prefixes[file] = f"{prefix_of(file)}{namesakes + 1}" if namesakes else prefix_of(file)
    return {param: f"{prefixes[param.file]}_{param.name}" for param in params}


def _sizes(file: File, root: File) -> dict[str, Item]:
    """The params that size an imported file's input, such as `height`, follow the model's input."""
    theirs, ours = _first_shape(file), _first_shape(root)
    if len(theirs) != len(ours):
        return {}
    return {x.text: size for x, size in zip(theirs, ours, strict=True) if isinstance(x, Scalar)}


def _first_shape(file: File) -> list[Item]:
    first = next((item for _, item in section(file.document, "inputs")), None)
    shape = first.get("shape") if isinstance(first, Mapping) else first
    return shape.items if isinstance(shape, Sequence) else []


def hidden_blocks(file: File, imports: list[File]) -> Iterator[Diagnostic]:
    """Warns where a file names a block of one of its `imports`, but gets an inherited one."""
    source, hidden = file.sources[0], {}
    for other in imports:
        for name in other.blocks.keys() & file.blocks.keys():
            ours, theirs = (f.blocks[name].key.span.source for f in (file, other))
            if ours is not source and ours.data != theirs.data:
                hidden[name] = ours, other
    if not hidden:
        return
    names = mentioned(in_model, file.document)
    names += [name for _, block in file.blocks.values() for name in mentioned(in_block, block)]
    for word in names:
        if word.span.source is source and word.text in hidden:
            ours, other = hidden.pop(word.text)
            message = (
                f"`{word.text}` is the block inherited from {Path(ours.name).name},"
                f" which hides the one in {other.path.name}"
            )
            choices = other.qualifiers[0], file.qualifiers[file.sources.index(ours)]
            hint = "write " + ", or ".join(f"`{choice}.{word.text}`" for choice in choices)
            yield Diagnostic(word.span, "hidden-block", message, hint, "warning")
