"""Carries out a file's statements, in order, against a table of macros."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import limits
from roost.formats.macros.conditions import Branches, holds
from roost.formats.macros.expansion import expand
from roost.formats.macros.lines import Lines
from roost.formats.macros.sources import read_file, run_command
from roost.formats.macros.syntax import Assignment, Conditional, Dialect, Directive, Parsed, Statement, parse
from roost.formats.macros.table import Macros
from roost.formats.macros.template import NAME
from roost.formats.macros.use import Templates, has_template, instantiate

_INCLUDE_OPTIONS = re.compile(r"(ifexists?\s*)?(command(?:\s+into\s+(\S.*))?)?", re.IGNORECASE)


class Reader:
    def __init__(self, macros: Macros, dialect: Dialect, templates: Templates | None = None) -> None:
        self.macros = macros
        self.warnings: list[str] = []
        # All so far were assignments to names that are written out, so no value has steered the reading.
        self.plain = True
        self._dialect = dialect
        self._templates = templates or {}
        self._depth = 0
        self._includes = 0

    def read(self, text: str, source: str) -> Iterator[Statement]:
        return self.read_lines(Lines(text, source))

    def execute(self, statements: Iterable[Parsed]) -> Iterator[Statement]:
        branches = Branches()
        test = partial(holds, macros=self.macros, has_template=partial(has_template, self._templates))
        for statement in statements:
            try:
                if isinstance(statement, Conditional):
                    self.plain = False
                    branches.step(statement, test)
                elif not branches.active:
                    continue
                elif isinstance(statement, Assignment):
                    self._assign(statement)
                elif isinstance(statement, Directive):
                    self.plain = False
                    yield from self._direct(statement)
                else:
                    yield statement
            except FormatError as error:
                raise error.at(statement.location) from None
        if branches.unclosed:
            unclosed = FormatError("this if has no endif", branches.unclosed)
            if self._dialect.needs_endif or not branches.active:
                raise unclosed
            self.warnings.append(str(unclosed))

    def read_lines(self, lines: Lines) -> Iterator[Statement]:
        lines.warnings = self.warnings
        return self.execute(parse(lines, self._dialect))

    def _assign(self, assignment: Assignment) -> None:
        name, value = expand(assignment.name, self.macros), assignment.value
        self.plain &= "$" not in assignment.name
        if not NAME.fullmatch(name) or name.endswith("."):
            raise FormatError(f"{excerpt(name)} is not a name: use letters, digits, _ and .")
        if assignment.separator and self.macros.earlier_value(name):
            value = f"$({name}){assignment.separator}{value}"
        self.macros.define(name, value, assignment.location, assignment.line_numbers)

    def _direct(self, directive: Directive) -> Iterator[Statement]:
        keyword, options, argument, location = directive
        if keyword == "error":
            raise FormatError(expand(argument, self.macros))
        if keyword == "warning":
            self.warnings.append(f"{location}: {expand(argument, self.macros)}")
        elif keyword == "use":
            for text in instantiate(self._templates, expand(options, self.macros), argument):
                # What a template sets is located at the line that uses it.
                yield from self._nested(Lines(text, location.source, [location.line]))
        elif lines := self._included(options, expand(argument, self.macros).strip(), location):
            yield from self._nested(lines)

    def _nested(self, lines: Lines) -> Iterator[Statement]:
        self._includes += 1
        if self._includes > limits.MAX_INCLUDES:
            raise FormatError(f"more than {limits.MAX_INCLUDES:,} files and templates are included")
        if self._depth >= limits.MAX_INCLUDE_DEPTH:
            raise FormatError(
                f"includes are nested more than {limits.MAX_INCLUDE_DEPTH} deep; does a file include itself?"
            )
        self._depth += 1
        try:
            yield from self.read_lines(lines)
        finally:
            self._depth -= 1

    def _included(self, options: str, target: str, location: Location) -> Lines | None:
        found = _INCLUDE_OPTIONS.fullmatch(options)
        if not found:
            raise FormatError(f"expected `include [ifexist] [command [into FILE]] :`, not {excerpt(options)}")
        optional, is_command, cache_name = found.groups()
        if not (is_command or target.endswith("|")):
            path = self.macros.cwd / target
            if optional and not (target and os.path.exists(path)):
                return None
            if not target:
                raise FormatError("include names no file")
            return Lines(read_file(path), str(path))
        command = target.removesuffix("|").strip()
        cache = self.macros.cwd / expand(cache_name, self.macros) if cache_name else None
        if cache and os.path.exists(cache):
            return Lines(read_file(cache), str(cache))
        try:
            text = run_command(command, self.macros)
        except FormatError as error:
            if not optional:
                raise
            self.warnings.append(f"{location}: {error}")
            return None
        if cache:
            _save(cache, text)
        return Lines(text, f"output of {command}")


def _save(path: Path, text: str) -> None:
    # Daemons that start together read the same file, and none may see half of it.
    partial_file = Path(f"{path}.{os.getpid()}.tmp")
    try:
        partial_file.write_text(text, encoding="utf-8")
        partial_file.replace(path)
    except OSError as error:
        raise FormatError(f"cannot write {path}: {error.strerror}") from None
