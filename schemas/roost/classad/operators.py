"""What each operator makes of its operands' values."""

import math
import operator
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from .runtime import Operand
from .values import (
    ERROR,
    MAX_INTEGER,
    MIN_INTEGER,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    folded,
    quotient,
    wrapped,
)

Binary: TypeAlias = Callable[[Operand, Operand], Operand]
Test: TypeAlias = Callable[[Any, Any], bool]

TESTS: Final[dict[str, Test]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# Times stay within what the calendar functions of every platform accept.
_MAX_TIME_SECONDS = 2**45


def truth(value: Operand) -> bool | Special:
    """A value as a condition."""
    if isinstance(value, (int, float)):
        return value != 0
    return UNDEFINED if value is UNDEFINED else ERROR


def absolute_time(seconds: float, offset_seconds: float) -> Operand:
    valid = abs(seconds) < _MAX_TIME_SECONDS and abs(offset_seconds) < _MAX_TIME_SECONDS
    return AbsTime(int(seconds), int(offset_seconds)) if valid else ERROR


def relative_time(seconds: float) -> Operand:
    return RelTime(float(seconds)) if abs(seconds) < _MAX_TIME_SECONDS else ERROR


def _mismatch(left: Operand, right: Operand) -> Special:
    """The result for operands that an operator does not take: error outranks undefined."""
    if left is UNDEFINED:
        return ERROR if right is ERROR else UNDEFINED
    return UNDEFINED if right is UNDEFINED and left is not ERROR else ERROR


def _in_seconds(binary: Binary, left: Operand, right: Operand) -> Operand:
    """Beside a number a duration counts as its seconds: HTCondor's `relTime("1:00")` is a plain real."""
    if isinstance(left, RelTime) and isinstance(right, (int, float)):
        return binary(left.seconds, right)
    if isinstance(left, (int, float)) and isinstance(right, RelTime):
        return binary(left, right.seconds)
    return _mismatch(left, right)


def _comparing(test: Test) -> Binary:
    def compare(left: Operand, right: Operand) -> Operand:
        if isinstance(left, str) and isinstance(right, str):
            return test(folded(left), folded(right))
        if isinstance(left, int) and isinstance(right, int):
            return test(left, right)
        if isinstance(left, (int, float)) and isinstance(right, (int, float)):
            return test(float(left), float(right))
        if isinstance(left, (AbsTime, RelTime)) and type(right) is type(left):
            return test(left.seconds, right.seconds)
        return _in_seconds(compare, left, right)

    return compare


def _identical(left: Operand, right: Operand) -> Operand:
    if isinstance(left, (str, int, float, Special, AbsTime, RelTime)):
        return type(left) is type(right) and left == right
    if isinstance(right, (str, int, float, Special, AbsTime, RelTime)):
        return False
    if isinstance(left, list) or isinstance(right, list):
        # To HTCondor a written list and a computed one are of different types.
        return ERROR if type(left) is type(right) else False
    return ERROR


def _different(left: Operand, right: Operand) -> Operand:
    same = _identical(left, right)
    return ERROR if same is ERROR else not same


def _arithmetic(
    symbol: str, on_integers: Callable[[int, int], int], on_reals: Callable[[float, float], float]
) -> Binary:
    divides = symbol in "/%"

    def calculate(left: Operand, right: Operand) -> Operand:
        if isinstance(left, int) and isinstance(right, int):
            if divides and not right:
                return ERROR
            whole = on_integers(left, right)
            return whole if MIN_INTEGER <= whole <= MAX_INTEGER else wrapped(whole)
        if isinstance(left, (int, float)) and isinstance(right, (int, float)):
            result = on_reals(left, right)
            # HTCondor reports overflow upward only.
            return ERROR if result == math.inf else result
        return _on_times(symbol, on_reals, left, right)

    return calculate


def _on_times(
    symbol: str, on_reals: Callable[[float, float], float], left: Operand, right: Operand
) -> Operand:
    match left, symbol, right:
        case AbsTime(), "+" | "-", RelTime():
            return absolute_time(on_reals(left.seconds, int(right.seconds)), left.offset_seconds)
        case RelTime(), "+", AbsTime():
            return _on_times(symbol, on_reals, right, left)
        case (RelTime(one), "+" | "-", RelTime(other)) | (AbsTime(one), "-", AbsTime(other)):
            return relative_time(on_reals(one, other))
        case RelTime(), "*" | "/", int() | float() if not isinstance(right, bool):
            return relative_time(on_reals(left.seconds, right))
        case int() | float(), "*", RelTime():
            return _on_times(symbol, on_reals, right, left)
    return _in_seconds(BINARY[symbol], left, right)


def _real_quotient(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def _bitwise(on_integers: Callable[[int, int], int]) -> Binary:
    def calculate(left: Operand, right: Operand) -> Operand:
        if type(left) is int and type(right) is int:
            return wrapped(on_integers(left, right))
        return _mismatch(left, right)

    return calculate


BINARY: Final[dict[str, Binary]] = {
    **{symbol: _comparing(test) for symbol, test in TESTS.items()},
    "=?=": _identical,
    "=!=": _different,
    "+": _arithmetic("+", operator.add, operator.add),
    "-": _arithmetic("-", operator.sub, operator.sub),
    "*": _arithmetic("*", operator.mul, operator.mul),
    "/": _arithmetic("/", lambda a, b: min(quotient(a, b), MAX_INTEGER), _real_quotient),
    # Reals have no remainder; infinity becomes ERROR.
    "%": _arithmetic("%", lambda a, b: a % abs(b) if a >= 0 else -(-a % abs(b)), lambda a, b: math.inf),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda a, b: a << b % 64),
    ">>": _bitwise(lambda a, b: a >> b % 64),
    ">>>": _bitwise(lambda a, b: a % 2**64 >> b % 64),
}


def _negated(value: Operand) -> Operand:
    if type(value) is int:
        return wrapped(-value)
    if type(value) is float:
        return -value
    return RelTime(-value.seconds) if type(value) is RelTime else _mismatch(value, value)


def _inverted(value: Operand) -> Operand:
    holds = truth(value)
    return not holds if type(holds) is bool else holds


UNARY: Final[dict[str, Callable[[Operand], Operand]]] = {
    "-": _negated,
    "+": lambda value: value if type(value) in (int, float, RelTime) else _mismatch(value, value),
    "!": _inverted,
    "~": lambda value: ~value if type(value) is int else _mismatch(value, value),
}
