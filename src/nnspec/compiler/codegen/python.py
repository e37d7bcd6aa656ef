"""Python's surface: names, literals, expressions and line breaks.

Text from a spec reaches a module only through `literal` and `docstring`.
"""

from __future__ import annotations

import keyword
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from nnspec.compiler.language.expressions import COMPARISONS, PRECEDENCE, Apply, Const, Expr, Name

WIDTH = 88
INDENT = "    "
ATOM = 10  # binds more tightly than any operator
# Names that generated code or its torch.fx trace relies on, and those that linters find ambiguous.
RESERVED = frozenset(
    """F Tensor torch nn math self build check_shape viewable reduce route scan
    grid_sample_heads roi_align
    rfft irfft rfft2 irfft2
    initialised with_bias equal_parts super range zip enumerate min max
    abs round len sum float int bool str list tuple dict type getattr slice ValueError Any I O
    l""".split()  # noqa: SIM905
) | frozenset(keyword.kwlist)


@dataclass(frozen=True)
class LayerType:
    """A word that names a torch.nn module, which code passes as the class itself."""

    name: str


class Namespace:
    """Hands out names that are all different, each as near to its hint as it can."""

    def __init__(self, taken: Iterable[str] = (), reserved: frozenset[str] = RESERVED) -> None:
        self.reserved, self.taken = reserved, {*reserved, *taken}
        self.tried: Counter[str] = Counter()

    def claim(self, hint: str) -> str:
        name = f"{hint}_" if hint in self.reserved else hint
        while name in self.taken:
            self.tried[hint] += 1
            stem = f"{hint}_" if hint[-1].isdigit() else hint
            name = f"{stem}{self.tried[hint] + 1}"
        self.taken.add(name)
        return name


def _escaped(text: str) -> str:
    return "".join(
        "\\" + c if c in '\\"' else c if c.isprintable() else ascii(c)[1:-1] for c in text
    )


def literal(value: Any) -> str:
    if isinstance(value, LayerType):
        return f"nn.{value.name}"
    if isinstance(value, str):
        text = _escaped(value).replace("$", "\\x24")  # which marks a variable until it is named
        return f'"{text}"'
    if isinstance(value, tuple):
        return parenthesised([literal(item) for item in value])
    if isinstance(value, float):
        if math.isinf(value):
            return f'float("{value}")'
        mantissa, _, exponent = f"{value:g}".partition("e")
        short = f"{mantissa}e{int(exponent or 0)}"
        return (
            short if exponent and float(short) == value else repr(float(value)).replace("e+", "e")
        )
    return repr(value if value is None or isinstance(value, bool) else int(value))


