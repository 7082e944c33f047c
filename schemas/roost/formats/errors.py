"""Where in a file something is, and the error that says so."""

from typing import NamedTuple


class Location(NamedTuple):
    source: str
    line: int = 0  # 0 where the source has no lines, or is meant as a whole

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


class FormatError(ValueError):
    """Input that cannot be read. Prints as "FILE:LINE: cause"."""

    def __init__(self, cause: str, location: Location | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: {self.cause}" if self.location else self.cause

    def at(self, location: Location | None) -> "FormatError":
        """Give the error a location, unless it already has a nearer one."""
        self.location = self.location or location
        return self


def excerpt(text: str, width: int = 80) -> str:
    """Quote a user's text in a message, on one line and cut short."""
    return repr(text if len(text) <= width else text[:width] + "...")
