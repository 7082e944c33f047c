"""The one queue from which a service takes all its work, a batch at a time."""

import asyncio

from roost.wire.addresses import Role
from roost.wire.bus import Envelope


class Inbox:
    def __init__(self) -> None:
        self._items: list[object] = []
        self._arrival = asyncio.Event()

    def put(self, item: object) -> None:
        self._items.append(item)
        self._arrival.set()

    async def take(self, timeout_seconds: float | None = None) -> list[object]:
        """All that has arrived; empty if nothing does in time."""
        if self._items or (timeout_seconds is not None and timeout_seconds <= 0):
            # A busy service must still let its connection read and write.
            await asyncio.sleep(0)
        elif timeout_seconds is None:
            await self._arrival.wait()
        else:
            timer = asyncio.get_running_loop().call_later(timeout_seconds, self._arrival.set)
            try:
                await self._arrival.wait()
            finally:
                timer.cancel()
        items, self._items = self._items, []
        self._arrival.clear()
        return items

    def put_back(self, items: list[object]) -> None:
        """They come first next time."""
        self._items[:0] = items

    def take_requests(self) -> list[Envelope]:
        """What people are waiting for an answer to. The rest stays."""
        items, self._items, requests = self._items, [], []
        for item in items:
            if isinstance(item, Envelope) and item.reply_to and item.sender.role in (Role.USER, Role.ADMIN):
                requests.append(item)
            else:
                self._items.append(item)
        return requests
