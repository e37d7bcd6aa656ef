"""An op whose results have names, and types of their own."""

import pytest
import torch

import nnspec
from nnspec.pytorch.export.translations import TRANSLATIONS, op

SPEC = """
    inputs: {x: [8]}
    nodes:
      best: {op: TopK, k: 3}
      odds: {op: Softmax, from: best.values, dim: -1}
      look: {op: Embedding, from: best.indices, num_embeddings: 8, embedding_dim: 2}
    outputs: [odds, look]
"""


def test_code_unpacks_them_under_the_name_of_their_node(load):
    assert "best_values, best_indices = x.topk(3)" in load(SPEC).source()


def test_an_imported_spec_reads_them_by_name(load):
    text = nnspec.from_module(load(SPEC).build(), torch.rand(2, 8)).text
    assert ".values" in text and ".indices" in text


def test_verify_follows_code_that_reads_them_as_attributes(load):
    arch = load("inputs: {x: [8]}\nnodes: {best: {op: TopK, k: 3}}\noutputs: {o: best.indices}")
    model = arch.build()

    class Right(type(model)):
        def forward(self, x):
            return x.topk(3).indices

    class Wrong(type(model)):
        def forward(self, x):
            return x.topk(3).values

    arch.verify(Right())
    with pytest.raises(nnspec.VerificationError, match="the output `o`"):
        arch.verify(Wrong())


def test_keeping_more_than_there_is_names_both_sizes(load):
    with pytest.raises(nnspec.SpecError, match="`k` is 9, but axis 1 has a size of 8"):
        load(SPEC.replace("k: 3", "k: 9"))


@pytest.mark.parametrize("dtype", ["float", "int"])
def test_export_lets_the_runtime_break_ties(load, tmp_path, dtype):
    arch = load(SPEC.replace("[8]", f"{{shape: [8], dtype: {dtype}}}").replace("Softmax", "Cumsum"))
    assert arch.export(arch.build(), tmp_path / "best.onnx").exists()


def test_export_refuses_the_indices_of_other_values(load, tmp_path, monkeypatch):
    def smallest(x, k, dim=-1, largest=True, sorted=True):
        values, _ = op.TopK(x, [k], axis=dim)
        return values, op.TopK(x, [k], axis=dim, largest=0)[1]

    monkeypatch.setitem(TRANSLATIONS, torch.ops.aten.topk.default, smallest)
    arch = load(SPEC)
    with pytest.raises(nnspec.NnspecError, match="differs in"):
        arch.export(arch.build(), tmp_path / "best.onnx")
