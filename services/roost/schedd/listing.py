"""Pages of the queue and of history. A page's work is bounded, so no query keeps the schedd from its jobs."""

from collections.abc import Iterator

from roost.schedd.core.ads import JobAd, PublicAd
from roost.schedd.core.demand import job_at, order_of
from roost.schedd.core.selection import ad_for, constraint_of, procs_by_cluster, satisfies
from roost.schedd.core.state import Cluster, Job, Queue
from roost.schedd.history import History
from roost.wire.addresses import Address
from roost.wire.jobs import Attributes
from roost.wire.queue import AdGroup, JobPage, ListJobs

_JOBS_PER_PAGE = 2000

# The cursor that leads past it, and a job with the row that it shows.
_Found = Iterator[tuple[int, Cluster, Job, int]]


def list_jobs(queue: Queue, history: History, request: ListJobs, caller: Address, now: float) -> JobPage:
    constraint = constraint_of(request.selection)
    targets = request.selection.targets
    wanted = None if targets is None else procs_by_cluster(targets)
    found = _finished(history, request) if request.finished else _queued(queue, wanted, request.cursor or 0)
    groups: list[AdGroup] = []
    last_cluster, cursor, listed = None, None, 0
    for examined, (after, cluster, job, proc) in enumerate(found):
        if after != cursor and (examined >= _JOBS_PER_PAGE or listed == request.limit):
            return JobPage(groups, cursor)
        cursor = after
        procs = wanted[cluster.id] if wanted else None
        if (
            request.owner not in (None, cluster.owner)
            or (procs and proc not in procs)
            or listed == request.limit
        ):
            continue
        ad = ad_for(caller, cluster, job, now, proc)
        if satisfies(ad, constraint):
            shares = request.attributes is None and not isinstance(ad, PublicAd)
            if cluster is not last_cluster:
                groups.append(AdGroup(cluster.table.common if shares else {}, []))
                last_cluster = cluster
            groups[-1].rows.append(ad.own() if shares else _row(ad, request.attributes))
            listed += 1
    return JobPage(groups)


def _row(ad: JobAd, names: list[str] | None) -> Attributes:
    return ad.everything_visible() if names is None else ad.project(names)


def _queued(queue: Queue, wanted: dict[int, set[int] | None] | None, cursor: int) -> _Found:
    first = job_at(cursor)
    for number in sorted(n for n in (queue.clusters if wanted is None else wanted) if n >= first.cluster):
        if (cluster := queue.clusters.get(number)) is None:
            continue
        start = first.proc if number == first.cluster else 0
        end = cluster.table.count if cluster.parallel else cluster.materialized
        procs = wanted[number] if wanted else None
        if procs is None and len(cluster.jobs) * 10 < end - start and not cluster.parallel:
            procs = set(cluster.jobs)
        for proc in range(start, end) if procs is None else sorted(p for p in procs if start <= p < end):
            if job := cluster.job(proc):
                yield order_of(number, proc) + 1, cluster, job, proc


def _finished(history: History, request: ListJobs) -> _Found:
    for position, job in history.newest(request.selection.targets, request.cursor, _JOBS_PER_PAGE + 1):
        cluster = history.cluster(job.cluster)
        for proc in range(cluster.table.count) if cluster.parallel else (job.proc,):
            yield position, cluster, job, proc
