"""Matching and substitution with regular expressions."""

import re

from ..runtime import Operand, Run, check_length
from ..values import ERROR, UNDEFINED, MapRule, folded, from_bytes, to_bytes
from . import builtin
from .conversions import refused
from .pcre import compiled, search
from .stringlists import DELIMITERS, items


@builtin("regexp")
def matches(run: Run, pattern: Operand, text: Operand, options: Operand = "") -> Operand:
    if not (isinstance(pattern, str) and isinstance(text, str) and isinstance(options, str)):
        return refused(pattern, text, options)
    return matches_member(run, pattern, [text], options)


@builtin("regexpMember")
def matches_member(run: Run, pattern: Operand, members: Operand, options: Operand = "") -> Operand:
    if not (isinstance(pattern, str) and isinstance(members, list) and isinstance(options, str)):
        return refused(pattern, members, options)
    if (matcher := compiled(run, pattern, options)) is None:
        return ERROR
    result: Operand = False
    for member in members:
        if member is UNDEFINED:
            result = UNDEFINED
        elif not isinstance(member, str):
            return ERROR
        elif search(run, matcher, to_bytes(member)):
            return True
    return result


@builtin("stringList_regexpMember")
def matches_item(
    run: Run, pattern: Operand, text: Operand, delimiters: Operand = DELIMITERS, options: Operand = ""
) -> Operand:
    if not (isinstance(text, str) and isinstance(delimiters, str)) or UNDEFINED in (pattern, options):
        return ERROR
    members = list[Operand](items(run, text, delimiters))
    return matches_member(run, pattern, members or [UNDEFINED], options)


def _register_substitution(name: str, implied_options: str) -> None:
    @builtin(name)
    def substitute(
        run: Run, pattern: Operand, text: Operand, template: Operand, options: Operand = ""
    ) -> Operand:
        if (
            isinstance(pattern, str)
            and isinstance(text, str)
            and isinstance(template, str)
            and isinstance(options, str)
        ):
            return _substituted(run, pattern, to_bytes(text), to_bytes(template), options + implied_options)
        return refused(pattern, text, template, options)


def _substituted(run: Run, pattern: str, text: bytes, template: bytes, options: str) -> Operand:
    """Option `f` keeps the text around the matches, and `g` takes every match rather than the first."""
    if (matcher := compiled(run, pattern, options)) is None:
        return ERROR
    keep_rest, every = "f" in options.lower(), "g" in options.lower()
    # Odd places hold the digits of \0 to \9.
    parts = re.split(rb"\\([0-9])", template)
    output, copied, position = bytearray(), 0, 0
    while position <= len(text) and (match := search(run, matcher, text, position)):
        run.spend(len(parts))
        if keep_rest:
            output += text[copied : match.start()]
        for place, part in enumerate(parts):
            if place % 2 and int(part) > matcher.groups:
                return ERROR
            output += (match[int(part)] or b"") if place % 2 else part
            check_length(len(output))
        copied = match.end()
        position = copied + (match.start() >= copied)
        if not every:
            break
    return from_bytes(bytes(output) + (text[copied:] if keep_rest else b""))


_register_substitution("regexps", "")
_register_substitution("replace", "f")
_register_substitution("replaceAll", "fg")


@builtin("userMap")
def user_map(
    run: Run, name: Operand, user: Operand, preferred: Operand | None = None, default: Operand = UNDEFINED
) -> Operand:
    """All that a user maps to; or, given a preference, that item if the user has it and else the first."""
    if not (isinstance(name, str) and isinstance(user, str)):
        return ERROR if ERROR in (name, user) else default
    mapped = _mapped(run, (run.maps or {}).get(name.lower().removesuffix(".*"), []), user)
    if preferred is None or not isinstance(mapped, str):
        return default if mapped is UNDEFINED else mapped
    choices = items(run, mapped, ",")
    wanted = folded(preferred) if isinstance(preferred, str) else None
    return next((item for item in choices if folded(item) == wanted), choices[0] if choices else default)


def _mapped(run: Run, rules: list[MapRule], user: str) -> Operand:
    for rule in rules:
        if user in rule.users:
            return rule.users[user]
        if rule.pattern is not None and matches(run, rule.pattern, user) is True:
            return _substituted(run, rule.pattern, to_bytes(user), to_bytes(rule.replacement), "")
    return UNDEFINED
