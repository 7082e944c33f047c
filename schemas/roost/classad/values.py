"""What an ad holds, what an expression evaluates to, and the rules that numbers and strings share."""

import enum
from typing import Final, Protocol, TypeAlias

import msgspec


class Expr(msgspec.Struct, frozen=True, gc=False):
    """Any expression but a boolean, number or string literal."""

    text: str


class Special(enum.Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self.name


class AbsTime(msgspec.Struct, frozen=True):
    """An instant in epoch seconds, and the offset from UTC at which it is shown."""

    seconds: int
    offset_seconds: int


class RelTime(msgspec.Struct, frozen=True):
    seconds: float


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR

Attribute: TypeAlias = bool | int | float | str | Expr
Scalar: TypeAlias = bool | int | float | str | Special | AbsTime | RelTime
Value: TypeAlias = Scalar | list["Value"] | dict[str, "Value"]


class MapRule(msgspec.Struct, frozen=True, omit_defaults=True):
    """Part of a map for `userMap()`: users by name, and then a pattern for the rest."""

    users: dict[str, str]
    pattern: str | None = None
    replacement: str = ""


UserMaps: TypeAlias = dict[str, list[MapRule]]  # by lower-case name


class Scope(Protocol):
    """Anything that can stand as MY or TARGET."""

    def lookup(self, key: str, /) -> Attribute | None:
        """The attribute whose lower-case name is `key`."""


MIN_INTEGER: Final = -(2**63)
MAX_INTEGER: Final = 2**63 - 1


def is_true(value: object) -> bool:
    """Whether a requirement or policy holds: true, or a number other than zero."""
    return value is True or (isinstance(value, (int, float)) and value != 0)


def wrapped(number: int) -> int:
    """`number` as a 64-bit machine would hold it."""
    if MIN_INTEGER <= number <= MAX_INTEGER:
        return number
    return (number - MIN_INTEGER) % 2**64 + MIN_INTEGER


def quotient(dividend: int, divisor: int) -> int:
    """Division that rounds toward zero."""
    size = abs(dividend) // abs(divisor)
    return size if (dividend < 0) == (divisor < 0) else -size


def to_bytes(text: str) -> bytes:
    """HTCondor measures, cuts and matches strings as UTF-8 bytes."""
    return text.encode(errors="replace")


def from_bytes(data: bytes) -> str:
    return data.decode(errors="replace")


def folded(text: str) -> str:
    """Lower case for comparison. As in HTCondor, only ASCII letters have a case."""
    return text.lower() if text.isascii() else from_bytes(to_bytes(text).lower())
