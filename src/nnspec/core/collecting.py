"""Keeps Python's collector from walking all of torch's objects again and again."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 500_000  # between two collections; Python's own is 700


@contextmanager
def rare_collections() -> Iterator[None]:
    """Our many small objects would set off full collections, which take 0.25 s beside torch."""
    usual = gc.get_threshold()
    gc.set_threshold(max(NEW_OBJECTS, usual[0]) if usual[0] else 0, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
