"""The `queue` statement: how many jobs it makes, and the variables that each of them sees.

queue [COUNT] [NAME, ...] [in | from [table[(OPTIONS)]] | matching [files | dirs | any]] [[SLICE]] ITEMS
"""

import codecs
import os
import re
import sys
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from roost.formats.errors import FormatError, excerpt
from roost.formats.macros import Lines, Macros, expand, literal, read_file, run_command
from roost.formats.submit import spreadsheets, values
from roost.formats.submit.context import MAX_JOBS

_KEYWORD = re.compile(r"(?<![^\s)])(in|from|matching)(?![^\s(\[])|#", re.IGNORECASE)
_VARIABLE = re.compile(r"\+?[A-Za-z_][\w.]*", re.ASCII)
_QUALIFIER = re.compile(
    r"""\s*(?: (?P<kind>files|dirs|any)(?![^\s(\[])
             | (?P<table>table)(?:\((?P<options>[^)]*)\)|(?=\s))
             | \[(?P<slice>[^\]]*)\](?![^\s(]) )""",
    re.IGNORECASE | re.VERBOSE,
)
_SLICE = re.compile(r"\s*(-?\d{1,9})?\s*(?::\s*(-?\d{1,9})?\s*(?::\s*(0*[1-9]\d{0,8})?\s*)?)?", re.ASCII)
_CONTINUATION = re.compile(r"\\[ \t]*\n[ \t]*")
_UNIT_SEPARATOR = "\x1f"
_QUOTED_COMMA = re.compile(r'(?:^|,)"[^",]*+,[^"]*+",')
_MATCH_DIRECTORIES = values.one_of(
    {"never": "files", "no": "files", "false": "files", "only": "dirs", "yes": "any", "true": "any"}
)


class Queue(NamedTuple):
    """`steps` jobs for each item. `rows` are the items' places in their list, before any slice."""

    steps: int
    rows: Sequence[int] = (0,)
    variables: dict[str, list[str]] = {}

    @property
    def jobs(self) -> int:
        return self.steps * len(self.rows)


class _Layout(NamedTuple):
    """How a line divides into fields."""

    header: int | None = None
    skip: int = 0
    separator: str = ","
    spaces_separate: bool = True
    trim: bool = True


def read_queue(arguments: str, macros: Macros, following: Lines | None, warnings: list[str]) -> Queue:
    """The statement with these arguments. A list that it leaves open goes on in `following`."""
    text = expand(arguments, macros).strip()
    keyword = _KEYWORD.search(text)
    if keyword is None or keyword[1] is None:
        return Queue(_count(text[: keyword.start()] if keyword else text))
    steps, names = _count_and_names(text[: keyword.start()])
    form, position = keyword[1].lower(), keyword.end()
    kind, layout, chosen = None, _Layout(), slice(None)
    while found := _QUALIFIER.match(text, position):
        if found["kind"] and form == "matching":
            kind = found["kind"].lower()
        elif found["table"] and form == "from":
            layout = _table_layout(found["options"] or "")
        elif found["slice"] is not None:
            chosen = _slice(found["slice"])
        else:
            break
        position = found.end()
    source = text[position:].strip()
    if source.startswith("("):
        lines = _enclosed(source[1:], following)
    elif form == "from":
        lines = _external(source, macros, layout, warnings)
    else:
        lines = [source]
    items = lines if form == "from" else values.words(" ".join(lines))
    if form == "matching":
        items = _matches(items, kind, macros, warnings)
    if layout.header is not None and layout.separator == ",":
        separator, items = spreadsheets.separator_of(items, layout.header)
        layout = layout._replace(separator=separator)
    if not layout.spaces_separate:
        top = layout.header or 0
        all_quoted = layout.header is not None and '"' in "".join(items[top : top + 1])
        items[top:] = spreadsheets.records(items[top:], layout.separator, _UNIT_SEPARATOR, all_quoted)
    elif len(names) > 1 and (cut := next(filter(_QUOTED_COMMA.search, items), None)):
        warnings.append(f"quotes protect no comma in {excerpt(cut)}; `from table(csv)` reads them as CSV")
    if layout.header is not None:
        names, items = _header(items, layout), items[layout.header + 1 :]
    items = items[layout.skip :]
    if (count := len(range(len(items))[chosen])) > MAX_JOBS:
        raise FormatError(f"{count:,} items are more than the {MAX_JOBS:,} jobs that a submission may hold")
    variables = _fields(items[chosen], names or ["Item"], layout)
    if form == "from" and not source.startswith("("):
        warnings += spreadsheets.stray_rows(list(variables.values()))
    variables.pop("", None)
    return Queue(steps, range(len(items))[chosen], variables)


def _count(text: str) -> int:
    if not text.strip():
        return 1
    count = values.constant(text.strip())
    if not isinstance(count, int | float) or not 0 <= count < float("inf"):
        raise FormatError(
            f"{excerpt(text.strip())} is not a number of jobs; write `queue N`, `queue $(MACRO)` "
            "or `queue NAME in|from|matching ...`"
        )
    return int(count)


def _count_and_names(text: str) -> tuple[int, list[str]]:
    names: list[str] = []
    end = len(text)
    for word in reversed(list(re.finditer(r"[^\s,]+", text))):
        if not _VARIABLE.fullmatch(word[0]):
            break
        names.append(word[0].replace("+", "MY."))
        end = word.start()
    return _count(text[:end]), names[::-1]


def _slice(text: str) -> slice:
    found = _SLICE.fullmatch(text)
    if not found:
        raise FormatError(f"[{text}] is not a slice: write [START:END:STEP], with a positive step")
    start, end, step = (None if part is None else int(part) for part in found.groups())
    return slice(start, end, step)


