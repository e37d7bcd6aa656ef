"""Finds the stretches of a run that become opaque nodes.

A region is a stretch of consecutive calls, so nothing leaves it and comes back. It starts at a
call that has no op, and ends as soon as all that it hands on has one row for each sample again.
If that is most of a module, it is the whole module, which its user can then give to `build`.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import fx
from torch.utils.flop_counter import FlopCounterMode

from nnspec.core.walks import reachable
from nnspec.importing.modules.batch import Fold
from nnspec.pytorch.capture import (
    Captured,
    Read,
    arguments,
    facts,
    op_name,
    plain_name,
    value_sources,
)
from nnspec.pytorch.capture.record import ModuleCall
from nnspec.pytorch.private import OpOverload

MOST_PIECES = 8


@dataclass(frozen=True)
class Region:
    start: int  # positions in the run
    end: int  # inclusive
    reason: str
    call: ModuleCall | None = None  # if it is the whole of one


class Regions:
    def __init__(
        self,
        captured: Captured,
        fixed: set[fx.Node],
        axes: Mapping[fx.Node, int],
        inputs: Mapping[fx.Node, Fold | None],
        batch: int,
    ) -> None:
        """`axes` says where each node has the batch, if just one axis follows the batch size."""
        self.captured, self.axes, self.inputs, self.batch = captured, axes, inputs, batch
        self.nodes = [node for node in captured.graph.nodes if node.op != "output"]
        self.position = {node: position for position, node in enumerate(self.nodes)}
        self.needed = set(reachable(captured.outputs.values(), value_sources))
        self.varying = {x for x in self.nodes if facts(x).from_inputs and x not in fixed}
        self.spans: dict[ModuleCall, list[int]] = {}
        for position, node in enumerate(self.nodes):
            for call in facts(node).stack if node.op == "call_function" else ():
                self.spans.setdefault(call, [position, position])[1] = position
        self.last_use = dict.fromkeys(captured.outputs.values(), len(self.nodes))
        for node in reversed(self.nodes):
            for source in value_sources(node) if node in self.needed else ():
                self.last_use.setdefault(source, self.position[node])
        self.counted = self._counted_by_values() if batch == 1 else set()
        # For each position, how far a region that holds it must go.
        loose = {x for x in self.varying if self.fold(x) is None}
        self.reach = [self.last_use.get(x, 0) if x in loose else 0 for x in self.nodes]

    def _counted_by_values(self) -> set[fx.Node]:
        """What follows a selection such as NMS, whose size may agree in two runs only by chance.

        It has a size of its own again where a module returns it, cut to a fixed length.
        """
        returned = {node for results in self.captured.calls.values() for node in results.values()}
        found, uncut = set[fx.Node](), set[fx.Node]()
        for node in filter(self.varying.__contains__, self.nodes):
            if _selects(node) or not uncut.isdisjoint(_size_sources(node)):
                uncut.add(node)
            if node in uncut or not (node in returned or found.isdisjoint(node.all_input_nodes)):
                found.add(node)
        return found

    def fold(self, node: fx.Node) -> Fold | None:
        """Where it has the batch, if it has a like share for each sample."""
        if node.op == "placeholder":
            return self.inputs[node] or Fold(batch=self.batch)
        known, axis = facts(node), self.axes.get(node)
        if axis is None or not known.shape or not all(known.shape) or node in self.counted:
            return None
        if known.shape[axis] % self.batch:
            return None
        if known.dtype is None or known.dtype.is_complex:
            return None
        return Fold(axis, 1, known.shape[axis] // self.batch, self.batch)

    def members(self, region: Region) -> list[fx.Node]:
        stretch = self.nodes[region.start : region.end + 1]
        return [node for node in stretch if node in self.varying and node.op != "placeholder"]

    def results(self, region: Region) -> list[fx.Node]:
        found = [x for x in self.members(region) if self.last_use.get(x, 0) > region.end]
        returned = self.captured.calls[region.call].values() if region.call else ()
        return [x for x in dict.fromkeys([*returned, *found]) if x in found]

    def operands(self, region: Region) -> list[fx.Node]:
        """What it takes from outside. A module's come in the order of its arguments."""
        members = self.members(region)
        taken = [x for node in members for x in value_sources(node) if x in self.varying]
        outside = set(taken) - set(members)
        passed = self.captured.arguments[region.call] if region.call else ()
        return [x for x in dict.fromkeys([*passed, *taken]) if x in outside]

    def around(self, node: fx.Node, reason: str, floor: int) -> Region:
        """The region of a call that has no op. It does not reach back before `floor`."""
        if node.target is operator.getitem:
            node = node.all_input_nodes[0]
        start = max(self.position[node], floor)
        region = self.closed(Region(start, max(start, self.position[node]), reason))
        return self.whole_module(region, floor) or region

    def closed(self, region: Region) -> Region:
        """`region`, made as much longer as it must be."""
        end, position = region.end, region.start
        while position <= end and position < len(self.nodes):
            stretch, position = self.reach[position : end + 1], end + 1
            end = max(end, *stretch)
        return Region(region.start, min(end, len(self.nodes) - 1), region.reason)

    def stack(self, region: Region) -> tuple[ModuleCall, ...]:
        """The calls of modules that hold all of it."""
        calls = facts(self.nodes[region.end]).stack
        return tuple(call for call in calls if self.spans.get(call, [0])[0] <= region.start)

    def calls_within(self, region: Region) -> list[ModuleCall]:
        """The outermost calls of modules that lie wholly in it, but for one that it is."""

        def is_within(call: ModuleCall) -> bool:
            start, end = self.spans[call]
            return region.start <= start and end <= region.end and call is not region.call

        stacks = (facts(node).stack[1:] for node in self.members(region))
        found = (next(filter(is_within, stack), None) for stack in stacks)
        return list(dict.fromkeys(filter(None, found)))

    def pieces(self, region: Region) -> list[Region]:
        """What follows a selection is a piece for each module, which can then be told apart.

        A stretch that a test of values may decide stays whole.
        """
        members = self.members(region)
        if region.call or not region.start or all(map(self.fold, self.results(region))):
            return [region]
        wholes = {tuple(self.spans[call]): call for call in self.calls_within(region)}
        ends = (self.spans[call][1] for call in facts(members[0]).stack)
        cuts = {*(start for start, _ in wholes), *(end + 1 for _, end in wholes)}
        cuts |= {end + 1 for end in ends}
        for read in (read for read in self.captured.reads if read.from_inputs):
            cuts = {x for x in cuts if not read.position < x <= self._end_of(read)}
        starts = sorted(x for x in cuts if region.start < x <= region.end)
        spans = pairwise([region.start, *starts, region.end + 1])
        found = [Region(a, b - 1, region.reason, wholes.get((a, b - 1))) for a, b in spans]
        return found if len(found) <= MOST_PIECES else [region]

    def _end_of(self, read: Read) -> int:
        return self.spans.get(read.stack[-1], [read.position] * 2)[1]

    def whole_module(self, region: Region, floor: int) -> Region | None:
        stack = self.stack(region)
        if len(stack) < 2:
            return None
        start, end = self.spans[stack[-1]]
        whole = Region(start, end, region.reason, stack[-1])
        members = self.members(whole)
        is_leaf = all(facts(node).stack[-1] == stack[-1] for node in members)
        small = (is_leaf and len(members) <= 12) or 2 * len(self.members(region)) >= len(members)
        return whole if small and start >= floor and self.closed(whole).end == end else None

    def of_test(self, read: Read, reason: str) -> Region:
        """All that a test of a tensor's values may decide: the rest of its module's call."""
        start, end = self.spans.get(read.stack[-1], [read.position] * 2)
        if len(read.stack) > 1:
            whole = Region(start, end, reason, read.stack[-1])
            if self.closed(whole).end == end and self.position[read.node] >= start:
                return whole
        tested = reachable([read.node], lambda x: [] if self.fold(x) else value_sources(x))
        first = min(
            [
                read.position,
                *(self.position[x] for x in tested if x in self.varying and not self.fold(x)),
            ]
        )
        return self.closed(Region(min(first, end), end, reason))

    def joined(self, regions: Iterable[Region]) -> list[Region]:
        """Without overlaps, and with one for those that a function has in a row."""
        found: list[Region] = []
        for region in sorted(regions, key=lambda x: (x.start, -x.end)):
            if found and region.end <= found[-1].end:
                continue
            if found and (region.start <= found[-1].end or self._adjoin(found[-1], region)):
                both = self.closed(Region(found[-1].start, region.end, found[-1].reason))
                floor = found[-2].end + 1 if len(found) > 1 else 0
                found[-1] = self.whole_module(both, floor) or both
            else:
                found.append(region)
        return found

    def _adjoin(self, first: Region, second: Region) -> bool:
        if first.call or second.call:
            return False
        stretch = [facts(x) for x in self.nodes[first.end : second.start + 1] if x.op != "get_attr"]
        alike = all(one.stack == other.stack for one, other in pairwise(stretch))
        weighted = any(
            x.op == "get_attr" and facts(x).from_weights
            for x in self.nodes[first.end : second.start]
        )
        ends = (
            {x.call for x in end.frames if x.call.is_helper} for end in (stretch[0], stretch[-1])
        )
        in_helper = any(call.depth == len(stretch[0].stack) for call in set.intersection(*ends))
        return alike and not weighted and (in_helper or stretch[0].function == stretch[-1].function)

    def top_level(self, reason: str) -> list[Region]:
        """Each call of the model's own parts, for a picture when nothing finer holds."""
        depth = 1
        while len(calls := self._calls_at(depth)) == 1 and self._calls_at(depth + 1):
            depth += 1  # a wrapper round the whole model
        wholes = (Region(self.spans[call][0], self.spans[call][1], reason, call) for call in calls)
        found = [x if self.closed(x).end == x.end else self.closed(x) for x in wholes]
        return self.joined(x for x in found if self.results(x))

    def everything(self, reason: str) -> Region:
        return Region(0, len(self.nodes) - 1, reason)

    def _calls_at(self, depth: int) -> list[ModuleCall]:
        stacks = (facts(node).stack for node in self.nodes if node in self.varying)
        return list(dict.fromkeys(stack[depth] for stack in stacks if len(stack) > depth))

    def weight_keys(self, region: Region) -> list[str]:
        """The parameters that it reads, and the rest of its module's."""

        def constant_sources(node: fx.Node) -> list[fx.Node]:
            return [x for x in node.all_input_nodes if x not in self.varying]

        read = reachable(self.members(region), constant_sources)
        keys = [str(x.target) for x in read if x.op == "get_attr" and facts(x).from_weights]
        if region.call:
            keys += [key for key, _ in region.call.module.named_parameters(region.call.path)]
        return list(dict.fromkeys(keys))

    def flops(self, region: Region) -> int:
        """For one sample, as PyTorch counts them."""

        def blank(node: fx.Node) -> torch.Tensor:
            return torch.empty(facts(node).shape or (), dtype=facts(node).dtype, device="meta")

        with FlopCounterMode(display=False) as counter:
            for node in self.members(region):
                args, kwargs = fx.map_arg((node.args, node.kwargs), blank)
                try:
                    node.target(*args, **kwargs)  # type: ignore[operator]
                except Exception:  # it needs values, or has no kernel here
                    continue
        total: int = counter.get_total_flops()
        return total // self.batch


def _selects(node: fx.Node) -> bool:
    """Whether its result's size may depend on values, as with a foreign kernel's indices."""
    if not isinstance(node.target, OpOverload):
        return False
    if op_name(node) == "index":  # which has the tag even if its indices are integers
        return any(facts(x).dtype == torch.bool for x in node.all_input_nodes[1:])
    is_foreign = node.target.namespace != "aten" and facts(node).dtype == torch.int64
    return is_foreign or torch.Tag.dynamic_output_shape in node.target.tags


def _size_sources(node: fx.Node) -> list[fx.Node]:
    """The tensors that decide how many rows it has."""
    name, sources = plain_name(node), node.all_input_nodes
    if name == "topk" or (name == "slice" and _cuts_rows(node)):
        return []
    return {"index": sources[1:], "index_put": sources[:1]}.get(name, sources)


def _cuts_rows(node: fx.Node) -> bool:
    given, rows = arguments(node), (facts(node).shape or (0,))[0]
    return given["dim"] == 0 and not given["start"] and given["end"] == rows
