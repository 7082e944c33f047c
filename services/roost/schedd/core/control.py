"""Hold, release, remove, suspend, continue, vacate and edit."""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from typing import assert_never

from msgspec.structs import replace

from roost.formats.settings.queue import QueueSettings
from roost.schedd.core import events
from roost.schedd.core.ads import COMPUTED_NAMES, ESTIMATES, JobAd
from roost.schedd.core.books import Books
from roost.schedd.core.costs import check_cost, sample_of
from roost.schedd.core.lifecycle import FINISHED, Phase
from roost.schedd.core.selection import Constraint, is_queued, may_control, named_jobs, select
from roost.schedd.core.state import SCHEDULER, SYSTEM, USER, Cluster, Hold, Job, Queue, Stop, workflow_source
from roost.schedd.core.tasks import CLUSTERS_PER_SLICE, LONG_STEP, SLICE
from roost.schedd.core.vetting import ACCOUNTING_KEYS, check_accounting
from roost.wire import queue as wire
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.jobs import LOCAL_SLOT, Eviction, Haste, HoldCode, JobId, VacateCode
from roost.wire.tracking import DAGMAN_MACHINE, KeepBack

_NAME = re.compile(r"[A-Za-z_]\w{0,199}", re.ASCII)
_FIXED_KEYS = frozenset(COMPUTED_NAMES) - ESTIMATES | {
    "user",
    "jobuniverse",
    "minhosts",
    "maxhosts",
    "isworkflow",
}
_HALTED = Stop("its halted DAG", "kept from starting, as its DAG is halted")
_RETURNING = Stop(SCHEDULER, "until the jobs that borrowed its cores are paused", lends=True)


def control(
    books: Books, request: wire.ControlRequest, caller: Address
) -> Generator[bool | None, None, tuple[wire.Controlled, list[Job]]]:
    """Records what follows. Gives the reply, and the running jobs whose machines must confirm it first.

    An order to a workflow covers every job below it, in the same commit.
    """
    queue, constraint, targets = books.queue, Constraint(request.selection), request.selection.targets
    missing = [target for target in targets or () if not is_queued(queue, target)]
    jobs, at_once = named_jobs(queue, request.selection), False
    if isinstance(request, wire.EditJobs):
        _check_name(request.name, books.settings, caller)
        # It may be refused for any job, and then must have changed none.
        at_once = request.name.lower() in ACCOUNTING_KEYS
    elif isinstance(request, wire.HoldJobs | wire.RemoveJobs) and len(jobs) > CLUSTERS_PER_SLICE:
        # Or the jobs of a later slice would start in the room that the first had left.
        jobs.sort(
            key=lambda job: job.attempt is not None and job.attempt.runs[0].claim.machine != DAGMAN_MACHINE
        )
    changed, running, named, skipped = 0, [], [], Counter[str]()
    for index, some in enumerate([jobs] if at_once else _slices(jobs)):
        if len(some) > SLICE or _covers_many_below(queue, some):
            yield LONG_STEP
        elif index:
            yield None
        chosen: list[Job] = []
        for cluster, run in select(queue, some, constraint, caller, books.now):
            if may_control(caller, cluster):
                chosen += _eligible(books, request, caller, cluster, run, skipped)
                named += [job for job in run if job.attempt]
            elif targets is not None and run:
                skipped["another user's"] += len(run)
        changed += len(chosen)
        running += _carry_out(books, request, chosen, caller.name)
    if skipped and not isinstance(request, wire.EditJobs):
        # This may repeat a request whose answer was lost, and the workers may not have confirmed that one.
        roots = {job.cluster for job in named if job.attempt and queue.clusters[job.cluster].is_workflow}
        below = (c.job for c in books.claims.by_id.values() if c.job) if roots else ()
        named += [job for job in below if not roots.isdisjoint(queue.clusters[job.cluster].ancestry)]
        running += _on_machines(queue, [job for job in named if job.attempt])
    return wire.Controlled(changed, dict(skipped), missing), running


def _covers_many_below(queue: Queue, jobs: list[Job]) -> bool:
    """Or may: counting them would cost as much. Workflows come first."""
    first = queue.clusters.get(jobs[0].cluster) if jobs else None
    return first is not None and first.is_workflow and sum(queue.queued.values()) > 4 * SLICE


def _slices(jobs: list[Job]) -> Iterator[list[Job]]:
    start = 0
    while some := jobs[start : start + SLICE]:
        if len({job.cluster for job in some}) > CLUSTERS_PER_SLICE:
            del some[CLUSTERS_PER_SLICE:]
        start += len(some)
        yield some


