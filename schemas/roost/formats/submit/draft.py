"""Jobs on their way to being ads: the commands that were given, and the attributes set so far."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from roost.classad import Attribute
from roost.formats.errors import FormatError, Location
from roost.formats.submit.columns import Column, Varying, each
from roost.formats.submit.context import SubmitContext

T = TypeVar("T")


class Draft:
    """`draft[Attribute]` and `draft.setting(command)` are None for a job that lacks them."""

    def __init__(self, context: SubmitContext, count: int, location: Location | None) -> None:
        self.context = context
        self.count = count
        self.settings: dict[str, Varying[Any]] = {}
        self.locations: dict[str, Location | None] = {}
        self.warnings: list[str] = []
        self.names: dict[str, str] = {}  # how each attribute is spelt, by its lower-case name
        self._attributes: dict[str, Varying[Attribute | None]] = {}
        self._location = location

    def __getitem__(self, attribute: str) -> Varying[Any]:
        return self._attributes.get(attribute.lower())

    def __setitem__(self, attribute: str, value: Varying[Any]) -> None:
        key = attribute.lower()
        if value is None:
            self.names.pop(key, None)
            self._attributes.pop(key, None)
        else:
            self.names.setdefault(key, attribute)
            self._attributes[key] = value

    def default(self, attribute: str, value: Varying[Any]) -> None:
        """Set an attribute for the jobs that lack it."""
        self[attribute] = first_given(self[attribute], value)

    def setting(self, command: str) -> Varying[Any]:
        return self.settings.get(command)

    def configured(self, read: Callable[[str], T], *names: str) -> T | None:
        """The first of these configuration settings that has a value."""
        site = self.context.site
        for name in names:
            if text := (site.get(name) or "").strip():
                try:
                    return read(text)
                except FormatError as error:
                    raise FormatError(f"{name}: {error.cause}", site.location(name)) from None
        return None

    @contextmanager
    def about(self, command: str) -> Iterator[None]:
        """Put any error down to this command, and to its line."""
        try:
            yield
        except FormatError as error:
            if error.location:
                raise
            raise FormatError(f"{command}: {error.cause}", self._where(command)) from None

    def derive(self, command: str, rule: Callable[..., T], *arguments: Any) -> Varying[T]:
        """A rule applied to each job, whose errors are about this command."""
        with self.about(command):
            return each(rule, *arguments)

    def warn(self, command: str, text: str) -> None:
        self.warnings.append(str(FormatError(f"{command}: {text}", self._where(command))))

    def _where(self, command: str) -> Location | None:
        return self.locations.get(command) or self._location


def first_given(preferred: Varying[Any], fallback: Varying[Any]) -> Varying[Any]:
    if not isinstance(preferred, Column):
        return fallback if preferred is None else preferred
    if fallback is None or None not in preferred:
        return preferred
    return each(lambda first, second: second if first is None else first, preferred, fallback)
