"""A DAG file's text into statements, and a statement into words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from roost.formats.errors import FormatError, Location, excerpt

# The keyword (upper case, with _ for -), the rest, and the line. Plain tuples, as there may be millions.
Statement = tuple[str, str, int]

_QUOTED = r"""(?:"(?:[^"\\]++|\\.|(?!))*+"|'(?:[^'\\]++|\\.|(?!))*+')"""
_QUOTED_PART = re.compile(_QUOTED)
_WORD = re.compile(rf"""(?:[^\s"']++|{_QUOTED}|(?!))++|["']""")
_ESCAPE = re.compile(r"\\(.)")
_VARIABLE = re.compile(
    rf"""(\+?[\w.]*\w)\s*=\s*({_QUOTED}|[^\s"'=](?:[^\s"']++|{_QUOTED}|(?!))*+)(?:\s+|$)|(.+)""", re.ASCII
)
_INTEGER = re.compile(r"[+-]?[0-9]{1,10}")
_OPENING = re.compile(r"(\S+)\s+(?:\{|@=(\S*))(.*)")
_MAY_BE_INLINE = frozenset({"JOB", "FINAL", "SERVICE", "PROVISIONER", "SUBMIT_DESCRIPTION"})
_COMMENTS = ("#", "//")


class Parsed(NamedTuple):
    statements: list[Statement]
    inlines: dict[int, str]  # by line; that statement has `{}` where the description stood


def read_statements(text: str, source: str) -> Parsed:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        where = Location(source, text.count("\n", 0, text.index("\0")) + 1)
        raise FormatError("this is not text (it has a NUL byte); save it as UTF-8", where)
    statements: list[Statement] = []
    inlines: dict[int, str] = {}
    keywords: dict[str, str] = {}
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    for number, line in lines:
        if not line or (line[0] in "#/" and line.startswith(_COMMENTS)):
            continue
        if line[-1] == "\\" and not (line := _continued(line, lines)):
            continue
        parts = line.split(None, 1)
        command = keywords.get(parts[0]) or keywords.setdefault(parts[0], keyword(parts[0]))
        rest = parts[1] if len(parts) == 2 else ""
        if ("{" in rest or "@=" in rest) and command in _MAY_BE_INLINE and (found := _OPENING.match(rest)):
            inlines[number], options = _inline(found, lines, Location(source, number))
            rest = f"{found[1]} {{}} {options}"
        statements.append((command, rest, number))
    return Parsed(statements, inlines)


def _continued(line: str, lines: Iterator[tuple[int, str]]) -> str:
    pieces = [line[:-1]]
    for _, line in lines:
        if line and not line.startswith(_COMMENTS):
            pieces.append(line.removesuffix("\\"))
            if line[-1] != "\\":
                break
    return " ".join(pieces).strip()


def _inline(opening: re.Match[str], lines: Iterator[tuple[int, str]], location: Location) -> tuple[str, str]:
    """The description, and what follows its end."""
    _, tag, extra = opening.groups()
    if tag == "":
        raise FormatError("@= needs a word that ends the description, as in @=end", location)
    end = f"@{tag}" if tag else "}"
    if extra and not extra.lstrip().startswith("#"):
        raise FormatError(f"a description starts on the next line, and options follow its {end}", location)
    kept: list[str] = []
    for _, line in lines:
        if line.startswith(end) and not line[len(end) : len(end) + 1].strip():
            return "\n".join(kept), line[len(end) :]
        if line and not line.startswith(_COMMENTS):
            kept.append(line)
        elif not (kept and kept[-1].endswith("\\")):
            kept.append("")  # so that messages count lines as the reader does
    raise FormatError(f"this description is never closed by a line with {end}", location)


def keyword(word: str) -> str:
    return word.upper().replace("-", "_")


def split(text: str) -> list[str]:
    """Words with their quotes still on."""
    if '"' not in text and "'" not in text:
        return text.split()
    words = _WORD.findall(text)
    if '"' in words or "'" in words:
        raise FormatError("a quote is never closed")
    return words


def unquoted(word: str) -> str:
    if '"' not in word and "'" not in word:
        return word
    return _QUOTED_PART.sub(lambda part: _ESCAPE.sub(r"\1", part[0][1:-1]), word)


def integer(word: str, what: str, least: int = -(2**31), most: int = 2**31 - 1) -> int:
    if not (_INTEGER.fullmatch(word) and least <= int(word) <= most):
        bounds = f" from {least} to {most}" if most < 2**31 - 1 else f", {least} or more" * (least >= 0)
        raise FormatError(f"{what} must be a whole number{bounds}, not {excerpt(word)}")
    return int(word)


def variables(text: str) -> dict[str, str]:
    """The NAME="value" pairs of VARS. Within quotes, a backslash stands for the character after it."""
    pairs = {}
    for name, value, unreadable in _VARIABLE.findall(text):
        if unreadable:
            split(unreadable)
            raise FormatError(f'expected NAME="value", not {excerpt(unreadable)}{comment_hint(unreadable)}')
        if name[0] == "+":
            name = f"My.{name[1:]}"
        elif name[0] in "qQ" and name.lower().startswith("queue"):
            raise FormatError(f"a variable's name cannot start with `queue`, as {name} does")
        if "\\" in value:
            value = _QUOTED_PART.sub(lambda part: _ESCAPE.sub(r"\1", part[0]), value)
        pairs[name] = value[1:-1] if value[0] in "\"'" else value
    return pairs


def comment_hint(text: str) -> str:
    return "; a comment needs a line of its own" if text.startswith("#") or " #" in text else ""


def usage(form: str, text: str) -> FormatError:
    return FormatError(f"expected `{form}`{comment_hint(text)}")
