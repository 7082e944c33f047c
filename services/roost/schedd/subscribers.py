"""Pages of the event stream, and the readers who wait for the next."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from roost.formats.units import duration
from roost.schedd.core.news import COUNT_BITS, Interest, cursor_at, newest_position, spelt_out
from roost.schedd.core.state import News, Queue
from roost.schedd.history import History
from roost.wire.addresses import Address
from roost.wire.bus import Outgoing
from roost.wire.errors import RefusedError
from roost.wire.events import NOW, START, AnyJobEvent, EventPage, ReadEvents
from roost.wire.message import Refusal

_EVENTS_PER_PAGE = 2000
_EXAMINED_PER_PAGE = 20_000
_MAX_WAITING_PER_USER = 200
_CURSOR = re.compile(r"([0-9a-f]*)-([0-9a-f]{1,16})")
_RESUME = f'Look at the queue and history again, then read from "{NOW}"; or read from "{START}".'


class _LostError(Exception):
    pass


@dataclass(slots=True)
class _Reader:
    name: str
    interest: Interest
    after: int
    reply_to: str
    deadline: float


class Subscribers:
    """Must see only committed state."""

    def __init__(self, queue: Queue, history: History) -> None:
        self._queue = queue
        self._history = history
        self._waiting: list[_Reader] = []
        self._count: Counter[str] = Counter()

    def due_at(self) -> float | None:
        return min((reader.deadline for reader in self._waiting), default=None)

    def take(self, caller: Address, request: ReadEvents, reply_to: str, now: float) -> list[Outgoing]:
        try:
            if self._count[caller.name] >= _MAX_WAITING_PER_USER:
                raise RefusedError(f"one user may have {_MAX_WAITING_PER_USER} event streams open at once")
            interest = Interest(request, caller)
            with self._history.explaining():
                after = self._position(request.after, interest)
        except RefusedError as refusal:
            return [Outgoing(reply_to, Refusal(str(refusal)))]
        except _LostError as cause:
            return [Outgoing(reply_to, EventPage([], request.after, lost=f"{cause}. {_RESUME}"))]
        self._waiting.append(_Reader(caller.name, interest, after, reply_to, now + request.seconds))
        self._count[caller.name] += 1
        return []

    def replies(self, now: float) -> list[Outgoing]:
        newest, due = newest_position(self._queue), []
        readers, self._waiting = self._waiting, []
        for reader in readers:
            try:
                events = self._advance(reader) if reader.after < newest else []
            except RefusedError as refusal:
                due.append(Outgoing(reader.reply_to, Refusal(str(refusal))))
            else:
                if not events and reader.after >= newest and now < reader.deadline:
                    self._waiting.append(reader)
                    continue
                page = EventPage(events, cursor_at(self._queue, reader.after), reader.after >= newest)
                due.append(Outgoing(reader.reply_to, page))
            self._count[reader.name] -= 1
        return due

    def _advance(self, reader: _Reader) -> list[AnyJobEvent]:
        queue = self._queue
        fresh = bisect_right(queue.news, reader.after, key=lambda news: news.end)
        stored = self._stored(reader.after) if reader.after < queue.news_after else ()
        events: list[AnyJobEvent] = []
        for news in islice(chain(stored, queue.news[fresh:]), _EXAMINED_PER_PAGE):
            procs = list(islice(reader.interest.procs_in(news, reader.after), _EVENTS_PER_PAGE - len(events)))
            events += spelt_out(queue, news, procs) if procs else ()
            if len(events) == _EVENTS_PER_PAGE:
                reader.after = news.position + procs[-1] - news.proc
                break
            reader.after = news.end
        return events

    def _stored(self, after: int) -> Iterator[News]:
        with self._history.explaining():
            yield from self._history.chronicle.read(after, self._queue.news_after)

    def _position(self, cursor: str, interest: Interest) -> int:
        queue, chronicle = self._queue, self._history.chronicle
        if cursor == NOW:
            return newest_position(queue)
        if cursor == START:
            first = min(map(self._submitted_at, interest.procs or ()), default=0)
            return max(first, chronicle.oldest_position(queue))
        if (parts := _CURSOR.fullmatch(cursor)) is None:
            raise RefusedError(f'{cursor!r} is not a cursor; give an event\'s, or "{START}" or "{NOW}"')
        position = int(parts[2], 16)
        if parts[1] != queue.id:
            raise _LostError("the cursor is from another pool's queue, or from before a restore")
        if position > newest_position(queue):
            raise _LostError("the cursor is ahead of the queue, which may have been restored from a backup")
        if position < queue.news_after and position < chronicle.oldest_position(queue):
            kept = f"EVENT_RETENTION keeps them for {duration(chronicle.keep_seconds)}"
            raise _LostError(f"the cursor is older than the oldest event that is kept ({kept})")
        return position

    def _submitted_at(self, number: int) -> int:
        """The position just before a cluster's first event."""
        queue = self._queue
        with suppress(RefusedError):
            cluster = queue.clusters.get(number) or queue.departed_clusters.get(number)
            return ((cluster or self._history.cluster(number)).first_event << COUNT_BITS) - 1
        return newest_position(queue)