def _eligible(
    books: Books,
    request: wire.ControlRequest,
    caller: Address,
    cluster: Cluster,
    jobs: list[Job],
    skipped: Counter[str],
) -> Iterator[Job]:
    for job in jobs:
        if cause := _obstacle(request, job, own=USER):
            skipped[cause] += 1
            continue
        if caller.role is Role.USER and isinstance(request, wire.EditJobs):
            _check_edit(cluster, job, request, books.settings, books.now)
        yield job


def _carry_out(books: Books, request: wire.ControlRequest, chosen: list[Job], by: str) -> list[Job]:
    queue = books.queue
    if isinstance(request, wire.EditJobs) and chosen:
        sample = [chosen[index] for index in sample_of(len(chosen))]
        ads = [_as_edited(queue.clusters[job.cluster], job, request, books.now) for job in sample]
        check_cost(ads, len(chosen), request.value)
    decided = list(_decide(queue, request, chosen, by, books.now))
    if not isinstance(request, wire.EditJobs) and not (isinstance(request, wire.HoldJobs) and request.alone):
        decided += _decide_below(queue, request, chosen, by, books.now)
    running = [job for event in decided for job in books.record(event) if job.attempt]
    # The queue itself enforces an order to a workflow, so dagman need not confirm it.
    return [] if isinstance(request, wire.EditJobs) else _on_machines(queue, running)


def keep_back(queue: Queue, request: KeepBack, now: float) -> Iterator[events.Event]:
    """A stop keeps an idle job from starting. A cluster that has begun to run is left to finish."""
    jobs = []
    for cluster in filter(None, map(queue.clusters.get, request.clusters)):
        own = cluster.jobs.values()
        if not request.kept:
            jobs += [job.id for job in own if _HALTED in job.stops]
        elif len(own) == cluster.size and not any(job.attempt or job.starts for job in own):
            jobs += [job.id for job in own if job.phase not in FINISHED and _HALTED not in job.stops]
    if jobs and request.kept:
        yield events.JobsStopped(now, jobs, "dagman", _HALTED)
    elif jobs:
        yield events.JobsContinued(now, jobs, "dagman", _HALTED.source)


def _obstacle(request: wire.ControlRequest, job: Job, own: str) -> str:
    """Why the order cannot apply to a job, when it acts for the source `own`."""
    if job.phase in FINISHED:
        return "" if job.kept and isinstance(request, wire.RemoveJobs | wire.EditJobs) else "already finished"
    if job.phase is Phase.REMOVING and not isinstance(request, wire.VacateJobs):
        return "already being removed"
    stop = next((stop for stop in job.stops if stop.source == own), None)
    match request:
        case wire.HoldJobs() if any(hold.source == own for hold in job.holds):
            return "already held"
        case wire.ReleaseJobs() if not any(hold.source in _clearable(own) for hold in job.holds):
            return (
                f"held with {job.holds[0].source}, which must be released instead"
                if job.holds
                else "not held"
            )
        case wire.SuspendJobs(lend=lend) if stop and stop.lends >= lend:
            return "already suspended"
        case wire.SuspendJobs() if own == USER and job.phase is not Phase.RUNNING:
            return "not running"
        case wire.ContinueJobs() if stop is None:
            return _other_stop(job)
        case wire.VacateJobs() if job.attempt is None:
            return "not running"
        # Its machine goes by the lease that it was started with.
        case wire.EditJobs(name=name) if job.attempt and name.lower() == "jobleaseduration":
            return "running, so its lease is fixed"
    return ""


def _other_stop(job: Job) -> str:
    if job.stops:
        source = job.stops[0].source
        return "paused by the scheduler" if source == SCHEDULER else f"suspended with {source}"
    if job.attempt and any(run.machine_suspended for run in job.attempt.runs):
        return "suspended by the machine's policy"
    return "not suspended"


def _clearable(own: str) -> tuple[str, ...]:
    return (USER, SYSTEM) if own == USER else (own,)


