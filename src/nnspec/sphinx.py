"""What `extensions = ["nnspec.sphinx"]` loads."""

from nnspec.project.sphinx_extension import setup

__all__ = ["setup"]
