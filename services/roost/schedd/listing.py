"""Pages of the queue and of history. A page's work is bounded, so no query keeps the schedd from its jobs."""

from collections.abc import Callable, Iterator

from roost.classad import effort
from roost.schedd.core.ads import JobAd, PublicAd
from roost.schedd.core.demand import job_at, order_of
from roost.schedd.core.likeness import PER_PROC_KEYS, differences, reach, varies
from roost.schedd.core.selection import Constraint, ad_class_for, procs_by_cluster
from roost.schedd.core.state import Cluster, Job, Queue
from roost.schedd.history import History
from roost.wire.addresses import Address
from roost.wire.jobs import Attributes
from roost.wire.queue import AdGroup, JobPage, ListJobs, Target

# Work is counted in jobs looked at, which is about half a microsecond.
_WORK_PER_PAGE = 50_000
_WORK_PER_CLUSTER, _WORK_PER_ROW, _WORK_PER_WHOLE_AD, _WORK_PER_VALUE = 20, 12, 50, 1
_STEPS_PER_WORK = 3
_JOBS_AT_ONCE = 1000
_FINISHED_PER_PAGE = 1000

_Wanted = dict[int, set[int] | None] | None


def list_jobs(
    queue: Queue, history: Callable[[], History], request: ListJobs, caller: Address, now: float
) -> JobPage:
    page = _Page(request, caller, now)
    targets = request.selection.targets
    if targets is None and type(number := page.constraint.required("clusterid")) is int:
        targets = [Target(number)] if 0 <= number < 2**31 else []
    wanted = None if targets is None else procs_by_cluster(targets)
    if not request.finished:
        for cursor, cluster, jobs in _queued(queue, wanted, request.cursor or 0):
            last = page.add(cluster, jobs, wanted)
            if last or page.is_full:
                return JobPage(
                    page.groups, order_of(cluster.id, _last_row(cluster, last)) + 1 if last else cursor
                )
        return JobPage(page.groups)
    owner = request.owner or page.constraint.required("owner")
    found = history().newest(
        targets, request.cursor, _FINISHED_PER_PAGE, owner if isinstance(owner, str) else None
    )
    for examined, (position, job) in enumerate(found, 1):
        last = page.add(history().cluster(job.cluster), [job], wanted)
        if last or page.is_full or examined == _FINISHED_PER_PAGE:
            return JobPage(page.groups, position)
    return JobPage(page.groups)


class _Page:
    def __init__(self, request: ListJobs, caller: Address, now: float) -> None:
        self.constraint = Constraint(request.selection)
        self.groups: list[AdGroup] = []
        self._work, self._began = 0.0, effort()
        self._names, self._owner, self._caller, self._now = request.attributes, request.owner, caller, now
        self._room = request.limit or 2**62

    def add(self, cluster: Cluster, jobs: list[Job], wanted: _Wanted) -> Job | None:
        """The job with which the request's limit was reached, if it was."""
        self._work += _WORK_PER_CLUSTER
        if self._owner not in (None, cluster.owner):
            return None
        view, procs = ad_class_for(self._caller, cluster), wanted[cluster.id] if wanted else None
        if cluster.parallel:
            ads = [view(cluster, job, self._now, row) for job in jobs for row in range(cluster.table.count)]
            self._add_each(
                [ad for ad in ads if (not procs or ad.proc in procs) and self.constraint.holds(ad)]
            )
            return None if self._room else jobs[0]
        jobs = [job for job in jobs if job.proc in procs] if procs else jobs
        self._work += len(jobs)
        jobs = self.constraint.filter(view, cluster, jobs, self._now)[: self._room]
        if not self._add_together(view, cluster, jobs):
            self._add_each([view(cluster, job, self._now) for job in jobs])
        return None if self._room else jobs[-1]

    @property
    def is_full(self) -> bool:
        return self._work + (effort() - self._began) / _STEPS_PER_WORK >= _WORK_PER_PAGE

    def _add_each(self, ads: list[JobAd]) -> None:
        if not (ads := ads[: self._room]):
            return
        if self._names is not None:
            self._append({}, [ad.project(self._names) for ad in ads], _WORK_PER_ROW)
        elif isinstance(ads[0], PublicAd):
            self._append({}, [ad.everything_visible() for ad in ads], _WORK_PER_WHOLE_AD)
        else:
            self._append(ads[0].cluster.table.common, [ad.own() for ad in ads], _WORK_PER_WHOLE_AD)

    def _add_together(self, view: type[JobAd], cluster: Cluster, jobs: list[Job]) -> bool:
        """What they have in common is looked up and sent once."""
        if not (differing := differences(cluster, jobs, self._names)):
            return False
        ad = view(cluster, jobs[0], self._now)
        if self._names is not None:
            read = reach(cluster, self._names) or set()
            names = [*self._names, *sorted(read - set(map(str.lower, self._names)))]
        elif differing == PER_PROC_KEYS:
            names = [*ad.everything_visible(), *(cluster.table.columns if view is JobAd else ())]
        else:
            return False
        common: Attributes = {}
        rows: list[Attributes] = [{} for _ in jobs]
        for name in dict.fromkeys(names):
            key = name.lower()
            if varies(cluster, key, differing):
                self._work += _WORK_PER_VALUE * len(jobs)
                for row, each in zip(rows, ad.over(jobs), strict=True):
                    if (value := each.lookup(key)) is not None:
                        row[name] = value
            elif (value := ad.lookup(key)) is not None:
                common[name] = value
        self._append(common, rows, 1 if self._names else 8)
        return True

    def _append(self, common: Attributes, rows: list[Attributes], work_per_row: int) -> None:
        if self.groups and (self.groups[-1].common is common or not (common or self.groups[-1].common)):
            self.groups[-1].rows.extend(rows)
        else:
            self.groups.append(AdGroup(common, rows))
        self._room -= len(rows)
        self._work += work_per_row * len(rows)


def _last_row(cluster: Cluster, job: Job) -> int:
    return cluster.table.count if cluster.parallel else job.proc


def _queued(queue: Queue, wanted: _Wanted, cursor: int) -> Iterator[tuple[int, Cluster, list[Job]]]:
    """A few jobs at a time, with the cursor that leads past them."""
    first = job_at(cursor)
    for number in sorted(n for n in (queue.clusters if wanted is None else wanted) if n >= first.cluster):
        if (cluster := queue.clusters.get(number)) is None:
            continue
        every = range(first.proc if number == first.cluster else 0, cluster.materialized)
        named = wanted[number] if wanted and not cluster.parallel else None
        if named is None and len(cluster.jobs) * 100 < len(every):
            named = set(cluster.jobs)
        procs = every if named is None else sorted(proc for proc in named if proc in every)
        for start in range(0, len(procs), _JOBS_AT_ONCE):
            some = procs[start : start + _JOBS_AT_ONCE]
            yield order_of(number, some[-1]) + 1, cluster, list(filter(None, map(cluster.jobs.get, some)))
