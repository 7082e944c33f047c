"""The usable slots, shelved by what they have free, so that a job need not look at them all.

A set of slots is an integer, a bit for each, so one `&` tells which of many equally full ones suit a job.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from typing import NamedTuple

from roost.negotiator.core.model import CPUS, GPUS, Slot

# Idle GPUs, idle cores and free memory.
Spare = tuple[int, int, int]


class _Shelf(NamedTuple):
    """The slots with so many idle GPUs and cores, in order of their free memory."""

    gpus: int
    cores: int
    # No job waits for the cores that are kept for those GPUs.
    lendable: bool
    memories: list[int]
    slots: list[int]


class Vacancies:
    def __init__(
        self, numbered: dict[int, Slot], gpus_wanted: dict[Slot, None], pause: Callable[[], None]
    ) -> None:
        self._pause = pause
        # Those whose place may be out of date.
        self.stale: dict[Slot, None] = {}
        self._gpus_wanted = gpus_wanted
        self._numbered = numbered
        self._vacant = 0
        self._shelves: list[_Shelf] = []
        self._by_label: dict[tuple[int, int, bool], _Shelf] = {}
        self._places: dict[Slot, tuple[_Shelf, int]] = {}

    def refresh(self) -> int:
        """Brings the shelves up to date, and gives the slots that have idle cores."""
        for slot in self.stale:
            self._pause()
            bit, old = 1 << slot.number, self._places.pop(slot, None)
            if old:
                self._take_off(bit, *old)
            if slot.usable:
                self._places[slot] = self._put_on(bit, slot)
            if (slot.usable and slot.free[CPUS] > 0) != (old is not None and old[0].cores > 0):
                self._vacant ^= bit
        self.stale.clear()
        return self._vacant

    def with_room(
        self, among: int, least: Spare, kept: int = 0, clear: bool = True
    ) -> Iterator[tuple[Spare, int]]:
        """Sets of equally full slots, from the fullest.

        They are `clear` if they also have `kept` cores for each idle GPU. If not, they must lend those.
        """
        _, least_cores, memory = least
        for gpus, cores, lendable, memories, slots in self._shelves[bisect_left(self._shelves, least[:2]) :]:
            if memories[-1] < memory or cores < least_cores:
                continue
            if (cores >= least_cores + gpus * kept) is clear and (clear or lendable):
                for index in range(bisect_left(memories, memory), len(memories)):
                    if found := slots[index] & among:
                        yield (gpus, cores, memories[index]), found

    def members(self, slots: int) -> Iterator[Slot]:
        while slots:
            rest = slots & (slots - 1)
            yield self._numbered[(slots ^ rest).bit_length() - 1]
            slots = rest

    def _put_on(self, bit: int, slot: Slot) -> tuple[_Shelf, int]:
        free = slot.free
        gpus, cores, memory = free[GPUS], free[CPUS], free["Memory"]
        # Measured memory can overdraw a slot, and so can claims from before a reconfiguration.
        if gpus < 0 or cores < 0 or memory < 0:
            gpus, cores, memory = max(0, gpus), max(0, cores), max(0, memory)
        label = gpus, cores, slot not in self._gpus_wanted
        if (shelf := self._by_label.get(label)) is None:
            insort(self._shelves, shelf := self._by_label.setdefault(label, _Shelf(*label, [], [])))
        index = bisect_left(memories := shelf.memories, memory)
        if index < len(memories) and memories[index] == memory:
            shelf.slots[index] |= bit
        else:
            memories.insert(index, memory)
            shelf.slots.insert(index, bit)
        return shelf, memory

    def _take_off(self, bit: int, shelf: _Shelf, memory: int) -> None:
        index = bisect_left(shelf.memories, memory)
        if shelf.slots[index] != bit:
            shelf.slots[index] ^= bit
            return
        del shelf.slots[index], shelf.memories[index]
        if not shelf.slots:
            del self._shelves[bisect_left(self._shelves, label := shelf[:3])], self._by_label[label]
