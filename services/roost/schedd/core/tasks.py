"""Requests that cover very many jobs are worked on a slice at a time, with other work in between."""

from collections import deque
from collections.abc import Generator

from roost.wire.bus import Outgoing
from roost.wire.errors import RefusedError
from roost.wire.message import Message, Refusal

# How many jobs are dealt with in one turn.
SLICE = 2000

# It yields between slices, and returns its reply, or None if that is sent some other way.
Task = Generator[None, None, Message | None]


class Tasks:
    def __init__(self) -> None:
        self._unfinished: deque[tuple[Task, str]] = deque()

    def __bool__(self) -> bool:
        return bool(self._unfinished)

    def step(self, task: Task, reply_to: str) -> list[Outgoing]:
        try:
            next(task)
        except StopIteration as end:
            return [Outgoing(reply_to, end.value)] if end.value is not None and reply_to else []
        except RefusedError as refusal:
            return [Outgoing(reply_to, Refusal(str(refusal)))] if reply_to else []
        self._unfinished.append((task, reply_to))
        return []

    def step_next(self) -> list[Outgoing]:
        return self.step(*self._unfinished.popleft()) if self._unfinished else []
