"""HTCondor's command lines: a flag takes one dash or two, may be cut short, and may have `:modifiers`.

A command declares a flag as `"con|straint EXPR"`. What follows the bar may be left off, and the other words
name its values; `NAME...` takes all up to the next flag. A final colon allows modifiers. Other spellings
follow the first, after commas.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from roost.formats.errors import excerpt
from roost.wire.errors import RefusedError

Flags = Mapping[str, str]

_EVERYWHERE = {"h|elp": "print this", "v|ersion": "print the version"}
THIS_POOL = {
    "n|ame HOST": "accepted if it is this host",
    "p|ool HOST": "likewise; ROOST_HOME chooses the pool",
}


class Given(NamedTuple):
    name: str
    modifiers: str
    values: list[str]


class CommandLine:
    """Flags are asked for by their first spelling, in full."""

    def __init__(self, usage: str, flags: Flags, arguments: list[str], *, flags_first: bool = False) -> None:
        """With `flags_first`, all from the first plain word on is plain."""
        self.usage = usage
        self.given: list[Given] = []
        self.words: list[str] = []
        self._flags = {**flags, **_EVERYWHERE}
        rest = deque(arguments)
        while rest:
            word = rest.popleft()
            if _is_flag(word) and not (flags_first and self.words):
                self.given.append(self._take(word, rest))
            else:
                self.words.append(word)
        if "help" in self or "version" in self:
            from roost.condor.version import version_lines

            print(self._help() if "help" in self else version_lines())
            sys.exit(0)
        if THIS_POOL.keys() <= flags.keys():
            for host in self.values("name") + self.values("pool"):
                require_this_host(host)

    def __contains__(self, name: str) -> bool:
        return any(flag.name == name for flag in self.given)

    def values(self, name: str) -> list[str]:
        return [value for flag in self.given if flag.name == name for value in flag.values]

    def value(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def number(self, name: str, least: int = 0) -> int | None:
        if (text := self.value(name)) is None:
            return None
        if not (re.fullmatch(r"[-+]?\d{1,10}", text) and least <= int(text) < 2**31):
            raise RefusedError(f"-{name} takes a whole number from {least:,} up, not {excerpt(text)}")
        return int(text)

    def choice(self, *names: str) -> str | None:
        """The one that was given, of flags that exclude each other."""
        chosen = [name for name in names if name in self]
        if len(chosen) > 1:
            raise RefusedError(f"-{chosen[0]} cannot be used with -{chosen[1]}")
        return chosen[0] if chosen else None

    def misuse(self, cause: str) -> RefusedError:
        return RefusedError(f"{cause}\nUsage: {self.usage}\n`{self.usage.split()[0]} -help` lists the flags.")

    def _take(self, word: str, rest: deque[str]) -> Given:
        typed, colon, modifiers = word.removeprefix("-").removeprefix("-").partition(":")
        for declaration in self._flags:
            spellings, *wanted = declaration.split()
            names = spellings.removesuffix(":").split(",")
            if not any(_abbreviates(typed, name) for name in names) or (colon and spellings[-1] != ":"):
                continue
            values = []
            if wanted and wanted[0].endswith("..."):
                while rest and not _is_flag(rest[0]):
                    values.append(rest.popleft())
            elif len(rest) >= len(wanted):
                values = [rest.popleft() for _ in wanted]
            if len(values) < len(wanted):
                raise self.misuse(f"{word} requires {' '.join(wanted)}")
            return Given(names[0].replace("|", ""), modifiers, values)
        raise self.misuse(f"the flag {excerpt(word)} is not supported by Roost")

    def _help(self) -> str:
        lines = [f"Usage: {self.usage}", ""]
        for declaration, effect in self._flags.items():
            spellings, *values = declaration.replace("|", "").split()
            shown = " ".join([spellings.replace(",", ", -").replace(":", "[:...]"), *values])
            lines.append(f"  -{shown:<31} {effect}")
        return "\n".join(lines)


def host_name() -> str:
    return os.uname().nodename


def is_this_host(name: str) -> bool:
    ours = host_name().lower()
    return name.lower().partition(":")[0] in (ours, ours.partition(".")[0], "localhost")


def require_this_host(name: str) -> None:
    if not is_this_host(name):
        raise RefusedError(
            f"{excerpt(name)} is not this host; ROOST_HOME chooses the pool, which has one queue"
        )


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-" and not word[1].isdigit()


def _abbreviates(typed: str, name: str) -> bool:
    least = name.partition("|")[0].lower()
    return typed.lower().startswith(least) and name.replace("|", "").lower().startswith(typed.lower())
