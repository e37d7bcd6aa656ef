"""Small views of a checked spec, for tests of the language."""

import textwrap

import pytest

import nnspec
from nnspec.core.tensors import Bundle


def shape_of(value):
    if isinstance(value, Bundle):
        return [shape_of(item) for item in value.items]
    return None if value is None else tuple(map(int, value.shape))


def outputs(arch):
    """The shape of each output; a list of them for a list."""
    return {name: shape_of(value) for name, value in arch.checked.outputs.items()}


def output(arch):
    [shape] = outputs(arch).values()
    return shape


def reads(graph):
    """What each node reads, as `name` or `name.index`."""
    return {
        name: [".".join(map(str, (wire.name, *wire.path))) for wire in node.reads()]
        for name, node in graph.nodes.items()
    }


def inner(arch, node):
    """The graph of the block that a node of the model calls."""
    return arch.checked.graph.nodes[node].calls[0].target


def refusal(action, *arguments, **params):
    """The codes of the errors that `action` raises."""
    with pytest.raises(nnspec.SpecError) as caught:
        action(*arguments, **params)
    return [diagnostic.code for diagnostic in caught.value.diagnostics]


def whole(text, inputs="{x: [4]}"):
    """A spec's text, with the keys that tests rarely care about."""
    return f"{textwrap.dedent(text)}\nnnspec: 1\nname: test\ninputs: {inputs}\n"
