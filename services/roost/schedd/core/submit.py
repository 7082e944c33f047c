"""Admits a cluster of jobs: all of it or none."""

from collections.abc import Iterator, Sequence

from roost.classad import AdTable, Attribute, Expr, is_true, references, unparse
from roost.formats.errors import FormatError
from roost.formats.settings.queue import QueueSettings, Rule
from roost.formats.transform import apply_transforms
from roost.schedd.core.ads import COMPUTED_NAMES, ESTIMATES, PER_PROC_KEYS, JobAd
from roost.schedd.core.events import Event, JobsHeld, JobsMaterialized, JobsStopped, JobsSubmitted
from roost.schedd.core.letters import recipients
from roost.schedd.core.lifecycle import FINISHED, Phase
from roost.schedd.core.policy import reason_of, value_of
from roost.schedd.core.selection import account_of
from roost.schedd.core.shapes import node_count
from roost.schedd.core.state import USER, Cluster, Hold, Job, Queue
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.jobs import Attributes, HoldCode, JobId, JobStatus
from roost.wire.queue import SubmitJobs

MAX_JOBS_PER_CLUSTER = 10_000_000
DEFAULT_MAX_JOBS_PER_OWNER = 1_000_000
MAX_NODES = 10_000
MAX_NESTING = 1000
ACCOUNTING_KEYS = ("acctgroup", "acctgroupuser", "accountinggroup")
_ON_HOLD = Hold(USER, "submitted on hold at user's request", HoldCode.SUBMITTED_ON_HOLD)


def admit(
    queue: Queue,
    settings: QueueSettings,
    request: SubmitJobs,
    caller: Address,
    now: float,
    again: bool = False,
) -> tuple[list[Event], list[str]]:
    """The events that queue it, and warnings for the submitter. RefusedError if it may not be queued.

    With `again` the rows are those of finished jobs, and have been transformed and checked once.
    """
    table, owner = request.table, account_of(caller)
    _check_form(table)
    parent = _parent(queue, request, caller)
    trusted = caller.role is Role.ADMIN or (parent is not None and queue.clusters[parent.cluster].trusted)
    _check_room(queue, settings, owner, table.count, parent is not None, trusted)
    # An account that the pool's transforms choose unasked is the admin's choice.
    claims_account = any(name.lower() in ACCOUNTING_KEYS for name in (*table.common, *table.columns))
    identity: Attributes = {"Owner": owner, "User": f"{owner}@{settings.uid_domain}", "QDate": int(now)}
    try:
        table = apply_transforms(
            [] if again else settings.transforms, _with(table, identity), cluster=request.cluster, now=now
        )
    except FormatError as error:
        raise RefusedError(f"the pool's job transforms failed: {error}") from None
    held = [row for row, status in enumerate(_column(table, "jobstatus")) if status == JobStatus.HELD]
    table = _without_state(_with(table, identity))

    cluster = Cluster(request.cluster, owner, request.key, now, table, settings.host)
    _check_nodes(cluster)
    if claims_account and not (trusted or again):
        for ad in _distinct(cluster, ACCOUNTING_KEYS):
            check_accounting(ad, settings)
    warnings = [
        warning for rule in settings.submit_requirements for warning in _enforce(cluster, rule, settings)
    ]
    warnings += _mail_warnings(cluster, settings)

    first = JobAd(cluster, Job(cluster.id, 0, now), now)
    limits = [limit for limit in materialize_limits(first) if limit is not None]
    ancestry = (*queue.clusters[parent.cluster].ancestry, parent.cluster) if parent else ()
    materialized = min([cluster.size, *limits])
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


def materialize(cluster: Cluster, now: float) -> Iterator[Event]:
    while cluster.materialized < cluster.size and cluster.jobs:
        counts = cluster.counts
        waiting = counts[Phase.IDLE] - cluster.dormant_idle + counts[Phase.HELD] + counts[Phase.HOLDING]
        present = waiting + counts[Phase.RUNNING] + counts[Phase.REMOVING]
        last = cluster.jobs.get(cluster.size - 1) or next(iter(cluster.jobs.values()))
        limits = zip(materialize_limits(JobAd(cluster, last, now)), (present, waiting), strict=True)
        room = min([cluster.size, *(limit - used for limit, used in limits if limit is not None)])
        if room <= 0:
            return
        yield JobsMaterialized(now, cluster.id, min(cluster.size, cluster.materialized + room))


