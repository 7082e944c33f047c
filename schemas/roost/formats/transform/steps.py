"""A transform as it crosses the bus, and the checks on a step's parts."""

import re
from typing import TYPE_CHECKING

import msgspec

from roost import classad
from roost.formats.errors import FormatError, excerpt

if TYPE_CHECKING:
    import regex

_ATTRIBUTE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """One line, with its macros not yet expanded."""

    keyword: str  # a command or conditional in lower case, "error", or "assign" for `subject = argument`
    line: int
    subject: str = ""  # an attribute, a macro or /pattern/
    argument: str = ""
    separator: str | None = None  # what `+=` puts between the old value and this one


class Transform(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    source: str
    requirements: Step | None
    steps: tuple[Step, ...]
    settings: dict[str, str] = {}  # the configuration macros that it may name: raw values by lower-case name
    environ: dict[str, str] = {}  # likewise, for $ENV()
    maps: classad.UserMaps = {}  # if it calls userMap()


def attribute_name(text: str) -> str:
    if not _ATTRIBUTE_NAME.fullmatch(text):
        raise FormatError(f"{excerpt(text)} is not the name of an attribute")
    return text


def expression(text: str) -> classad.Attribute:
    try:
        return classad.parse(text, old_escapes=True)
    except classad.ParseError as error:
        raise FormatError(f"{excerpt(text)} is not a ClassAd expression: {error}") from None


def name_pattern(subject: str) -> "regex.Pattern[str]":
    """`/pattern/`, which ignores case as attribute names do."""
    from roost.classad.functions.pcre import setting_pattern  # slow to import

    try:
        return setting_pattern(subject[1 : subject.rfind("/")], re.IGNORECASE)
    except ValueError as error:
        raise FormatError(f"{excerpt(subject)} is not a regular expression: {error}") from None
