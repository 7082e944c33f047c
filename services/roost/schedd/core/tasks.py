"""Requests that cover very many jobs are worked on a slice at a time, with other work in between."""

from collections import deque
from collections.abc import Generator

from roost.classad import effort
from roost.wire.addresses import Address
from roost.wire.bus import Outgoing
from roost.wire.errors import RefusedError
from roost.wire.message import Message, Refusal

# How many jobs are dealt with in one turn, and of how many clusters.
SLICE, CLUSTERS_PER_SLICE = 2000, 500
# A slice of jobs with costly expressions ends early.
SLICE_STEPS = 200_000

# It yields between slices, and returns its reply, or None if that is sent some other way.
Task = Generator[bool | None, None, Message | None]
# Yielded before a large change that must be one commit.
LONG_STEP = True


class Tasks:
    def __init__(self) -> None:
        self._unfinished: deque[tuple[Task, Address, str, bool]] = deque()
        self._efforts: dict[Address, int] = {}

    def __bool__(self) -> bool:
        return bool(self._unfinished)

    def next_is_long(self) -> bool:
        return bool(self._unfinished) and self._unfinished[0][3]

    def step(self, task: Task, caller: Address, reply_to: str) -> list[Outgoing]:
        try:
            is_long = next(task) is LONG_STEP
        except StopIteration as end:
            return [Outgoing(reply_to, end.value)] if end.value is not None and reply_to else []
        except RefusedError as refusal:
            return [Outgoing(reply_to, Refusal(str(refusal)))] if reply_to else []
        self._unfinished.append((task, caller, reply_to, is_long))
        return []

    def step_next(self) -> list[Outgoing]:
        if not self._unfinished:
            return []
        task, caller, reply_to, _ = self._unfinished.popleft()
        began, replies = effort(), self.step(task, caller, reply_to)
        self._efforts[caller] = self._efforts.get(caller, 0) + effort() - began
        return replies

    def take_efforts(self) -> list[tuple[Address, int]]:
        """The steps that each caller's later slices have taken."""
        efforts, self._efforts = self._efforts, {}
        return list(efforts.items())
