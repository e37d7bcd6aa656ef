"""The commented file that `nnspec new` starts from."""

from __future__ import annotations

import json
import os
import textwrap
from pathlib import Path

from nnspec.compiler.graph.checked import Graph
from nnspec.compiler.language.evaluate import show
from nnspec.compiler.language.loader import bundled_folder, load_spec, locate
from nnspec.compiler.language.names import FILE_NAME
from nnspec.compiler.resolve import resolve
from nnspec.core.diagnostics import visible
from nnspec.templates import render_template


def starter_text(file: Path, parent: str | None) -> str:
    if parent is None:
        return render_template("new.yaml.jinja", name=file.stem, file=file.name)
    path, variant = locate(parent)
    model = resolve(load_spec(path), variant)
    bundled = path.resolve().parent == bundled_folder().resolve()
    extends = path.stem if bundled else Path(os.path.relpath(path, file.parent)).as_posix()
    used = {graph.name: graph for graph in model.graph.descendants()[:-1]}
    graphs = {name: used[name] for name in model.spec.library.blocks if name in used}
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
        target=_example_target(model.graph),
        targets=[
            piece for line in lines for piece in textwrap.wrap(line, 92, subsequent_indent="  ")
        ],
    )


def _written(text: str) -> str:
    return json.dumps(text) if text[0] in "'\"" or "\n" in text else text


def _example_target(graph: Graph) -> str:
    """The first node, or the first one inside it if it has several results."""
    name, node = next(iter(graph.nodes.items()))
    block = node.calls[0].target if node.calls else None
    if isinstance(block, Graph) and len(block.outputs) > 1:
        return f"{block.name}.{next(iter(block.nodes))}"
    return name
