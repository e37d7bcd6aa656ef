"""A torch.fx tracer that other threads do not notice.

While it traces, torch.fx replaces `__call__` and `__getattr__` on `nn.Module` itself, so every
module in the process comes through the tracer, and two traces would undo each other's patches.
So one trace runs at a time, and what other threads do passes through untouched.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import fx, nn

from nnspec.pytorch.private import set_tracing_flag

TRACING = threading.RLock()


class _TrueInThread:
    def __init__(self, thread: int) -> None:
        self.thread = thread

    def __bool__(self) -> bool:
        return threading.get_ident() == self.thread


class WeightTracer(fx.Tracer):
    """Records parameters and buffers. torch.fx would search the whole module for each of them."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.thread = module, threading.get_ident()
        self.weights = dict([*module.named_parameters(), *module.named_buffers()])
        self.paths = {id(weight): path for path, weight in reversed(self.weights.items())}

    def trace(self, root: Any, concrete_args: Any = None) -> fx.Graph:
        with TRACING:
            return super().trace(root, concrete_args)

    def create_args_for_root(self, *args: Any, **kwargs: Any) -> Any:
        # torch 2.10 has just raised one flag for all threads, and compiled models refuse to run
        # under it. It puts the old value back when the trace ends.
        set_tracing_flag(_TrueInThread(self.thread))
        return super().create_args_for_root(*args, **kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Any]) -> Any:
        path = self.paths.get(id(attr_val))
        if path is None or threading.get_ident() != self.thread:
            return attr_val
        if path not in parameter_proxy_cache:
            parameter_proxy_cache[path] = self.create_proxy("get_attr", path, (), {})
        return parameter_proxy_cache[path]

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if m is self.module or threading.get_ident() != self.thread:
            return forward(*args, **kwargs)
        return super().call_module(m, forward, args, kwargs)


@contextmanager
def seen_in_mode(module: nn.Module, training: bool) -> Iterator[None]:
    """Only this thread sees the mode.

    Another may be serving the same model, and in training mode would overwrite its statistics.
    """
    thread = threading.get_ident()
    modes = {id(part): training for part in module.modules()}

    def read(part: nn.Module) -> bool:
        if threading.get_ident() == thread and id(part) in modes:
            return modes[id(part)]
        if "training" not in vars(part):
            raise AttributeError("training")  # which sends Python on to `__getattr__`
        return bool(vars(part)["training"])

    def write(part: nn.Module, mode: bool) -> None:
        if threading.get_ident() == thread and id(part) in modes:
            modes[id(part)] = mode
        else:
            vars(part)["training"] = mode

    with TRACING:
        nn.Module.training = property(read, write)  # type: ignore[assignment]
        try:
            yield
        finally:
            del nn.Module.training
