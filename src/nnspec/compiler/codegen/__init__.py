"""From a checked `Model` to the source of a PyTorch module.

    forms       decides which calls of a block one class can serve
    values      finds a Python expression for each value that a class needs
    widths      the inferred widths, as expressions of a class's arguments
    polynomials simplifies them, and `folding` works out their constant parts
    classes     writes a class; `forward` writes its forward method
    views       finds the weights that pass between modules as views
    sites       what an op sees when it writes its own line
    statements  names the variables of a forward method
    python      names, literals, expressions and line breaks
    module      puts the file together; `scope` holds what its classes share

An expression is never trusted: it is tried on every call that its class serves, and where it
fails, the value becomes a constructor argument instead.
"""

from nnspec.compiler.codegen.module import generate_source

__all__ = ["generate_source"]
