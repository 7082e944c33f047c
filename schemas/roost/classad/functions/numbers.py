"""Rounding, powers and random numbers."""

import math
from collections.abc import Callable

from ..operators import BINARY
from ..runtime import Operand, Run
from ..values import ERROR, Special, quotient, wrapped
from . import builtin
from .conversions import to_real, truncated


def _register_rounding(rounding: Callable[[float], int], *names: str) -> None:
    @builtin(*names)
    def rounded(value: Operand) -> Operand:
        if type(value) is int:
            return value
        number = to_real(value)
        return (
            ERROR if isinstance(number, Special) or not math.isfinite(number) else truncated(rounding(number))
        )


_register_rounding(math.floor, "floor")
_register_rounding(math.ceil, "ceiling", "ceil")
_register_rounding(round, "round")


@builtin("pow")
def power(base: Operand, exponent: Operand) -> Operand:
    if type(base) is int and type(exponent) is int and exponent >= 0:
        return ERROR if abs(base) > 1 and exponent > 63 else truncated(base**exponent)
    base, exponent = to_real(base), to_real(exponent)
    if isinstance(base, Special) or isinstance(exponent, Special):
        return ERROR
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        # Python raises where C gives NaN or an infinity.
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@builtin("quantize")
def quantize(value: Operand, unit: Operand) -> Operand:
    """`value` rounded up to a multiple of `unit`, or to the first of a list that is no smaller."""
    number = to_real(value)
    if isinstance(number, Special):
        return ERROR
    if isinstance(unit, list):
        for member in unit:
            size = to_real(member)
            if isinstance(size, Special):
                return ERROR
            if size >= number:
                return member
        unit = unit[-1] if unit else 0
    size = to_real(unit)
    if isinstance(size, Special):
        return ERROR
    if abs(size) <= 1e-8:
        return value
    if type(value) is int and type(unit) is int:
        return wrapped(quotient(value + unit - 1, unit) * unit)
    units = number / size
    return (math.copysign(math.ceil(units), units) if math.isfinite(units) else units) * size


@builtin("random")
def random_number(bound: Operand = 1.0) -> Operand:
    import random

    if type(bound) is int and bound > 0:
        return random.randrange(bound)
    return BINARY["*"](random.random(), bound) if type(bound) is float and bound > 0 else ERROR


@builtin("time")
def epoch_seconds(run: Run) -> Operand:
    return run.now()
