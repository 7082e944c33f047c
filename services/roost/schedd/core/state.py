"""The queue as it is stored: in snapshots, and job by job in history.

Fields are stored by name. Add one with a default; never rename one or change what it means.
"""

from collections.abc import Collection, Iterator, Set
from functools import cached_property
from typing import Self

import msgspec
from msgspec.structs import replace

from roost.classad import AdTable, Attribute, ClassAd, Expr
from roost.schedd.core.lifecycle import Phase
from roost.wire.addresses import Address, shadow_of
from roost.wire.events import AnyJobEvent
from roost.wire.execution import Direction, KeptResult, Launch, Wish
from roost.wire.joblog import LogEntry
from roost.wire.jobs import AttemptId, Attributes, Ending, JobId, Resources, Universe, Usage
from roost.wire.message import Record
from roost.wire.tracking import WORKFLOW_ATTRIBUTE

# Who holds or stops a job. Each clears only its own; a workflow's source is `workflow_source(id)`.
USER = "user"
SYSTEM = "system"
SCHEDULER = "scheduler"
_OWN_SOURCES = (USER, SYSTEM, SCHEDULER)


def workflow_source(cluster: int) -> str:
    return f"DAG {cluster}"


class Restraint(Record, frozen=True):
    source: str
    reason: str

    @property
    def inherited(self) -> bool:
        return self.source not in _OWN_SOURCES

    def passed_down(self, workflow: int) -> Self:
        """As it applies to the jobs of a workflow that has it."""
        if self.inherited:
            return self
        return replace(self, source=workflow_source(workflow), reason=f"with DAG {workflow}, {self.reason}")


class Hold(Restraint, frozen=True):
    code: int
    subcode: int = 0


class Stop(Restraint, frozen=True):
    lends: bool = False


class Claim(Record, frozen=True):
    id: int
    machine: str
    slot: str
    resources: Resources


class Mutable(msgspec.Struct, omit_defaults=True):
    pass


class Run(Mutable, gc=False):
    """One process tree of an attempt. Only a parallel job has several."""

    claim: Claim
    launch: Launch | None = None
    stopped: bool = False
    machine_suspended: bool = False
    ending: Ending | None = None
    # These follow the machine's reports, and are not journalled while it runs.
    usage: Usage = Usage()
    confirmed_revision: int = -1
    transferring: Direction = ""
    shadow_away: bool = False


class Attempt(Mutable, gc=False):
    number: int
    started_at: float
    runs: list[Run]
    wish: Wish = Wish()
    borrowed: bool = False
    launched_at: float = 0.0
    stopped_since: float = 0.0
    stopped_seconds: float = 0.0
    # How the attempt as a whole ends, once one of its runs has decided that.
    ending: Ending | None = None

    def stopped_for(self, now: float) -> float:
        return self.stopped_seconds + (max(0.0, now - self.stopped_since) if self.stopped_since else 0.0)


class PastAttempt(Record, frozen=True):
    number: int
    slot: str
    resources: Resources
    started_at: float
    ending: Ending
    usage: Usage
    machine: str = ""
    # All that a parallel job ran on.
    machines: tuple[str, ...] = ()


class Note(Record, frozen=True):
    """Something that was done to a job, for `roost why`."""

    at: float
    text: str


class Job(Mutable, gc=False):
    cluster: int
    proc: int
    entered_at: float
    phase: Phase = Phase.IDLE
    last_phase: Phase | None = None
    holds: tuple[Hold, ...] = ()
    stops: tuple[Stop, ...] = ()
    edits: Attributes | None = None
    attempt: Attempt | None = None
    # Only the latest few of these two are kept.
    past: tuple[PastAttempt, ...] = ()
    notes: tuple[Note, ...] = ()
    attempts: int = 0
    starts: int = 0
    completions: int = 0
    times_held: int = 0
    times_stopped: int = 0
    first_started_at: float = 0.0
    # Summed over past attempts, with the greatest memory and disk.
    used: Usage = Usage()
    last_hold: Hold | None = None
    # Why it was last released or removed.
    reason: str = ""
    # It completed, with a signal or an exit code other than its success_exit_code.
    failed: bool = False
    # It has finished, and leave_in_queue keeps it.
    kept: bool = False
    # Its entries that the shadow has yet to write.
    unlogged: int = 0
    # It has run to its end, and the machine of its last past attempt has its files. The next delivers them.
    result: KeptResult | None = None

    @property
    def id(self) -> JobId:
        return JobId(self.cluster, self.proc)

    def has_edited(self, keys: Set[str]) -> bool:
        return self.edits is not None and not keys.isdisjoint(map(str.lower, self.edits))

    def attempt_id(self, node: int = 0) -> AttemptId:
        assert self.attempt
        return AttemptId(self.cluster, self.proc, self.attempt.number, node)


