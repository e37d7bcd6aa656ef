"""Gives each block its own constants and weights, so that it need not take them as inputs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import reduce

from nnspec.compiler.graph.flat import Port
from nnspec.importing.recover.constructs import Exit
from nnspec.importing.recover.steps import (
    Program,
    Scope,
    ScopedStep,
    common_scope,
    mentions,
)


def copy_constants(program: Program) -> None:
    """Each use gets its own, so that no block takes a constant as an input.

    The exception is an argument that is no constant in other calls, as a decoder's state is.
    """
    real = {
        (x.scope.class_id, x.name)
        for step in (*program.inputs, *program.steps)
        for port in step.ports
        for x in mentions(port)
        if x.role == "argument" and step.op_name != "Constant"
    }
    steps: list[ScopedStep] = []
    passed: dict[tuple[ScopedStep, Scope], ScopedStep] = {}
    for step in program.steps:
        for index, port in enumerate(() if isinstance(step.op, Exit) else step.operands):
            if (source := port.step).op_name != "Constant":
                continue
            arguments = (
                x for x in mentions(port) if x.role == "argument" and x.scope in step.scope
            )
            takers = [x.scope for x in arguments if (x.scope.class_id, x.name) in real]
            own = replace(source, scope=step.scope, variables={}, mentions={})
            if taker := next((x for x in step.scope if x in takers and x.kind == "module"), None):
                outside = replace(source, scope=step.scope[: step.scope.index(taker)])
                own = passed.setdefault((source, taker), outside)
            if not taker or own is outside:
                steps.append(own)
            step.operands = [*step.operands[:index], Port(own), *step.operands[index + 1 :]]
        steps.append(step)
    program.steps = steps
    program.prune()


def copy_parameters(program: Program) -> None:
    """Each call of a module gets its own node for a weight, as it does for a layer."""
    uses, copies = program.uses(), dict[ScopedStep, list[ScopedStep]]()
    for source in (step for step in program.steps if step.op_name == "Parameter" and step.weights):
        owner, calls = source.weights[""].rpartition(".")[0], defaultdict(list)
        for user in uses.get(Port(source), ()):
            own = (x for x in user.scope if x.path == owner and x.kind == "module") if user else ()
            calls[next(iter(own), None)].append(user)
        for users in calls.values() if len(calls) > 1 and None not in calls else ():
            steps = [user for user in users if user]
            copy = replace(source, scope=reduce(common_scope, (user.scope for user in steps)))
            copies.setdefault(steps[0], []).append(copy)
            for step in steps:
                step.operands = [Port(copy) if x.step is source else x for x in step.operands]
    program.steps = [new for step in program.steps for new in (*copies.get(step, ()), step)]
    program.prune()
