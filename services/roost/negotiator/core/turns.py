"""Whose turn it is next, as each start is charged."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush, heapreplace

from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.shares import Submitter
from roost.wire.jobs import JobId

# Minus the priority, the oldest job, the shape, and its next job.
Place = tuple[int, JobId, int, Newcomer]


class Turns:
    def __init__(self) -> None:
        self._lines: dict[Submitter, list[Place]] = {}

    def add(self, submitter: Submitter, place: Place) -> None:
        heappush(self._lines.setdefault(submitter, []), place)

    def __iter__(self) -> Iterator[list[Place]]:
        """Each time, a submitter's line as a heap, until the caller has emptied them all."""
        # A start changes the turn of a whole group, but within the group only that of its submitter.
        groups: dict[str, list[tuple[float, int, Submitter]]] = {}
        for serial, submitter in enumerate(self._lines):
            groups.setdefault(submitter.group, []).append((submitter.account.turn(), serial, submitter))
        heaps = list(groups.values())
        for heap in heaps:
            heapify(heap)
        while heaps:
            heap = min(heaps, key=lambda heap: heap[0][2].turn()) if len(heaps) > 1 else heaps[0]
            _, serial, submitter = heap[0]
            yield (line := self._lines[submitter])
            if line:
                heapreplace(heap, (submitter.account.turn(), serial, submitter))
            elif heappop(heap) and not heap:
                heaps.remove(heap)
