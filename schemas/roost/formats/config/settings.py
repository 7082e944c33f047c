"""A loaded configuration, and its values by type."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import Batch, Macros
from roost.formats.macros.conditions import TRUTH_WORDS
from roost.formats.macros.functions import number

if TYPE_CHECKING:
    from roost.classad import Attribute


class Config:
    """Names ignore case. A value is expanded when first read, and then stays the same."""

    def __init__(self, macros: Macros, warnings: Sequence[str] = ()) -> None:
        self.macros = macros
        self.warnings = tuple(warnings)  # "FILE:LINE: text"
        self._values: dict[str, str | None] = {}

    def get(self, name: str) -> str | None:
        """None if it is undefined or empty."""
        key = name.lower()
        if key not in self._values:
            value = Batch(self.macros, 1).get(name)
            self._values[key] = (value[0] if isinstance(value, list) else value) or None
        return self._values[key]

    def boolean(self, name: str) -> bool | None:
        word = (self.get(name) or "").strip().lower()
        if word in TRUTH_WORDS:
            return TRUTH_WORDS[word]
        value = self._number(name, "true or false")
        return None if value is None else bool(value)

    def integer(self, name: str) -> int | None:
        """A fraction is dropped, as in HTCondor."""
        value = self._number(name, "a whole number")
        return None if value is None else int(value)

    def real(self, name: str) -> float | None:
        value = self._number(name, "a number")
        return None if value is None else float(value)

    def words(self, name: str) -> list[str]:
        """The items of a list, which commas or white space separate."""
        return (self.get(name) or "").replace(",", " ").split()

    def expression(self, name: str) -> "Attribute | None":
        text = (self.get(name) or "").strip()
        if not text:
            return None
        from roost import classad  # slow to import

        try:
            return classad.parse(text, old_escapes=True)
        except classad.ParseError as error:
            raise FormatError(f"{name} is not a ClassAd expression: {error}", self.location(name)) from None

    def location(self, name: str) -> Location | None:
        """Where it was set; None for a default."""
        definition = self.macros.peek(name)
        return definition.location if definition else None

    def assigned(self) -> Mapping[str, str]:
        """Upper-case names that files, variables or overrides set, and where."""
        return {d.name.upper(): str(d.location) for d in self.macros.definitions() if d.location}

    def consulted(self) -> frozenset[str]:
        """Upper-case names read so far, directly or through another macro, with and without our prefixes."""
        return frozenset(map(str.upper, self.macros.used))

    def unread(self) -> Mapping[str, str]:
        """What is assigned and not consulted. A pool ignores what is unread by every one of its roles."""
        consulted = self.consulted()
        return {name: where for name, where in self.assigned().items() if name not in consulted}

    def _number(self, name: str, expected: str) -> int | float | None:
        text = (self.get(name) or "").strip()
        if not text:
            return None
        value = number(text, self.macros)
        if value is None:
            raise FormatError(f"{name} must be {expected}, not {excerpt(text)}", self.location(name))
        return value
