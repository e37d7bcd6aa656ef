"""The user's functions that are running when a call is made, and the names that they give it.

The names come from bytecode, so they need no source file.
"""

from __future__ import annotations

import dis
import sys
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from inspect import CO_GENERATOR, CO_VARARGS
from itertools import pairwise, takewhile
from types import CodeType, FrameType
from typing import Any, NamedTuple

from torch import Tensor, fx

from nnspec.pytorch.capture.nesting import flatten

LONGEST_LIST = 64


@dataclass(eq=False)
class FunctionCall:
    code: CodeType
    depth: int  # how many calls of modules hold it
    number: int  # among all of the run's
    in_forward: bool  # it is `forward` or below, and not a decorator or a hook
    # Tensors by the name of their variable, or as `name.0` for an item of a list.
    arguments: dict[fx.Node, str] = field(default_factory=dict)
    left: list[tuple[fx.Node, str]] = field(default_factory=list)  # in its variables, at its end
    owner: type | None = None  # of `self`, if it is a method
    calls_modules: bool = False
    latest: int = -1  # the instruction that it was last seen at
    last_call: tuple[int, int] | None = None  # the instruction and turn that last made one
    turns: int = 0  # how often it has been seen to start its outermost loop again
    now: Frame | None = None  # kept until it moves, as most are waiting for the calls below them

    def frame(self) -> Frame:
        self.now = Frame(self, self.latest, self.turns)
        return self.now

    def move_to(self, instruction: int) -> None:
        if instruction < self.latest:
            ends = (instruction, self.latest)
            round_both = [loop for loop in _loops(self.code) if all(x in loop for x in ends)]
            self.turns += len(round_both) < 2
        self.latest, self.now = instruction, None

    def note_call(self) -> None:
        """A second call from one instruction shows a jump back that was not seen."""
        is_nested = sum(self.latest in loop for loop in _loops(self.code)) > 1
        if self.last_call == (self.latest, self.turns) and not is_nested:
            self.turns, self.now = self.turns + 1, None
        self.last_call = self.latest, self.turns

    @cached_property
    def is_forward(self) -> bool:
        return self.code.co_name == "forward"

    @cached_property
    def is_inline(self) -> bool:
        """Whether it is `forward`, or a comprehension, which has a frame before Python 3.12."""
        return self.is_forward or (self.in_forward and self.code.co_name == "<listcomp>")

    @cached_property
    def is_helper(self) -> bool:
        """Whether it is a named function that `forward` calls, directly or not."""
        code = self.code
        plain = code.co_name.isidentifier() and not code.co_flags & CO_GENERATOR
        takes_named = code.co_argcount + code.co_kwonlyargcount > 0
        inner = self.in_forward and not self.is_forward
        return plain and takes_named and inner


class Frame(NamedTuple):
    call: FunctionCall
    instruction: int
    turn: int

    @property
    def loop(self) -> int | None:
        """Where the outermost `for` loop starts that the instruction is in."""
        return _loop_round(self.call.code, self.instruction)

    @property
    def variable(self) -> str:
        """The one name under which the instruction's result is stored, if there is one."""
        offsets, names = _stores(self.call.code)
        following = bisect_right(offsets, self.instruction)
        return names[following] if following < len(names) else ""

    @property
    def unpacked(self) -> list[str]:
        """The names of the instruction's results, as in `a, b = x.chunk(2)`."""
        return _unpackings(self.call.code).get(self.instruction, [])


