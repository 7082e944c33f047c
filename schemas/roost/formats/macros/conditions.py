"""`if`, `elif`, `else` and `endif`."""

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros.expansion import expand
from roost.formats.macros.functions import number
from roost.formats.macros.syntax import Conditional
from roost.formats.macros.table import Macros

LANGUAGE_VERSION = (25, 7, 2)  # the HTCondor release whose languages Roost reads

TRUTH_WORDS = {"true": True, "yes": True, "t": True, "false": False, "no": False, "f": False}

_DEFINED = re.compile(r"defined(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_TEMPLATE = re.compile(r"use\s+(\w+)\s*(?::\s*(\w*))?", re.IGNORECASE)
_VERSION = re.compile(r"version\s*(==?|!=|[<>]=?)\s*v?(\d{1,9}(?:\.\d{1,9}){0,2})", re.IGNORECASE)
_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def holds(condition: str, macros: Macros, has_template: Callable[[str, str], bool]) -> bool:
    if not condition:
        raise FormatError("this needs a condition")
    text = expand(condition, macros).strip()
    negated = text.startswith("!")
    simple = text.removeprefix("!").strip()
    if not simple:
        return negated
    if simple.lower() in TRUTH_WORDS:
        return TRUTH_WORDS[simple.lower()] != negated
    if found := _VERSION.fullmatch(simple):
        version = tuple(map(int, found[2].split(".")))
        return bool(_COMPARISONS[found[1]](LANGUAGE_VERSION[: len(version)], version)) != negated
    if found := _DEFINED.fullmatch(simple):
        return _is_defined(found[1] or "", macros, has_template, expanded="$" in condition) != negated
    value = number(text, macros)
    if value is None:
        raise FormatError(
            f"the condition {excerpt(text)} is neither true nor false; "
            'write a macro as $(NAME), and quote text: "$(NAME)" == "value"'
        )
    return bool(value)


def _is_defined(
    subject: str, macros: Macros, has_template: Callable[[str, str], bool], *, expanded: bool
) -> bool:
    if found := _TEMPLATE.fullmatch(subject):
        return has_template(found[1], found[2] or "")
    if re.fullmatch(r"[A-Za-z_][\w.]*", subject):
        definition = macros.lookup(subject)
        return bool(definition.value) if definition else subject.lower() in TRUTH_WORDS
    if subject and not expanded and not re.fullmatch(r"[-+]?[\d.]+", subject):
        raise FormatError(f"`defined` takes one name, not {excerpt(subject)}")
    return bool(subject)


class _Branch(NamedTuple):
    location: Location  # of its `if`
    active: bool
    settled: bool  # no later branch can be taken
    is_else: bool = False


class Branches:
    """The open conditionals of one file."""

    def __init__(self) -> None:
        self._stack: list[_Branch] = []

    @property
    def active(self) -> bool:
        return not self._stack or self._stack[-1].active

    @property
    def unclosed(self) -> Location | None:
        return self._stack[-1].location if self._stack else None

    def step(self, line: Conditional, test: Callable[[str], bool]) -> None:
        keyword, condition, location = line
        if keyword == "if":
            settled = not self.active
        elif not self._stack:
            raise FormatError(f"this {keyword} has no if", location)
        else:
            earlier = self._stack.pop()
            if keyword == "endif":
                return
            if earlier.is_else:
                raise FormatError(f"{keyword} cannot follow else", location)
            if keyword == "else" and re.match(r"if\b", condition, re.IGNORECASE):
                raise FormatError("write elif, not else if", location)
            location, settled = earlier.location, earlier.settled
        active = not settled and (keyword == "else" or test(condition))
        self._stack.append(_Branch(location, active, settled or active, keyword == "else"))
