"""Follows what happens to jobs."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from roost.client.targets import Ids, targets
from roost.wire.addresses import SCHEDD
from roost.wire.errors import RoostError, UnreachableError
from roost.wire.events import NOW, AnyJobEvent, EventPage, ReadEvents

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool

# A schedd that dies with our request says nothing, so no reply is awaited for long.
_WAIT_SECONDS = 2.0
_RETRY_SECONDS = 0.2


class CursorLostError(RoostError):
    """The events after a cursor are no longer kept, or it is not from this queue."""


async def event_cursor(pool: "AsyncPool") -> str:
    """The present end of the stream. Take it before a submit, and read from it afterwards."""
    return (await pool.session.ask(SCHEDD, ReadEvents(kinds=[]), EventPage)).cursor


async def events(
    pool: "AsyncPool",
    ids: Ids | None = None,
    *,
    kinds: Iterable[str] | None = None,
    owner: str | None = None,
    after: str = NOW,
    follow: bool = True,
) -> AsyncIterator[AnyJobEvent]:
    """Each event once, in order, however slowly it is read. A DAG's id covers all its nodes.

    `after` is an event's cursor, "now", or "start" for the oldest that is kept. With `follow` it waits for
    more, through any outage of the pool; without, it ends at the present.
    """
    async for page in event_pages(pool, ids, kinds=kinds, owner=owner, after=after, follow=follow):
        for event in page:
            yield event


async def event_pages(
    pool: "AsyncPool",
    ids: Ids | None = None,
    *,
    kinds: Iterable[str] | None = None,
    owner: str | None = None,
    after: str = NOW,
    follow: bool = True,
) -> AsyncIterator[list[AnyJobEvent]]:
    """As `events`, in the batches in which they arrive. Some are empty."""
    names = None if kinds is None else [kinds] if isinstance(kinds, str) else list(kinds)
    # The first answer comes at once, and turns "now" into a cursor that can be asked for twice.
    request = ReadEvents(after, None if ids is None else targets(ids), names, owner)
    while True:
        try:
            page = await pool.session.ask(SCHEDD, request, EventPage, request.seconds + _WAIT_SECONDS)
        except UnreachableError:
            if not follow:
                raise
            await asyncio.sleep(_RETRY_SECONDS)
            continue
        if page.lost:
            raise CursorLostError(page.lost)
        yield page.events
        if page.caught_up and not follow:
            return
        request = replace(request, after=page.cursor, seconds=_WAIT_SECONDS if follow else 0.0)
