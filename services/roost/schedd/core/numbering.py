"""Cluster ids. A submitter needs its id before it can describe its jobs, so ids are reserved first."""

from collections import OrderedDict, defaultdict

from roost.schedd.core.state import Queue
from roost.wire.errors import RefusedError

# So that nobody can use up the ids without submitting anything.
MAX_UNUSED, UNUSED_SECONDS = 100_000, 3600


class Numbering:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._next = queue.next_cluster
        # By owner: each reserved id, and since when.
        self._reserved: defaultdict[str, OrderedDict[int, float]] = defaultdict(OrderedDict)

    def reserve(self, owner: str, now: float, count: int = 1) -> int:
        """The first of `count` ids in a row."""
        reserved = self._reserved[owner]
        while len(reserved) + count > MAX_UNUSED:
            if 0 <= now - next(iter(reserved.values())) < UNUSED_SECONDS:
                raise RefusedError(
                    f"{owner} has begun {MAX_UNUSED:,} submissions within an hour and not finished them; "
                    "try again later"
                )
            reserved.popitem(last=False)
        first = self._first_free()
        self._next = first + count
        reserved.update(dict.fromkeys(range(first, self._next), now))
        return first

    def claim(self, owner: str, number: int, now: float) -> bool:
        """Whether the id is this owner's. One who has guessed the next id gets it without asking."""
        if number == self._first_free():
            self.reserve(owner, now)
        return number in self._reserved[owner]

    def use(self, owner: str, number: int) -> bool:
        return self._reserved[owner].pop(number, None) is not None

    def _first_free(self) -> int:
        return max(self._next, self._queue.next_cluster)