def _table_layout(options: str) -> _Layout:
    layout = _Layout(header=0, spaces_separate=False)
    for option in values.file_names(options):
        name, _, value = (part.strip() for part in option.partition("="))
        match name.lower():
            case "standard":
                layout = _Layout()
            case "csv":
                layout = _Layout(spaces_separate=False)
            case "header":
                layout = layout._replace(header=None if value.lower() == "none" else values.natural(value))
            case "skip":
                layout = layout._replace(skip=values.natural(value))
            case "trim":
                layout = layout._replace(trim=values.boolean(value))
            case "comma_sep":
                comma = values.boolean(value)
                layout = layout._replace(separator=",", spaces_separate=layout.spaces_separate or not comma)
            case "sep" if value:
                layout = layout._replace(separator=value[0])
            case _:
                raise FormatError(
                    f"{excerpt(option)} is not one of standard, csv, header=, skip=, trim=, sep="
                )
    return layout


def _enclosed(rest: str, following: Lines | None) -> list[str]:
    """The lines between parentheses, of which `rest` follows the opening one."""
    closed = rest.endswith(")")
    lines = [first] if (first := rest.removesuffix(")").strip()) else []
    while not closed:
        line = following.next_logical() if following else None
        if line is None:
            raise FormatError("the list of items is never closed: put ) on a line of its own")
        if not (closed := line[0].startswith(")")):
            lines.append(line[0])
    return lines


def _external(source: str, macros: Macros, layout: _Layout, warnings: list[str]) -> list[str]:
    if not source:
        raise FormatError("`from` needs a file, a command followed by |, or lines in parentheses")
    if source == "-":
        text = sys.stdin.read()
    elif source.endswith("|"):
        text = run_command(source[:-1].strip(), macros)
    else:
        text = read_file(path := macros.cwd / source)
        if layout == _Layout() and path.is_file():
            with path.open("rb") as file:
                marked = file.read(3) == codecs.BOM_UTF8
            if marked:
                text = "\ufeff" + text
                warnings.append(
                    f"{source} starts with a byte order mark, which becomes part of the first item as it "
                    "does in HTCondor; save the file without one"
                )
    if "\0" in text:
        raise FormatError(f"{source} is not text (it has a NUL byte); save it as UTF-8")
    text = _CONTINUATION.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
    # In a table a tab at the start of a row follows an empty cell.
    blank = None if layout.spaces_separate else " "
    return [line.strip(blank) for line in text.split("\n") if line and not line.isspace()]


def _matches(patterns: list[str], kind: str | None, macros: Macros, warnings: list[str]) -> list[str]:
    import glob

    def option(*names: str) -> str:
        return next(filter(None, (expand(f"$({name})", macros).strip() for name in names)), "")

    kind = kind or _MATCH_DIRECTORIES(option("SubmitMatchDirectories", "submit_match_directories") or "yes")
    must_match = values.truth(option("SubmitFailEmptyMatches", "submit_fail_empty_matches") or "false")
    warns = values.truth(option("SubmitWarnEmptyMatches", "submit_warn_empty_matches") or "true")
    repeats = values.truth(option("SubmitAllowDuplicateMatches", "submit_allow_duplicate_matches") or "false")
    folder, names = str(macros.cwd), []
    for pattern in patterns:
        found = [
            name.rstrip("/") + "/" if os.path.isdir(os.path.join(folder, name)) else name
            for name in glob.glob(pattern, root_dir=folder)
        ]
        found = sorted(name for name in found if kind == "any" or name.endswith("/") == (kind == "dirs"))
        if not found and must_match:
            raise FormatError(f"nothing matches {excerpt(pattern)}")
        if not found and warns:
            warnings.append(f"nothing matches {excerpt(pattern)}")
        names += found
    return list(map(literal, names if repeats else dict.fromkeys(names)))


def _header(lines: list[str], layout: _Layout) -> list[str]:
    if layout.header is None or layout.header >= len(lines):
        raise FormatError("the table has no heading row")
    names = [name.strip() for name in _divided([lines[layout.header]], layout, cuts=0)[0]]
    # A column with no heading, such as a data frame's index, is left out.
    for name in filter(None, names):
        if not _VARIABLE.fullmatch(name):
            raise FormatError(
                f"the heading {excerpt(name)} cannot be the name of a macro; rename the column, "
                "or skip N lines above the headings with `table(header=N)`"
            )
    return names


def _fields(items: list[str], names: list[str], layout: _Layout) -> dict[str, list[str]]:
    """The last name takes the rest of each line; names beyond a line's fields are empty."""
    if len(names) == 1:
        return {names[0]: items}
    columns = zip_longest(*_divided(items, layout, cuts=len(names) - 1), fillvalue="")
    return {name: list(next(columns, [""] * len(items))) for name in names}


def _divided(items: list[str], layout: _Layout, cuts: int) -> list[list[str]]:
    # The look-behind keeps a long run of spaces from being rescanned at each of them.
    blank = "[ ]" if layout.separator == "\t" else r"[ \t]"
    before, after = (f"(?:(?<!{blank}){blank}++)?", f"{blank}*") if layout.trim else ("", "")
    separator = re.escape(layout.separator)
    pattern = rf"[{separator} \t]{after}" if layout.spaces_separate else f"{before}{separator}{after}"
    usual, by_unit = re.compile(pattern).split, re.compile(f"{before}{_UNIT_SEPARATOR}{after}").split
    return [by_unit(item, cuts) if _UNIT_SEPARATOR in item else usual(item, cuts) for item in items]