def parenthesised(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def docstring(paragraphs: Iterable[str | None], indent: str = "") -> list[str]:
    width = WIDTH - len(indent) - 6
    texts = [_escaped(" ".join(text.split())) for text in paragraphs if text and text.strip()]
    wrapped = [textwrap.wrap(text, width, break_long_words=False) for text in texts]
    lines = [line for paragraph in wrapped for line in ("", *paragraph)][1:]
    if len(lines) <= 1:
        return [f'{indent}"""{line}"""' for line in lines]
    return [indent + line if line else "" for line in (f'"""{lines[0]}', *lines[1:], '"""')]


def annotation(values: Iterable[Any]) -> str:
    """The type of a constructor argument that takes these values."""
    values = list(values)
    items = [item for value in values if isinstance(value, tuple) for item in value]

    def kind(value: Any) -> str:
        if isinstance(value, tuple):
            return f"tuple[{annotation(items) or 'int'}, ...]"
        if isinstance(value, LayerType):
            return "type[nn.Module]"
        return next((t.__name__ for t in (bool, int, float, str) if isinstance(value, t)), "None")

    kinds = dict.fromkeys(map(kind, values))
    if "float" in kinds:
        kinds.pop("int", None)
    return " | ".join(sorted(kinds, key=lambda name: name == "None"))


Namer = Callable[[Name], str]


def expression(expr: Expr, name: Namer, floor: int = 0) -> str:
    """`expr` as Python, in brackets if it binds less tightly than `floor`."""
    text, level = _expression(expr, name)
    return f"({text})" if level < floor else text


def _expression(expr: Expr, name: Namer) -> tuple[str, int]:
    if isinstance(expr, Const):
        text = literal(expr.value)
        return text, PRECEDENCE["neg"] if text[0] == "-" else ATOM
    if isinstance(expr, Name):
        return name(expr), ATOM
    assert isinstance(expr, Apply)
    symbol, operands = expr.operator, expr.operands

    def part(index: int, floor: int = 0) -> str:
        return expression(operands[index], name, floor)

    level = PRECEDENCE.get(symbol, ATOM)
    if symbol == "if":
        return f"{part(1, level + 1)} if {part(0, level + 1)} else {part(2)}", level
    if symbol in ("neg", "not"):
        return f"{'-' if symbol == 'neg' else 'not '}{part(0, level + 1)}", level
    if symbol in ("==", "!=") and Const(None) in operands:
        other = part(1 if operands[0] == Const(None) else 0, level + 1)
        return f"{other} is None" if symbol == "==" else f"{other} is not None", level
    if symbol == "**":
        simple = all(isinstance(operand, Const | Name) for operand in operands)
        if simple:  # a negative exponent needs no brackets
            return f"{part(0, ATOM)}**{part(1)}", level
        return f"{part(0, ATOM)} ** {part(1, level)}", level
    if symbol in PRECEDENCE:
        left = part(0, level + 1 if symbol in COMPARISONS else level)
        return f"{left} {symbol} {part(1, level + 1)}", level
    if symbol == "index":
        return f"{part(0, ATOM)}[{part(1)}]", ATOM
    if symbol == "slice":
        bounds = ["" if operands[n] == Const(None) else part(n) for n in (1, 2, 3)]
        return f"{part(0, ATOM)}[{':'.join(bounds if bounds[2] else bounds[:2])}]", ATOM
    if symbol == "upper":
        return f"{part(0, ATOM)}.upper()", ATOM
    items = [part(index) for index in range(len(operands))]
    if symbol == "list":
        return parenthesised(items), ATOM
    module = "math." if symbol in ("floor", "ceil", "sqrt", "log") else ""
    return f"{module}{symbol}({', '.join(items)})", ATOM


def _scan(text: str) -> Iterator[tuple[int, str, int]]:
    """Each character outside strings, with its position and the bracket depth around it."""
    depth, quoted, escaped = 0, False, False
    for position, character in enumerate(text):
        if quoted:
            quoted, escaped = escaped or character != '"', not escaped and character == "\\"
        elif character == '"':
            quoted = True
        else:
            if character in ")]}":
                depth -= 1
            yield position, character, depth
            if character in "([{":
                depth += 1


def _split(text: str, *separators: str) -> list[str]:
    """Cuts before each separator that is outside all brackets."""
    cuts = [p for p, _, depth in _scan(text) if not depth and text.startswith(separators, p)]
    return [text[a:b].strip() for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def is_atom(text: str) -> bool:
    if text.startswith(("-", "~")):  # `-x.sum()` would negate the sum
        return False
    return not any(character == " " and not depth for _, character, depth in _scan(text))


_BREAKS = ((" for ",), (" if ", " else "), (" + ", " - "), (" * ", " / ", " // ", " @ "))


def wrapped(line: str) -> list[str]:
    """A statement broken to fit, much as ruff's formatter would break it."""
    text = line.lstrip()
    indent = line[: len(line) - len(text)]
    if len(line) <= WIDTH:
        return [line]
    head, *rest = _split(text, " = ")
    head, value = (f"{head} = ", rest[0][2:]) if rest else ("", text)
    if value.startswith("return "):
        head, value = "return ", value.removeprefix("return ")
    if head and not is_atom(value):
        return [f"{indent}{head}(", *_body(value, indent + INDENT, False), f"{indent})"]
    return _bracketed(text, indent, len(head))


def _bracketed(text: str, indent: str, start: int = 0) -> list[str]:
    """Opens up the last pair of brackets that leaves a first line that fits."""
    if len(indent + text) <= WIDTH:
        return [indent + text]
    marks = [p for p, character, depth in _scan(text) if not depth and character in "()[]{}"]
    pairs = [
        (a, b) for a, b in zip(marks[::2], marks[1::2], strict=True) if b > a + 1 and a >= start
    ]
    if not pairs:
        return [indent + text]
    fitting = [pair for pair in pairs if len(indent) + pair[0] < WIDTH] or pairs[:1]
    opening, closing = fitting[0 if text.startswith(("def ", "for ")) else -1]
    inside = text[opening + 1 : closing]
    called = opening > 0 and (text[opening - 1].isalnum() or text[opening - 1] in "_)]")
    lone = not _split(inside, ",")[1:] and (
        text[opening] == "[" if called else text[opening] == "("
    )
    body = _body(inside, indent + INDENT, listed=not lone, one_line=called or lone)
    return [indent + text[: opening + 1], *body, indent + text[closing:]]


def _body(text: str, indent: str, listed: bool, one_line: bool = True) -> list[str]:
    comprehension = len(_split(text, " for ")) > 1
    if (one_line or comprehension) and len(indent + text) <= WIDTH:
        return [indent + text]
    items = [item.lstrip(", ") for item in _split(text, ",")]
    if not comprehension and (listed or len(items) > 1):
        comma = "," if len(items) > 1 or not one_line else ""
        return [line for item in items if item for line in _bracketed(item + comma, indent)]
    pieces = next((found for marks in _BREAKS if len(found := _split(text, *marks)) > 1), [text])
    return [line for piece in pieces for line in _bracketed(piece, indent)]


def all_wrapped(lines: list[str]) -> list[str]:
    return [piece for line in lines for piece in wrapped(line)]
