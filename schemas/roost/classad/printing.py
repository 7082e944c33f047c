"""Trees and values to text, in the three dialects that HTCondor prints."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from typing import Final

from .lexer import CONSTANTS, ESCAPES, WORD_OPERATORS
from .syntax import (
    AdOf,
    Call,
    Chain,
    Conditional,
    Fallback,
    Group,
    ListOf,
    Literal,
    Name,
    Node,
    Select,
    Subscript,
    Unary,
)
from .values import AbsTime, Attribute, Expr, RelTime, Special, Value, to_bytes

# Control characters are escaped in every dialect, so a string can neither add a line to an ad nor drive
# a terminal.
_CONTROLS: Final = {
    code: "".join(f"\\{byte:03o}" for byte in to_bytes(chr(code)))
    for code in (*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029)
} | {ord(character): "\\" + letter for letter, character in ESCAPES.items()}


def without_controls(text: str) -> str:
    return text if text.isprintable() else text.translate(_CONTROLS)


class Printer:
    """The canonical dialect: `condor_q`'s spelling, with escapes that parse back to the same tree."""

    def tree(self, node: Node) -> str:
        match node:
            case Literal(value):
                return self.value(value)
            case Name(name, absolute):
                return "." * absolute + self.name(name)
            case Chain(operands, operators):
                pieces = [self.tree(operands[0])]
                for operator, operand in zip(operators, operands[1:], strict=True):
                    pieces += self.operator(operator), self.tree(operand)
                return " ".join(pieces)
            case Select(base, name):
                # After a number, the dot would read as a decimal point.
                return self.tree(base) + (" ." if isinstance(base, Literal) else ".") + self.name(name)
            case Group(inner):
                return f"({self.tree(inner)})"
            case Call(name, arguments):
                return f"{name}({','.join(map(self.tree, arguments))})"
            case Unary(operator, operand):
                return operator + self.tree(operand)
            case Subscript(base, index):
                return f"{self.tree(base)}[{self.tree(index)}]"
            case Fallback(preferred, default):
                return f"{self.tree(preferred)} ?: {self.tree(default)}"
            case Conditional(condition, then, otherwise):
                return f"{self.tree(condition)} ? {self.tree(then)} : {self.tree(otherwise)}"
            case ListOf(members):
                return self.braces(map(self.tree, members))
            case AdOf():
                return self.brackets({name: self.tree(member) for name, member in node.members.values()})

    def value(self, value: Attribute | Value) -> str:
        match value:
            case str():
                return self.quoted(value, '"')
            case bool():
                return "true" if value else "false"
            case int():
                return f"{value:d}"
            case float() if math.isfinite(value):
                return self.real(value)
            case float():
                return 'real("NaN")' if math.isnan(value) else f'real("{value:G}")'
            case Expr(text):
                return text
            case Special():
                return value.value
            case AbsTime():
                return f'absTime("{time_text(value)}")'
            case RelTime():
                return f'relTime("{time_text(value)}")'
            case list():
                return self.braces(map(self.value, value))
            case dict():
                return self.brackets({name: self.value(member) for name, member in value.items()})
        raise TypeError(f"{value!r} is not a ClassAd value")

    def braces(self, members: Iterable[str]) -> str:
        return "{ " + ",".join(members) + " }"

    def brackets(self, members: Mapping[str, str]) -> str:
        return "[ " + "; ".join(f"{self.name(name)} = {text}" for name, text in members.items()) + " ]"

    def name(self, name: str) -> str:
        reserved = name.lower() in CONSTANTS or name.lower() in WORD_OPERATORS
        return name if name.isidentifier() and name.isascii() and not reserved else self.quoted(name, "'")

    def quoted(self, text: str, quote: str) -> str:
        return quote + without_controls(text.replace("\\", "\\\\").replace(quote, "\\" + quote)) + quote

    def real(self, number: float) -> str:
        text = f"{number:.16G}"
        if float(text) != number:
            text = f"{number:.17G}"
        return text if "." in text or "E" in text else text + ".0"

    def operator(self, operator: str) -> str:
        return operator


class _LongFormPrinter(Printer):
    """`condor_q -long` and .job.ad, whose readers take a backslash literally."""

    def quoted(self, text: str, quote: str) -> str:
        return quote + without_controls(text.replace(quote, "\\" + quote)) + quote


class _StringPrinter(Printer):
    """What `string()` and `strcat()` make of a value."""

    def real(self, number: float) -> str:
        return f"{number:.15E}" if number else f"{number:.1f}"

    def operator(self, operator: str) -> str:
        return {"=?=": "is", "=!=": "isnt"}.get(operator, operator)


CANONICAL: Final = Printer()
LONG_FORM: Final = _LongFormPrinter()
AS_STRING: Final = _StringPrinter()


def unparse(value: Attribute | Value) -> str:
    """ClassAd text that evaluates to `value`."""
    return CANONICAL.value(value)


def time_text(value: AbsTime | RelTime) -> str:
    if isinstance(value, AbsTime):
        offset = value.offset_seconds
        hours, minutes = divmod(abs(offset) // 60, 60)
        local = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(value.seconds + offset))
        return f"{local}{'+' if offset > 0 else '-'}{hours:02}:{minutes:02}"
    days, hours, minutes, seconds = split_duration(abs(value.seconds))
    clock = f"{days}+{hours:02}:{minutes:02}:{seconds:02g}"
    return "-" * (value.seconds < 0) + re.sub(r"^0\+(00:)*", "", clock)


def split_duration(seconds: float) -> tuple[int, int, int, float]:
    """Days, hours, minutes and seconds."""
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(int(minutes), 60)
    return *divmod(hours, 24), minutes, seconds
