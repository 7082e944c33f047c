"""HTCondor's columns, and its ways of writing times."""

import os
import sys
import time
from collections.abc import Sequence
from functools import lru_cache

from roost.cli.output import plain

STATUS_LETTERS = dict(enumerate("UIRXCH>S"))


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], pad_last: bool = False) -> list[str]:
    """The heading line, then the rows. A column is as wide as its heading or its widest cell.

    A heading that starts with > aligns its cells to the right, and one that starts with ^ itself too.
    """
    names = [heading.lstrip(">^") for heading in headings]
    widths = [max(map(len, column)) for column in zip(names, *rows, strict=True)]
    if not pad_last and names[-1] == headings[-1]:
        widths[-1] = 0

    def form(*right: str) -> str:
        cells = zip(headings, widths, strict=True)
        return " ".join(f"%{'' if heading.startswith(right) else '-'}{width}s" for heading, width in cells)

    row_form = form(">", "^")
    return [form("^") % tuple(names), *(plain(row_form % tuple(row)) for row in rows)]


def print_lines(lines: Sequence[str], width: int | None = None) -> None:
    sys.stdout.write("".join([f"{line[:width]}\n" for line in lines]))


def line_width(wide: str | None) -> int | None:
    """Given the modifier of -wide, or None without that flag. Only a terminal cuts lines unasked."""
    if wide is not None:
        return int(wide) if wide.isdecimal() else None
    return (os.get_terminal_size().columns or None) if sys.stdout.isatty() else None


@lru_cache(maxsize=1024)
def date(at: float) -> str:
    try:
        moment = time.localtime(at)
    except (OverflowError, OSError):
        return "    ???    "
    return f"{moment.tm_mon:2}/{moment.tm_mday:<2} {moment.tm_hour:02}:{moment.tm_min:02}"


@lru_cache(maxsize=1024)
def elapsed(seconds: int) -> str:
    seconds = max(seconds, 0)
    return f"{seconds // 86400}+{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
