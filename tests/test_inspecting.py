"""`graph()`, `diff` and `build(outputs=...)`."""

import json
import pickle

import networkx
import pytest
import torch
from click.testing import CliRunner
from support.language import whole

import nnspec
from nnspec.cli.editing import diff

TEXT = whole(
    """
    shared: {tied: {op: Unit}}
    nodes:
      fc:    {op: Linear, out_features: 4}
      act:   {op: ReLU, inplace: true}
      body:  {op: Unit, repeat: 3}
      parts: {op: Chunk, chunks: 2, dim: 1}
      heads: {op: Unit, each: parts}
      twice: {use: tied, from: body, times: 2}
      extra: {op: Unit, from: body, training_only: true}
      off:   {op: Tanh, from: body, when: false}
    outputs: [heads, twice, extra]
    blocks:
      Unit:
        nodes:
          fc:  {op: Linear, out_features: x.features}
          sum: {op: Add, from: [x, fc]}
          act: {op: Tanh}
    """
)


@pytest.mark.parametrize("spec", ["yolo9:t", "rtdetr", "mamba", "mixtral"])
@pytest.mark.parametrize("depth", [1, 2, None])
def test_the_graph_adds_up_to_the_model(spec, depth):
    arch = nnspec.load(spec)
    graph = arch.graph(depth)
    assert networkx.is_directed_acyclic_graph(graph)
    assert sum(n for _, n in graph.nodes(data="parameters")) == arch.parameters
    assert sum(n for _, n in graph.nodes(data="flops")) == arch.flops


def test_edges_cross_blocks_and_copies():
    arch = nnspec.loads(TEXT)
    graph = arch.graph()
    assert set(graph.predecessors("body.1.sum")) == {"body.0.act", "body.1.fc"}
    assert graph.nodes["heads.1.fc"] == {
        "op": "Linear",
        "arguments": {"out_features": 2},
        "shape": [2],
        "parameters": 6,
        "flops": 8,
    }
    assert list(arch.graph(1).predecessors("heads.0")) == ["parts"]


def test_diff_gives_what_the_command_does():
    found = nnspec.diff("yolo9:t", nnspec.load("yolo9-se:t"))
    printed = CliRunner().invoke(diff, ["yolo9:t", "yolo9-se:t"]).output
    data = CliRunner().invoke(diff, ["yolo9:t", "yolo9-se:t", "--format", "json"]).output
    assert (f"{found}\n", json.loads(json.dumps(found))) == (printed, json.loads(data))
    assert not found.same
    assert nnspec.diff("yolo9:t", "yolo9-e2e:t").same


def test_outputs_are_the_tensors_of_the_full_model():
    arch = nnspec.loads(TEXT)
    paths = ["body.1.sum", "fc", "body.0", "heads.1.fc", "parts", "extra.fc", "twice"]
    full, model = arch.build(), arch.build(outputs=paths)
    model.load_state_dict(full.state_dict())
    x = torch.randn(5, 4)
    first = full.body[0](full.fc(x).relu())
    body = full.body(full.fc(x).relu())
    wanted = {
        "body.1.sum": first + full.body[1].fc(first),
        "fc": full.fc(x),
        "body.0": first,
        "heads.1.fc": full.heads[1].fc(body[:, 2:]),
        "parts": list(body.chunk(2, 1)),
        "extra.fc": full.extra.fc(body),
        "twice": full(x)["twice"],
    }
    assert list(model(x)) == paths
    for copy in (model, pickle.loads(pickle.dumps(model)), torch.fx.symbolic_trace(model)):
        torch.testing.assert_close(copy(x), wanted, rtol=0, atol=0)
    assert list(model.eval()(x)) == [path for path in paths if path != "extra.fc"]


def test_such_a_model_is_not_exported_under_the_specs_names(tmp_path):
    arch = nnspec.load("tiny")
    with pytest.raises(nnspec.NnspecError, match="built with `outputs`"):
        arch.export(arch.build(outputs=["stem"]), tmp_path / "tiny.onnx")


def test_the_inside_of_fused_attention_can_be_returned():
    arch = nnspec.load("vit", embed=12, depth=2, height=32, width=32)
    found = arch.build(outputs=["layers.1.attention.odds"])(torch.randn(2, 3, 32, 32))
    torch.testing.assert_close(found["layers.1.attention.odds"].sum(-1), torch.ones(2, 6, 5))


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["body.1.sun"], "`Unit` has no node `sun`"),
        (["body.sum"], "needs the number of a copy, below 3"),
        (["twice.fc"], "may run many times"),
        (["off"], "is not built"),
        (["extra"], "nothing in evaluation"),
        ("fc", "must list"),
    ],
)
def test_a_path_that_names_no_one_tensor_is_refused(paths, message):
    with pytest.raises(nnspec.NnspecError, match=message):
        nnspec.loads(TEXT).build(outputs=paths)
