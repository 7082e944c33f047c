"""A value parsed into plain text, `$(NAME)` references and `$FUNCTION()` calls."""

import re
from functools import lru_cache
from typing import NamedTuple

from roost.formats.errors import FormatError
from roost.formats.macros import limits


class Reference(NamedTuple):
    name: "Template"
    default: "Template | None"
    from_environment: bool  # $ENV(NAME)
    text: str


class Call(NamedTuple):
    function: str
    arguments: "tuple[Template, ...]"  # as written between the commas, not stripped
    text: str


Template = tuple[str | Reference | Call, ...]

NAME = re.compile(r"[\w./]+", re.ASCII)
_DOLLAR = re.compile(r"\$(\$?\w*)(\(?)", re.ASCII)
_FUNCTION = re.compile(
    r"INT|REAL|STRING|EVAL|SUBSTR|CHOICE|RANDOM_CHOICE|RANDOM_INTEGER|BASENAME|DIRNAME|F(?i:[fpdnxbqauw]*)"
)
# HTCondor takes `$(X:1+2)` for plain text: outside parentheses a default has only these characters.
_DEFAULT = re.compile(r"[\w./$ ,\\:]*", re.ASCII)
_PARENTHESIS = re.compile(r"[()]")
# The look-behind keeps an unclosed string from being read again from each quote escaped in it.
_ARGUMENT_TOKEN = re.compile(r'(?<!\\)"(?:[^"\\]|\\.|(?!))*+"|[(\[{,}\])]')


def literal(text: str) -> str:
    """A value that expands to exactly this text."""
    return text.replace("$", "$(DOLLAR)")


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Template:
    return _parse(text, 0)


def written(template: Template) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in template)


def split_arguments(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    arguments = []
    start = depth = 0
    for token in _ARGUMENT_TOKEN.finditer(text):
        if token[0] == "," and depth <= 0:
            arguments.append(text[start : token.start()])
            start = token.end()
        depth += (token[0] in "([{") - (token[0] in ")]}")
    return [*arguments, text[start:]]


def closing_parentheses(text: str) -> dict[int, int]:
    """The position of each opening parenthesis that is closed, and of its partner."""
    partners = {}
    opened = []
    for found in _PARENTHESIS.finditer(text):
        if found[0] == "(":
            opened.append(found.start())
        elif opened:
            partners[opened.pop()] = found.start()
    return partners


def _parse(text: str, depth: int) -> Template:
    if "$" not in text:
        return (text,) if text else ()
    if depth > limits.MAX_NESTING:
        raise FormatError(f"macros are nested more than {limits.MAX_NESTING} deep")
    partners = closing_parentheses(text)
    parts: list[str | Reference | Call] = []
    done = position = 0
    while found := _DOLLAR.search(text, position):
        position = found.end()
        prefix, end = found[1], partners.get(position - 1)
        if end is None or not (prefix in ("", "ENV") or _FUNCTION.fullmatch(prefix)):
            continue
        body, whole = text[position:end], text[found.start() : end + 1]
        parts.append(text[done : found.start()])
        if prefix in ("", "ENV"):
            parts += _reference(prefix, body, whole, depth + 1)
        else:
            parts.append(Call(prefix, tuple(_parse(a, depth + 1) for a in split_arguments(body)), whole))
        done = position = end + 1
    parts.append(text[done:])
    return tuple(part for part in parts if part)


def _reference(prefix: str, body: str, whole: str, depth: int) -> Template:
    """One Reference or, where the body is not a name and a default, text with the macros inside it."""
    parts = _parse(body, depth)
    name, default = parts, None
    for index, part in enumerate(parts):
        if isinstance(part, str) and ":" in part:
            before, _, after = part.partition(":")
            name = tuple(piece for piece in (*parts[:index], before) if piece)
            default = (after, *parts[index + 1 :])
            break
    plain_default = "".join(part for part in default or () if isinstance(part, str))
    if (
        name
        and all(NAME.fullmatch(part) for part in name if isinstance(part, str))
        and _DEFAULT.fullmatch(re.sub(r"\([^)]*\)+", "", plain_default))
    ):
        return (Reference(name, default, prefix == "ENV", whole),)
    return (f"${prefix}(", *parts, ")")
