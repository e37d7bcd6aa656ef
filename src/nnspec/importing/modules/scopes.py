"""Calls of modules and functions as plain data, so that recovery never sees an `nn.Module`."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, cast

from torch import fx, nn

from nnspec.importing.modules.comments import Comment, comment_on
from nnspec.importing.modules.constructs import Unnamed
from nnspec.importing.modules.docstrings import first_sentence
from nnspec.importing.modules.saved import Saved
from nnspec.importing.recover.steps import Mention, Scope, items
from nnspec.pytorch.capture import Captured, Facts, facts
from nnspec.pytorch.capture.frames import Frame, FunctionCall
from nnspec.pytorch.capture.record import ModuleCall
from nnspec.pytorch.private import count_children


class Scopes:
    """Where each call of a run was made, and what the code there calls its tensors."""

    def __init__(self, captured: Captured, saved: Saved) -> None:
        self.calls = [node for node in captured.graph.nodes if node.op == "call_function"]
        self.results = captured.calls
        # Of the modules that are only used through their methods.
        called = {type(call.module) for call in captured.calls}
        held = {type(x) for call in captured.calls for x in call.module.children()}
        self.idle_classes = held - called
        self.saved, self.known = saved, dict[ModuleCall | FunctionCall, Scope]()

    def of_modules(self, stack: Iterable[ModuleCall]) -> tuple[Scope, ...]:
        for call in stack:
            if call not in self.known:
                self.known[call] = scope_of(self.saved.path(call.path), call.module, call.number)
        return tuple(self.known[call] for call in stack)

    def of(self, known: Facts) -> tuple[Scope, ...]:
        modules = self.of_modules(known.stack)
        found: list[Scope] = []
        frames = [x for x in known.frames if x.call.is_helper or (x.call.is_inline and x.loop)]
        for depth, module in enumerate(modules, 1):
            found.append(module)
            for frame in (frame for frame in frames if frame.call.depth == depth):
                found += [x for x in self._of_frame(frame, modules) if x is not module]
        return tuple(found)

    def of_other_run(self, known: Facts, near: Facts) -> tuple[Scope, ...]:
        """For a call from another run, which comes just before one of this run's."""
        modules, around = self.of_modules(known.stack), self.of(near)
        shared = [scope for scope in modules if scope in around]
        if len(shared) == len(near.stack) or not shared:
            return *around, *modules[len(shared) :]
        inner = self.of_modules(near.stack)[len(shared)]
        return *around[: around.index(inner)], *modules[len(shared) :]

    def _of_frame(self, frame: Frame, modules: tuple[Scope, ...]) -> list[Scope]:
        """The function, and then the turn of its loop if it is in one."""
        scope = self._of_call(frame.call, modules)
        if frame.loop is None or not (frame.call.is_helper or frame.call.is_inline):
            return [scope]
        identity, own = (frame.call.code, frame.loop), frame.call.code.co_name
        name = (
            "step" if frame.call.is_inline else f"{own}_step".lstrip("_").removeprefix("forward_")
        )
        number = hash((frame.call.number, frame.turn))
        return [scope, Scope(scope.path, number, identity, name, kind="function", is_turn=True)]

    def _of_call(self, call: FunctionCall, modules: tuple[Scope, ...]) -> Scope:
        """A function that is no helper is part of its module."""
        owner, code = modules[: call.depth][-1], call.code
        if call.is_helper and call not in self.known:
            first = code.co_consts[0] if code.co_consts else None
            # Before Python 3.14, the first constant is `None` if there is no docstring.
            documented = code.co_flags & getattr(inspect, "CO_HAS_DOCSTRING", code.co_flags)
            doc = first_sentence(first) if documented else ""
            if not doc and call.owner in self.idle_classes:  # whose panel would have said it
                doc = first_sentence(vars(call.owner).get("__doc__"))
            self.known[call] = Scope(
                owner.path, call.number, code, code.co_name, kind="function", doc=doc
            )
        return self.known.get(call, owner)

    def variables(self) -> Iterator[tuple[fx.Node, Scope, str]]:
        """Each call that ends an assignment, with the variable."""
        following: set[object] = set()
        for node in reversed(self.calls):
            known = facts(node)
            for frame in known.frames:
                if frame not in following and frame.call.in_forward and frame.variable:
                    yield (
                        node,
                        self._of_frame(frame, self.of_modules(known.stack))[-1],
                        frame.variable,
                    )
            following = set(known.frames)

    def comments(self) -> Iterator[tuple[list[fx.Node], str]]:
        """Each comment whose lines call no other code of the user's, with the calls on them."""
        found: dict[tuple[FunctionCall, int, Comment], list[fx.Node]] = {}
        calling = set()
        for node in self.calls:
            frames = facts(node).frames
            for frame in frames:
                if comment := comment_on(frame.call.code, frame.instruction):
                    found.setdefault(key := (frame.call, frame.turn, comment), []).append(node)
                    if frame is not frames[-1]:
                        calling.add(key)
        return ((nodes, key[2].text) for key, nodes in found.items() if key not in calling)

    def mentions(self) -> Iterator[tuple[fx.Node, Mention]]:
        """How each call takes, holds and returns its tensors."""
        seen: set[FunctionCall] = set()
        for known in map(facts, self.calls):
            for call in (frame.call for frame in known.frames if frame.call not in seen):
                seen.add(call)
                if call.depth <= len(known.stack) and (call.is_forward or call.is_helper):
                    scope = self._of_call(call, self.of_modules(known.stack))
                    for position, (node, name) in enumerate(call.arguments.items()):
                        yield node, Mention(scope, "argument", name, position)
                    yield from (
                        (node, Mention(scope, "variable", name)) for node, name in call.left
                    )
        yield from self._unpacked()
        for module, results in self.results.items():
            if (own := self.known.get(module)) and len(results) > 1:
                for position, (name, node) in enumerate(results.items()):
                    yield node, Mention(own, "result", name, position)

    def _unpacked(self) -> Iterator[tuple[fx.Node, Mention]]:
        """A split's parts have their names, even if those are soon given to other tensors."""
        whole = (x for x in self.calls if x.target is not operator.getitem)
        last_calls = {frame: x for x in whole for frame in facts(x).frames[-1:]}
        for frame, node in last_calls.items():
            stack = facts(node).stack
            parts = (x for x in node.users if x.target is operator.getitem)
            names = dict(enumerate(frame.unpacked)) if frame.call.depth == len(stack) else {}
            for item in (x for x in parts if x.args[1] in names):
                scope = self._of_call(frame.call, self.of_modules(stack))
                yield item, Mention(scope, "variable", names[cast(int, item.args[1])])


