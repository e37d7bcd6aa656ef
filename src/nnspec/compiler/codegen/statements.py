"""The body of a forward method, and the names of its variables.

Statements are written with a placeholder, such as `$3`, for each variable. Once all are known, a
value that only the next line reads is nested into it or given a scratch name. That reads as people
write, and frees each activation as soon as it has been used.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from nnspec.compiler.codegen.python import Namespace, is_atom

_TOKEN = re.compile(r"\$\d+")  # no Python has it, and `python.literal` escapes it in strings
_TARGETS = re.compile(rf"^ *(?:{_TOKEN.pattern},? )+= ")
NESTED_WIDTH = 50
NESTED_DEPTH = 3


@dataclass
class Statement:
    targets: list[str]
    value: str = ""  # of a plain assignment, or of the return if there are no targets
    lines: list[str] = field(default_factory=list)  # of anything else
    depth: int = 1

    def tokens(self) -> list[str]:
        """The variables that it reads."""
        values = [self.value, *(_TARGETS.sub("", line) for line in self.lines)]
        return _TOKEN.findall(" ".join(values))


def _chains(statement: Statement, following: Statement) -> bool:
    """Whether a tensor is all that the next line reads, so that it needs no name of its own."""
    return len(set(following.tokens())) == 1 and not statement.value.startswith("[")


class Body:
    def __init__(self, names: Namespace) -> None:
        self.names = names
        self.hints: dict[str, str] = {}
        self.fixed: dict[str, str] = {}
        self.statements: list[Statement] = []

    def variable(self, hint: str) -> str:
        token = f"${len(self.hints)}"
        self.hints[token] = hint
        return token

    def parameter(self, hint: str) -> str:
        token = self.variable(hint)
        self.fixed[token] = self.names.claim(hint)
        return token

    def assign(self, hint: str, value: str) -> str:
        self.statements.append(Statement([token := self.variable(hint)], value))
        return token

    def lines(self) -> list[str]:
        statements = self._nested()
        names = self._named(statements)
        lines = []
        for statement in statements:
            targets = ", ".join(statement.targets)
            if statement.lines:
                lines += statement.lines
            elif not targets:
                lines += [] if statement.value == "None" else [f"return {statement.value}"]
            elif names[statement.targets[0]] != names.get(statement.value):
                lines.append(f"{targets} = {statement.value}")
        return [_TOKEN.sub(lambda match: names[match[0]], line) for line in lines] or ["pass"]

    def _nested(self) -> list[Statement]:
        uses = Counter(token for statement in self.statements for token in statement.tokens())
        kept: list[Statement] = []
        for statement in self.statements:
            while kept and (merged := self._merged(kept[-1], statement, uses)):
                kept.pop()
                statement = merged
            kept.append(statement)
        return kept

    def _merged(self, inner: Statement, outer: Statement, uses: Counter[str]) -> Statement | None:
        if inner.lines or outer.lines or len(inner.targets) != 1 or uses[inner.targets[0]] != 1:
            return None
        use = next((x for x in _TOKEN.finditer(outer.value) if x[0] == inner.targets[0]), None)
        if use is None:
            return None
        before, after = outer.value[: use.start()], outer.value[use.end() :]
        value = before + inner.value + after
        if not before and not after:
            return Statement(outer.targets, value, depth=inner.depth)
        whole_argument = before.endswith(("(", ", ")) and after.startswith((")", ","))
        shown = _TOKEN.sub(lambda match: self.hints[match[0]], value)
        short = len(shown) <= NESTED_WIDTH and inner.depth + outer.depth <= NESTED_DEPTH
        straight = " for " not in value and " if " not in value
        if short and straight and (is_atom(inner.value) or whole_argument):
            return Statement(outer.targets, value, depth=inner.depth + outer.depth)
        return None

    def _named(self, statements: list[Statement]) -> dict[str, str]:
        last = {token: n for n, statement in enumerate(statements) for token in statement.tokens()}
        names = dict(self.fixed)
        holder = {name: token for token, name in names.items() if name == "x"}
        scratch = [*holder, *(self.names.claim(name) for name in ("x", "y", "z")[len(holder) :])]
        for number, statement in enumerate(statements):
            for token in statement.targets:
                if token in names:
                    continue
                plain = not statement.lines and len(statement.targets) == 1
                # A loop may not overwrite what it reads, but an assignment reads first.
                first_write = number + 1 if plain else number
                free = [n for n in scratch if last.get(holder.get(n, ""), -1) < first_write]
                if token not in last:
                    names[token] = "_"
                elif plain and statement.value in names and last[statement.value] == number:
                    names[token] = names[statement.value]  # a loop carries on with this variable
                elif (
                    plain
                    and last[token] == number + 1
                    and free
                    and _chains(statement, statements[number + 1])
                ):
                    names[token] = free[0]
                else:
                    names[token] = self.names.claim(self.hints[token])
                holder[names[token]] = token
        return names
