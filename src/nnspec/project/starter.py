"""The commented file that `nnspec new` starts from."""

from __future__ import annotations

import json
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path

from nnspec.compiler.graph.checked import Graph, called_by
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.loader import bundled_folder, load_spec, locate
from nnspec.compiler.language.names import FILE_NAME
from nnspec.compiler.resolve import resolve
from nnspec.core.diagnostics import NnspecError, visible
from nnspec.core.tensors import Tensor
from nnspec.project.targets import namesake
from nnspec.templates import render_template


def starter_text(file: Path, parent: str | None) -> str:
    if parent is None:
        return render_template("new.yaml.jinja", name=file.stem, file=file.name)
    path, variant = locate(parent)
    model = resolve(load_spec(path), variant)
    bundled = path.resolve().parent == bundled_folder().resolve()
    if bundled and (other := namesake(path.stem, file.parent)) and other != file:
        message = f"`extends: {path.stem}` would mean {other}, and not the bundled spec"
        raise NnspecError(f"{message}; rename that file, or pass `--extends {other}`")
    extends = path.stem if bundled else Path(os.path.relpath(path, file.parent)).as_posix()
    used = {graph.definition: graph for graph in model.graph.descendants()[:-1]}
    blocks = model.spec.library.blocks
    graphs = {name: used[block] for name, block in blocks.items() if block in used}
    owners = {"": model.graph} | {f"{name}.": graph for name, graph in graphs.items()}
    lines = [
        f"{owner}{{{', '.join(graph.nodes)}}}" if owner else ", ".join(graph.nodes)
        for owner, graph in owners.items()
    ]
    return render_template(
        "extends.yaml.jinja",
        name=file.stem,
        file=file.name,
        parent=visible(parent),
        extends=extends if FILE_NAME.fullmatch(extends) else json.dumps(extends),
        variant=variant,
        variants=list(model.spec.variants) if model.spec.has_variants else [],
        default=model.variant,
        params={
            name: _written(f.text or show(model.params[name])) for name, f in model.formulas.items()
        },
        target=next(_insertion_points(model.graph, ""), None),
        targets=[
            piece for line in lines for piece in textwrap.wrap(line, 92, subsequent_indent="  ")
        ],
    )


def _written(text: str) -> str:
    return json.dumps(text) if text[0] in "'\"" or "\n" in text else text


def _insertion_points(graph: Graph, owner: str) -> Iterator[str]:
    """The nodes that give one tensor, outside the blocks that are imported."""
    for name, node in graph.nodes.items():
        if node.calls and isinstance(node.result, Tensor):
            yield owner + name
        for block in called_by([node]):
            if not block.definition.imported:
                yield from _insertion_points(block, f"{block.name}.")
