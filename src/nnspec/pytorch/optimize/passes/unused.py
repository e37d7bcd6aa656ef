"""Drops work that no wanted output needs.

Calls that give nothing, such as the check of an input's shape, are there to refuse, and stay.
"""

from __future__ import annotations

from collections.abc import Sequence

from nnspec.pytorch.optimize.program import Program, example, operand


def keep_outputs(program: Program, names: Sequence[str]) -> None:
    """A model that returns a dict still does. One with a sole output has nothing to drop."""
    output = program.graph.output_node()
    if isinstance(results := operand(output), dict):
        output.args = ({name: result for name, result in results.items() if name in names},)


def drop_unused(program: Program) -> None:
    for node in reversed(program.graph.nodes):
        if (
            node.op not in ("placeholder", "output")
            and not node.users
            and example(node) is not None
        ):
            program.graph.erase_node(node)
