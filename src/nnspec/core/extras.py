"""Optional dependencies."""

from __future__ import annotations

import importlib
from typing import Any

from nnspec.core.diagnostics import NnspecError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        command = f'pip install ".[{extra}]"'
        message = f"{purpose} needs `{error.name}`; in nnspec's checkout, run {command}"
        raise NnspecError(message) from None
