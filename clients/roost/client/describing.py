"""Turns what a caller gives into a description of jobs, in the caller's surroundings."""

import csv
import io
import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from roost.formats.home import Home
from roost.formats.macros import read_file
from roost.formats.memberships import read_membership
from roost.formats.settings.sources import account_name, home_config, last_launch
from roost.formats.submit import (
    Description,
    SubmitContext,
    escape,
    from_commands,
    literal_arguments,
    literal_environment,
    read_submit,
)
from roost.wire.errors import RefusedError

# A submit file's path, submit commands, a command line, or a file that has been read.
Jobs = str | os.PathLike[str] | Mapping[str, object] | list[str] | Description
# Rows, or columns by name, or a data frame, or the path of a CSV file.
Items = Iterable[object] | os.PathLike[str]


def context_for(home: Home, dry_run: bool = False) -> SubmitContext:
    config = home_config(home, last_launch(home), "SUBMIT")
    member = read_membership(home.user_file)
    owner = member.credentials.address.name if member else account_name()
    return SubmitContext(Path.cwd(), os.environ, owner, int(time.time()), config, dry_run)


def command_job(argv: Sequence[str], environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Submit commands that run exactly this, here, with these variables."""
    # Not resolved: a virtualenv's python is a link, and is that environment's only under its own name.
    program = shutil.which(argv[0], path=environment.get("PATH", os.defpath))
    if program is None:
        cause = "is not executable" if os.path.isfile(argv[0]) and os.sep in argv[0] else "was not found"
        raise RefusedError(f"the command {argv[0]!r} {cause}")
    return {
        "executable": escape(os.path.abspath(program)),
        "arguments": literal_arguments(argv[1:]),
        "environment": literal_environment(environment),
        "should_transfer_files": "no",
    }


def describe(
    jobs: Jobs | None,
    context: SubmitContext,
    count: int,
    items: Items | None,
    macros: Mapping[str, str],
    keywords: Mapping[str, object],
) -> Description:
    commands = written(keywords)
    if isinstance(jobs, Description):
        if count != 1 or items is not None or macros or commands:
            raise RefusedError("a description that has been read cannot be added to")
        return jobs
    if isinstance(jobs, str | os.PathLike):
        if count != 1 or items is not None:
            raise RefusedError("count and items go with commands; a submit file has its own queue statement")
        if broken := next((name for name, text in commands.items() if "\n" in text), None):
            raise RefusedError(f"{broken} holds a line break, which a line of a submit file cannot")
        lines = [f"{name} = {text}" for name, text in commands.items()]
        return read_submit(read_file(Path(jobs)), os.fspath(jobs), context, overrides=macros, append=lines)
    if jobs is None or isinstance(jobs, Mapping):
        commands = written(jobs or {}) | commands
    elif jobs:
        commands = command_job([str(word) for word in jobs]) | commands
    else:
        raise RefusedError("the command line is empty")
    rows = None if items is None else [written(row) for row in _rows(items)]
    return from_commands({**macros, **commands}, context, count=count, items=rows)


def _rows(items: Any) -> Iterable[Mapping[str, object]]:
    if isinstance(items, str | bytes):
        raise RefusedError("items is one string; give a list, or the Path of a CSV file")
    if isinstance(items, os.PathLike):
        return _csv_rows(Path(items))
    if hasattr(items, "columns"):  # a data frame
        items = {name: list(items[name]) for name in items.columns}
    if isinstance(items, Mapping):
        columns = [list(column) for column in items.values() if not isinstance(column, str)]
        if len(columns) < len(items) or len(set(map(len, columns))) > 1:
            raise RefusedError("the columns of items must be lists of one length")
        return (dict(zip(items, row, strict=True)) for row in zip(*columns, strict=True))
    return (row if isinstance(row, Mapping) else {"Item": row} for row in items)


def _csv_rows(path: Path) -> Iterable[Mapping[str, object]]:
    text = read_file(path)
    # No name may hold any of these, so the heading's first is the separator.
    separator = next(
        (character for character in text.lstrip().partition("\n")[0] if character in ",;\t"), ","
    )
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = (row for row in reader if any(map(str.strip, row)))
    try:
        names = [name.strip() for name in next(rows, [])]
        for row in rows:
            if len(row) != len(names):
                raise csv.Error(f"{len(row)} fields, where the heading has {len(names)}")
            yield {name: cell.strip() for name, cell in zip(names, row, strict=True) if name or cell.strip()}
    except csv.Error as error:
        raise RefusedError(f"{path}, line {reader.line_num}: {error}") from None


def written(commands: Mapping[str, object]) -> dict[str, str]:
    return {
        str(name): value if type(value) is str else _text(str(name), value)
        for name, value in commands.items()
    }


def _text(name: str, value: object) -> str:
    """A string is read as in a file. A path, a list or a dict reaches the job as it is."""
    if isinstance(value, os.PathLike):
        return escape(os.fsdecode(value))
    if isinstance(value, Mapping):
        if name.lower() != "environment":
            raise RefusedError(f"{name} takes no dict; only environment does")
        return literal_environment({str(key): str(text) for key, text in value.items()})
    if isinstance(value, list | tuple):
        words = list(map(str, value))
        if name.lower() == "arguments":
            return literal_arguments(words)
        if (split := next((word for word in words if "," in word), None)) is not None:
            raise RefusedError(f"{name} is a list with commas between, so it cannot hold {split!r}")
        return ", ".join(map(escape, words))
    return "" if value is None else str(value)
