"""The syntax of a job's Arguments and Environment attributes (HTCondor's "new" syntax).

White space separates words, single quotes protect it, and two single quotes inside a quoted part
stand for one. Nothing else is special.
"""

import re
from collections.abc import Iterable, Mapping

from roost.formats.errors import FormatError

# Possessive, so that an unclosed quote fails at once and `'a''` is not reread as `'a'` then `'`.
_QUOTED = re.compile(r"'((?:[^']++|''|(?!))*+)'")
_WORD = re.compile(rf"(?:[^ \t\r\n']++|{_QUOTED.pattern}|(?!))++|'")
_BARE_WORD = re.compile(r"[^ \t\r\n]+")
_NEEDS_QUOTES = re.compile(r"[ \t\r\n']|\A\Z")
# An environment in the old syntax that starts with one of these is separated by it, and not by `;`.
OLD_DELIMITERS = "!#$%&*+,-/:;<>?@^`|~\x1f"


def split_arguments(text: str) -> list[str]:
    """The words of an Arguments attribute. FormatError if a quote is left open."""
    if "'" not in text:
        return _BARE_WORD.findall(text)
    words = []
    for word in _WORD.finditer(text):
        if word[0] == "'":
            raise FormatError(f"a single quote is never closed: {text[word.start() :][:60]}")
        words.append(_QUOTED.sub(_unquoted, word[0]))
    return words


def join_arguments(words: Iterable[str]) -> str:
    """The Arguments attribute that splits into exactly these words."""
    return " ".join([_quoted(word) if _NEEDS_QUOTES.search(word) else word for word in words])


def split_environment(text: str) -> dict[str, str]:
    """The variables of an Environment attribute; of two with one name, the later wins."""
    return dict(map(split_variable, split_arguments(text)))


def join_environment(variables: Mapping[str, str]) -> str:
    return join_arguments([f"{name}={value}" for name, value in variables.items()])


def split_variable(entry: str) -> tuple[str, str]:
    name, equals, value = entry.partition("=")
    if not name or not equals:
        raise FormatError(f"environment entry {entry!r} is not of the form NAME=VALUE")
    return name, value


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "''") + "'"


def _unquoted(part: re.Match[str]) -> str:
    return part[1].replace("''", "'")
