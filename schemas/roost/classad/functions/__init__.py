"""The built-in functions of values. A family is imported when an expression first calls into it."""

import importlib
from collections.abc import Callable
from typing import TypeVar

import msgspec

from ..runtime import Operand

# Searched in this order, so the rare and the slow to import come last.
_FAMILIES = ("conversions", "numbers", "lists", "strings", "stringlists", "times", "patterns", "jobs")
_TAKES_ANY_NUMBER = 0x04  # inspect.CO_VARARGS, without the cost of importing inspect

Function = TypeVar("Function", bound=Callable[..., Operand])


class Builtin(msgspec.Struct, frozen=True):
    function: Callable[..., Operand]
    arity: range
    takes_run: bool


_REGISTERED: dict[str, Builtin] = {}


def builtin(*names: str) -> Callable[[Function], Function]:
    """Register a function. Its signature gives its arity; a first parameter named `run` gets the Run."""

    def register(function: Function) -> Function:
        code = function.__code__
        takes_run = code.co_varnames[:1] == ("run",)
        named = code.co_argcount - takes_run
        most = 2**31 if code.co_flags & _TAKES_ANY_NUMBER else named
        arity = range(named - len(function.__defaults__ or ()), most + 1)
        _REGISTERED.update({name.lower(): Builtin(function, arity, takes_run) for name in names})
        return function

    return register


def find(key: str) -> Builtin | None:
    for family in _FAMILIES:
        if key in _REGISTERED:
            break
        importlib.import_module(f"{__name__}.{family}")
    return _REGISTERED.get(key)
