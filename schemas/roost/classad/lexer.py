"""Text to tokens, and the values of literal tokens."""

import re
from itertools import islice
from typing import Final

from .limits import MAX_TEXT_CHARACTERS, MAX_TOKENS
from .values import ERROR, MAX_INTEGER, MIN_INTEGER, UNDEFINED, Special, from_bytes


class ParseError(ValueError):
    """The text is not a ClassAd expression, or is past a limit."""


END: Final = ""
CONSTANTS: Final[dict[str, bool | Special]] = {
    "true": True,
    "false": False,
    "undefined": UNDEFINED,
    "error": ERROR,
}
WORD_OPERATORS: Final = {"is": "=?=", "isnt": "=!="}
ESCAPES: Final = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

# Unclosed strings and comments match to the end of the text: a failed match would be retried from
# every later quote, in quadratic time.
_TOKEN = r"""(?asx)
    [A-Za-z_]\w* | \.?\d(?:[eE][-+]\d|[\w.]|(?!))*+ | "{string}"? | '{name}'?
    | && | \|\| | =[?!]= | [=!<>]= | >>>? | << | \?\s*+: | //[^\n]* | /\*.*?(?:\*/|\Z) | \S"""
_NEW_QUOTED = r"(?:[^Q\\]++|\\.|(?!))*+"
# In the old syntax a backslash escapes only a quote, and not the one that ends the line.
_OLD_QUOTED = r"(?:[^Q\\]++|\\Q(?![ \t\r]*+(?:\n|\Z))|\\|(?!))*+"
_REAL = r"(?:\d+\.\d+|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?"


class Tokens:
    """The tokens of one text, each as it was written but for operators, which have one spelling."""

    def __init__(self, text: str, old_escapes: bool) -> None:
        if len(text) > MAX_TEXT_CHARACTERS:
            raise ParseError(f"the expression is longer than {MAX_TEXT_CHARACTERS:,} characters")
        if not text.isprintable() and (found := re.search("[\0\ud800-\udfff]", text)):
            raise ParseError(f"a NUL or a byte that is not UTF-8 at character {found.start() + 1}")
        self._text, self._old_escapes = text, old_escapes
        self._quoted = _OLD_QUOTED if old_escapes else _NEW_QUOTED
        pattern = _TOKEN.format(string=self._quoted.replace("Q", '"'), name=self._quoted.replace("Q", "'"))
        self.items: list[str] = []
        self._starts: list[int] = []
        for count, found in enumerate(islice(re.finditer(pattern, text), MAX_TOKENS + 1)):
            if count == MAX_TOKENS:
                raise ParseError(f"the expression has more than {MAX_TOKENS:,} tokens")
            token = found[0]
            if token[0] in "/?iI" and len(token) > 1:
                if token[0] == "/" and (token[1] == "/" or token.endswith("*/", 2)):
                    continue
                token = "?:" if token[0] == "?" else WORD_OPERATORS.get(token.lower(), token)
            self.items.append(token)
            self._starts.append(found.start())
        self.items.append(END)
        self._starts.append(len(text))

    def error(self, index: int, cause: str) -> ParseError:
        start = self._starts[index]
        place = "the end" if self.items[index] == END else f"character {start + 1}"
        before = "..." if start > 40 else ""
        after = "..." if len(self._text) > start + 40 else ""
        excerpt = self._text[max(start - 40, 0) : start + 40]
        return ParseError(f"{cause}, at {place} of {before + excerpt + after!r}")

    def number(self, index: int, sign: int) -> int | float:
        token = self.items[index]
        if not token.isdigit():
            if not re.fullmatch(_REAL, token):
                raise self.error(index, f"{token[:30]!r} is not a number (write plain digits, with no unit)")
            return sign * float(token)
        if token[0] == "0" and len(token) > 1:
            raise self.error(index, "an integer cannot start with 0")
        if len(token) > 19 or not MIN_INTEGER <= sign * int(token) <= MAX_INTEGER:
            raise self.error(index, "the integer does not fit in 64 bits")
        return sign * int(token)

    def unquoted(self, index: int) -> str:
        """The contents of a string or of a quoted name."""
        token = self.items[index]
        quote, body = token[0], token[1:-1]
        escaped = "\\" in body
        if len(token) < 2 or token[-1] != quote or (escaped and not self._is_closed(token)):
            raise self.error(index, f"the {quote} is never closed")
        if not escaped:
            return body
        if self._old_escapes:
            return body.replace("\\" + quote, quote)
        # Octal escapes are bytes, several of which may spell one character.
        data = re.sub(rb"(?s)\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", _unescaped, body.encode())
        if 0 in data:
            raise self.error(index, "a string cannot hold a NUL")
        return from_bytes(data)

    def _is_closed(self, token: str) -> bool:
        body = token[:-1]
        return self._old_escapes or (len(body) - len(body.rstrip("\\"))) % 2 == 0


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if escape[1]:
        return bytes([int(escape[1], 8)])
    character = escape[2].decode("latin-1")
    return ESCAPES.get(character, character).encode("latin-1")
