"""Parses expressions and `{expression}` text.

The grammar is a small part of Python's, but Python's parser is not used: `neck.0.channels`
is not Python, and a spec's text should never come near its compiler.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable
from typing import NamedTuple

from nnspec.compiler.language.document import Scalar, decimal
from nnspec.compiler.language.expressions import (
    ATTRIBUTES,
    COMPARISONS,
    FUNCTIONS,
    PRECEDENCE,
    Apply,
    Const,
    Expr,
    Name,
    Read,
    Reference,
    apply,
)
from nnspec.compiler.language.names import IDENTIFIER
from nnspec.core import limits
from nnspec.core.diagnostics import Fault, Span, listing, suggest

LITERALS = {"true": True, "false": False, "none": None, "True": True, "False": False, "None": None}
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<word>'[^'\\]*'|"[^"\\]*")
      | (?P<symbol>not\s+in\b|\*\*|//|[=!<>]=|[-+*/%<>()\[\],:])
      | (?P<name>[A-Za-z]\w*(?:\.\w+)*)
      | (?P<other>\S)
    )""",
    re.VERBOSE | re.ASCII,
)
PLACEHOLDER = re.compile(r"""\{\{|\}\}|\{((?:[^{}'"]|'[^']*'|"[^"]*")*+)\}|[{}]""")


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse_expression(scalar: Scalar) -> Expr:
    text = scalar.text
    if IDENTIFIER.fullmatch(text) and text not in LITERALS and not keyword.iskeyword(text):
        return Name(text, _span_within(scalar, 0, len(text)), lone=True)  # as most are
    expr = _Parser(scalar, 0, len(text)).whole()
    return Name(expr.id, expr.span, lone=True) if isinstance(expr, Name) else expr


def parse_text(scalar: Scalar) -> tuple[str | Expr, ...]:
    """The literal runs and the expressions of a piece of text, in order."""
    parts: list[str | Expr] = []
    position = 0
    for match in PLACEHOLDER.finditer(scalar.text):
        parts.append(scalar.text[position : match.start()])
        position = match.end()
        if match[1] is not None:
            parts.append(_Parser(scalar, *match.span(1)).whole())
        elif len(match[0]) == 2:
            parts.append(match[0][0])
        else:
            hint = f"write `{match[0] * 2}` for a literal brace"
            span = _span_within(scalar, match.start(), 1)
            raise Fault("expression-syntax", f"unmatched `{match[0]}` in text", span, hint)
    parts.append(scalar.text[position:].rstrip("\n"))  # which `>` and `|` leave at the end
    return tuple(part for part in parts if part != "")


def _span_within(scalar: Scalar, start: int, length: int) -> Span:
    span = scalar.span
    # Escapes, folded lines and anchors move the text from where it was written.
    quote = 1 if scalar.quoted else 0
    if span.length != len(scalar.text) + 2 * quote:
        return span
    return Span(span.source, span.line, span.column + quote + start, max(length, 1))


