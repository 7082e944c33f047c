"""Tasks that a service starts from synchronous code. One that fails brings the service down."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from roost.runtime.inbox import Inbox


class Background:
    def __init__(self, inbox: Inbox) -> None:
        """A task's exception is put in the inbox, for the service to raise."""
        self.tasks: set[asyncio.Task[None]] = set()
        self._inbox = inbox

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._done)

    def cancel(self) -> None:
        for task in self.tasks:
            task.cancel()

    def _done(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._inbox.put(error)
