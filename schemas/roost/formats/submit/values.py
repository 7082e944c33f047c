"""Reading the text of a command as a typed value. Each reader raises FormatError with the cause."""

import math
import re
import signal
from collections.abc import Callable, Mapping
from typing import TypeVar

from roost import classad
from roost.classad import Attribute, Expr
from roost.formats.errors import FormatError, excerpt

T = TypeVar("T")

KIB = 1024
MIB = KIB * KIB
UNDEFINED = Expr("undefined")
VANILLA, SCHEDULER, JAVA, PARALLEL, LOCAL = 5, 7, 10, 11, 12
# What $(Node) becomes in the parallel universe, until each node replaces it with its rank.
NODE_PLACEHOLDER = "#pArAlLeLnOdE#"

_MAX_INTEGER = 2**63 - 1
_TRUTH = {
    "true": True,
    "t": True,
    "yes": True,
    "on": True,
    "false": False,
    "f": False,
    "no": False,
    "off": False,
}
_STRING = r'"(?:[^"\\]|\\.|(?!))*+"'
_BEFORE_COMMENT = re.compile(rf'((?:{_STRING}|[^"#]|(?!))*+)(?<=\s)#')
_SIZE = r"(?P<number>\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})\s*(?:(?P<unit>[KMGT])(?:i?B|i)?|(?P<bytes>B))"
_WHOLE_SIZE = re.compile(rf"\+?{_SIZE}?", re.IGNORECASE | re.ASCII)
_SIZE_IN_EXPRESSION = re.compile(rf"{_STRING}|(?<![\w.]){_SIZE}\b", re.IGNORECASE | re.ASCII)
_CRON_PART = re.compile(r"\s*(?:\*|(\d{1,4})(?:-(\d{1,4}))?)(?:/0*[1-9]\d*)?\s*", re.ASCII)
_PLAIN_REMAPS = re.compile(r"(?:\s*+[^=;\\]++=\s*+[^;\\]++;?|(?!))*+")
_URL = re.compile(r"(?:[A-Za-z0-9_.+-]+\+)?([A-Za-z][A-Za-z0-9.-]*)://")


# The transfer method of each URL in a list of files or of remaps.
LISTED_URL = re.compile(rf"(?:^|[,=])\s*{_URL.pattern}")


def unquoted(text: str) -> str:
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def uncommented(text: str) -> str:
    """Text less a trailing `# remark`, for values in which `#` can mean nothing else."""
    found = _BEFORE_COMMENT.match(text) if "#" in text else None
    return found[1].rstrip() if found else text


def expression(text: str) -> Attribute:
    try:
        return classad.parse(uncommented(text), old_escapes=True)
    except classad.ParseError as error:
        raise FormatError(f"{excerpt(text)} is not a valid expression: {error}") from None


def reads(value: Attribute | None) -> frozenset[str]:
    """The lower-case names of the attributes that an expression refers to."""
    if not isinstance(value, Expr):
        return frozenset()
    found = classad.references(value)
    return found.bare | found.my | found.target


def constant(text: str) -> object:
    """The value of an expression that needs no job or machine; None if it is no expression."""
    try:
        value = expression(text)
    except FormatError:
        return None
    return classad.evaluate(value) if isinstance(value, Expr) else value


def truth(text: str) -> bool | None:
    if (known := _TRUTH.get(uncommented(text).lower())) is not None:
        return known
    value = constant(text)
    return bool(value) if isinstance(value, int | float) else None


def boolean(text: str) -> bool:
    if (value := truth(text)) is None:
        raise FormatError(f"{excerpt(text)} is neither true nor false")
    return value


def integer(text: str) -> int:
    value = int(text) if _is_digits(text) else constant(text)
    if not isinstance(value, int | float) or not abs(value) <= _MAX_INTEGER:
        raise FormatError(f"{excerpt(text)} is not an integer")
    return int(value)


def _is_digits(text: str) -> bool:
    return text.isdigit() and text.isascii() and len(text) < 19


def natural(text: str) -> int:
    if (value := integer(text)) < 0:
        raise FormatError(f"{excerpt(text)} is negative")
    return value


def amount(text: str) -> Attribute:
    """An expression for a count or a number of seconds."""
    value = expression(text)
    if isinstance(value, str):
        raise FormatError(f"{text} is a string; give a number without quotes")
    if isinstance(value, int | float) and value < 0:
        raise FormatError(f"{excerpt(text)} is negative")
    return value


def size(text: str, unit_bytes: int) -> Attribute:
    """A quantity such as `1.5 GB`, rounded up to whole units, or an expression that counts in them."""

    if _is_digits(text):
        return int(text)

    def in_units(found: re.Match[str]) -> str:
        if found["number"] is None:
            return found[0]
        scale = KIB ** ("KMGT".index(found["unit"].upper()) + 1) if found["unit"] else unit_bytes
        units = math.ceil(float(found["number"]) * (1 if found["bytes"] else scale) / unit_bytes)
        if units > _MAX_INTEGER:
            raise FormatError(f"{excerpt(found[0])} is too large")
        return str(units)

    if found := _WHOLE_SIZE.fullmatch(unquoted(uncommented(text))):
        return int(in_units(found))
    return amount(_SIZE_IN_EXPRESSION.sub(in_units, text))


