"""Answers questions, always from committed state, and parks those that wait for something."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import count

from roost.schedd.batches import count_jobs, list_batches
from roost.schedd.core.books import Books
from roost.schedd.core.state import Cluster
from roost.schedd.history import History
from roost.schedd.listing import list_jobs
from roost.schedd.progress import Tracker
from roost.schedd.subscribers import Subscribers
from roost.wire.addresses import DAGMAN, Address
from roost.wire.batches import ListBatches
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RefusedError
from roost.wire.events import ReadEvents
from roost.wire.message import Message, Refusal
from roost.wire.queue import CountJobs, ExplainJob, ListJobs, Progress, Target, WatchJobs
from roost.wire.tracking import ClusterState, ClusterStates, TrackClusters

# The targets in one user's parked requests.
MAX_WATCHED = 1_000_000


@dataclass(slots=True, eq=False)
class _Watch:
    caller: Address
    request: WatchJobs
    reply_to: str
    # Those not yet seen to be settled. It is filed under the last one's cluster.
    remaining: list[Target]


class Inquiries:
    def __init__(self, books: Books, history: History) -> None:
        self._books = books
        self._history = history
        self._tracker = Tracker(books, history, self._current_history)
        self._subscribers = Subscribers(books.queue, history)
        self._watches: dict[int, _Watch] = {}
        self._by_cluster: dict[int, set[int]] = {}
        self._watched: Counter[str] = Counter()
        self._polled: set[int] = set()
        self._deadlines: list[tuple[float, int]] = []
        self._serials = count()

    def archive(self) -> None:
        if self._books.queue.departed_jobs or self._books.queue.news:
            for cluster in self._history.absorb(self._books.queue):
                self._books.forget(cluster)

    def due_at(self) -> float | None:
        times = self._deadlines[0][0] if self._deadlines else None, self._subscribers.due_at()
        return min((time for time in times if time is not None), default=None)

    def answer(self, questions: Iterable[Envelope], now: float) -> list[Outgoing]:
        books = self._books
        replies = []
        due = self._polled.union(*(self._by_cluster.get(cluster, ()) for cluster in books.touched))
        tracked = {n for n in books.touched if (c := self._live(n)) and c.ancestry}
        books.touched.clear()
        for caller, request, reply_to in questions:
            match request:
                case TrackClusters(clusters):
                    tracked.update(clusters)
                case ListJobs():
                    page = partial(list_jobs, books.queue, self._current_history, request, caller, now)
                    replies.append(self._reply(reply_to, page))
                case ListBatches():
                    sums = partial(list_batches, books.queue, self._current_history, request, caller)
                    replies.append(self._reply(reply_to, sums))
                case CountJobs():
                    replies.append(Outgoing(reply_to, count_jobs(books)))
                case ReadEvents():
                    replies += self._subscribers.take(caller, request, reply_to, now)
                case ExplainJob(target):
                    replies.append(self._reply(reply_to, partial(self._tracker.stories, target, caller)))
                case WatchJobs() if self._watched[caller.name] + len(request.targets) > MAX_WATCHED:
                    reason = f"one user may wait for {MAX_WATCHED:,} ids at once; name whole clusters instead"
                    replies.append(Outgoing(reply_to, Refusal(reason)))
                case WatchJobs():
                    self._watched[caller.name] += len(request.targets)
                    due.add(serial := next(self._serials))
                    self._watches[serial] = _Watch(caller, request, reply_to, list(request.targets))
                    heappush(self._deadlines, (now + request.seconds, serial))
        if tracked:
            replies.append(Outgoing(DAGMAN, ClusterStates(list(self._states(sorted(tracked))))))
        over = {serial for serial in due if self._is_over(serial)}
        while self._deadlines and (
            self._deadlines[0][0] <= now or self._deadlines[0][1] not in self._watches
        ):
            over.add(heappop(self._deadlines)[1])
        for serial in sorted(over & self._watches.keys()):
            self._unfile(serial)
            watch = self._watches.pop(serial)
            self._watched[watch.caller.name] -= len(watch.request.targets)
            replies.append(self._reply(watch.reply_to, partial(self._progress, watch)))
        return replies + self._subscribers.replies(now)

    def _current_history(self) -> History:
        if self._books.queue.departed_jobs:
            self.archive()
        return self._history

    def _progress(self, watch: _Watch) -> Progress:
        if watch.request.until_logged:
            return Progress(settled=all(map(self._tracker.is_logged, watch.remaining)))
        return self._tracker.progress(watch.request.targets, watch.caller)

    def _live(self, number: int) -> Cluster | None:
        queue = self._books.queue
        return queue.clusters.get(number) or queue.departed_clusters.get(number)

    def _states(self, clusters: list[int]) -> Iterator[ClusterState]:
        for number in clusters:
            with suppress(RefusedError):
                yield from filter(None, [self._tracker.state(number)])

    def _is_over(self, serial: int) -> bool:
        watch = self._watches[serial]
        self._unfile(serial)
        if watch.request.until_judged or watch.request.until_logged:
            self._polled.add(serial)
            is_ready = self._tracker.is_logged if watch.request.until_logged else self._tracker.is_judged
            return all(map(is_ready, watch.remaining))
        while watch.remaining and not self._tracker.is_busy(watch.remaining[-1]):
            watch.remaining.pop()
        if watch.remaining:
            self._by_cluster.setdefault(watch.remaining[-1].cluster, set()).add(serial)
        return not watch.remaining

    def _unfile(self, serial: int) -> None:
        self._polled.discard(serial)
        for target in self._watches[serial].remaining[-1:]:
            filed = self._by_cluster.get(target.cluster, set())
            filed.discard(serial)
            if not filed:
                self._by_cluster.pop(target.cluster, None)

    def _reply(self, reply_to: str, compose: Callable[[], Message]) -> Outgoing:
        try:
            with self._history.explaining():
                return Outgoing(reply_to, compose())
        except RefusedError as refusal:
            return Outgoing(reply_to, Refusal(str(refusal)))
