"""Functions of a job's arguments, environment and owner."""

import re
from collections.abc import Iterable

from roost.formats.arguments import OLD_DELIMITERS, split_arguments, split_environment, split_variable
from roost.formats.errors import FormatError

from ..runtime import Operand, Run
from ..values import ERROR, UNDEFINED
from . import builtin

_OLD_WORD = r"[^ \t\r\n]+"


def _joined(words: Iterable[str]) -> str:
    """The new syntax as HTCondor spells it, quoting just the characters that need it: `x' 'y`."""
    return " ".join(
        re.sub(r"[ \t\r\n']+|\A\Z", lambda part: "'" + part[0].replace("'", "''") + "'", word)
        for word in words
    )


def _environment(variables: dict[str, str]) -> str:
    return _joined(f"{name}={value}" for name, value in sorted(variables.items()))


def _is_syntax_version(version: Operand) -> bool:
    return type(version) is int and version in (1, 2)


@builtin("argsToList")
def arguments_to_list(run: Run, text: Operand, version: Operand = 2) -> Operand:
    if not (isinstance(text, str) and _is_syntax_version(version)):
        return ERROR
    run.spend(len(text))
    try:
        return list(re.findall(_OLD_WORD, text) if version == 1 else split_arguments(text))
    except FormatError:
        return ERROR


@builtin("listToArgs")
def list_to_arguments(run: Run, members: Operand, version: Operand = 2) -> Operand:
    if not (isinstance(members, list) and _is_syntax_version(version)):
        return ERROR
    words = [member for member in members if isinstance(member, str)]
    if len(words) < len(members):
        return ERROR
    run.spend(sum(map(len, words)) + 4 * len(words))
    if version == 2:
        return _joined(words)
    return " ".join(words) if all(re.fullmatch(_OLD_WORD, word) for word in words) else ERROR


@builtin("envV1ToV2")
def environment_to_new_syntax(run: Run, text: Operand) -> Operand:
    if not isinstance(text, str):
        return UNDEFINED if text is UNDEFINED else ERROR
    run.spend(len(text))
    delimiter = text[0] if text and text[0] in OLD_DELIMITERS else ";"
    entries = (entry.lstrip(" \t\r") for entry in text.replace("\n", delimiter).split(delimiter))
    try:
        return _environment(dict(map(split_variable, filter(None, entries))))
    except FormatError:
        return ERROR


@builtin("mergeEnvironment")
def merge_environments(run: Run, *texts: Operand) -> Operand:
    variables: dict[str, str] = {}
    for text in texts:
        if text is UNDEFINED:
            continue
        if not isinstance(text, str):
            return ERROR
        run.spend(len(text))
        try:
            variables |= split_environment(text)
        except FormatError:
            return ERROR
    return _environment(variables)


@builtin("userHome")
def user_home(user: Operand, default: Operand = UNDEFINED) -> Operand:
    """As by default in HTCondor, no account is looked up: a slow directory would stall a service."""
    if isinstance(default, str) and default:
        return default
    return UNDEFINED if user is UNDEFINED or isinstance(user, str) else ERROR
