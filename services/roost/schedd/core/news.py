"""The event stream, as it follows from the journal.

An event's position is the number of its journal event, then a count. So every schedd that applies the
journal gives it the same one, and a cursor holds across restarts and on a standby.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from roost.schedd.core.selection import procs_by_cluster
from roost.schedd.core.state import Cluster, News, Queue
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.events import KIND_OF, AnyJobEvent, ReadEvents
from roost.wire.jobs import JobId

COUNT_BITS = 27


def announce(queue: Queue, cluster: Cluster, proc: int, at: float, what: AnyJobEvent, jobs: int = 1) -> None:
    position = queue.events << COUNT_BITS
    if queue.news and (last := queue.news[-1]).position >= position:
        if last.cluster == cluster.id and last.proc + last.count == proc and last.what == what:
            last.count += jobs
            return
        position = last.end + 1
    queue.news.append(News(position, at, cluster.id, proc, jobs, cluster.owner, cluster.ancestry, what))


def newest_position(queue: Queue) -> int:
    return queue.news[-1].end if queue.news else queue.news_after


def cursor_at(queue: Queue, position: int) -> str:
    return f"{queue.id}-{position:x}"


class Interest:
    """Which events a subscriber wants, and may have."""

    def __init__(self, request: ReadEvents, caller: Address) -> None:
        if unknown := set(request.kinds or ()) - set(KIND_OF.values()):
            known = ", ".join(KIND_OF.values())
            raise RefusedError(f"there is no kind of event {min(unknown)[:40]!r}; the kinds are {known}")
        if caller.role is not Role.ADMIN and request.owner not in (None, caller.name):
            raise RefusedError(f"{caller.name} may read only the events of their own jobs")
        self.owner = request.owner if caller.role is Role.ADMIN else caller.name
        self.kinds = {
            kind for kind, name in KIND_OF.items() if request.kinds is None or name in request.kinds
        }
        self.procs = None if request.targets is None else procs_by_cluster(request.targets)

    def procs_in(self, news: News, after: int) -> Iterable[int]:
        if self.owner not in (None, news.owner) or type(news.what) not in self.kinds:
            return ()
        every = range(news.proc + max(0, after + 1 - news.position), news.proc + news.count)
        if self.procs is None or not self.procs.keys().isdisjoint(news.ancestry):
            return every
        procs = self.procs.get(news.cluster, ())
        return every if procs is None else sorted(proc for proc in procs if proc in every)


def spelt_out(queue: Queue, news: News, procs: Iterable[int]) -> Iterator[AnyJobEvent]:
    workflow = news.ancestry[-1] if news.ancestry else None
    for proc in procs:
        cursor, job = cursor_at(queue, news.position + proc - news.proc), JobId(news.cluster, proc)
        yield replace(news.what, cursor=cursor, at=news.at, job=job, owner=news.owner, workflow=workflow)