class Frames:
    def __init__(
        self, top: CodeType, hidden: tuple[str, ...], node_of: Callable[[Any], fx.Node | None]
    ) -> None:
        """It sees the frames below `top`, but not those of files that start with `hidden`."""
        self.top, self.hidden, self.node_of = top, hidden, node_of
        self.live: list[tuple[FrameType, FunctionCall]] = []
        self.places: dict[FrameType | None, int] = {}  # in that list, from 1
        self.count = 0

    def enter_module(self, depth: int) -> None:
        calls = [frame.call for frame in self.current(depth)]
        for call in calls:
            call.calls_modules = True
        if calls and calls[-1].depth == depth:
            calls[-1].note_call()

    def current(self, depth: int) -> tuple[Frame, ...]:
        """Outermost first. `depth` modules are running, and a new frame belongs to the last."""
        new, frame = [], sys._getframe().f_back
        places = self.places
        while frame and frame.f_code is not self.top and frame not in places:
            if not frame.f_code.co_filename.startswith(self.hidden):
                new.append(frame)
            frame = frame.f_back
        self.end_calls(places.get(frame, 0))
        running = len(self.live)
        for frame in reversed(new):
            self.live.append((frame, self._call(frame, depth)))
            places[frame] = len(self.live)
        for frame, call in self.live:
            if frame.f_lasti != call.latest:
                call.move_to(frame.f_lasti)
        for (_, caller), (_, call) in pairwise(self.live[max(running - 1, 0) :] if new else ()):
            if call.is_helper and call.depth == caller.depth:
                caller.note_call()
        return tuple([call.now or call.frame() for _, call in self.live])

    def end_calls(self, still_running: int) -> None:
        """A frame that has returned keeps its variables for as long as it is held."""
        for frame, call in self.live[still_running:]:
            del self.places[frame]
            if call.in_forward:
                for name, value in frame.f_locals.items():
                    found = ((self.node_of(x), key) for key, x in _shallow(name, value))
                    call.left += [(node, key) for node, key in found if node]
        del self.live[still_running:]

    def _call(self, frame: FrameType, depth: int) -> FunctionCall:
        code, self.count = frame.f_code, self.count + 1
        below = any(call.depth == depth and call.in_forward for _, call in self.live[-1:])
        call = FunctionCall(code, depth, self.count, below or code.co_name == "forward")
        values = frame.f_locals
        call.owner = type(values["self"]) if "self" in values else None
        named = code.co_argcount + code.co_kwonlyargcount
        for name in code.co_varnames[: named + bool(code.co_flags & CO_VARARGS)]:
            tensors = flatten(values.get(name), name) if name != "self" else {}
            for key, tensor in tensors.items():
                if node := self.node_of(tensor):
                    call.arguments.setdefault(node, key)
        return call


def _shallow(name: str, value: Any) -> list[tuple[str, Tensor]]:
    """A tensor, or those of a short list. Other variables may hold anything, even themselves."""
    if isinstance(value, list | tuple) and len(value) <= LONGEST_LIST:
        return [(f"{name}.{n}", x) for n, x in enumerate(value) if isinstance(x, Tensor)]
    return [(name, value)] if isinstance(value, Tensor) else []


@cache
def _stores(code: CodeType) -> tuple[list[int], list[str]]:
    """Each instruction's offset, and the variable that it stores to."""
    offsets, names, steps = [], [], list(dis.get_instructions(code))
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        # Python 3.11 calls a built-in function from the instruction before `CALL`.
        store = following if step.opname == "CALL" else step
        name = store.argval[0] if isinstance(store.argval, tuple) and store.argval else store.argval
        offsets.append(step.offset)
        names.append(name if store.opname.startswith(("STORE_FAST", "STORE_DEREF")) else "")
    return offsets, names


@cache
def _unpackings(code: CodeType) -> dict[int, list[str]]:
    """By each offset at which a frame may stand during the call."""
    found, steps = dict[int, list[str]](), list(dis.get_instructions(code))
    for place, step in enumerate(steps):
        if step.opname == "UNPACK_SEQUENCE" and steps[place - 1].opname.startswith("CALL"):
            stores = takewhile(lambda x: x.opname.startswith("STORE_FAST"), steps[place + 1 :])
            groups = (x.argval if isinstance(x.argval, tuple) else [x.argval] for x in stores)
            names = [name for group in groups for name in group][: step.argval]
            first = place - 1 - (steps[place - 2].opname == "PRECALL")
            found |= dict.fromkeys(range(steps[first].offset, step.offset), names)
    return found


@cache
def _loop_round(code: CodeType, instruction: int) -> int | None:
    return next((x.start for x in _loops(code) if instruction in x), None)


@cache
def _loops(code: CodeType) -> list[range]:
    steps = dis.get_instructions(code)
    return [range(step.offset, step.argval) for step in steps if step.opname == "FOR_ITER"]
