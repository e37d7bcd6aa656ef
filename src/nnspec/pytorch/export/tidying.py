"""Simplifies an exported graph, with only the rewrites that change no result.

The exporter's own optimiser matches constants loosely: it takes `x + 1e-8` for `x + 0` and
`x * 1.000001` for `x * 1`, and drops both. So the rules are listed here, and all of them are
about shapes and types. Runtimes fold arithmetic by themselves, and so does `optimize`.
"""

from __future__ import annotations

from onnx_ir.passes import common as passes
from onnxscript import ir, optimizer, rewriter
from onnxscript.rewriter.rules import common as rules

RULES = (
    rules.cast_constant_of_shape_rule,
    rules.collapse_slice_rule,
    rules.no_op_cast_rule,
    rules.no_op_expand_rule,
    rules.no_op_transpose_rule,
    rules.remove_optional_bias_from_conv_rule,
    rules.remove_optional_bias_from_conv_transpose_rule,
    rules.squeeze_reshape_1d_rule,
    rules.transpose_transpose_rule,
    rules.unsqueeze_unsqueeze_rule,
)


def tidy(onnx: ir.Model) -> None:
    passes.InlinePass()(onnx)
    optimizer.fold_constants(onnx, onnx_shape_inference=True)
    rewriter.pattern.RewriteRuleSet(RULES).apply_to_model(onnx)  # `rewrite` prints, in 0.6
    passes.RemoveUnusedNodesPass()(onnx)
    passes.RemoveUnusedOpsetsPass()(onnx)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(onnx)
    passes.DeduplicateInitializersPass()(onnx)
    passes.CommonSubexpressionEliminationPass()(onnx)
    _keep_pads_from_pools(onnx.graph)
    passes.NameFixPass()(onnx)
    for node in onnx.graph.all_nodes():
        node.metadata_props.clear()  # a stack trace, with the paths of this machine


def _keep_pads_from_pools(graph: ir.Graph) -> None:
    """onnxruntime merges zero padding into a pool's own, which does not count as zeros.

    The largest of one tensor is that tensor, and is a step that onnxruntime leaves in between.
    """
    for pool in list(graph):
        if pool.op_type not in ("MaxPool", "AveragePool"):
            continue
        source = pool.inputs[0].producer() if pool.inputs[0] else None
        if source and source.op_type == "Pad":
            graph.insert_before(pool, barrier := ir.node("Max", source.outputs))
            pool.replace_input_with(0, barrier.outputs[0])
