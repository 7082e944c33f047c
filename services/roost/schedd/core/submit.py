"""Admits a cluster of jobs: all of it or none."""

from collections.abc import Generator, Iterator

from roost.classad import AdTable
from roost.formats.settings.queue import QueueSettings
from roost.schedd.core.ads import COMPUTED_NAMES, ESTIMATES, JobAd
from roost.schedd.core.books import Books
from roost.schedd.core.costs import check_cost, sample_of
from roost.schedd.core.events import Event, JobsHeld, JobsMaterialized, JobsStopped, JobsSubmitted
from roost.schedd.core.lifecycle import FINISHED, Phase
from roost.schedd.core.selection import account_of
from roost.schedd.core.shapes import node_count
from roost.schedd.core.state import USER, Cluster, Hold, Job, Queue
from roost.schedd.core.tasks import LONG_STEP, SLICE
from roost.schedd.core.vetting import ACCOUNTING_KEYS, column_of, overlaid, transformed, vet, without
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.jobs import Attributes, HoldCode, JobId, JobStatus
from roost.wire.queue import SubmitJobs

MAX_JOBS_PER_CLUSTER = 10_000_000
DEFAULT_MAX_JOBS_PER_OWNER = 1_000_000
MAX_NODES = 10_000
MAX_NESTING = 1000
_BRIEF_SUBMISSION = 50_000
_HELD = JobStatus.HELD.value
_KEPT_BY_ROOST = frozenset(COMPUTED_NAMES) - ESTIMATES | {"user"}
_ON_HOLD = Hold(USER, "submitted on hold at user's request", HoldCode.SUBMITTED_ON_HOLD)


def admit(
    books: Books, request: SubmitJobs, caller: Address, again: bool = False
) -> Generator[bool | None, None, tuple[list[Event], list[str]]]:
    """The events that queue it, and warnings for the submitter. RefusedError if it may not be queued.

    With `again` the rows are those of finished jobs, and have been transformed and checked once.
    """
    queue, settings, table, owner = books.queue, books.settings, request.table, account_of(caller)
    if table.count > _BRIEF_SUBMISSION:
        yield LONG_STEP
    _check_form(table)
    parent = _parent(queue, request, caller)
    trusted = caller.role is Role.ADMIN or (parent is not None and queue.clusters[parent.cluster].trusted)
    _check_room(queue, settings, owner, table.count, parent is not None, trusted)
    # An account that the pool's transforms choose unasked is the admin's choice.
    claims_account = any(name.lower() in ACCOUNTING_KEYS for name in (*table.common, *table.columns))
    identity: Attributes = {"Owner": owner, "User": f"{owner}@{settings.uid_domain}", "QDate": int(books.now)}
    if settings.transforms and not again:
        table = yield from transformed(overlaid(table, identity), settings, request.cluster, books.now)
    held = [row for row, status in enumerate(column_of(table, "jobstatus")) if status == _HELD]
    table = without(table, _KEPT_BY_ROOST)
    table.common["User"] = identity["User"]
    cluster = Cluster(request.cluster, owner, request.key, books.now, table, settings.host)
    sample = [JobAd(cluster, Job(cluster.id, row, books.now), books.now) for row in sample_of(table.count)]
    check_cost(sample, table.count)
    _check_nodes(cluster)
    warnings = yield from vet(cluster, settings, accounts=claims_account and not (trusted or again))
    each_is_changed = held or _at_once(cluster) > SLICE or (parent and (parent.holds or parent.stops))
    if table.count > (SLICE if each_is_changed else _BRIEF_SUBMISSION):
        yield LONG_STEP

    # Much may have happened between slices.
    now, parent = books.now, _parent(queue, request, caller)
    _check_room(queue, settings, owner, table.count, parent is not None, trusted)
    first = JobAd(cluster, Job(cluster.id, 0, now), now)
    limits = [limit for limit in materialize_limits(first) if limit is not None]
    ancestry = (*queue.clusters[parent.cluster].ancestry, parent.cluster) if parent else ()
    materialized = min([cluster.size, _at_once(cluster), *limits])
    host = caller.host if caller.role is Role.SHADOW else request.host
    events: list[Event] = [
        JobsSubmitted(
            now, cluster.id, owner, request.key, table, settings.host, materialized, ancestry, trusted, host
        )
    ]
    if held:
        procs = [0] if cluster.parallel else held
        events.append(JobsHeld(now, [JobId(cluster.id, proc) for proc in procs], owner, _ON_HOLD))
    if parent:
        events += _inherit(parent, cluster, now)
    return events, warnings


def materialize_limits(ad: JobAd) -> list[int | None]:
    """The most jobs that may be in the queue, and the most that may be idle or held."""
    limits = ad.number("JobMaterializeLimit"), ad.number("JobMaterializeMaxIdle")
    return [None if limit is None else max(1, int(limit)) for limit in limits]


