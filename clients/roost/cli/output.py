"""Printing. A job's text may hold anything, so none of it reaches a terminal as a control sequence."""

import sys
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from roost.classad import Attribute, to_json

_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
_ESCAPES_BUT_NEWLINE = _ESCAPES | {ord("\n"): "\n"}
_WIDEST_COLUMN = 60
_encode = msgspec.json.Encoder(enc_hook=str).encode


def plain(text: str) -> str:
    return text if text.isprintable() else text.translate(_ESCAPES)


def tell(text: str) -> None:
    """For the person, and not for whatever reads stdout."""
    print(text.translate(_ESCAPES_BUT_NEWLINE), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(_encode(value) + b"\n")
    sys.stdout.flush()


class AdPrinter:
    """Prints a JSON array of ads, one to a line, as they come."""

    def __init__(self) -> None:
        self._separator = b"["

    def add(self, ads: Iterable[Mapping[str, Attribute]]) -> None:
        for ad in ads:
            values = {name: v if type(v) is int or type(v) is str else to_json(v) for name, v in ad.items()}
            sys.stdout.buffer.write(self._separator + _encode(values))
            self._separator = b",\n"

    def close(self) -> None:
        sys.stdout.buffer.write(b"[]\n" if self._separator == b"[" else b"]\n")


def print_ads(ads: Iterable[Mapping[str, Attribute]]) -> None:
    printer = AdPrinter()
    printer.add(ads)
    printer.close()


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """A heading that starts with > aligns its column to the right. Empty columns are left out."""
    lines = [[heading.lstrip(">") for heading in headings], *([*map(plain, row)] for row in rows)]
    cells = []
    for index, heading in enumerate(headings):
        if any(row[index] for row in rows):
            width = max(len(line[index]) for line in lines)
            cells.append(f"{{{index}:{'>' if heading[0] == '>' else '<'}{min(width, _WIDEST_COLUMN)}}}")
    form = "  ".join(cells)
    sys.stdout.write("".join(form.format(*line).rstrip() + "\n" for line in lines))