class Cluster(Mutable, dict=True):
    """The procs of a parallel cluster run as one, so it has a single Job, which stands for all rows."""

    id: int
    owner: str
    key: str
    submitted_at: float
    table: AdTable
    host: str = ""
    # The workflows that it belongs to, outermost first.
    ancestry: tuple[int, ...] = ()
    # An admin submitted it, or the workflow above it, so it may be charged to any account.
    trusted: bool = False
    jobs: dict[int, Job] = {}
    # Procs from this one on are held back by max_idle or max_materialize.
    materialized: int = 0
    # How many of its jobs are in each Phase, those gone to history included.
    counts: list[int] = []
    failed: int = 0
    # How many completed with each exit code; signal N counts as -N.
    exits: dict[int, int] = {}
    # The same by proc, for a workflow's POST scripts; empty outside workflows.
    codes: dict[int, int] = {}
    # How many of the jobs held back are in Phase.IDLE.
    dormant_idle: int = 0
    unlogged: int = 0
    # Where its files are, as `Address.host` names it.
    submit_host: str = ""
    # The number of the journal event that queued it.
    first_event: int = 0
    # The greatest request that retry_request_memory has made for one of its jobs.
    raised_memory_mb: int = 0

    @cached_property
    def shadow(self) -> Address:
        return shadow_of(self.owner, self.submit_host)

    @cached_property
    def common(self) -> ClassAd:
        return ClassAd(self.table.common)

    @cached_property
    def columns(self) -> dict[str, list[Attribute | None]]:
        return {name.lower(): column for name, column in self.table.columns.items()}

    @cached_property
    def spellings(self) -> dict[str, str]:
        return {name.lower(): name for name in (*self.table.common, *self.table.columns)}

    @cached_property
    def parallel(self) -> bool:
        return self.common.lookup("jobuniverse") == Universe.PARALLEL

    @cached_property
    def is_workflow(self) -> bool:
        return self.common.lookup(WORKFLOW_ATTRIBUTE.lower()) is True

    @cached_property
    def logged(self) -> bool:
        return any(map(self.has, ("userlog", "dagmannodeslog")))

    @cached_property
    def notifies(self) -> bool:
        return "jobnotification" in self.columns or bool(self.common.lookup("jobnotification"))

    @property
    def size(self) -> int:
        return 1 if self.parallel else self.table.count

    def expressions(self, key: str) -> Collection[Expr]:
        """All that its jobs were submitted with under this key."""
        if key not in self.columns:
            return (value,) if isinstance(value := self.common.lookup(key), Expr) else ()
        if key not in self._column_expressions:
            self._column_expressions[key] = {value for value in self.columns[key] if type(value) is Expr}
        return self._column_expressions[key]

    @cached_property
    def _column_expressions(self) -> dict[str, set[Expr]]:
        return {}

    def has(self, key: str) -> bool:
        return key in self.columns or self.common.lookup(key) is not None

    def job(self, proc: int) -> Job | None:
        return self.jobs.get(0 if self.parallel and proc < self.table.count else proc)


class News(msgspec.Struct, array_like=True, gc=False):
    """One event for each of `count` consecutive procs, at consecutive positions. Stored by position."""

    position: int
    at: float
    cluster: int
    proc: int
    count: int
    owner: str
    ancestry: tuple[int, ...]
    # With the fields of JobEvent left unset.
    what: AnyJobEvent

    @property
    def end(self) -> int:
        return self.position + self.count - 1


class Letter(Record, frozen=True):
    number: int
    owner: str
    to: list[str]
    job: JobId
    # One word for what became of the job.
    what: str
    lines: list[str]


class Queue(Mutable):
    id: str = ""
    # How many events have been applied.
    events: int = 0
    next_cluster: int = 1
    next_claim: int = 1
    # Attempt numbers that may have been used before the queue was restored from a backup.
    skipped_attempts: int = 0
    closed: bool = False
    paused: bool = False
    stopping: bool = False
    clusters: dict[int, Cluster] = {}
    # Entries not yet known to be written, by the name of their shadow.
    outboxes: dict[str, list[LogEntry]] = {}
    # What has left the queue and is not yet in history.
    departed_jobs: list[Job] = []
    departed_clusters: dict[int, Cluster] = {}
    # How many jobs are in history.
    archived: int = 0
    # The events that are not yet in history, and the position of the last that is.
    news: list[News] = []
    news_after: int = 0
    letters: list[Letter] = []
    last_letter: int = 0
    # How many jobs each owner has in the queue.
    queued: dict[str, int] = {}
    # The machines that stop their jobs when out of touch. A dict keeps them in order.
    leaseholders: dict[str, None] = {}
    # At least what is left of an admin's extension.
    lease_extension_seconds: float = 0.0

    def job(self, job: JobId | AttemptId) -> Job | None:
        cluster = self.clusters.get(job.cluster)
        return cluster.jobs.get(job.proc) if cluster else None

    def jobs(self) -> Iterator[Job]:
        for cluster in self.clusters.values():
            yield from cluster.jobs.values()
