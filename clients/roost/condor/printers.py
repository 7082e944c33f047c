"""The forms in which every listing can be had: -af, -format, -long and -json."""

import sys
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress
from operator import is_not

import msgspec

from roost.classad import (
    UNDEFINED,
    Attribute,
    Expr,
    Value,
    evaluate,
    format_ad,
    long_form,
    references,
    to_json,
    unparse,
)
from roost.cli.output import plain
from roost.condor.ads import Ad, lowered, only
from roost.condor.fields import Field, unescaped
from roost.condor.flags import CommandLine, Given
from roost.condor.tables import print_lines, table
from roost.wire.errors import RefusedError

FORMS = {
    "l|ong:": "print whole ads; :json as -json does",
    "js|on": "print them as a JSON array",
    "jsonl": "print them as JSON, one to a line",
    "at|tributes A,B": "with these three, only those attributes",
    "af,autof|ormat: EXPR...": "print values; modifiers are any of jlhVrTY,tng",
    "f|ormat FORMAT EXPR": "print a value as printf would; may be repeated",
    "w|ide:": "do not cut lines at the terminal's edge, or cut them at :N",
}
_JOB_ID = 'strcat(ClusterId, ".", ProcId)'


class Printer:
    """Prints ads a page at a time."""

    # What to ask the pool for; None is everything.
    attributes: list[str] | None = None

    def add(self, page: Sequence[Ad]) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


def printer_for(line: CommandLine) -> Printer | None:
    """None if the command is to print its own table."""
    names = " ".join(line.values("attributes")).replace(",", " ").split() or None
    forms = {flag.modifiers for flag in line.given if flag.name == "long"}
    if unknown := forms - {"", "long", "json"}:
        raise RefusedError(f"-long:{min(unknown)} is not supported by Roost")
    as_json = line.choice("json", "jsonl") or "json" in forms
    if columns := [flag for flag in line.given if flag.name in ("af", "format")]:
        if not (as_json or forms):
            return _Columns(columns)
        # They only choose the attributes then.
        texts = [text for flag in columns for text in flag.values[flag.name == "format" :]]
        read = sorted({name for text in texts for name in Field(text, "").reads() or ()})
        spelt = {name.lower(): name for name in [*read, *texts, "ClusterId", "ProcId"]}
        names = [*(names or ()), *(spelt[key] for key in [*read, "clusterid", "procid"])]
    if as_json:
        return _Json(names, as_json == "jsonl")
    if names and "long" not in line:
        raise RefusedError("-attributes goes with -long or -json")
    return _Long(names) if "long" in line else None


def wide(line: CommandLine) -> str | None:
    return next((flag.modifiers for flag in line.given if flag.name == "wide"), None)


def json_text(ad: Ad, indent: int = 2) -> str:
    return _json({name: _json_member(ad[name]) for name in sorted(ad, key=str.lower)}, indent)


def _json(members: dict[str, object], indent: int) -> str:
    return msgspec.json.format(msgspec.json.encode(members), indent=indent).decode()


def _json_member(attribute: Attribute) -> object:
    if isinstance(attribute, Expr) and (attribute.text[0] in "{[" or attribute.text == "undefined"):
        read = references(attribute)
        if not (read.my or read.target or read.bare or read.volatile or read.opaque):
            return _json_value(evaluate(attribute))
    return _marked(attribute)


def _json_value(value: Value) -> object:
    if isinstance(value, list):
        return list(map(_json_value, value))
    if isinstance(value, dict):
        return {name: _json_value(member) for name, member in value.items()}
    if value is UNDEFINED:
        return None
    return _marked(value if isinstance(value, int | float | str) else Expr(unparse(value)))


def _marked(attribute: Attribute) -> object:
    """HTCondor tells an expression from a string by its escaped slashes."""
    if (value := to_json(attribute)) is attribute:
        return value
    return msgspec.Raw(b'"\\' + msgspec.json.encode(value)[1:-2] + b'\\/"')


class _Whole(Printer):
    """A job mostly has the very values of the one before, and those keep their text."""

    def __init__(self, names: list[str] | None) -> None:
        self.attributes = names
        self._last: Ad = {}
        self._members: dict[str, str] = {}

    def _member(self, name: str, value: Attribute) -> str:
        raise NotImplementedError

    def _joined(self, page: Sequence[Ad], between: str) -> Iterator[str]:
        names, member = self.attributes, self._member
        for ad in (only(ad, names) for ad in page) if names else page:
            if list(ad) != list(self._last):
                self._members = {name: member(name, ad[name]) for name in sorted(ad, key=str.lower)}
            else:
                for name in compress(ad, map(is_not, ad.values(), self._last.values())):
                    self._members[name] = member(name, ad[name])
            self._last = ad
            yield between.join(self._members.values())


