"""One column of -format or -af: an expression, and a printf format for its value."""

import math
import re
from collections.abc import Sequence

from roost.classad import UNDEFINED, Expr, ParseError, Value, evaluate, long_form, parse, references, unparse
from roost.condor.ads import Ad, Row
from roost.condor.tables import date, elapsed
from roost.formats.errors import excerpt
from roost.wire.errors import RefusedError

_CONVERSION = re.compile(r"%%|%([-+ #0]*\d{0,4}(?:\.\d{0,3})?)[lhqLjzt]*([diouxXcfFeEgGsvVrRTY])|%")
_ESCAPES = dict(zip("abfnrtv\\'\"?", "\a\b\f\n\r\t\v\\'\"?", strict=True))


class Field:
    def __init__(self, text: str, form: str) -> None:
        """`form` has at most one conversion."""
        try:
            self._expression = parse(text, old_escapes=True)
        except ParseError as error:
            raise RefusedError(f"{excerpt(text)} is not an attribute or an expression: {error}") from None
        self._key = text.lower() if text.isidentifier() and self._expression == Expr(text) else ""
        self._before, self._after, self._flags, self._letter = form, "", "", ""
        for found in _CONVERSION.finditer(form):
            if found[0] != "%%":
                if self._letter or not found[2]:
                    raise RefusedError(
                        f"the format {excerpt(form)} must have one conversion, such as %s or %d"
                    )
                self._before, self._after = form[: found.start()], form[found.end() :]
                self._flags, self._letter = found.groups()
        self._before, self._after = self._before.replace("%%", "%"), self._after.replace("%%", "%")

    def reads(self) -> set[str] | None:
        """Lower-case names; None if it may read any."""
        if not isinstance(self._expression, Expr):
            return set()
        read = references(self._expression)
        return None if read.opaque else {*read.my, *read.bare}

    def column(self, page: Sequence[Ad]) -> list[str]:
        """A cell is blank where the value does not suit the conversion. Names are in lower case."""
        if not self._key:
            return list(map(self._cell, page))
        # Most ads share their value with many others, and a literal's cell depends on nothing else.
        known: dict[object, str] = {}
        cells, key = [], self._key
        for ad in page:
            found = ad.get(key)
            if found is None or type(found) is int or type(found) is str:
                cell = known.get(found)
                if cell is None:
                    cell = known[found] = self._cell(ad)
            else:
                cell = self._cell(ad)
            cells.append(cell)
        return cells

    def _cell(self, ad: Ad) -> str:
        text = self._converted(ad) if self._letter else ""
        return f"%{self._flags}s" % "" if text is None else f"{self._before}{text}{self._after}"

    def _converted(self, ad: Ad) -> str | None:
        letter = self._letter
        written = ad.get(self._key) if self._key else self._expression
        value: Value
        if written is None:
            value = UNDEFINED
        else:
            value = evaluate(written, Row(ad)) if isinstance(written, Expr) else written
        if letter in "rR":
            text = "undefined" if written is None else long_form(written)
        elif letter in "vVs" and isinstance(value, str):
            text = long_form(value) if letter == "V" else value
        elif letter in "vV":
            text = unparse(value)
        elif letter == "s" and self._key and written is not None:
            text = long_form(written)
        elif letter == "s" or not (isinstance(value, int | float) and math.isfinite(value)):
            return None
        elif letter in "TY":
            text = date(value) if letter == "Y" else f"{elapsed(int(value)):>12}"
        elif letter == "c":
            text = chr(int(value) % 128)
        elif letter in "ouxX" and value < 0:
            return f"%{self._flags}{letter}" % (int(value) % 2**32)
        else:
            return f"%{self._flags}{letter}" % (value if letter in "fFeEgG" else int(value))
        return f"%{self._flags}s" % text if self._flags else text


def unescaped(form: str) -> str:
    """A shell passes `\\n` as two characters."""
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), form)
