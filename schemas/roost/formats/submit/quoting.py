"""The two quoting styles of the `arguments` and `environment` commands, and `getenv`.

The new style is an ad's own syntax (roost.formats.arguments) inside double quotes, with any double
quote doubled. The old style has no enclosing quotes.
"""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from roost.formats.arguments import (
    OLD_DELIMITERS,
    join_arguments,
    join_environment,
    split_arguments,
    split_variable,
)
from roost.formats.errors import FormatError, excerpt
from roost.formats.late import LATE_MARKER, escape_late
from roost.formats.submit.values import truth

_NEW_STYLE = re.compile(r'"((?:[^"]++|""|(?!))*+)("?)')
# Needs no rewriting: no quotes inside, and no name twice.
_PLAIN_ENVIRONMENT = re.compile(r'"(?:(\w+=)[^\s\'"]*+(?!.* \1) ?){1,16}"')
_OLD_WORD = re.compile(r"[^ \t\r\n]+")
_BARE_QUOTE = re.compile(r'(?<!\\)"')
# `--name "a b"` and `--name="a b"`: HTCondor refuses them, but they can mean only what they do in a shell.
_SHELL_WORD = re.compile(r"""([^\s"'\\=]+=|)"([^"\\]*)"(?!\S)|([^\s"'\\]+)(?!\S)|(\S+)""")


def escape(text: str) -> str:
    """A command's value that reaches the job as exactly `text`, whatever dollar signs it holds."""
    return escape_late(text).replace("$", "$(DOLLAR)")


def literal_arguments(words: Iterable[str]) -> str:
    """The value of `arguments` that gives a job exactly these words."""
    return _enclosed(join_arguments(words))


def literal_environment(variables: Mapping[str, str]) -> str:
    """The value of `environment` that gives a job exactly these variables."""
    return _enclosed(join_environment(variables))


def read_arguments(text: str) -> str:
    """The Arguments attribute for the value of `arguments`."""
    if '"' not in text and "'" not in text:
        return text
    if text[0] == '"':
        arguments = _new_style(text)
        if arguments.count("'") % 2:
            split_arguments(arguments)  # raises, and says which quote is open
        return arguments
    if _BARE_QUOTE.search(text):
        return join_arguments(map(_shell_word, _SHELL_WORD.finditer(text)))
    return join_arguments(_OLD_WORD.findall(text.replace('\\"', '"')))


def read_environment(text: str) -> str:
    """The Environment attribute for the value of `environment`."""
    if _PLAIN_ENVIRONMENT.fullmatch(text):
        return text[1:-1]
    if text[0] == '"':
        entries = split_arguments(_new_style(text))
    else:
        chosen = text[0] in OLD_DELIMITERS and not text.startswith(LATE_MARKER)
        delimiter = text[0] if chosen else ";"
        entries = [entry.lstrip() for entry in text.replace("\n", delimiter).split(delimiter)]
        entries = [entry for entry in entries if entry]
    return join_arguments({_name_of(entry): entry for entry in entries}.values())


def inherited(getenv: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The submitter's variables that `getenv` selects: all, none, or those matching a list of patterns."""
    if (everything := truth(getenv)) is not None:
        return dict(environ) if everything else {}
    patterns = re.findall(r'[^\s,;"]+', getenv)
    wanted = _any_of([pattern for pattern in patterns if pattern[0] != "!"] or ["*"])
    unwanted = _any_of([pattern[1:] for pattern in patterns if pattern[0] == "!"])
    return {
        name: value
        for name, value in environ.items()
        if wanted.fullmatch(name) and not unwanted.fullmatch(name)
    }


def with_inherited(environment: str | None, inherited_entries: Mapping[str, str]) -> str:
    """An Environment attribute extended by the quoted entries (by name) that it does not set itself."""
    if not environment:
        return " ".join(inherited_entries.values())
    kept = dict(inherited_entries)
    for entry in split_arguments(environment):
        kept.pop(entry.partition("=")[0], None)
    return " ".join([*kept.values(), environment])


def _name_of(entry: str) -> str:
    # A bare $$(Attr) stands for whole entries that the machine will supply.
    return entry if LATE_MARKER in entry and "=" not in entry else split_variable(entry)[0]


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)


def _enclosed(text: str) -> str:
    return '"' + escape(text).replace('"', '""') + '"'


def _new_style(text: str) -> str:
    if text.count('"') == 2 and text[-1] == '"':
        return text[1:-1]
    found = _NEW_STYLE.match(text)
    if found is None or not found[2]:
        raise FormatError(f"the opening double quote of {excerpt(text)} is never closed")
    if rest := text[found.end() :].strip():
        raise FormatError(
            f"{excerpt(rest)} follows the closing double quote; inside the double quotes, "
            "write a double quote twice and group words with single quotes"
        )
    return found[1].replace('""', '"')


def _shell_word(found: re.Match[str]) -> str:
    option, quoted, plain, unclear = found.groups()
    if unclear:
        raise FormatError(
            f"the quoting of {excerpt(unclear)} is unclear; enclose the whole value in double quotes, "
            "then group words with single quotes and write a double quote twice"
        )
    return str(plain or option + quoted)
