"""The macros of one file and what it includes: raw values by name."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from roost.formats.errors import FormatError, Location
from roost.formats.macros import limits
from roost.formats.macros.template import Call, Reference, Template, literal, parse_template, written

if TYPE_CHECKING:
    from random import Random

    from roost.classad import Scope


class Definition(NamedTuple):
    name: str
    value: str
    location: Location | None = None
    line_numbers: tuple[int, ...] = ()  # of each line of an `@=` block


class Macros:
    """Definitions, and the outside world as their functions see it.

    `PREFIX.NAME` hides `NAME`, and an earlier prefix a later one. Expressions in `$INT()`, `if` and the
    like are evaluated in `ad` at the time `now`; the clock and the process's own randomness are used
    where `now` and `random` are None.
    """

    def __init__(
        self,
        *,
        environ: Mapping[str, str] | None = None,
        cwd: Path = Path(),
        fallback: Callable[[str], str | None] | None = None,
        prefixes: Sequence[str] = (),
        ad: "Scope | None" = None,
        now: float | None = None,
        random: "Random | None" = None,
    ) -> None:
        self.environ = environ or {}
        self.cwd = cwd
        self.fallback = fallback
        self.ad = ad
        self.now = now
        self.random = random
        self.used: set[str] = set()  # lower-case names asked for, whether defined or not
        self._prefixes = (*(f"{prefix.lower()}." for prefix in prefixes), "")
        self._definitions: dict[str, Definition] = {}
        self._characters = 0

    def copy(self) -> "Macros":
        other = copy.copy(self)
        other._definitions = dict(self._definitions)
        return other

    def definitions(self) -> Iterable[Definition]:
        return self._definitions.values()

    def unused(self) -> list[Definition]:
        return [definition for key, definition in self._definitions.items() if key not in self.used]

    def lookup(self, name: str) -> Definition | None:
        key = name.lower()
        for prefix in self._prefixes:
            self.used.add(prefix + key)
        return self.peek(name)

    def peek(self, name: str) -> Definition | None:
        """Look up without counting it as a use."""
        key = name.lower()
        for prefix in self._prefixes:
            if definition := self._definitions.get(prefix + key):
                return definition
        if self.fallback and (value := self.fallback(key)) is not None:
            return Definition(name, value)
        return None

    def define(
        self, name: str, value: str, location: Location | None = None, line_numbers: tuple[int, ...] = ()
    ) -> None:
        """Set a macro. Where the value mentions the macro itself, it means the value until now."""
        key = name.lower()
        try:
            _check_size(name, len(value))
            if "$" in value and self._lineage(key)[-1] in value.lower():
                value = self._without_self(key, parse_template(value))
        except FormatError as error:
            raise error.at(location) from None
        earlier = self._definitions.get(key)
        self._characters += len(value) - (len(earlier.value) if earlier else 0)
        if self._characters > limits.MAX_TABLE_CHARACTERS:
            raise FormatError(
                f"the macros hold more than {limits.MAX_TABLE_CHARACTERS:,} characters", location
            )
        if len(line_numbers) != value.count("\n") + 1:
            line_numbers = ()
        self._definitions[key] = Definition(name, value, location, line_numbers)

    def earlier_value(self, name: str) -> str:
        """The raw value that a new definition of this name would build on."""
        lineage = self._lineage(name.lower())
        for key in lineage:
            if definition := self._definitions.get(key):
                return definition.value
        return (self.fallback(lineage[-1]) if self.fallback else None) or ""

    def _lineage(self, key: str) -> list[str]:
        """This name and those that it hides, ending with the one that has no prefix."""
        index = next(i for i, prefix in enumerate(self._prefixes) if key.startswith(prefix))
        bare = key.removeprefix(self._prefixes[index])
        return [prefix + bare for prefix in self._prefixes[index:]]

    def _without_self(self, key: str, template: Template) -> str:
        pieces = [part if isinstance(part, str) else self._part_without_self(key, part) for part in template]
        _check_size(key, sum(map(len, pieces)))
        return "".join(pieces)

    def _part_without_self(self, key: str, part: Reference | Call) -> str:
        own_names = (key, self._lineage(key)[-1])
        if isinstance(part, Call):
            if self.earlier_value(key) and any(
                written(a).strip().lower() in own_names for a in part.arguments
            ):
                # The old value cannot be pasted where a name belongs, so the call is made now.
                from roost.formats.macros.expansion import expand

                return literal(expand(part.text, self))
            return f"${part.function}({','.join(self._without_self(key, a) for a in part.arguments)})"
        default = None if part.default is None else self._without_self(key, part.default)
        if not part.from_environment and written(part.name).lower() in own_names:
            return self.earlier_value(key) or default or ""
        opening = "$ENV(" if part.from_environment else "$("
        return f"{opening}{self._without_self(key, part.name)}{'' if default is None else ':' + default})"


def _check_size(name: str, characters: int) -> None:
    if characters > limits.MAX_VALUE_CHARACTERS:
        raise FormatError(f"the value of {name} is longer than {limits.MAX_VALUE_CHARACTERS:,} characters")
