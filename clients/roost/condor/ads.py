"""Reads values out of ads as the SDK's pages give them."""

import math
from collections.abc import Iterable, Mapping, Sequence

from roost.classad import Attribute, Expr, Value, evaluate

Ad = Mapping[str, Attribute]


class Row:
    """An ad whose names are in lower case, so that it can be read without a copy."""

    __slots__ = ("lookup",)

    def __init__(self, ad: Ad) -> None:
        self.lookup = ad.get

    def value(self, key: str) -> Value | None:
        found = self.lookup(key)
        return evaluate(found, self) if isinstance(found, Expr) else found

    def text(self, key: str) -> str:
        found = self.lookup(key)
        if found is None or isinstance(found, str):
            return found or ""
        return value if isinstance(value := self.value(key), str) else ""

    def real(self, key: str) -> float:
        value = self.value(key)
        return value if isinstance(value, int | float) and math.isfinite(value) else 0

    def whole(self, key: str) -> int:
        return found if type(found := self.lookup(key)) is int else int(self.real(key))

    @property
    def id(self) -> str:
        return f"{self.lookup('clusterid')}.{self.lookup('procid')}"

    def command(self, whole_path: bool = False) -> str:
        program = self.text("cmd") if whole_path else self.text("cmd").rpartition("/")[2]
        return f"{program} {self.text('arguments') or self.text('args')}"


def lowered(page: Sequence[Ad]) -> Sequence[Ad]:
    """Attributes that were asked for in lower case come so, and then nothing is copied."""
    if all(name == name.lower() for name in set[str]().union(*page)):
        return page
    return [{name.lower(): value for name, value in ad.items()} for ad in page]


def rows(page: Sequence[Ad]) -> list[Row]:
    return list(map(Row, lowered(page)))


def only(ad: Ad, names: Iterable[str]) -> dict[str, Attribute]:
    """A projection brings along whatever its expressions read; this drops that again."""
    by_key = {name.lower(): value for name, value in ad.items()}
    return {name: by_key[key] for name in names if (key := name.lower()) in by_key}
