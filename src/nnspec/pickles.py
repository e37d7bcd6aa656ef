"""Stored pickles name this module and its function, so neither ever moves."""

from nnspec.pytorch.build import restore

__all__ = ["restore"]
