"""Containers of attributes: one ad, and many that are nearly alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping

import msgspec

from .values import Attribute


class ClassAd(MutableMapping[str, Attribute]):
    """Attributes by name, in any letter case. A name keeps the spelling it was first given."""

    __slots__ = ("_names", "_values", "lookup")

    def __init__(self, mapping: Mapping[str, Attribute] | Iterable[tuple[str, Attribute]] = ()) -> None:
        self._names: dict[str, str]
        self._values: dict[str, Attribute]
        if type(mapping) is ClassAd:
            self._names, self._values = mapping._names.copy(), mapping._values.copy()
        else:
            self._names, self._values = {}, {}
            for name, value in dict(mapping).items():
                key = name.lower()
                self._names.setdefault(key, name)
                self._values[key] = value
        # The dict's own method, because evaluation calls this more than anything else.
        self.lookup: Callable[[str], Attribute | None] = self._values.get

    def __getitem__(self, name: str) -> Attribute:
        try:
            return self._values[name.lower()]
        except KeyError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, value: Attribute) -> None:
        key = name.lower()
        self._names.setdefault(key, name)
        self._values[key] = value

    def __delitem__(self, name: str) -> None:
        del self._values[name.lower()], self._names[name.lower()]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return len(self) == len(other) and self._values == {str(k).lower(): v for k, v in other.items()}

    def __repr__(self) -> str:
        return f"ClassAd({dict(self)!r})"

    def __reduce__(self) -> tuple[type["ClassAd"], tuple[dict[str, Attribute]]]:
        # Copying the slots would leave the copy's `lookup` bound to the original.
        return ClassAd, (dict(self),)

    def copy(self) -> "ClassAd":
        return ClassAd(self)

    def each_with(self, overlays: Iterable[Mapping[str, Attribute]]) -> Iterator["ClassAd"]:
        """A copy for each overlay. Neighbours that have the same names share the work on those."""
        names: list[str] | None = None
        for overlay in overlays:
            if names != (own := list(overlay)):
                names, keys, spelt = own, list(map(str.lower, own)), self.copy()
                spelt.update(overlay)
            ad = spelt.copy()
            ad._values.update(zip(keys, overlay.values(), strict=True))
            yield ad


class AdTable(msgspec.Struct, frozen=True):
    """`count` ads, stored once plus what differs.

    A name is in `common` or in `columns`, never both. None in a column means that the row lacks it.
    """

    count: int
    common: dict[str, Attribute]
    columns: dict[str, list[Attribute | None]]

    def row(self, index: int) -> ClassAd:
        if not 0 <= index < self.count:
            raise IndexError(f"no row {index} in a table of {self.count}")
        ad = ClassAd(self.common)
        for name, column in self.columns.items():
            if (value := column[index]) is not None:
                ad[name] = value
        return ad
