"""The ads that a starter keeps from job to job, since the next differs from the last in little."""

from roost.classad import format_ad
from roost.wire.jobs import Attributes


class KeptAd:
    def __init__(self) -> None:
        self.whole: Attributes = {}
        # By lower-case name.
        self.folded: Attributes = {}
        self._lines: dict[str, bytes] = {}

    def take(self, ad: Attributes, amends: bool) -> None:
        if not amends:
            self._replace(ad)
            return
        for name, value in ad.items():
            self.whole[name] = self.folded[name.lower()] = value
            self._lines[name] = _line({name: value})

    def _replace(self, ad: Attributes) -> None:
        old, lines = self.whole, self._lines
        self.whole, self.folded, self._lines = ad, {}, {}
        for name in sorted(ad, key=str.lower):
            self.folded[name.lower()] = value = ad[name]
            # To Python 1, 1.0 and True are equal.
            same = type(was := old.get(name)) is type(value) and was == value
            self._lines[name] = lines[name] if same else _line({name: value})

    def text(self) -> bytes:
        return b"".join(self._lines.values())


def _line(attribute: Attributes) -> bytes:
    return format_ad(attribute).encode(errors="surrogateescape")