def materialize(cluster: Cluster, now: float) -> JobsMaterialized | None:
    """Lets in the next few of the jobs that are held back, if there is room for any."""
    if cluster.materialized >= cluster.size or not cluster.jobs:
        return None
    counts = cluster.counts
    waiting = counts[Phase.IDLE] - cluster.dormant_idle + counts[Phase.HELD] + counts[Phase.HOLDING]
    present = waiting + counts[Phase.RUNNING] + counts[Phase.REMOVING]
    last = cluster.jobs.get(cluster.size - 1) or next(iter(cluster.jobs.values()))
    limits = zip(materialize_limits(JobAd(cluster, last, now)), (present, waiting), strict=True)
    room = min([_at_once(cluster), *(limit - used for limit, used in limits if limit is not None)])
    return (
        JobsMaterialized(now, cluster.id, min(cluster.size, cluster.materialized + room))
        if room > 0
        else None
    )


def _at_once(cluster: Cluster) -> int:
    # Where priorities differ, the first slice must not start ahead of better jobs in the last. Those that
    # take evaluating could stall the schedd.
    ranked = cluster.size > SLICE and "jobprio" in cluster.columns and not cluster.expressions("jobprio")
    return cluster.size if ranked else SLICE


def _check_form(table: AdTable) -> None:
    if not 1 <= table.count <= MAX_JOBS_PER_CLUSTER:
        raise RefusedError(
            f"a submission must have from 1 to {MAX_JOBS_PER_CLUSTER:,} jobs, not {table.count:,}"
        )
    names = [*table.common, *table.columns]
    if len({name.lower() for name in names}) != len(names):
        raise RefusedError("the submission gives an attribute twice")
    for name, column in table.columns.items():
        if len(column) != table.count:
            raise RefusedError(f"{name} has {len(column)} values for {table.count} jobs")
    if len(set(column_of(table, "jobuniverse"))) > 1:
        raise RefusedError("the jobs of one cluster must all be in one universe")


def _check_room(
    queue: Queue, settings: QueueSettings, owner: str, count: int, in_workflow: bool, trusted: bool
) -> None:
    """A closed or full queue lets a workflow finish, but a workflow is no way round its owner's limit."""
    per_owner = settings.max_jobs_per_owner
    if per_owner is None and not trusted:
        per_owner = DEFAULT_MAX_JOBS_PER_OWNER
    limits = [("MAX_JOBS_PER_OWNER", per_owner, queue.queued.get(owner, 0))]
    if not in_workflow:
        if queue.closed:
            raise RefusedError("the queue is closed to new jobs; an admin opens it with `roost queue open`")
        if settings.max_jobs == 0:
            raise RefusedError("the queue is closed to new jobs, since MAX_JOBS_SUBMITTED is 0")
        limits.append(("MAX_JOBS_PER_SUBMISSION", settings.max_jobs_per_submission, 0))
        limits.append(("MAX_JOBS_SUBMITTED", settings.max_jobs, sum(queue.queued.values())))
    for setting, limit, queued in limits:
        if limit is not None and queued + count > limit:
            raise RefusedError(f"this would make {queued + count:,} jobs, and {setting} is {limit:,}")


def _check_nodes(cluster: Cluster) -> None:
    if cluster.is_workflow and (cluster.table.count > 1 or cluster.parallel):
        raise RefusedError("a workflow must be a cluster of one job")
    if cluster.parallel:
        job = Job(cluster.id, 0, cluster.submitted_at)
        rows = range(min(cluster.table.count, MAX_NODES + 1))
        if sum(node_count(JobAd(cluster, job, job.entered_at, row)) for row in rows) > MAX_NODES:
            raise RefusedError(f"a parallel job may have at most {MAX_NODES:,} nodes")


def _parent(queue: Queue, request: SubmitJobs, caller: Address) -> Job | None:
    if request.parent is None:
        return None
    cluster = queue.clusters.get(request.parent)
    if cluster is None or not cluster.is_workflow or cluster.owner != account_of(caller):
        raise RefusedError(f"{caller.name} has no workflow {request.parent} in the queue")
    job = cluster.jobs[0]
    if job.phase in FINISHED or (job.phase is Phase.REMOVING and not request.final):
        raise RefusedError(f"workflow {request.parent} has finished or is being removed")
    if len(cluster.ancestry) >= MAX_NESTING:
        raise RefusedError(f"workflows may be nested at most {MAX_NESTING} deep")
    return job


def _inherit(parent: Job, cluster: Cluster, now: float) -> Iterator[Event]:
    """Whatever holds or stops a workflow covers the jobs that it submits afterwards."""
    jobs = [JobId(cluster.id, proc) for proc in range(cluster.size)] if parent.holds or parent.stops else []
    for hold in parent.holds:
        yield JobsHeld(now, jobs, cluster.owner, hold.passed_down(parent.cluster))
    for stop in parent.stops:
        yield JobsStopped(now, jobs, cluster.owner, stop.passed_down(parent.cluster))