def scope_of(path: str, module: nn.Module, number: int = 0) -> Scope:
    if isinstance(module, Unnamed):
        return Scope(path, number, (module.name, module.identity), module.name)
    kind: Any = type(module)
    is_builtin = kind.__module__.startswith(nn.__name__)
    is_container = kind is nn.Sequential
    kept = {name: vars(module)[name] for name in _argument_names(kind) if name in vars(module)}
    return Scope(
        path,
        number,
        # Two classes may have one name. A container is known by what it holds.
        class_id=tuple(id(type(x)) for x in module.children()) if is_container else id(kind),
        class_name=kind.__name__,
        is_container=is_container,
        is_builtin=is_builtin,
        children=count_children(module),
        doc="" if is_builtin else _class_doc(kind),
        arguments={name: value for name, value in kept.items() if _is_plain(value)},
    )


def _class_doc(kind: Any) -> str:
    """A subclass with the layers and the `forward` of its base speaks of its other methods."""
    is_the_same = vars(kind).keys().isdisjoint({"__init__", "forward"})
    has_methods = any(map(inspect.isfunction, vars(kind).values()))
    return "" if is_the_same and has_methods else first_sentence(vars(kind).get("__doc__"))


@cache
def _argument_names(kind: Any) -> list[str]:
    return list(inspect.signature(kind.__init__).parameters)


def _is_plain(value: Any) -> bool:
    return all(isinstance(item, int | float | str | None) for item in items(value))
