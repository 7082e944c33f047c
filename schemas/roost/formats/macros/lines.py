"""Physical lines into logical ones: comments, blank lines and continuations."""

import re
from collections.abc import Sequence

from roost.formats.errors import FormatError, Location

_STARTS_STATEMENT = re.compile(
    r"$|@|[+-]?[\w.]+\s*[@+]?=(?!=)|(?:if|elif|else|endif|include|use|error|warning|queue"
    r"|set|default|evalset|evalmacro|copy|rename|delete)(?:[\s:]|$)",
    re.IGNORECASE,
)


class Lines:
    """A cursor over a text. `numbers` gives each line's number where the text was cut from a file."""

    def __init__(self, text: str, source: str, numbers: Sequence[int] = ()) -> None:
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.source = source
        self.warnings: list[str] = []
        self._lines = text.removesuffix("\n").split("\n")
        self._numbers = numbers
        self._taken = 0
        if "\0" in text:
            self._taken = text.count("\n", 0, text.index("\0")) + 1
            raise FormatError("this is not text (it has a NUL byte); save it as UTF-8", self.location)

    @property
    def location(self) -> Location:
        """Of the physical line last taken."""
        if self._numbers:
            return Location(self.source, self._numbers[min(self._taken, len(self._numbers)) - 1])
        return Location(self.source, self._taken)

    def next_raw(self) -> str | None:
        """The next physical line, without its line ending."""
        if self._taken == len(self._lines):
            return None
        self._taken += 1
        return self._lines[self._taken - 1]

    def next_logical(self) -> tuple[str, Location] | None:
        """The next line that says something, joined with its continuations, and where it starts."""
        while (line := self.next_raw()) is not None:
            line = line.strip()
            if line and line[0] != "#":
                location = self.location
                if text := self._continued(line):
                    return text, location
        return None

    def _continued(self, line: str) -> str:
        pieces = []
        while line.endswith("\\"):
            pieces.append(line[:-1])
            line = (self.next_raw() or "").strip()
            if line.startswith("#"):
                line = self._past_comments(line)
        return "".join(pieces) + line

    def _past_comments(self, comment: str) -> str:
        """What a continuation that runs into a comment goes on with."""
        while comment.startswith("#") and comment.endswith("\\"):
            comment = (self.next_raw() or "").strip()
        if not comment.startswith("#"):
            return comment
        for index in range(self._taken, len(self._lines)):
            following = self._lines[index].strip()
            if _STARTS_STATEMENT.match(following):
                break
            if not following.startswith("#"):
                self._taken = index + 1
                return following
        # HTCondor ends the value here and keeps the comment's last character. A file that it
        # accepts has to mean the same to Roost.
        self.warnings.append(
            f"{self.location}: the line above continues into this comment, which adds "
            f"{comment[-1]!r} to its value; remove that line's backslash"
        )
        return comment[-1]
