"""Tables as spreadsheets and data frames export them, which HTCondor refuses or cuts in the wrong places."""

import math
import re
from collections.abc import Iterator

from roost.formats.errors import excerpt

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,\s]*+(?:e[-+]?\d+)?%?", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)
_FEWEST_ROWS = 3
_SAMPLED_ROWS = 20


def separator_of(lines: list[str], heading: int) -> tuple[str, list[str]]:
    """The separator, and the table without a line that declares it. No macro's name holds one."""
    if lines and (declared := _SEPARATOR_LINE.fullmatch(lines[0])):
        return declared[1], lines[1:]
    return next((mark for mark in ",;\t" if mark in "".join(lines[heading : heading + 1])), ","), lines


def records(lines: list[str], separator: str, joiner: str, all_quoted: bool) -> list[str]:
    """Each row that has a value. One with quoted fields has them unquoted, and `joiner` between its fields.

    Quotes that protect nothing stay, as they do in HTCondor, unless the export has put them around all text.
    """
    mark, text = re.escape(separator), "\n".join(lines) + "\n"
    if '"' not in text:
        return [line for line in lines if line.strip(separator + " \t")]
    field = re.compile(rf' *+(?:"((?:[^"]++|""|(?!))*+)" *+(?=[{mark}\n])|[^{mark}\n]*+)(?:{mark}|\n)')
    rows, cells, start, changed = [], [], 0, False
    for found in field.finditer(text):
        inside = found[1]
        if inside is not None and (all_quoted or any(sign in inside for sign in (separator, '"', "\n"))):
            cells.append(inside.replace('""', '"').replace("\n", " "))
            changed = True
        else:
            cells.append(found[0][:-1])
        if found[0].endswith("\n"):
            if "".join(cells).strip():
                rows.append(joiner.join(cells) if changed else text[start : found.end() - 1])
            cells, start, changed = [], found.end(), False
    return rows


def stray_rows(columns: list[list[str]]) -> Iterator[str]:
    """Warnings of a first or last row that describes the others. HTCondor makes a job of it, so we do too."""
    if len(columns) < 2 or len(columns[0]) < _FEWEST_ROWS:
        return
    first, last = ([column[row] for column in columns] for row in (0, -1))
    tops = [column[0] for column in columns if all(map(_NUMBER.fullmatch, column[1:_SAMPLED_ROWS]))]
    if any(tops) and not any(map(_NUMBER.fullmatch, tops)):
        yield _stray("first", first, "headings or units", "[1:]")
    named = any(map(_TOTAL.fullmatch, last)) and any(map(_NUMBER.fullmatch, last))
    if named or (last[0].lower() in ("", "sum") and any(map(_ends_with_its_sum, columns))):
        yield _stray("last", last, "totals", "[:-1]")


def _stray(which: str, row: list[str], kind: str, remedy: str) -> str:
    return (
        f"the {which} row, {excerpt(','.join(row))}, looks like {kind} but is queued as a job; "
        f"delete it, or put {remedy} before the file's name"
    )


def _ends_with_its_sum(column: list[str]) -> bool:
    try:
        return (total := float(column[-1])) != 0 and math.isclose(sum(map(float, column[:-1])), total)
    except ValueError:
        return False
