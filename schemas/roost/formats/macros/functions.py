"""What each `$FUNCTION()` makes of its arguments, for one job, once they are expanded."""

import math
import os
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from roost.formats.errors import FormatError, excerpt
from roost.formats.macros.table import Macros

if TYPE_CHECKING:
    from roost.classad import Value

_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,18}\s*")
_CONVERSION = re.compile(
    r"((?:[^%]|%%|(?!))*+%[-+ #0]*+\d{0,3}(?:\.\d{0,3})?)[hlLqjzt]*([a-zA-Z])((?:[^%]|%%|(?!))*+)"
)


def evaluate(text: str, macros: Macros) -> "Value | None":
    """The value of a ClassAd expression; None if the text is not one."""
    if _INTEGER.fullmatch(text):
        return int(text)
    from roost import classad  # slow to import, and most files never get here

    try:
        parsed = classad.parse(text, old_escapes=True)
    except classad.ParseError:
        return None
    return classad.evaluate(parsed, macros.ad, now=macros.now) if isinstance(parsed, classad.Expr) else parsed


def number(text: str, macros: Macros) -> int | float | None:
    value = evaluate(text, macros)
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def _number(function: str, text: str, macros: Macros) -> int | float:
    value = number(text, macros)
    if value is None:
        raise FormatError(f"${function}(): {excerpt(text)} does not evaluate to a number")
    return value


@lru_cache(maxsize=256)
def _printf(function: str, form: str, conversions: str) -> str:
    """A C format with one conversion, as Python's `%` takes it."""
    found = _CONVERSION.fullmatch(form)
    if not found or found[2] not in conversions:
        raise FormatError(
            f"${function}(): {excerpt(form)} is not a format with one conversion, such as %{conversions[0]}"
        )
    return "".join(found.groups())


def _int(macros: Macros, text: str, form: str = "%d") -> str:
    return _printf("INT", form, "diuxXo") % int(_number("INT", text, macros))


def _real(macros: Macros, text: str, form: str | None = None) -> str:
    value = _number("REAL", text, macros)
    if form is None:
        return f"{value:.16G}"
    result = _printf("REAL", form, "fFeEgG") % value
    return f"{result}.0" if _INTEGER.fullmatch(result) else result


def _string(macros: Macros, text: str, form: str = "%s") -> str:
    value = evaluate(text, macros)
    return _printf("STRING", form, "s") % (value if isinstance(value, str) else text)


def _eval(macros: Macros, text: str) -> str:
    value = evaluate(text, macros)
    if value is None:
        return text
    if isinstance(value, str):
        return value
    from roost import classad

    written = classad.unparse(value)
    # HTCondor spells a real here as string() does: 1.450000000000000E+01.
    return str(classad.evaluate(f"string({written})")) if isinstance(value, float) else written


def _substr(macros: Macros, text: str, start: str, length: str | None = None) -> str:
    rest = text[int(_number("SUBSTR", start, macros)) :]
    return rest if length is None else rest[: int(_number("SUBSTR", length, macros))]


@lru_cache(maxsize=64)
def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _choice(macros: Macros, index: str, items: str) -> str:
    position, choices = int(_number("CHOICE", index, macros)), _items(items)
    if not 0 <= position < len(choices):
        raise FormatError(f"$CHOICE(): there is no item {position} in {excerpt(items)}; the first is 0")
    return choices[position]


def _draw(macros: Macros, possibilities: int) -> int:
    if macros.random is None:
        from random import Random

        macros.random = Random()
    return macros.random.randrange(possibilities)


def _random_choice(macros: Macros, items: str) -> str:
    if not items:
        raise FormatError("$RANDOM_CHOICE(): there is nothing to choose from")
    choices = _items(items)
    return choices[_draw(macros, len(choices))]


def _random_integer(macros: Macros, minimum: str, maximum: str, stride: str = "1") -> str:
    low, high, step = [int(_number("RANDOM_INTEGER", text, macros)) for text in (minimum, maximum, stride)]
    if low > high or step < 1:
        raise FormatError("$RANDOM_INTEGER(min, max, step) needs min <= max and step >= 1")
    return str(low + step * _draw(macros, (high - low) // step + 1))


def _file_parts(letters: str, macros: Macros, path: str, base: str = "") -> str:
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in letters and path:
        path = os.path.join(base or macros.cwd.absolute(), path.removeprefix("./"))
    if "u" in letters:
        path = path.replace("\\", "/")
    cut = path.rfind("/") + 1
    folder, name = path[:cut], path[cut:]
    dot = name.rfind(".")
    stem, extension = (name[:dot], name[dot:]) if dot > 0 else (name, "")
    with_folder = "p" in letters or "d" in letters
    if "d" in letters:
        folder = "/".join(folder.split("/")[-1 - letters.count("d") :])
    if "n" in letters or (with_folder and folder and "x" in letters):
        path = (folder if with_folder else "") + (name if "x" in letters else stem)
    elif "x" in letters:
        path = extension[1:] if "b" in letters else extension
    elif with_folder:
        path = folder[:-1] if "b" in letters else folder
    if "w" in letters:
        path = path.replace("/", "\\")
    if "q" in letters:
        return "'" + path.replace("'", "''") + "'" if "a" in letters else f'"{path}"'
    return path


def _basename(macros: Macros, path: str, suffix: str = "") -> str:
    return _file_parts("nx", macros, path).removesuffix(suffix.strip())


Implementation = Callable[..., str]

# One letter for each argument. "v": a macro's name, or else the text itself. "f": a file name; the same,
# but a name that is not defined is empty. "t": text as it is. "l": the items of a list, or its name.
# The last argument takes any further commas. Upper case marks those that are required.
_FUNCTIONS: dict[str, tuple[str, Implementation]] = {
    "INT": ("Vt", _int),
    "REAL": ("Vt", _real),
    "STRING": ("Vt", _string),
    "EVAL": ("V", _eval),
    "SUBSTR": ("VVv", _substr),
    "CHOICE": ("VL", _choice),
    "RANDOM_CHOICE": ("V", _random_choice),
    "RANDOM_INTEGER": ("VVv", _random_integer),
    "BASENAME": ("Ft", _basename),
    "DIRNAME": ("F", lambda macros, path: _file_parts("p", macros, path)),
}


def signature(function: str) -> tuple[str, Implementation]:
    """The kinds of a function's arguments, and what to call with the macros and those arguments."""
    if function in _FUNCTIONS:
        return _FUNCTIONS[function]
    letters = function[1:].lower()
    return "F", partial(_file_parts, letters)