def _decide(
    queue: Queue,
    request: wire.ControlRequest,
    jobs: list[Job],
    by: str,
    now: float,
    workflow: int | None = None,
) -> Iterator[events.Event]:
    if not jobs:
        return
    ids = [job.id for job in jobs]
    own = USER if workflow is None else workflow_source(workflow)
    match request:
        case wire.HoldJobs(reason=reason):
            hold = Hold(USER, reason or f"via roost hold (by user {by})", HoldCode.USER, request.subcode)
            yield events.JobsHeld(now, ids, by, hold if workflow is None else hold.passed_down(workflow))
        case wire.ReleaseJobs(reason=reason):
            yield events.JobsReleased(
                now, ids, by, _clearable(own), reason or f"via roost release (by user {by})"
            )
        case wire.RemoveJobs(reason=reason):
            if kept := [job.id for job in jobs if job.kept]:
                yield events.JobsLetGo(now, kept, by)
            if live := [job.id for job in jobs if not job.kept]:
                reason = reason or f"via roost rm (by user {by})"
                yield events.JobsRemoved(
                    now, live, by, reason if workflow is None else f"with {own}, {reason}"
                )
        case wire.SuspendJobs(lend=lend):
            stop = Stop(USER, f"suspended by {by}", lend)
            yield events.JobsStopped(now, ids, by, stop if workflow is None else stop.passed_down(workflow))
        case wire.ContinueJobs():
            # Lent cores may be in use; the negotiator says when they are free again.
            if lenders := [job.id for job in _on_machines(queue, jobs) if _has_lent(job, own)]:
                yield events.JobsStopped(now, lenders, by, _RETURNING)
            yield events.JobsContinued(now, ids, by, own)
        case wire.VacateJobs(fast=fast):
            eviction = Eviction(Haste.FAST if fast else Haste.SOFT, f"vacated by {by}", VacateCode.USER)
            yield events.JobsEvicted(now, [job.id for job in _on_machines(queue, jobs)], by, eviction)
        case wire.EditJobs(name=name, value=value):
            yield events.JobsEdited(now, ids, by, name, value)
        case _:
            assert_never(request)


def _decide_below(
    queue: Queue, request: wire.ControlRequest, chosen: list[Job], by: str, now: float
) -> Iterator[events.Event]:
    roots = {job.cluster for job in chosen if queue.clusters[job.cluster].is_workflow}
    below: dict[int, list[Job]] = {}
    for cluster in queue.clusters.values() if roots else ():
        for workflow in cluster.ancestry:
            if workflow in roots:
                below.setdefault(workflow, []).extend(cluster.jobs.values())
    # Holds and stops add up, one for each source. Anything else is done to a job once.
    once = isinstance(request, wire.RemoveJobs | wire.VacateJobs)
    done: set[JobId] = {job.id for job in chosen} if below and once else set()
    for workflow, jobs in below.items():
        source = workflow_source(workflow)
        jobs = [job for job in jobs if job.id not in done and not _obstacle(request, job, source)]
        done.update(job.id for job in jobs if once)
        yield from _decide(queue, request, jobs, by, now, workflow)


def _on_machines(queue: Queue, jobs: list[Job]) -> list[Job]:
    return [job for job in jobs if not queue.clusters[job.cluster].is_workflow]


def _has_lent(job: Job, source: str) -> bool:
    """Whether it must get its cores back before it can run again."""
    lenders = [stop.source for stop in job.stops if stop.lends]
    has_cores = job.attempt is not None and job.attempt.runs[0].claim.slot != LOCAL_SLOT
    return has_cores and source in lenders and SCHEDULER not in lenders


def _check_name(name: str, settings: QueueSettings, caller: Address) -> None:
    if not _NAME.fullmatch(name):
        raise RefusedError(f"{name[:60]!r} is not the name of an attribute")
    if name.lower() in _FIXED_KEYS:
        raise RefusedError(f"{name} is kept by Roost, and cannot be edited")
    if name.lower() in settings.immutable_attributes:
        raise RefusedError(f"{name} is among the pool's IMMUTABLE_JOB_ATTRS")
    if name.lower() in settings.protected_attributes and caller.role is Role.USER:
        raise RefusedError(f"{name} is among the pool's PROTECTED_JOB_ATTRS, which only an admin may edit")


def _check_edit(
    cluster: Cluster, job: Job, request: wire.EditJobs, settings: QueueSettings, now: float
) -> None:
    if request.name.lower() in ACCOUNTING_KEYS:
        check_accounting(_as_edited(cluster, job, request, now), settings)


def _as_edited(cluster: Cluster, job: Job, request: wire.EditJobs, now: float) -> JobAd:
    key = request.name.lower()
    others = {name: value for name, value in (job.edits or {}).items() if name.lower() != key}
    return JobAd(cluster, replace(job, edits=others | {key: request.value}), now)
