"""The jinja templates of generated files. Values are escaped in all that hold markup."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _environment() -> Environment:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


def render_template(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def fill_in(template: str, /, **values: object) -> str:
    """For a file that has only `$names`, and so need not wait for jinja."""
    return Template(Path(__file__).with_name(template).read_text("utf-8")).substitute(values)
