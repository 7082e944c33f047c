"""`use CATEGORY : Name(arguments), ...`: finding templates and filling in their arguments."""

import re
from collections.abc import Iterator, Mapping

from roost.formats.errors import FormatError, excerpt
from roost.formats.macros.template import closing_parentheses, split_arguments

Templates = Mapping[str, Mapping[str, str]]  # category -> name -> text

_NAME = re.compile(r"[\s,]*(\w+)\s*")
_PARAMETER = re.compile(r"\$\((\d{1,2})([?#+]?)(?=[:)])")


def _find(names: Mapping[str, object], wanted: str) -> str | None:
    return next((name for name in names if name.lower() == wanted.lower()), None)


def has_template(templates: Templates, category: str, name: str) -> bool:
    known = _find(templates, category)
    return known is not None and (not name or _find(templates[known], name) is not None)


def instantiate(templates: Templates, category: str, uses: str) -> Iterator[str]:
    """The text of each template that a `use` line names."""
    known = _find(templates, category)
    if known is None:
        choices = f"; the categories are {', '.join(templates)}" if templates else ""
        raise FormatError(f"use: there is no category {excerpt(category)}{choices}")
    partners = closing_parentheses(uses)
    position = 0
    while not position or uses[position:].strip(" \t,"):
        found = _NAME.match(uses, position)
        if not found:
            raise FormatError(
                f"use {known}: expected Name or Name(arguments), not {excerpt(uses[position:])}"
            )
        name = _find(templates[known], found[1])
        if name is None:
            choices = ", ".join(templates[known])
            raise FormatError(f"use {known}: there is no template {found[1]}; there are {choices}")
        position, arguments = found.end(), ""
        if position in partners:
            position, arguments = partners[position] + 1, uses[position + 1 : partners[position]]
        yield _fill(templates[known][name], split_arguments(arguments) if arguments.strip() else [])


def _fill(text: str, arguments: list[str]) -> str:
    """$(1) is the first argument, $(0) all; $(1?) is 1 if given, $(1+) it and the rest, $(0#) how many."""
    partners = closing_parentheses(text)
    pieces: list[str] = []
    done = 0
    while (found := _PARAMETER.search(text, done)) and (end := partners.get(found.start() + 1)):
        index, mark = int(found[1]), found[2]
        chosen = arguments[max(index - 1, 0) : index if index and mark in ("", "?") else None]
        value = ",".join(chosen).strip()
        if mark in ("?", "#"):
            value = str(len(chosen) if mark == "#" else int(bool(value)))
        pieces += text[done : found.start()], value or _fill(text[found.end() + 1 : end], arguments)
        done = end + 1
    return "".join(pieces) + text[done:]
