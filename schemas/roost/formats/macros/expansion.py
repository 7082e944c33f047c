"""Expansion, for many jobs at once: what they share is one string, what differs is a list."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat

from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import limits
from roost.formats.macros.functions import signature
from roost.formats.macros.table import Macros
from roost.formats.macros.template import Call, Reference, Template, parse_template, written

Text = str | list[str]

# The variable that `$Ff()` starts from, where that is not the macros' own folder.
BASE_FOLDER = "job/folder"

_FULL_PATH = re.compile(r"F\w*[fF]")
_PLAIN_NAME = re.compile(r"(?:my\.)?\w+", re.IGNORECASE)
_CALLS_RANDOM = re.compile(r"\brandom\s*\(", re.IGNORECASE)


def expand(text: str, macros: Macros, location: Location | None = None) -> str:
    if "$" not in text:
        return text
    result = Batch(macros, 1).expand(text, location)
    return result if isinstance(result, str) else result[0]


class Batch:
    """The macros as `count` jobs see them. A variable is a string for all, or a list with one for each."""

    def __init__(self, macros: Macros, count: int, variables: Mapping[str, Text] | None = None) -> None:
        self._macros = macros
        self._count = count
        self._variables = {name.lower(): value for name, value in (variables or {}).items()}
        self._known: dict[str, Text | None] = {"dollar": "$"}
        self._open: list[str] = []  # the macros being expanded, outermost first
        self._depth = 0
        self._references = 0
        self._draws = 0

    def get(self, name: str) -> Text | None:
        self._references = 0
        return self._macro(name)

    def expand(self, text: str, location: Location | None = None) -> Text:
        self._references = 0
        try:
            return self._text(text)
        except FormatError as error:
            raise error.at(location) from None

    def _text(self, text: str) -> Text:
        return self._template(parse_template(text)) if "$" in text else text

    def _template(self, template: Template) -> Text:
        if self._depth >= limits.MAX_NESTING:
            raise FormatError(f"macros are nested more than {limits.MAX_NESTING} deep")
        self._depth += 1
        try:
            return self._join(map(self._part, template))
        finally:
            self._depth -= 1

    def _part(self, part: str | Reference | Call) -> Text:
        if isinstance(part, str):
            return part
        if isinstance(part, Call):
            return self._call(part)
        name = self._template(part.name)
        if isinstance(name, str):
            return self._reference(name, part)
        return self._by_group(name, lambda batch, each: batch._reference(each, part))

    def _reference(self, name: str, reference: Reference) -> Text:
        default = reference.default
        value: Text | None
        if reference.from_environment:
            value = self._macros.environ.get(name, "UNDEFINED" if default is None else "")
        else:
            value = self._macro(name)
        if default is None:
            return value or ""
        if not value:
            return self._template(default)
        if isinstance(value, str) or all(value):
            return value
        result = list(value)
        self._fill(
            result, [row for row, text in enumerate(value) if not text], lambda b: b._template(default)
        )
        return result

    def _macro(self, name: str) -> Text | None:
        key = name.lower()
        if key in self._known:
            return self._known[key]
        if key in self._open:
            cycle = " -> ".join([*self._open[self._open.index(key) :], key]).upper()
            raise FormatError(f"{name} is defined in terms of itself: {cycle}")
        self._references += 1
        if self._references > limits.MAX_REFERENCES:
            raise FormatError(f"a value takes more than {limits.MAX_REFERENCES:,} macros to expand")
        draws = self._draws
        self._open.append(key)
        try:
            value = self._variable(key) if key in self._variables else self._definition(key)
        finally:
            self._open.pop()
        if draws == self._draws:  # as in HTCondor, each use of a random macro draws again
            self._known[key] = value
        return value

    def _definition(self, key: str) -> Text | None:
        definition = self._macros.lookup(key)
        if definition is None:
            return None
        try:
            return self._text(definition.value)
        except FormatError as error:
            raise error.at(definition.location) from None

    def _variable(self, key: str) -> Text:
        self._macros.used.add(key)
        value = self._variables[key]
        if isinstance(value, str):
            return self._text(value)
        if "$" not in "".join(value):
            return value
        return self._by_group(value, Batch._text, only=[text for text in value if "$" in text])

    def _call(self, call: Call) -> Text:
        kinds, implementation = signature(call.function)
        templates = list(call.arguments)
        if len(templates) < sum(map(str.isupper, kinds)):
            raise FormatError(f"{excerpt(call.text)} has too few arguments")
        if len(templates) > len(kinds):
            last = len(kinds) - 1
            templates[last:] = [parse_template(",".join(map(written, templates[last:])))]
        arguments = [self._argument(*pair) for pair in zip(kinds.lower(), templates, strict=False)]
        if BASE_FOLDER in self._variables and _FULL_PATH.match(call.function):
            arguments.append(self._variables[BASE_FOLDER])
        function = partial(implementation, self._macros)
        first = arguments[0][:1] if isinstance(arguments[0], list) else [arguments[0]]
        if call.function.startswith("RANDOM_") or any(map(_CALLS_RANDOM.search, first)):
            self._draws += 1
        elif all(isinstance(argument, str) for argument in arguments):
            return function(*arguments)
        return list(map(function, *map(self._column, arguments)))

    def _argument(self, kind: str, template: Template) -> Text:
        text = self._template(template)
        if kind == "t":
            return text
        if isinstance(text, list):
            # A file name that came out of a macro is never itself the name of one.
            names = (
                [] if kind == "f" else [t for t in filter(_PLAIN_NAME.fullmatch, set(text)) if self._has(t)]
            )
            return self._by_group(text, lambda batch, name: batch._macro(name) or "", only=names)
        text = text.strip()
        as_written = all(isinstance(part, str) for part in template)
        if (as_written or kind != "f") and (value := self._macro(text)) is not None:
            return value
        if as_written and _PLAIN_NAME.fullmatch(text):
            if kind == "l":
                raise FormatError(f"there is no list named {text}")
            if kind == "f":
                return ""
        return text

    def _has(self, name: str) -> bool:
        return name.lower() in self._variables or self._macros.peek(name) is not None

    def _column(self, text: Text) -> Iterable[str]:
        return repeat(text, self._count) if isinstance(text, str) else text

    def _join(self, parts: Iterable[Text]) -> Text:
        pieces: list[Text] = []
        longest = total = 0
        for part in parts:
            if isinstance(part, str):
                longest += len(part)
                total += len(part) * self._count
            else:
                lengths = list(map(len, part))
                longest += max(lengths, default=0)
                total += sum(lengths)
            if longest > limits.MAX_VALUE_CHARACTERS:
                raise FormatError(f"a value expands to more than {limits.MAX_VALUE_CHARACTERS:,} characters")
            pieces.append(part)
            if total > limits.MAX_BATCH_CHARACTERS and not isinstance(part, str):
                break
        if len(pieces) == 1 and total <= limits.MAX_BATCH_CHARACTERS:
            return pieces[0]
        shared = [piece for piece in pieces if isinstance(piece, str)]
        if len(shared) == len(pieces):
            return "".join(shared)
        if total > limits.MAX_BATCH_CHARACTERS:
            raise FormatError(
                f"a value expands to more than {limits.MAX_BATCH_CHARACTERS:,} characters over all its jobs"
            )
        return list(map("".join, zip(*map(self._column, pieces), strict=True)))

    def _by_group(
        self, keys: list[str], compute: Callable[["Batch", str], Text], only: Iterable[str] | None = None
    ) -> list[str]:
        """Replace each key, or just some, with what is computed for the jobs that have it."""
        groups: dict[str, list[int]] = {key: [] for key in (keys if only is None else only)}
        if not groups:
            return keys
        for row, key in enumerate(keys):
            if key in groups:
                groups[key].append(row)
        result = list(keys)
        for key, rows in groups.items():
            self._fill(result, rows, lambda batch, key=key: compute(batch, key))  # type: ignore[misc]
        return result

    def _fill(self, result: list[str], rows: Sequence[int], compute: Callable[["Batch"], Text]) -> None:
        """Compute for these rows alone, since for the others it might be an error."""
        variables = {
            key: value if isinstance(value, str) else [value[row] for row in rows]
            for key, value in self._variables.items()
        }
        subset = Batch(self._macros, len(rows), variables)
        subset._open, subset._depth, subset._references = self._open, self._depth, self._references
        for row, text in zip(rows, subset._column(compute(subset)), strict=True):
            result[row] = text
        self._draws += subset._draws
        if len(rows) == self._count:
            self._references = subset._references
