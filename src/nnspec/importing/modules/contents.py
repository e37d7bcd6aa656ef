"""Names an opaque node, and says what it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from torch import nn

from nnspec.core.tensors import show_shape
from nnspec.core.walks import period
from nnspec.importing.modules.regions import Region, Regions
from nnspec.pytorch.capture import facts, op_name
from nnspec.pytorch.capture.frames import FunctionCall
from nnspec.pytorch.capture.record import ModuleCall
from nnspec.pytorch.private import OpOverload

NOTABLE = ("topk", "sort", "argsort", "grid_sampler_2d")  # and all from outside torch
TELLING = {"sigmoid": "sigmoid", "softmax": "softmax", "index": "a pick by index"}
OWN_LIBRARIES, MOST_NAMED = ("aten", "prim", "prims"), 8


class Contents:
    def __init__(self, regions: Regions, region: Region) -> None:
        self.regions, self.region, self.members = regions, region, regions.members(region)
        self.helper = self._main_helper()
        self.classes = list(dict.fromkeys(map(_class_name, regions.calls_within(region))))
        self.source = self._source()

    def _main_helper(self) -> FunctionCall | None:
        """The function that `forward` calls, in the innermost module that makes most calls."""
        calls = Counter(frame.call for node in self.members for frame in facts(node).frames)
        main = [call for call, count in calls.items() if 2 * count > len(self.members)]
        return next(
            (call for call in main if call.is_helper and call.depth == main[-1].depth), None
        )

    def _source(self) -> str:
        if self.region.call:
            return _class_name(self.region.call)
        if self.helper and not self.regions.weight_keys(self.region):
            return self.helper.code.co_name.lstrip("_")
        if self.classes:
            return ", ".join(self.classes[:3]) + (" and more" if self.classes[3:] else "")
        first = facts(self.members[0])
        return first.function if first.function[:1].isidentifier() else _class_name(first.stack[-1])

    def doc(self) -> str:
        """Its layers in their order, or else the modules and functions to look for."""
        names = self._layers() or list(dict.fromkeys([*self.classes, *self._functions()]))
        names = names or self._few_calls()
        names = [name for name in names if name not in self.source][: 2 * MOST_NAMED]
        runs = f"Runs {', '.join(names)}." if names else ""
        return f"{runs} {self._row()}".strip()

    def _functions(self) -> list[str]:
        kernels, helpers = [], []
        for node in self.regions.nodes[self.region.start : self.region.end + 1]:
            library, name, *_ = f"{node.target}..".split(".")
            is_foreign = name.isidentifier() and library not in OWN_LIBRARIES
            if node.op == "call_function" and (name in NOTABLE or is_foreign):
                kernels.append(name)
            calls = [frame.call for frame in facts(node).frames]
            inner = calls[calls.index(self.helper) + 1 :] if self.helper in calls else []
            helpers += [call.code.co_name for call in inner[:1] if call.is_helper]
        public = [name for name in helpers if not name.startswith("_")] or helpers
        public = [name.lstrip("_") for name in dict.fromkeys(public)]
        unsaid = [name for name in kernels if not any(name in other for other in public)]
        return [*public, *dict.fromkeys(unsaid)][:MOST_NAMED]

    def _few_calls(self) -> list[str]:
        """Of a short function that calls no others."""
        names = dict.fromkeys(op_name(x) for x in self.members if isinstance(x.target, OpOverload))
        is_short = len(names) <= MOST_NAMED
        return [TELLING[name] for name in names if is_short and name in TELLING]

    def _layers(self) -> list[str]:
        calls = dict.fromkeys(facts(node).stack[-1] for node in self.members)
        leaves = [
            x.module for x in calls if x != self.region.call and not list(x.module.children())
        ]
        if not any(list(layer.parameters()) for layer in leaves):
            return []
        names = list(_in_runs(list(map(_layer_name, leaves))))
        if len(names) > MOST_NAMED:
            counts = Counter(map(_layer_name, leaves))
            names = [x if times == 1 else f"{times} × {x}" for x, times in counts.items()]
        return [*self._functions(), *names]

    def _row(self) -> str:
        """For code that works on a selection, whose count varies."""
        result, *others = self.regions.results(self.region)
        shape = facts(result).shape or ()
        if others or not self.regions.counted or self.regions.fold(result):
            return ""
        return f"Gives n × {show_shape(shape[1:])}." if shape[1:] else ""


def _class_name(call: ModuleCall) -> str:
    return type(call.module).__name__


def _layer_name(layer: nn.Module) -> str:
    kernel = getattr(layer, "kernel_size", None)
    window = "×".join(map(str, kernel)) if isinstance(kernel, tuple) else ""
    return f"{type(layer).__name__} {window}".rstrip()


def _in_runs(names: list[str]) -> Iterator[str]:
    """`4 × (Conv2d, ReLU)`, if that is all of them."""
    if size := period(names):
        unit = ", ".join(names[:size])
        yield f"{len(names) // size} × {unit if size == 1 else f'({unit})'}"
    else:
        yield from names
