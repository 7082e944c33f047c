"""Carries out transforms a step at a time, each step for all the jobs that reach it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random

from roost import classad
from roost.classad import AdTable, Attribute, Expr, Value
from roost.classad.limits import BRIEF_STEPS, MAX_PATTERN_SECONDS, STEPS_PER_SECOND
from roost.formats.errors import FormatError, Location
from roost.formats.macros import TRANSFORM, Macros, Reader, expand, literal
from roost.formats.macros.conditions import holds
from roost.formats.macros.syntax import Assignment
from roost.formats.transform.sheet import Result, Rows, Sheet
from roost.formats.transform.steps import Step, Transform, attribute_name, expression, name_pattern

# Temporary macros differ from job to job as attributes do, so they share the sheet, under this prefix.
_MACRO = "\0"
_BUILT_IN = {"isclusterad": "0", "iterating": "0", "latematerialization": "0"}
_GROUP = re.compile(r"\\([0-9])")


def apply_transforms(transforms: Sequence[Transform], table: AdTable, *, cluster: int, now: float) -> AdTable:
    """The jobs as the transforms leave them; `table` is not changed.

    Transforms see ClusterId and ProcId (the row's number) whether or not the table has them.
    """
    if not transforms or not table.count:
        return table
    sheet = Sheet(table, cluster)
    random = _Dice(cluster, sheet)
    for transform in transforms:
        try:
            # A transform evaluates the job's own expressions, whatever they hold.
            with classad.at_most(STEPS_PER_SECOND + BRIEF_STEPS * table.count):
                _Pass(transform, sheet, random, now).run()
        except classad.TooCostly:
            raise FormatError(f"JOB_TRANSFORM_{transform.name} takes too much work on these jobs") from None
    return sheet.table(keep=lambda key: not key.startswith(_MACRO))


class _Dice(Random):
    """Each job draws its own numbers, so a draw counts as reading what sets one job apart."""

    def __init__(self, seed: int, sheet: Sheet) -> None:
        super().__init__(seed)
        self._sheet = sheet

    def getrandbits(self, k: int, /) -> int:
        self._sheet.lookup("procid")
        return super().getrandbits(k)


class _Pass:
    def __init__(self, transform: Transform, sheet: Sheet, random: Random, now: float) -> None:
        self._transform = transform
        self._sheet = sheet
        self._now = now
        self._macros = Macros(
            environ=transform.environ, fallback=self._macro, ad=self, now=now, random=random
        )

    def run(self) -> None:
        rows: Rows = range(self._sheet.count)
        branches: list[
            tuple[Rows, Rows]
        ] = []  # the rows that reached each open `if`, and those not yet taken
        for step in filter(None, (self._transform.requirements, *self._transform.steps)):
            try:
                match step.keyword:
                    case "requirements":
                        rows, _ = self._split(rows, partial(self._is_true, step.argument))
                    case "if" | "elif":
                        outer, rest = (rows, rows) if step.keyword == "if" else branches.pop()
                        rows, rest = self._split(rest, partial(self._holds, step.argument))
                        branches.append((outer, rest))
                    case "else":
                        rows = branches[-1][1]
                    case "endif":
                        rows, _ = branches.pop()
                    case _:
                        for group, subject in self._expanded(rows, step.subject):
                            self._command(group, step, subject)
            except FormatError as error:
                cause = f"JOB_TRANSFORM_{self._transform.name}: {error.cause}"
                raise FormatError(cause, Location(self._transform.source, step.line)) from None

    def lookup(self, key: str, /) -> Attribute | None:
        value = self._sheet.lookup(key)
        if isinstance(value, Expr):
            self._note_randomness(value)
        return value

    def _command(self, rows: Rows, step: Step, subject: str) -> None:
        sheet, text = self._sheet, step.argument
        match step.keyword:
            case "assign":
                self._put(rows, _MACRO + subject, partial(self._assigned, subject, step))
            case "evalmacro":
                self._put(rows, _MACRO + subject, partial(self._evaluated, text, _macro_text))
            case "set":
                self._put(rows, attribute_name(subject), partial(self._parsed, text))
            case "default":
                lacking = sheet.having(rows, subject, present=False)
                self._put(lacking, attribute_name(subject), partial(self._parsed, text))
            case "evalset":
                self._put(rows, attribute_name(subject), partial(self._evaluated, text, _attribute))
            case "error":
                for _, message in self._expanded(rows, text):
                    raise FormatError(message)
            case _:
                for group, new_name in self._expanded(rows, text):
                    self._move(group, step.keyword, subject, new_name)

    def _move(self, rows: Rows, keyword: str, subject: str, new_name: str) -> None:
        pairs = list(self._matches(subject, new_name)) if subject.startswith("/") else [(subject, new_name)]
        for old, new in pairs:
            if holders := self._sheet.having(rows, old):
                if keyword != "delete":
                    self._sheet.copy(holders, old, attribute_name(new))
                if keyword != "copy" and old.lower() != new.lower():
                    self._sheet.put(holders, old, None)

    def _matches(self, subject: str, template: str) -> Iterator[tuple[str, str]]:
        pattern = name_pattern(subject)
        for name in sorted(name for name in self._sheet.names.values() if not name.startswith(_MACRO)):
            try:
                found = pattern.search(name, timeout=MAX_PATTERN_SECONDS)
            except TimeoutError:
                raise FormatError(f"{subject} takes too long to match {name}") from None
            if found:
                groups = {str(index): text for index, text in enumerate((found[0], *found.groups("")))}
                parts = _GROUP.split(template)  # odd places hold the digits
                parts[1::2] = [groups.get(digit, f"\\{digit}") for digit in parts[1::2]]
                yield name, "".join(parts)

    def _put(self, rows: Rows, name: str, compute: Callable[[], Attribute | None]) -> None:
        for group, value in self._sheet.each(rows, compute):
            if value is not None:
                self._sheet.put(group, name, value)

    def _split(self, rows: Rows, test: Callable[[], bool]) -> tuple[Rows, Rows]:
        """The rows that pass, and the rest."""
        sides: dict[bool, list[int]] = {True: [], False: []}
        for group, passed in self._sheet.each(rows, test):
            if len(group) == len(rows):
                return (rows, ()) if passed else ((), rows)
            sides[passed] += group
        return sides[True], sides[False]

    def _expanded(self, rows: Rows, text: str) -> Iterator[tuple[Rows, str]]:
        return self._sheet.each(rows, lambda: expand(text, self._macros).strip())

    def _macro(self, key: str) -> str | None:
        if isinstance(value := self._sheet.lookup(_MACRO + key), str):
            return value
        if not key.startswith("my."):
            return _BUILT_IN.get(key, self._transform.settings.get(key))
        value = self.lookup(key[3:])
        if value is None:
            return None
        return literal(value if isinstance(value, str) else classad.long_form(value))

    def _assigned(self, name: str, step: Step) -> str:
        macros = self._macros.copy()
        assignment = Assignment(name, step.argument, Location(self._transform.source), step.separator)
        list(Reader(macros, TRANSFORM).execute([assignment]))
        return macros.earlier_value(name)

    def _parsed(self, text: str) -> Attribute | None:
        """None where the macros expand to nothing: as in HTCondor, the step then changes nothing."""
        text = expand(text, self._macros).strip()
        return expression(text) if text else None

    def _evaluated(self, text: str, convert: Callable[[Value], Result]) -> Result | None:
        parsed = self._parsed(text)
        if not isinstance(parsed, Expr):
            return None if parsed is None else convert(parsed)
        self._note_randomness(parsed)
        return convert(classad.evaluate(parsed, self, now=self._now, maps=self._transform.maps))

    def _is_true(self, text: str) -> bool:
        return bool(self._evaluated(text, classad.is_true))

    def _holds(self, condition: str) -> bool:
        return holds(condition, self._macros, lambda category, name: False)

    def _note_randomness(self, expr: Expr) -> None:
        if "random" in expr.text.lower():
            self._sheet.lookup("procid")


def _attribute(value: Value) -> Attribute:
    return value if isinstance(value, bool | int | float | str) else Expr(classad.unparse(value))


def _macro_text(value: Value) -> str:
    return literal(value if isinstance(value, str) else classad.long_form(_attribute(value)))