class _Parser:
    """Precedence climbing. `depth` bounds the height of the tree that is being built."""

    def __init__(self, scalar: Scalar, start: int, end: int) -> None:
        self.scalar, self.end = scalar, start + len(scalar.text[start:end].rstrip())
        self.position, self.operators = start, 0
        self.token = _Token("end", "", start)
        self.advance()

    def advance(self) -> _Token:
        taken = self.token
        if match := _TOKEN.match(self.scalar.text, self.position, self.end):
            kind = str(match.lastgroup)
            text = " ".join(match[kind].split()) if kind == "symbol" else match[kind]
            self.token, self.position = _Token(kind, text, match.start(kind)), match.end()
        else:
            self.token = _Token("end", "", self.end)
        return taken

    def accept(self, text: str) -> bool:
        found = self.token.text == text
        if found:
            self.advance()
        return found

    def require(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"`{text}`")

    def span(self, token: _Token) -> Span:
        return _span_within(self.scalar, token.start, len(token.text))

    def unexpected(self, wanted: str) -> Fault:
        found = f"`{self.token.text}`" if self.token.kind != "end" else "the end of the expression"
        if self.token.kind == "other" and not self.token.text.isprintable():
            found = f"the invisible character U+{ord(self.token.text[0]):04X}"
        hint = {
            "^": "write a power as `a ** b`",
            "=": "compare with `==`",
            "{": "braces belong in text; here, write the expression alone",
            ",": "write a list in square brackets",
            "&": "write `and`",
            "|": "write `or`",
            "×": "multiply with `*`",
            "!": "write `not`",
            "?": "write a choice as `a if condition else b`",
            "is": "compare with `==` or `!=`",
            ".": "pick from a list of tensors with a dot: `x.0.channels`",
            "'": "close the quote",
            '"': "close the quote",
        }.get(self.token.text)
        message = f"expected {wanted}, but found {found}"
        return Fault("expression-syntax", message, self.span(self.token), hint)

    def whole(self) -> Expr:
        expr = self.expression(0, 0)
        if self.token.kind != "end":
            raise self.unexpected("an operator")
        return expr

    def check_size(self, depth: int) -> None:
        if max(depth, self.operators) > limits.EXPRESSION_DEPTH:
            message = f"an expression may have {limits.EXPRESSION_DEPTH} operators or brackets"
            raise Fault("limit", message, self.span(self.token), "split it into params")

    def expression(self, floor: int, depth: int) -> Expr:
        """The longest expression whose operators all bind more tightly than `floor`."""
        self.check_size(depth)
        left = self.prefixed(floor, depth + 1)
        compared: Expr | None = None
        while (symbol := self.token.text) not in ("not", "neg"):
            level = PRECEDENCE.get(symbol, 0)
            if level <= floor:
                break
            self.advance()
            self.operators += 1
            if symbol == "if":
                test = self.expression(level, depth + 1)
                self.require("else")
                return apply("if", test, left, self.expression(0, depth + 1))
            # `**` groups to the right, so its right side may hold another.
            right = self.expression(level - 1 if symbol == "**" else level, depth + 1)
            if symbol in COMPARISONS and compared is not None:
                if isinstance(compared, Apply):  # it is copied, so it counts again
                    self.operators *= 2
                left = apply("and", left, _binary(symbol, compared, right))
            else:
                left = _binary(symbol, left, right)
            compared = right if symbol in COMPARISONS else None
        return left

    def prefixed(self, floor: int, depth: int) -> Expr:
        if floor <= PRECEDENCE["not"] and self.accept("not"):
            return apply("not", self.expression(PRECEDENCE["not"], depth))
        if self.token.text in ("+", "-"):
            negative = self.advance().text == "-"
            operand = self.expression(PRECEDENCE["neg"], depth)
            if isinstance(operand, Const) and type(operand.value) in (int, float):
                return Const(-operand.value) if negative else operand
            return apply("neg", operand) if negative else apply("-", operand, Const(0))
        expr = self.atom(depth)
        while self.accept("["):
            self.operators += 1
            self.check_size(depth)
            expr = self.subscript(expr, depth)
        return expr

    def subscript(self, base: Expr, depth: int) -> Expr:
        def bound() -> Expr:
            return Const(None) if self.token.text in (":", "]") else self.expression(0, depth)

        if self.token.text == "]":
            raise self.unexpected("an index")
        start = bound()
        if self.accept("]"):
            return apply("index", base, start)
        if not self.accept(":"):
            raise self.unexpected("`]`")
        stop = bound()
        step = bound() if self.accept(":") else Const(None)
        self.require("]")
        return apply("slice", base, start, stop, step)

    def items(self, close: str, parse: Callable[[], Expr]) -> tuple[Expr, ...]:
        found = []
        while not self.accept(close):
            found.append(parse())
            if len(found) > limits.LIST_ITEMS:
                message = f"a list may hold {limits.LIST_ITEMS:,} items"
                raise Fault("limit", message, self.span(self.token))
            if not self.accept(",") and self.token.text != close:
                raise self.unexpected(f"`,` or `{close}`")
        return tuple(found)

    def atom(self, depth: int) -> Expr:
        def inner() -> Expr:
            return self.expression(0, depth)

        token = self.token
        if self.accept("["):
            return Apply("list", self.items("]", inner))
        if self.accept("("):
            first = inner()
            if self.accept(","):
                return Apply("list", (first, *self.items(")", inner)))
            self.require(")")
            return first
        if token.kind == "number":
            self.advance()
            digits = token.text.replace("_", "")
            whole = digits.isdigit()
            return number(decimal(digits) if whole else float(digits), self.span(token))
        if token.kind == "word":
            return Const(self.advance().text[1:-1])
        if token.text in LITERALS:
            return Const(LITERALS[self.advance().text])
        if token.kind != "name" or keyword.iskeyword(token.text):
            raise self.unexpected("a value")
        self.advance()
        if self.accept("("):
            if token.text not in FUNCTIONS:
                hint = suggest(token.text.split(".")[-1], FUNCTIONS, "the functions are")
                message = f"unknown function `{token.text}`"
                raise Fault("unknown-name", message, self.span(token), hint)
            return Apply(token.text, self.items(")", inner))
        if "." not in token.text:
            return Name(token.text, self.span(token))
        name, *picks, attribute = token.text.split(".")
        if attribute not in ATTRIBUTES:
            if name in ("nn", "torch", "F", "math"):
                message, hint = f"`{token.text}` is Python's name", f"write `{attribute}` alone"
                raise Fault("expression-syntax", message, self.span(token), hint)
            if not picks and attribute[0].isupper():  # a block of one file: `convnext.Backbone`
                return Name(token.text, self.span(token))
            hint = suggest(attribute, ATTRIBUTES, "")
            message = f"`{token.text}` must end in {listing([f'.{a}' for a in ATTRIBUTES], 'or')}"
            raise Fault("expression-syntax", message, self.span(token), hint)
        return Read(Reference(name, tuple(picks), self.span(token)), attribute)


def _binary(symbol: str, *operands: Expr) -> Apply:
    shapes = all(isinstance(side, Read) and side.attribute == "shape" for side in operands)
    if shapes and symbol in ("==", "!="):  # every tensor has the same batch, so it is not read
        written = Const(1), Const(None), Const(None)
        operands = tuple(apply("slice", side, *written) for side in operands)
    return Apply(symbol, operands)


def number(value: int | float, span: Span) -> Const:
    if isinstance(value, int) and abs(value) > limits.INTEGER:
        raise Fault("limit", "the number does not fit in 64 bits", span)
    return Const(value)