def check_accounting(ad: JobAd, settings: QueueSettings) -> None:
    """An ordinary user is charged under their own name, in a group that lists them."""
    owner = ad.cluster.owner
    if any(isinstance(ad.lookup(key), Expr) for key in ACCOUNTING_KEYS):
        raise RefusedError("an accounting group must be a plain name, not an expression")
    # Policies read each of these, so each must be true, even where AccountingGroup decides the charge.
    parts = ".".join(filter(None, (ad.text("AcctGroup"), ad.text("AcctGroupUser") or owner)))
    for name in filter(None, (ad.text("AccountingGroup"), parts)):
        group = name.removesuffix(f".{owner}")
        if (name != owner and group in (name, "")) or ad.text("AcctGroupUser") not in ("", owner):
            raise RefusedError(f"{owner} may not be charged as {name}; leave accounting_group_user unset")
        allowed = settings.group_users.get(group.lower(), [])
        if name != owner and group != "nice-user" and owner not in allowed and "*" not in allowed:
            raise RefusedError(
                f"{owner} is not in accounting group {group}; an admin sets GROUP_USERS_{group}"
            )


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
    if len(set(_column(table, "jobuniverse"))) > 1:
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


def _mail_warnings(cluster: Cluster, settings: QueueSettings) -> Iterator[str]:
    if cluster.notifies and not settings.mail.command:
        yield "notification has no effect until an admin sets SENDMAIL or MAIL"
    elif cluster.notifies:
        names = {str(name) for name in _column(cluster.table, "notifyuser") if name}
        if wrong := [name for name in names if not recipients(name)]:
            yield f"notify_user {min(wrong)[:80]!r} is no list of addresses, so mail goes to the owner"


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


def _enforce(cluster: Cluster, rule: Rule, settings: QueueSettings) -> Iterator[str]:
    read = references(rule.condition) if isinstance(rule.condition, Expr) else None
    for ad in _distinct(cluster, None if read and read.opaque else [*(read.my | read.bare)] if read else []):
        if not is_true(value_of(ad, rule.condition, settings.user_maps)):
            reason = reason_of(ad, rule, f"it needs {unparse(rule.condition)}")
            if not rule.only_warns:
                raise RefusedError(f"job {ad.proc} does not meet the pool's {rule.name}: {reason}")
            yield reason
            return


def _distinct(cluster: Cluster, keys: Sequence[str] | None) -> Iterator[JobAd]:
    """Every job, or just the first if they cannot differ in these attributes."""
    now = cluster.submitted_at
    ad = JobAd(cluster, Job(cluster.id, 0, now), now)
    read = None if keys is None else {*keys, *map(str.lower, ad.project(keys))}
    alike = read is not None and read.isdisjoint(cluster.columns) and read.isdisjoint(PER_PROC_KEYS)
    for row in range(1 if alike else cluster.table.count):
        yield JobAd(cluster, ad.job, now, row)


def _column(table: AdTable, key: str) -> Sequence[Attribute | None]:
    for name, column in table.columns.items():
        if name.lower() == key:
            return column
    return [next((value for name, value in table.common.items() if name.lower() == key), None)] * table.count


def _with(table: AdTable, attributes: Attributes) -> AdTable:
    table = _without(table, frozenset(map(str.lower, attributes)))
    return AdTable(table.count, table.common | attributes, table.columns)


def _without_state(table: AdTable) -> AdTable:
    return _without(table, frozenset(COMPUTED_NAMES) - ESTIMATES)


def _without(table: AdTable, keys: frozenset[str]) -> AdTable:
    common = {name: value for name, value in table.common.items() if name.lower() not in keys}
    columns = {name: column for name, column in table.columns.items() if name.lower() not in keys}
    return AdTable(table.count, common, columns)