class _Long(_Whole):
    def add(self, page: Sequence[Ad]) -> None:
        sys.stdout.write("\n".join([*self._joined(page, ""), ""]))

    def _member(self, name: str, value: Attribute) -> str:
        return f"{_long_name(name)}{long_form(value)}\n"


@cache
def _long_name(name: str) -> str:
    return format_ad({name: 0}).removesuffix("0\n")


class _Json(_Whole):
    """With no ads it prints nothing, not even brackets, as HTCondor does."""

    def __init__(self, names: list[str] | None, by_line: bool) -> None:
        super().__init__(names)
        self._by_line = by_line
        self._opened = False

    def add(self, page: Sequence[Ad]) -> None:
        if self._by_line:
            print_lines([f"{{{text}}}" for text in self._joined(page, ", ")])
        elif page:
            print(
                ",\n{" if self._opened else "[\n{", "\n}\n,\n{".join(self._joined(page, ",")), "\n}", sep=""
            )
            self._opened = True

    def close(self) -> None:
        if self._opened:
            print("]")

    def _member(self, name: str, value: Attribute) -> str:
        text = _json({name: _json_member(value)}, 0 if self._by_line else 2)
        return text[1:-1].removesuffix("\n")


class _Columns(Printer):
    def __init__(self, flags: list[Given]) -> None:
        self._fields: list[Field] = []
        self._headings: list[str] = []
        self._held: list[Sequence[str]] | None = None
        self._start = self._between = self._end = ""
        for flag in flags:
            if flag.name == "format":
                self._add_field(flag.values[1], unescaped(flag.values[0]), flag.values[1])
            else:
                self._add_automatic(flag.modifiers, flag.values)
        read = [field.reads() for field in self._fields]
        self.attributes = None if None in read else sorted({name for names in read for name in names or ()})

    def add(self, page: Sequence[Ad]) -> None:
        page = lowered(page)
        cells = zip(*(field.column(page) for field in self._fields), strict=True)
        if self._held is not None:
            self._held += cells
        elif page:
            rows = f"{self._end}{self._start}".join(map(self._between.join, cells))
            _write(f"{self._start}{rows}{self._end}")

    def close(self) -> None:
        if not self._held:
            return
        if self._between == " ":
            print_lines(table(self._headings, self._held, pad_last=True))
        else:
            _write("".join(self._between.join(row) + self._end for row in (self._headings, *self._held)))

    def _add_field(self, text: str, form: str, heading: str) -> None:
        self._fields.append(Field(text, form))
        self._headings.append(heading)

    def _add_automatic(self, modifiers: str, texts: list[str]) -> None:
        if unknown := set(modifiers) - set("jlhVroTY,tng"):
            raise RefusedError(f"-af has no modifier {min(unknown)!r}")
        if "h" in modifiers:
            self._held = []
        self._start, self._end = "\n" if "g" in modifiers else "", "\n"
        after = "\n" if "n" in modifiers else "," if "," in modifiers else ""
        self._between = after + ("\t" if "t" in modifiers else "" if "g" in modifiers else " ")
        labelled = "l" in modifiers and "h" not in modifiers
        if "j" in modifiers:
            self._fields.append(_JobId(_JOB_ID, "ID = %v" if labelled else "%v"))
            self._headings.append(" ID")
        letter = next((letter for letter in "roVYT" if letter in modifiers), "v").replace("o", "r")
        for text in texts:
            label = f"{text.replace('%', '%%')} = " if labelled else ""
            self._add_field(text, f"{label}%{letter}", text)


class _JobId(Field):
    def column(self, page: Sequence[Ad]) -> list[str]:
        return [f"{self._before}{ad.get('clusterid', 0)}.{ad.get('procid', 0)}" for ad in page]


def _write(text: str) -> None:
    """A program gets a value exactly; a terminal gets none of its control characters."""
    if sys.stdout.isatty():
        text = "\n".join("\t".join(map(plain, line.split("\t"))) for line in text.split("\n"))
    sys.stdout.write(text)
