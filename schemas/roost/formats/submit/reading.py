"""From a file's text, or a mapping of commands, to a description."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import SUBMIT, Lines, Macros, Reader, Statement
from roost.formats.submit.context import MAX_JOBS, SubmitContext
from roost.formats.submit.description import COMMAND_LINE, Description
from roost.formats.submit.groups import Group
from roost.formats.submit.predefined import initial_macros, templates
from roost.formats.submit.queue import Queue, read_queue

_QUEUE = re.compile(r"\s*queue(?:\s+(.*)|$)", re.IGNORECASE | re.DOTALL)
_NAME = re.compile(r"\+?[\w.]*\w", re.ASCII)
_DAG_STATEMENT = re.compile(r"(job|parent|subdag|splice|vars|script|final)\s", re.IGNORECASE)
# Slips that HTCondor refuses, though they can mean only one thing.
_SLIPS = (
    (re.compile(r"\+\s+(\w+\s*=.*)"), r"+\1"),
    (re.compile(r"include\s+([^\s:=]+)", re.IGNORECASE), r"include : \1"),
)


def read_submit(
    text: str,
    source: str,
    context: SubmitContext,
    *,
    overrides: Iterable[str] | Mapping[str, str] = (),
    append: Iterable[str] = (),
    queue: str | None = None,
) -> Description:
    """Read a submit file, with what `condor_submit` takes on its command line.

    `overrides` (NAME=VALUE) are defined before the file is read, so the file has the last word. `append`
    lines come just before each queue statement. `queue` holds the arguments for a file that has none.
    """
    macros = initial_macros(context, source)
    for name, value in overrides.items() if isinstance(overrides, Mapping) else map(_pair, overrides):
        _define(macros, name, value.strip(), COMMAND_LINE)
    appended = []
    for line in append:
        if found := _QUEUE.fullmatch(line):
            queue = found[1] or ""
        else:
            appended.append(line)
    available = templates(context)
    reader = Reader(macros, SUBMIT, available)
    groups: list[Group] = []
    total, plain = 0, True

    def add_group(arguments: str, location: Location, following: Lines | None) -> None:
        nonlocal total, plain
        snapshot = Reader(macros.copy(), SUBMIT, available)
        if appended:
            for extra in _queue_statements(snapshot, Lines("\n".join(appended), COMMAND_LINE.source, [0])):
                raise FormatError("give the queue statement as an argument of its own", extra.location)
        warnings: list[str] = []
        try:
            statement = read_queue(arguments, snapshot.macros, following, warnings)
            _check_total(total := total + statement.jobs)
        except FormatError as error:
            raise FormatError(f"queue: {error.cause}", error.location or location) from None
        reader.warnings += [*snapshot.warnings, *(f"{location}: {warning}" for warning in warnings)]
        plain &= snapshot.plain and arguments.strip() in ("", "1")
        groups.append(Group(snapshot.macros, statement, location))

    for statement in _queue_statements(reader, Lines(text, source)):
        if queue is not None:
            raise FormatError(
                "there is a queue statement both here and on the command line", statement.location
            )
        add_group(statement.text, statement.location, statement.lines)
    if queue is not None:
        found = _QUEUE.fullmatch(queue)
        add_group(found[1] or "" if found else queue, COMMAND_LINE, None)
    elif not groups:
        add_group("", Location(source), None)
    warnings = [*reader.warnings, *_too_late(macros, groups[-1], bool(appended))]
    return Description(context, groups, warnings, source, plain and reader.plain and len(groups) == 1)


def from_commands(
    commands: Mapping[str, object],
    context: SubmitContext,
    *,
    count: int = 1,
    items: Iterable[str | Mapping[str, object]] | None = None,
) -> Description:
    """`count` jobs, or that many for each item. A string item is `$(Item)`; a mapping gives several macros.

    Values are read as in a file, macros included; `escape` protects text that is to stay as it is.
    """
    macros = initial_macros(context, None)
    for name, value in commands.items():
        _define(macros, name, _text(value), None)
    if count < 0:
        raise FormatError(f"{count} is not a number of jobs")
    statement = Queue(count) if items is None else _queue_of(count, list(items))
    _check_total(statement.jobs)
    return Description(context, [Group(macros, statement, None)], [], None)


def _queue_statements(reader: Reader, lines: Lines) -> Iterator[Statement]:
    """Carry out the lines, and yield the arguments of each queue statement."""
    for statement in reader.read_lines(lines):
        text, location, _ = statement
        if found := _QUEUE.fullmatch(text):
            yield statement._replace(text=found[1] or "")
        elif meant := next((slip.sub(fix, text) for slip, fix in _SLIPS if slip.fullmatch(text)), None):
            yield from _queue_statements(reader, Lines(meant, location.source, [location.line]))
        else:
            hint = "; is this a DAG file?" if _DAG_STATEMENT.match(text) else ""
            raise FormatError(
                f"expected NAME = value or a queue statement, not {excerpt(text)}{hint}", location
            )


def _too_late(macros: Macros, last: Group, appended: bool) -> Iterator[str]:
    for definition in macros.definitions():
        earlier = last.macros.peek(definition.name)
        replaced = appended and earlier is not None and earlier.location == COMMAND_LINE
        if earlier is not definition and not replaced:
            yield f"{definition.location}: {definition.name} is ignored: it follows the last queue statement"


def _pair(assignment: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if not equals:
        raise FormatError(f"expected NAME=VALUE, not {excerpt(assignment)}", COMMAND_LINE)
    return name, value


def _define(macros: Macros, name: str, value: str, location: Location | None) -> None:
    macros.define(_macro_name(name, location), value, location)


def _macro_name(name: str, location: Location | None = None) -> str:
    if not _NAME.fullmatch(name.strip()):
        raise FormatError(f"{excerpt(name)} is not a name: use letters, digits, _ and .", location)
    return name.strip().replace("+", "MY.")


def _text(value: object) -> str:
    text = "" if value is None else str(value)
    if "\0" in text:
        raise FormatError(f"{excerpt(text)} holds a NUL character")
    return text


def _queue_of(count: int, items: Sequence[str | Mapping[str, object]]) -> Queue:
    rows = [item if isinstance(item, Mapping) else {"Item": item} for item in items]
    names = dict.fromkeys(name for row in rows for name in row)
    variables = {_macro_name(name): [_text(row.get(name)) for row in rows] for name in names}
    return Queue(count, range(len(rows)), variables)


def _check_total(jobs: int) -> None:
    if jobs > MAX_JOBS:
        raise FormatError(f"{jobs:,} jobs are more than the {MAX_JOBS:,} that one submission may hold")
