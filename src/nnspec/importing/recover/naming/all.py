"""Names blocks, their inputs and their nodes, once it is known which there are."""

from __future__ import annotations

from nnspec.importing.recover.blocks import Block
from nnspec.importing.recover.naming.classes import block_names
from nnspec.importing.recover.naming.nodes import node_names
from nnspec.importing.recover.naming.ports import PortNames
from nnspec.importing.recover.naming.roles import Callers


def name_all(blocks: list[Block], inputs: list[str], outputs: list[str]) -> None:
    """Each block comes after those that it calls. The last is the model."""
    callers: Callers = {}
    for block in blocks:
        for node in block.nodes:
            if node.key.callee:
                callers.setdefault(node.key.callee, (block, node))
    called = [block for block in blocks if block in callers]
    for block, name in zip(called, block_names(called, blocks[-1], callers), strict=True):
        block.name = name
    ports = PortNames(blocks, outputs)
    for block in reversed(blocks):  # an input may be named after what its caller gives it
        block.input_names = ports.inputs(block, *callers[block]) if block in callers else inputs
        for node, name in zip(block.nodes, node_names(block), strict=True):
            node.name = name
    for block in called:
        block.output_names = ports.outputs(block)
    blocks[-1].output_names = ports.model_outputs(blocks[-1].calls[0], outputs)