def first_size(text: str) -> str:
    """The first of a list of sizes; any other text as it is."""
    first = text.partition(",")[0].rstrip()
    return first if "," in text and _WHOLE_SIZE.fullmatch(first) else text


def lacks_unit(text: str) -> bool:
    found = _WHOLE_SIZE.fullmatch(text)
    return found is not None and not found["unit"] and not found["bytes"]


def mebibytes(text: str) -> Attribute:
    return size(text, MIB)


def positive_kibibytes(text: str) -> int:
    value = size(text, KIB)
    if not isinstance(value, int) or value < 1:
        raise FormatError(f"{excerpt(text)} is not a size of at least 1 KiB")
    return value


def signal_name(text: str) -> str:
    name = uncommented(text).upper()
    try:
        if name.isdecimal():
            return signal.Signals(int(name)).name
        return signal.Signals["SIG" + name.removeprefix("SIG")].name
    except (KeyError, ValueError):
        raise FormatError(f"{excerpt(text)} is not a signal") from None


def one_of(choices: Mapping[str, T]) -> Callable[[str], T]:
    """A reader for one of these lower-case words, in any letter case."""

    def choose(text: str) -> T:
        try:
            return choices[unquoted(uncommented(text)).lower()]
        except KeyError:
            words = ", ".join(word for word in choices if not word.isdigit())
            raise FormatError(f"{excerpt(text)} is not one of {words}") from None

    return choose


def cron_field(lowest: int, highest: int) -> Callable[[str], str]:
    def read(text: str) -> str:
        field = unquoted(uncommented(text))
        for part in field.split(","):
            found = _CRON_PART.fullmatch(part)
            bounds = [lowest, *(int(end) for end in found.groups() if end), highest] if found else []
            if not bounds or bounds != sorted(bounds):
                raise FormatError(f"{excerpt(part)} is not *, a number or a range from {lowest} to {highest}")
        return field

    return read


def file_names(text: str) -> list[str]:
    """The entries of a comma-separated list, in which names may hold spaces."""
    return [name for entry in text.split(",") if (name := entry.strip())]


def file_list(text: str) -> str:
    return ",".join(filter(None, map(str.strip, unquoted(text).split(","))))


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def word_list(text: str) -> str:
    return ",".join(words(text))


def url_scheme(name: str) -> str | None:
    """The transfer method of a URL (`https` for `token+https://...`); None for a path."""
    found = _URL.match(name) if "://" in name else None
    return found[1].lower() if found else None


def remaps(text: str) -> list[tuple[str, str]]:
    """The (name, destination) pairs of transfer_output_remaps; a backslash protects `;` and `=`."""
    pairs = []
    for entry in re.findall(r"(?:\\.?|[^;\\])+", text):
        if found := re.fullmatch(r"\s*((?:\\.|[^=\\])+)=(.*\S)\s*", entry):
            name, destination = (re.sub(r"\\(.)", r"\1", part.strip()) for part in found.groups())
            pairs.append((name, destination))
        elif entry.strip():
            raise FormatError(f"{excerpt(entry.strip())} is not of the form NAME = DESTINATION")
    return pairs


def remap_list(text: str) -> str:
    if not _PLAIN_REMAPS.fullmatch(text := unquoted(text)):
        remaps(text)  # raises if an entry is malformed
    return text


def port(text: str) -> int:
    if (value := natural(text)) > 65535:
        raise FormatError(f"{value} is not a port number")
    return value


def account_name(text: str) -> str:
    if len(text.split()) > 1:
        raise FormatError(f"{excerpt(text)} holds white space")
    return text


def concurrency_limits(text: str) -> str:
    limits = sorted(words(text.lower()))
    for limit in limits:
        if not re.fullmatch(r"[a-z_]\w*(\.[a-z_]\w*)?(:.*)?", limit):
            raise FormatError(f"{excerpt(limit)} is not of the form NAME or NAME:COUNT")
    return ",".join(limits)


def runtime_version(text: str) -> Attribute:
    """NVIDIA's integer for a runtime version (12.1 is 12010), or an expression."""
    version = _coded_version(text, minor_weight=10)
    return expression(text) if version is None else version


def cuda_version(text: str) -> int:
    if (version := _coded_version(text, minor_weight=1)) is None:
        raise FormatError(f"{excerpt(text)} is not a version such as 12 or 12.1")
    return version


def _coded_version(text: str, minor_weight: int) -> int | None:
    found = re.fullmatch(r"([0-9]{1,9})(?:\.([0-9]{1,2}))?", uncommented(text))
    if found is None:
        return None
    major, minor = int(found[1]), int(found[2] or 0)
    return major if major >= 1000 else major * 1000 + minor * minor_weight
