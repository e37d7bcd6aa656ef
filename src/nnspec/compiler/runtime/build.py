"""Where pickles of format 1 look for the function that restores a built model."""

from nnspec.pickles import restore

__all__ = ["restore"]
