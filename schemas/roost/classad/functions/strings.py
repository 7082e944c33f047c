"""Building, cutting and ordering strings."""

import operator
import re
from collections.abc import Callable
from os.path import commonprefix

from ..runtime import Operand, Run, check_length
from ..values import ERROR, UNDEFINED, Special, folded, from_bytes, to_bytes
from . import builtin
from .conversions import to_string


@builtin("strcat")
def concatenate(run: Run, *values: Operand) -> Operand:
    pieces = []
    for value in values:
        piece = to_string(run, value)
        if isinstance(piece, Special):
            return piece
        pieces.append(piece)
    return "".join(pieces)


@builtin("join")
def join(run: Run, *values: Operand) -> Operand:
    if 0 < len(values) <= 2 and isinstance(values[-1], list):
        values = (values[0] if len(values) == 2 else "", *values[-1])
    texts = [to_string(run, value) for value in values]
    if ERROR in texts:
        return ERROR
    pieces = [text for text in texts[1:] if isinstance(text, str)]
    if not pieces:
        return UNDEFINED if UNDEFINED in texts else ""
    separator = texts[0] if isinstance(texts[0], str) else ""
    check_length(len(separator) * (len(pieces) - 1))
    # HTCondor writes no separator until there is some text before it.
    return separator.join(pieces[next((i for i, piece in enumerate(pieces) if piece), len(pieces)) :])


@builtin("toLower")
def to_lower(run: Run, value: Operand) -> Operand:
    text = to_string(run, value)
    return text if isinstance(text, Special) else folded(text)


@builtin("toUpper")
def to_upper(run: Run, value: Operand) -> Operand:
    text = to_string(run, value)
    return text if isinstance(text, Special) else from_bytes(to_bytes(text).upper())


@builtin("substr")
def substring(text: Operand, offset: Operand, length: Operand = 2**62) -> Operand:
    """A negative offset counts from the end; a negative length leaves that much off the end."""
    if not (isinstance(text, str) and type(offset) is int and type(length) is int):
        return UNDEFINED if UNDEFINED in (text, offset, length) else ERROR
    return from_bytes(to_bytes(text)[offset:][:length])


@builtin("split")
def split(run: Run, text: Operand, separators: Operand = ", \t") -> Operand:
    if not (isinstance(text, str) and isinstance(separators, str)):
        return ERROR
    run.spend(len(text) // 2)
    fields: list[Operand] = []
    start, previous, ends = 0, "", frozenset(separators)
    for index, character in enumerate(text):
        if character in ends:
            # An empty field counts only where a separator other than white space is repeated.
            if index > start or character == previous:
                fields.append(text[start:index])
            start, previous = index + 1, previous if character.isspace() else character
    return [*fields, text[start:]] if start < len(text) else fields


@builtin("splitUserName")
def split_user_name(name: Operand) -> Operand:
    return list(name.partition("@")[::2]) if isinstance(name, str) else ERROR


@builtin("splitSlotName")
def split_slot_name(name: Operand) -> Operand:
    return ["", name] if isinstance(name, str) and "@" not in name else split_user_name(name)


def _order(left: str, right: str) -> int:
    return (left > right) - (left < right)


def _version_order(left: str, right: str) -> int:
    """As strverscmp: digits compare as numbers, and as fractions if they have leading zeros."""
    shared = commonprefix([left, right])  # noqa: RUF071 (these are not paths)
    at, start = len(shared), len(shared.rstrip("0123456789"))
    by_character = ord(left[at : at + 1] or "\0") - ord(right[at : at + 1] or "\0")
    one, other = (re.split(r"[^0-9]", text[start:], maxsplit=1)[0] for text in (left, right))
    if not one or not other:
        return by_character
    zeros, other_zeros = (len(digits[:-1]) - len(digits[:-1].lstrip("0")) for digits in (one, other))
    if zeros or other_zeros:
        return other_zeros - zeros or by_character
    return len(one) - len(other) or by_character


def _register_comparison(name: str, compare: Callable[[str, str], Operand]) -> None:
    @builtin(name)
    def compare_strings(run: Run, left: Operand, right: Operand) -> Operand:
        one, other = to_string(run, left), to_string(run, right)
        if isinstance(one, str) and isinstance(other, str):
            return compare(one, other)
        return UNDEFINED if UNDEFINED in (one, other) else ERROR


def _register_version_test(name: str, test: Callable[[int, int], bool]) -> None:
    _register_comparison(name, lambda left, right: test(_version_order(left, right), 0))


_register_comparison("strcmp", _order)
_register_comparison("stricmp", lambda left, right: _order(folded(left), folded(right)))
_register_comparison("versioncmp", _version_order)
_register_version_test("versionLT", operator.lt)
_register_version_test("versionLE", operator.le)
_register_version_test("versionEQ", operator.eq)
_register_version_test("versionGE", operator.ge)
_register_version_test("versionGT", operator.gt)


@builtin("version_in_range")
def version_in_range(run: Run, version: Operand, lowest: Operand, highest: Operand) -> Operand:
    version, lowest, highest = (to_string(run, value) for value in (version, lowest, highest))
    if isinstance(version, str) and isinstance(lowest, str) and isinstance(highest, str):
        return _version_order(lowest, version) <= 0 and _version_order(version, highest) <= 0
    return UNDEFINED if UNDEFINED in (lowest, highest) else ERROR
