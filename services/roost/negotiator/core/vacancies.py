"""The slots that have idle cores, shelved so that the best for a job is found without looking at them all.

The slots of a shelf are of one class and have as many idle GPUs. They are in order from the fullest.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from roost.negotiator.core.matching import Matcher
from roost.negotiator.core.model import CPUS, GPUS, Slot

# Idle cores, free memory, and a number that no other slot has.
Entry = tuple[int, int, int, Slot]
# The class, idle GPUs, and whether a job waits for those.
Label = tuple[int, int, bool]

_MAX_NOTED = 50_000


@dataclass(slots=True)
class _Shelving:
    """For the requests that read one set of machine attributes."""

    # How many of the changes it has taken in.
    seen: int
    shelves: dict[Label, list[Entry]] = field(default_factory=dict)
    places: dict[Slot, tuple[Label, Entry]] = field(default_factory=dict)


class Vacancies:
    def __init__(
        self, matcher: Matcher, with_idle_cores: dict[Slot, None], gpus_wanted: dict[Slot, None]
    ) -> None:
        self._matcher = matcher
        self._with_idle_cores = with_idle_cores
        self._gpus_wanted = gpus_wanted
        self._changes: list[Slot] = []
        self._by_reads: dict[frozenset[str], _Shelving] = {}

    def note(self, slot: Slot) -> None:
        """Call it when a slot's class or what it has free may have changed."""
        self._changes.append(slot)
        if len(self._changes) > _MAX_NOTED:
            # One that has fallen far behind is no longer in use, and is quicker to make anew.
            in_use = {reads: one for reads, one in self._by_reads.items() if one.seen > _MAX_NOTED // 2}
            self._by_reads = in_use
            for reads in in_use:
                self.shelves(reads)
                in_use[reads].seen = 0
            self._changes.clear()

    def shelves(self, reads: frozenset[str]) -> dict[Label, list[Entry]]:
        if (shelving := self._by_reads.get(reads)) is None:
            shelving = self._by_reads[reads] = _Shelving(len(self._changes))
            self._shelve(shelving, reads, self._with_idle_cores)
        elif shelving.seen < len(self._changes):
            self._shelve(shelving, reads, dict.fromkeys(self._changes[shelving.seen :]))
            shelving.seen = len(self._changes)
        return shelving.shelves

    def _shelve(self, shelving: _Shelving, reads: frozenset[str], slots: Iterable[Slot]) -> None:
        shelves = shelving.shelves
        for slot in slots:
            if place := shelving.places.pop(slot, None):
                shelf = shelves[place[0]]
                del shelf[bisect_left(shelf, place[1])]
                if not shelf:
                    del shelves[place[0]]
            if slot.machine.open and slot in self._with_idle_cores:
                label = self._matcher.class_of(slot, reads), slot.free(GPUS), slot in self._gpus_wanted
                entry = slot.free(CPUS), slot.free("Memory"), slot.serial, slot
                insort(shelves.setdefault(label, []), entry)
                shelving.places[slot] = label, entry


def with_room(shelf: list[Entry], cores: int, below: float, memory: int) -> Iterator[Entry]:
    """Those with at least this memory, and from `cores` to `below` idle cores."""
    index = bisect_left(shelf, (cores, memory))
    while index < len(shelf) and (entry := shelf[index])[0] < below:
        if entry[1] >= memory:
            yield entry
            index += 1
        else:
            index = bisect_left(shelf, (entry[0], memory), index)
