"""Tests of type, and conversions between types."""

import re

from ..limits import CHARACTERS_PER_STEP
from ..operators import truth
from ..printing import AS_STRING, time_text
from ..runtime import Bound, NestedAd, Operand, Run, WholeAd, WrittenList
from ..syntax import Node
from ..values import ERROR, MAX_INTEGER, MIN_INTEGER, UNDEFINED, AbsTime, Expr, RelTime, Special, folded
from . import builtin

# The prefix that C's strtod reads.
_NUMBER = r"""(?aix) \s*+ [-+]? (?:
    (?P<hex> 0x (?:[\da-f]++\.?[\da-f]*+ | \.[\da-f]++) (?:p[-+]?\d++)? )
    | (?:\d++\.?\d*+ | \.\d++) (?:e[-+]?\d++)? | inf | nan )"""


def _register_type_test(name: str, *kinds: type) -> None:
    builtin(name)(lambda value: type(value) in kinds)


builtin("isUndefined")(lambda value: value is UNDEFINED)
builtin("isError")(lambda value: value is ERROR)
_register_type_test("isString", str)
_register_type_test("isInteger", int)
_register_type_test("isReal", float)
_register_type_test("isBoolean", bool)
_register_type_test("isList", list, WrittenList)
_register_type_test("isClassAd", NestedAd, WholeAd)
_register_type_test("isAbsTime", AbsTime)
_register_type_test("isRelTime", RelTime)
builtin("debug")(lambda value: value)


def refused(*values: Operand) -> Special:
    """The usual result for arguments of the wrong type: error, unless one is merely undefined."""
    return UNDEFINED if UNDEFINED in values and ERROR not in values else ERROR


def truncated(number: float) -> int | Special:
    return int(number) if MIN_INTEGER <= number <= MAX_INTEGER else ERROR


@builtin("real")
def to_real(value: Operand) -> float | Special:
    if isinstance(value, (int, float)):
        return float(value)
    if isinstance(value, (AbsTime, RelTime)):
        return float(value.seconds)
    if isinstance(value, str) and (number := re.match(_NUMBER, value)):
        return float.fromhex(number[0]) if number["hex"] else float(number[0])
    return refused(value)


@builtin("int")
def to_integer(value: Operand) -> int | Special:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str) and len(value) < 21 and re.fullmatch(r"-?[0-9]+", value):
        return truncated(int(value))
    number = to_real(value)
    return number if isinstance(number, Special) else truncated(number)


@builtin("bool")
def to_boolean(value: Operand) -> Operand:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(folded(value), UNDEFINED)
    return int(value.seconds) != 0 if isinstance(value, RelTime) else truth(value)


@builtin("string")
def to_string(run: Run, value: Operand) -> str | Special:
    if isinstance(value, (str, Special)):
        return value
    return time_text(value) if isinstance(value, (AbsTime, RelTime)) else _written(run, value)


def _written(run: Run, value: Operand) -> str:
    if isinstance(value, (WrittenList, NestedAd)):
        return _tree_text(run, value.tree)
    run.spend(4)
    if isinstance(value, list):
        return AS_STRING.braces(_written(run, member) for member in value)
    if not isinstance(value, WholeAd):
        return AS_STRING.value(value)
    members = {}
    for name in value.names() or ():
        found = value.lookup(name.lower())
        expression = found.expression if isinstance(found, Bound) else found
        members[name] = AS_STRING.value(
            expression if isinstance(expression, (int, float, str, Expr)) else ERROR
        )
        run.spend(4 + (len(name) + len(members[name])) // CHARACTERS_PER_STEP)
    return AS_STRING.brackets(members)


def _tree_text(run: Run, tree: Node) -> str:
    text = AS_STRING.tree(tree)
    run.spend(len(text))
    return text
