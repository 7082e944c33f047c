"""Logical lines into statements. Nothing is expanded or carried out here."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from roost.formats.errors import FormatError, Location
from roost.formats.macros.lines import Lines


class Dialect(NamedTuple):
    """How the three kinds of file differ."""

    keywords: frozenset[str] = frozenset()  # lower-case first words that always make a Statement
    job_attributes: bool = False  # `+Attr = v` and `-Attr` define MY.Attr
    colon_assigns: bool = False  # `NAME : value`
    needs_endif: bool = True


CONFIG = Dialect(colon_assigns=True)
SUBMIT = Dialect(frozenset({"queue"}), job_attributes=True, needs_endif=False)
TRANSFORM = Dialect()


class Assignment(NamedTuple):
    name: str
    value: str
    location: Location
    separator: str | None = None  # what `+=` puts between the old value and this one
    line_numbers: tuple[int, ...] = ()  # of each line of an `@=` block


class Conditional(NamedTuple):
    keyword: str  # if, elif, else, endif
    condition: str
    location: Location


class Directive(NamedTuple):
    """`keyword options : argument`"""

    keyword: str  # include, use, error, warning
    options: str
    argument: str
    location: Location


class Statement(NamedTuple):
    """A line that is not the macro language's own."""

    text: str
    location: Location
    lines: Lines  # what follows it


Parsed = Assignment | Conditional | Directive | Statement

_CONDITIONAL = re.compile(r":?(if|elif|else|endif)(?:$|\s+(?![=\s])|(?=[(!]))(.*)", re.IGNORECASE)
_DIRECTIVE = re.compile(
    r"@?(include|use|error|warning)(\s(?:\$\([^()]*\)|[^:=]|(?!))*+)?:\s*(.*)", re.IGNORECASE
)
_ASSIGNMENT = re.compile(
    r"((?:\$\([^()\s]*\)|(?![@+]=)[^\s=:]|(?!))++)\s*(=|:|@=|\+(?:&&|\|\||[,;|&*])?=)\s*(.*)"
)
_REMOVAL = re.compile(r"-(\w+)\s*(?:=.*)?")


def parse(lines: Lines, dialect: Dialect) -> Iterator[Parsed]:
    """Reads no further than it has yielded, so that a caller may take the lines after a Statement."""
    while logical := lines.next_logical():
        text, location = logical
        if _first_word(text) in dialect.keywords:
            yield Statement(text, location, lines)
        elif found := _CONDITIONAL.fullmatch(text):
            yield Conditional(found[1].lower(), found[2].strip(), location)
        elif found := _DIRECTIVE.fullmatch(text):
            yield Directive(found[1].lower(), (found[2] or "").strip(), found[3].strip(), location)
        elif dialect.job_attributes and (found := _REMOVAL.fullmatch(text)):
            yield Assignment(f"MY.{found[1]}", "", location)
        elif (found := _ASSIGNMENT.fullmatch(text)) and (found[2] != ":" or dialect.colon_assigns):
            name, operator, value = found.groups()
            if dialect.job_attributes and name.startswith("+"):
                name = f"MY.{name[1:]}"
            if operator == "@=":
                yield _block(name, value, location, lines)
            else:
                yield Assignment(name, value, location, _separator(operator))
        else:
            yield Statement(text, location, lines)


def _first_word(text: str) -> str:
    return re.split(r"[\s=]", text, maxsplit=1)[0].lower()


def _separator(operator: str) -> str | None:
    if not operator.startswith("+"):
        return None
    between = operator[1:-1]
    return f" {between} " if len(between) == 2 else between or " "


def _block(name: str, tag: str, start: Location, lines: Lines) -> Assignment:
    body: list[str] = []
    numbers: list[int] = []
    end = f"@{tag}".lower()
    while logical := lines.next_logical():
        text, location = logical
        if text.lower() == end:
            return Assignment(name, "\n".join(body), start, line_numbers=tuple(numbers))
        body.append(text)
        numbers.append(location.line)
    raise FormatError(f"the value of {name} never ends: add a line that says @{tag}", start)
