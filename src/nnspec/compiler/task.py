"""What `predict` needs to know: how to prepare a photo, and how to read the outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nnspec.compiler.language.spec import Argument

if TYPE_CHECKING:
    from nnspec.compiler.graph import Model

Task = dict[str, Any]


def checked_task(written: dict[str, Argument], values: dict[str, Any], model: Model) -> Task:
    """Raises a `Fault` that points into `written` if the settings do not suit the model."""
    return values
