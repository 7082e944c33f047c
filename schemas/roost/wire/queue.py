"""Requests from clients to the schedd, and its replies."""

from typing import Annotated, NamedTuple

import msgspec

from roost.classad import AdTable, Attribute
from roost.wire.jobs import Attributes, JobId
from roost.wire.message import Message, Record

MAX_ID = 2**31 - 1
# In one request.
MAX_TARGETS, MAX_NAMES = 250_000, 5000
# In one Progress.
MAX_PROBLEMS = 5
Id = Annotated[int, msgspec.Meta(ge=0, le=MAX_ID)]
Reason = Annotated[str, msgspec.Meta(max_length=1000)]


class Target(NamedTuple):
    """One job, or a whole cluster."""

    cluster: Id
    proc: Id | None = None

    def __str__(self) -> str:
        return str(self.cluster) if self.proc is None else f"{self.cluster}.{self.proc}"


Targets = Annotated[list[Target], msgspec.Meta(max_length=MAX_TARGETS)]


class Selection(Record, frozen=True):
    """The jobs among `targets` (None: among all) for which `constraint` is true."""

    targets: Targets | None = None
    constraint: str | None = None


class ReserveCluster(Message, frozen=True):
    """Asks for the id that `$(Cluster)` will expand to."""


class ClusterReserved(Message, frozen=True):
    cluster: int


class SubmitJobs(Message, frozen=True):
    """Queues all rows or none. A second request with the same key gets the first one's answer."""

    key: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
    # A reserved id, or a guess at the next one.
    cluster: Id
    table: AdTable
    # The workflow that it belongs to. One that is being removed takes only what is `final`.
    parent: Id | None = None
    final: bool = False
    # The submit host, whose shadow has the jobs' files.
    host: Annotated[str, msgspec.Meta(max_length=255)] = ""


class RerunJobs(Message, frozen=True):
    """Queues a cluster's finished jobs, or these procs of it, as a new cluster. Answered like SubmitJobs."""

    key: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
    cluster: Id
    procs: list[Id] | None = None
    # Only those that failed or were removed.
    failed: bool = False


class Accepted(Message, frozen=True):
    """With no jobs, the id was lost in a restart, or wrongly guessed: reserve one and submit again."""

    cluster: int
    jobs: int
    warnings: list[str] = []


class Control(Message, frozen=True):
    selection: Selection


class HoldJobs(Control, frozen=True):
    reason: Reason = ""
    # A workflow starts nothing more, but the jobs that it has queued carry on.
    alone: bool = False
    subcode: Annotated[int, msgspec.Meta(ge=-MAX_ID, le=MAX_ID)] = 0


class ReleaseJobs(Control, frozen=True):
    reason: Reason = ""


class RemoveJobs(Control, frozen=True):
    reason: Reason = ""


class SuspendJobs(Control, frozen=True):
    lend: bool = False


class ContinueJobs(Control, frozen=True):
    pass


class VacateJobs(Control, frozen=True):
    fast: bool = False


class EditJobs(Control, frozen=True):
    name: str
    value: Attribute


class Controlled(Message, frozen=True):
    """What a control request did. It is committed even if some workers have not confirmed it."""

    changed: int
    # How many jobs were left alone, by cause.
    skipped: dict[str, int] = {}
    missing: list[Target] = []
    silent_machines: list[str] = []


class SwitchQueue(Message, frozen=True):
    """Sets the switches that are not None, and tells how both stand."""

    closed: bool | None = None
    paused: bool | None = None


class QueueSwitches(Message, frozen=True):
    closed: bool
    paused: bool


class StopQueue(Message, frozen=True):
    """Start nothing more, and exit once the running jobs have ended."""


class ListJobs(Message, frozen=True):
    """One page of the queue in order of id, or of history from the newest back."""

    selection: Selection
    finished: bool = False
    # Attributes to return, with those that their expressions read; None for all.
    attributes: Annotated[list[str], msgspec.Meta(max_length=MAX_NAMES)] | None = None
    owner: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None
    cursor: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None


class AdGroup(Record, frozen=True):
    """Each ad is `common` overlaid with one row."""

    common: Attributes
    rows: list[Attributes]


class JobPage(Message, frozen=True):
    groups: list[AdGroup]
    # Where the next page starts; None after the last.
    cursor: int | None = None


class WatchJobs(Message, frozen=True):
    """Answered when no job is left to wait for, or else after `seconds`.

    With `until_judged` it is answered as soon as it is known whether some machine could run each idle job.
    With `until_logged`, as soon as their submission is in their logs; `settled` then says whether it is.
    """

    targets: Targets
    seconds: Annotated[float, msgspec.Meta(ge=0, le=60)]
    until_judged: bool = False
    until_logged: bool = False


class Problem(Record, frozen=True):
    job: JobId
    text: str


class Progress(Message, frozen=True):
    idle: int = 0
    running: int = 0
    held: int = 0
    succeeded: int = 0
    failed: int = 0
    removed: int = 0
    # True once every job has finished, or is held with no policy that will release it.
    settled: bool = False
    # Why idle jobs cannot start.
    obstacles: list[str] = []
    # The first few jobs that failed, are held or were removed; filled in once settled.
    problems: list[Problem] = []

    @property
    def total(self) -> int:
        return self.idle + self.running + self.held + self.succeeded + self.failed + self.removed

    @property
    def ok(self) -> bool:
        return self.settled and self.succeeded == self.total


class CountJobs(Message, frozen=True):
    pass


class JobCounts(Message, frozen=True):
    """How many jobs each owner has in the queue, by JobStatus. DAGs and their scripts do not count."""

    owners: dict[str, dict[int, int]]


class ExplainJob(Message, frozen=True):
    """Why a job is in its state. For a cluster, one job of each state is explained."""

    target: Target


class Story(Record, frozen=True):
    job: JobId
    # The first says how it stands; the rest, why, and what came before.
    sentences: list[str]
    # While it waits for a machine: its shape and priority, about which the negotiator knows more.
    waiting_as: tuple[int, int] | None = None


class Stories(Message, frozen=True):
    stories: list[Story]


ControlRequest = HoldJobs | ReleaseJobs | RemoveJobs | SuspendJobs | ContinueJobs | VacateJobs | EditJobs
QueueQuery = ListJobs | WatchJobs | ExplainJob | CountJobs
QueueRequest = ReserveCluster | SubmitJobs | RerunJobs | ControlRequest | SwitchQueue | StopQueue | QueueQuery
