"""All that can happen to the queue. These are journalled: add fields with defaults, and rename nothing."""

from roost.classad import AdTable, Attribute
from roost.schedd.core.state import Claim, Hold, Stop
from roost.wire.execution import Launch
from roost.wire.jobs import AttemptId, Attributes, Ending, Eviction, JobId, Usage
from roost.wire.message import Message


class Timed(Message, frozen=True):
    at: float


class QueueCreated(Timed, frozen=True):
    id: str


class QueueRestored(Timed, frozen=True):
    """It starts from a backup. Workers and shadows may remember ids that were given out after that."""

    id: str
    skipped_clusters: int = 10_000
    skipped_claims: int = 10**9
    skipped_attempts: int = 1000


class QueueSwitched(Timed, frozen=True):
    by: str
    closed: bool
    paused: bool
    stopping: bool


class JobsSubmitted(Timed, frozen=True):
    cluster: int
    owner: str
    key: str
    table: AdTable
    host: str
    materialized: int
    ancestry: tuple[int, ...] = ()
    trusted: bool = False
    submit_host: str = ""


class JobsMaterialized(Timed, frozen=True):
    cluster: int
    end: int


class JobsChanged(Timed, frozen=True):
    jobs: list[JobId]
    # An account, or the policy or daemon that decided it.
    by: str


class JobsHeld(JobsChanged, frozen=True):
    hold: Hold


class JobsReleased(JobsChanged, frozen=True):
    sources: tuple[str, ...]
    reason: str


class JobsRemoved(JobsChanged, frozen=True):
    reason: str


class JobsStopped(JobsChanged, frozen=True):
    stop: Stop


class JobsContinued(JobsChanged, frozen=True):
    source: str
    borrowed: bool = False


class JobsEvicted(JobsChanged, frozen=True):
    # None takes back an eviction.
    eviction: Eviction | None


class JobsEdited(JobsChanged, frozen=True):
    name: str
    value: Attribute


class RequestRaised(JobsEdited, frozen=True):
    pass


class LeaseLapsed(JobsChanged, frozen=True):
    """`by` is the machine. The attempt is given up unless it is heard from within the margin."""


class JobsLetGo(JobsChanged, frozen=True):
    """Finished jobs that leave_in_queue kept may now leave."""


class WorkflowsAnnotated(Timed, frozen=True):
    changes: dict[int, Attributes]


class AttemptStarted(Timed, frozen=True):
    job: JobId
    claims: list[Claim]
    borrowed: bool = False


class RunLaunched(Timed, frozen=True):
    attempt: AttemptId
    launch: Launch


class RunObserved(Timed, frozen=True):
    attempt: AttemptId
    stopped: bool
    machine_suspended: bool


class RunEnded(Timed, frozen=True):
    attempt: AttemptId
    ending: Ending
    usage: Usage
    # Whether this is how the whole attempt ends.
    decisive: bool = True


class JobRequeued(Timed, frozen=True):
    """Its attempt is over. It is now idle, or held or removed if that was ordered."""

    job: JobId


class JobCompleted(Timed, frozen=True):
    job: JobId
    failed: bool = False
    kept: bool = False


class LogsWritten(Timed, frozen=True):
    shadow: str
    last: int


class LettersPosted(Timed, frozen=True):
    last: int


class LeaseTaken(Timed, frozen=True):
    machine: str


class LeasesProlonged(Timed, frozen=True):
    by: str
    seconds: float


Event = (
    QueueCreated
    | QueueRestored
    | QueueSwitched
    | JobsSubmitted
    | JobsMaterialized
    | JobsHeld
    | JobsReleased
    | JobsRemoved
    | JobsStopped
    | JobsContinued
    | JobsEvicted
    | JobsEdited
    | JobsLetGo
    | WorkflowsAnnotated
    | AttemptStarted
    | RunLaunched
    | RunObserved
    | RunEnded
    | JobRequeued
    | JobCompleted
    | LogsWritten
    | RequestRaised
    | LettersPosted
    | LeaseTaken
    | LeaseLapsed
    | LeasesProlonged
)
