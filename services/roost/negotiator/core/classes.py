"""Sorts slots into classes that no job could tell apart, going by the attributes that the job reads."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from roost.classad import Attribute, ClassAd, Expr, Scope, references
from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core.model import Classes, Slot, SlotClass

# Among the attributes that a job reads, it stands for names that the job computes.
EVERYTHING = "*"
_MACHINE_ROOTS = ("start", "rank", "slotweight", "maxjobretirementtime")
_SPARE_SORTINGS = 16
_encode = msgspec.msgpack.Encoder().encode


class Reach:
    """All that some expressions can read: in their own ad, and in the other."""

    def __init__(self, ad: Scope, roots: Iterable[Attribute | None]) -> None:
        self.own: set[str] = set()
        self.other: set[str] = set()
        self.volatile = self.opaque = False
        pending = [root for root in roots if isinstance(root, Expr)]
        for expression in pending:
            read = references(expression)
            self.volatile |= read.volatile
            self.opaque |= read.opaque
            self.other |= read.target | {key for key in read.bare if ad.lookup(key) is None}
            for key in (read.my | read.bare) - self.own:
                self.own.add(key)
                if isinstance(value := ad.lookup(key), Expr):
                    pending.append(value)


class _Reading(NamedTuple):
    """All that a job's reads lead to in a machine's ad."""

    keys: list[str]
    joined: str
    volatile: bool
    reads_disk: bool


_Layout = dict[frozenset[str], _Reading]


class Classifier:
    def __init__(self, settings: MatchSettings, pause: Callable[[], None]) -> None:
        self._pause = pause
        # Those that bear on matching and preemption, and so must tell shapes apart.
        self.job_attributes: set[str] = set()
        self._ranks = settings.pre_job_rank, settings.post_job_rank
        self._preemption = settings.preemption_requirements, settings.preemption_rank
        self._sortings: dict[frozenset[str], Classes] = {frozenset(): Classes()}
        # Ads with the same names and expressions share a layout, whatever their other values.
        self._layouts: dict[bytes, _Layout] = {}
        # Each slot's layout, what it has, and the same with any disk if it can be divided.
        self._entries: dict[Slot, tuple[_Layout, bytes, bytes]] = {}

    def classes(self, reads: frozenset[str]) -> Classes:
        """Kept current from now on."""
        if (classes := self._sortings.get(reads)) is None:
            classes = self._sortings[reads] = Classes()
            for slot in self._entries:
                self._pause()
                self._sort(slot, reads, classes)
        return classes

    def take(self, slot: Slot, attributes: dict[str, Attribute]) -> bool:
        """Gives the slot a new ad. True if any job could tell."""
        slot.ad = ClassAd(attributes)
        formulas = [(name, value) for name, value in attributes.items() if type(value) is Expr]
        key = _encode((list(attributes), formulas))
        if key not in self._layouts and len(self._layouts) > len(self._entries):
            self._layouts.clear()
        devices = {name: dict(ad) for name, ad in slot.devices.items()}
        hardware = _encode((slot.total, slot.partitionable, devices))
        divisible = slot.partitionable and "Disk" in slot.total
        but_for_disk = _encode((slot.total | {"Disk": -1}, devices)) if divisible else b""
        self._entries[slot] = self._layouts.setdefault(key, {}), hardware, but_for_disk
        return sum(self._sort(slot, reads, classes) for reads, classes in self._sortings.items()) > 0

    def drop(self, slot: Slot) -> None:
        self._entries.pop(slot, None)
        for classes in self._sortings.values():
            classes.remove(slot)

    def forget_unless(self, in_use: Iterable[Classes]) -> None:
        """Each sorting adds to the cost of an offer."""
        if len(self._sortings) > _SPARE_SORTINGS:
            kept = set(in_use)
            self._sortings = {reads: one for reads, one in self._sortings.items() if one in kept or not reads}

    def _sort(self, slot: Slot, reads: frozenset[str], classes: Classes) -> bool:
        layout, hardware, but_for_disk = self._entries[slot]
        keys, names, volatile, reads_disk = layout.get(reads) or layout.setdefault(
            reads, self._follow(slot.ad, reads)
        )
        any_disk = bool(but_for_disk) and not reads_disk
        signature = names, _encode(list(map(slot.ad.lookup, keys))), but_for_disk if any_disk else hardware
        if (old := classes.of.get(slot)) and old.signature == signature:
            return False
        classes.remove(slot)
        classes.add(slot, classes.by_signature.get(signature) or SlotClass(signature, volatile, any_disk))
        return True

    def _follow(self, ad: ClassAd, reads: frozenset[str]) -> _Reading:
        keys = {*reads, *_MACHINE_ROOTS}
        roots = [*map(ad.lookup, keys), *self._ranks]
        self.job_attributes |= Reach(ad, [*roots, *self._preemption]).other - {"currenttime"}
        reach = Reach(ad, roots)
        opaque = reach.opaque or EVERYTHING in reads
        read = sorted(map(str.lower, ad) if opaque else keys | reach.own)
        return _Reading(read, repr(read), opaque or reach.volatile, "disk" in read)
