"""Optional dependencies. Whatever lacks one gets its advice on what to install from here."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnspec.core.diagnostics import NnspecError

# What the `torch` extra installs. The `onnx` and `photos` extras include it.
_TORCH_EXTRA = {"torch", "numpy", "safetensors", "huggingface_hub", "PIL"}


def require(module: str, extra: str, purpose: str) -> Any:
    """Imports one module of an extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _advice(error.name, extra, purpose) from None


@contextmanager
def needs(extra: str, purpose: str) -> Iterator[None]:
    """Guards code that imports the libraries of the `torch` extra as it goes. Also a decorator.

    Nothing is checked in advance, so a library that this call has no use for may be absent.
    Of nested guards the outermost speaks, since its extra covers the whole job.
    """
    try:
        yield
    except (ModuleNotFoundError, NnspecError) as error:
        # Where the import is in generated code or the user's, it arrives as the cause of our error.
        cause = error.__cause__ if isinstance(error, NnspecError) else error
        if isinstance(cause, ModuleNotFoundError) and cause.name in _TORCH_EXTRA:
            raise _advice(cause.name, extra, purpose) from cause
        raise


def _advice(module: str | None, extra: str, purpose: str) -> NnspecError:
    command = f'pip install ".[{extra}]"'
    return NnspecError(f"{purpose} needs `{module}`; in nnspec's checkout, run {command}")
