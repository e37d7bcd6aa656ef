"""Runs an exported model both ways: the file in onnxruntime, and its steps in PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from torch import Tensor, fx
from torch.export import ExportedProgram

from nnspec.core.diagnostics import NnspecError
from nnspec.pytorch.export.ties import is_ranking


class MissingKernel(NnspecError):
    """The file is valid, but onnxruntime cannot run one of its ops in that dtype on a CPU."""


class Session:
    """With `probes`, it gives those intermediate results in place of the outputs."""

    def __init__(self, file: Path, probes: Sequence[str] = (), optimised: bool = True) -> None:
        self.probes = list(probes)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # errors are raised too
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_cpu_mem_arena = False  # it would hold the peak until the session ends
        if not optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with _reported():
            self.session = onnxruntime.InferenceSession(
                _probed(file, probes) if probes else file,
                options,
                providers=["CPUExecutionProvider"],
            )

    def run(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        if any(x.dtype == torch.bfloat16 for x in inputs.values()):
            raise MissingKernel("onnxruntime takes its inputs from NumPy, which has no bfloat16")
        arrays = {name: x.cpu().numpy() for name, x in inputs.items()}
        with _reported():
            results = self.session.run(self.probes or None, arrays)
        device = next(iter(inputs.values())).device
        return [torch.as_tensor(result, device=device) for result in results]


def _probed(file: Path, probes: Sequence[str]) -> Path:
    """A copy with more outputs. It lies beside `file`, to share any file of weights."""
    proto = onnx.load(file, format="protobuf", load_external_data=False)
    present = {output.name for output in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=n) for n in probes if n not in present)
    copy = file.with_name("probed" if file.name != "probed" else "probed again")
    copy.write_bytes(proto.SerializeToString())
    return copy


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except errors.NotImplemented as error:
        raise MissingKernel(f"onnxruntime lacks a kernel: {_reason(error)}") from None
    except Exception as error:  # its errors have no base class of their own
        raise NnspecError(f"onnxruntime cannot run the ONNX file: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].split(" : ", 3)[-1]


# Given a step, its result and a way to look up its operands, gives the value to carry on from.
Visit = Callable[[fx.Node, Any, Mapping[fx.Node, Any]], Any]


def run_steps(program: ExportedProgram, inputs: Mapping[str, Tensor], visit: Visit) -> list[Tensor]:
    signature, given = program.graph_signature, iter(inputs.values())
    state = {**program.state_dict, **program.constants}
    operands = [
        next(given) if spec.target is None else state[spec.target] for spec in signature.input_specs
    ]
    results = _Interpreter(program.graph_module, visit).run(*operands)
    return [
        result
        for result, spec in zip(results, signature.output_specs, strict=True)
        if spec.target is None and result is not None
    ]


class _Interpreter(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, visit: Visit) -> None:
        super().__init__(module)
        self.visit, self.extra_traceback = visit, False
        # Ties among a ranking's indices are settled from its operand, so that is never freed.
        ranked = {node.args[0].args[0] for node in self.graph.nodes if is_ranking(node)}
        for last_uses in self.user_to_last_uses.values():
            last_uses[:] = [node for node in last_uses if node not in ranked]

    def run_node(self, n: fx.Node) -> Any:
        result = super().run_node(n)
        return self.visit(n, result, self.env) if n.op == "call_function" else result
