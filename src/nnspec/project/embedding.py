"""A diagram or a summary as HTML, for a page of someone's docs. Both docs extensions call `embed`.

An inline SVG shares its ids and styles with the page, so each diagram gets a prefix for its ids,
and its styles are nested under its own element.
"""

from __future__ import annotations

import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.loader import bundled_names, load_spec, locate
from nnspec.compiler.resolve import override, resolve
from nnspec.compiler.resolve.model import Overrides
from nnspec.core.diagnostics import NnspecError, SpecError, suggest
from nnspec.renderers.formats import Look, render
from nnspec.renderers.styles import font_faces
from nnspec.renderers.text.summary import summarise
from nnspec.templates import render_template

OPTIONS = (*Look._fields, "set", "depth")


class Embedded(NamedTuple):
    html: str
    files: list[Path]  # the specs that it was made from
    error: str | None = None


def embed(
    spec: str, options: Mapping[str, Any], folders: Sequence[Path], key: str, table_class: str = ""
) -> Embedded:
    """Each option is text, or a list or mapping of texts. `key` is unique within the site.

    A spec's file is looked for in `folders`, and then as the commands would.
    """
    files: list[Path] = []
    try:
        path, variant = _locate(spec, folders)
        files.append(path)
        loaded = load_spec(path, files.append)
        for name in options:
            if name not in OPTIONS:
                raise NnspecError(f"there is no option `{name}`; {suggest(name, OPTIONS)}")
        model = resolve(loaded, variant, _overrides(options.get("set", {})))
        shown = {name: value for name, value in options.items() if name != "set"}
        if shown.get("view") == "summary":
            return Embedded(_summary(model, shown, table_class), _existing(files))
        return Embedded(_diagram(model, shown, key), _existing(files))
    except NnspecError as error:
        return failed(str(error), _existing(files))


def failed(message: str, files: Sequence[Path] = ()) -> Embedded:
    """The page shows the message, so that a live preview tells what is wrong."""
    return Embedded(render_template("embedded.html.jinja", error=message), list(files), message)


def _existing(files: list[Path]) -> list[Path]:
    return list(dict.fromkeys(file.resolve() for file in files if os.path.isfile(file)))  # noqa: PTH113


def _locate(spec: str, folders: Sequence[Path]) -> tuple[Path, str | None]:
    if spec.partition(":")[0] not in bundled_names():
        for folder in folders:
            with suppress(SpecError):
                return locate(folder / spec)
    return locate(spec)


def _overrides(settings: Any) -> Overrides:
    """From a mapping, or from `NAME=VALUE` pairs."""
    if not isinstance(settings, Mapping):
        text = settings if isinstance(settings, str) else " ".join(map(str, settings))
        before, *parts = re.split(r"(?:^|[,\s]+)(\w+)=(?!=)", text.strip())
        if before:
            raise NnspecError(f"`set` takes NAME=VALUE, not `{before}`")
        settings = dict(zip(parts[::2], parts[1::2], strict=True))
    return {name: override(name, value, "set") for name, value in settings.items()}


def _value(name: str, given: Any, default: object) -> Any:
    """An option's text, as the type of its default."""
    if isinstance(default, tuple):
        items = given.replace(",", " ").split() if isinstance(given, str) else given
        if isinstance(items, list) and all(isinstance(item, str) for item in items):
            return tuple(items)
        raise NnspecError(f"`{name}` takes a name or a list of names")
    if not isinstance(given, str):
        raise NnspecError(f"`{name}` takes one value")
    try:
        return float(given) if isinstance(default, int | float) else given
    except ValueError:
        raise NnspecError(f"`{name}` takes a number, not `{given}`") from None


def _summary(model: Model, options: Mapping[str, Any], table_class: str) -> str:
    for name in options:
        if name not in ("view", "depth"):
            raise NnspecError(f"a summary takes no `{name}`")
    depth = str(options.get("depth", 2))
    if not re.fullmatch(r"[1-9]\d{0,3}", depth):
        raise NnspecError(f"`depth` takes a whole number from 1 up, not `{depth}`")
    summary = summarise(model, int(depth))
    return f'<div class="nnspec-summary">\n{summary.html(table_class)}\n</div>'


def _diagram(model: Model, options: Mapping[str, Any], key: str) -> str:
    if "depth" in options:
        raise NnspecError("`depth` applies only to `view: summary`")
    look = Look(**{n: _value(n, given, Look._field_defaults[n]) for n, given in options.items()})
    svg, style = _drawn(model, look)
    dark = "" if "theme" in options else _drawn(model, look._replace(theme="dark"))[1]
    prefix = f"nnspec-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    for element in svg.iter():
        element.tag = element.tag.rpartition("}")[2]  # HTML knows the namespace
        for name, value in element.items():
            element.set(name, f"{prefix}-{value}" if name == "id" else _linked(value, prefix))
    return render_template(
        "embedded.html.jinja",
        error=None,
        id=prefix,
        # A link, because the text of a `<style>` would end up in the search index of MkDocs.
        fonts=b64encode(font_faces().encode()).decode(),
        style=_linked(style, prefix),
        dark=_linked(dark, prefix),
        svg=ElementTree.tostring(svg, "unicode"),
    )


def _drawn(model: Model, look: Look) -> tuple[ElementTree.Element, str]:
    """The SVG without its style sheet, and that without its fonts."""
    svg = ElementTree.fromstring(render(model, ".svg", look))
    sheets = svg.findall("{*}style")
    for sheet in sheets:
        svg.remove(sheet)
    return svg, "".join(sheet.text or "" for sheet in sheets).replace(font_faces(), "").strip()


def _linked(text: str, prefix: str) -> str:
    return text.replace("url(#", f"url(#{prefix}-")
