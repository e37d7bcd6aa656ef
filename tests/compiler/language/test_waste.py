"""Warnings about work that nothing needs."""

import pytest

BLOCKS = """
inputs: {x: [4]}
blocks:
  Pair:
    nodes:
      a: {op: Linear, out_features: 4}
      b: {op: Linear, out_features: 2}
      c: {op: Identity, from: a}
    outputs: [a, b, c]
  Outer:
    nodes: {p: {op: Pair}}
    outputs: {first: p.a, second: p.b}
"""


def messages(load, nodes):
    return [w.message for w in load(BLOCKS + nodes).warnings if w.code == "unused-node"]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (
            "nodes: {p: {op: Pair}}\noutputs: [p.a]",
            "the output `b` of `Pair`, which costs 16 FLOPs",
        ),
        (
            "nodes: {o: {op: Outer}}\noutputs: [o.first]",
            "the output `b` of `Pair`, which costs 16 FLOPs",
        ),
        (
            "nodes: {e: {op: Linear, each: [x, x], out_features: 1}}\noutputs: [e.0]",
            "`e.1`, which costs 8 FLOPs",
        ),
    ],
)
def test_a_result_that_costs_something_and_is_never_read_gets_a_warning(load, nodes, expected):
    assert messages(load, nodes) == [f"nothing reads {expected}"]


@pytest.mark.parametrize(
    "nodes",
    [
        "nodes: {p: {op: Pair}}\noutputs: [p.b]",
        "nodes: {p: {op: Pair}}",
        "nodes: {p: {op: Pair}, q: {op: Pair, from: p.a}}\noutputs: [q.b]",
        "nodes: {s: {op: Chunk, chunks: 1, dim: 1}, j: {op: Concat, dim: 1}}",
    ],
    ids=["free outputs", "read whole", "read by one caller", "a list of one"],
)
def test_what_is_free_or_read_somewhere_gets_none(load, nodes):
    assert messages(load, nodes) == []


def test_a_concat_of_one_tensor_gets_a_warning(load):
    found = messages(load, "nodes: {j: {op: Concat, dim: 1}}")
    assert found == ["`Concat` is given only `x`, so it does nothing"]
