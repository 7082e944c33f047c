"""The stream of what happens to jobs, as subscribers read it. These are stored too: rename nothing.

A subscriber asks for what follows its cursor, so nothing is missed or repeated however long it is away.
"""

from typing import Annotated, get_args

import msgspec

from roost.wire.jobs import JobId, Usage
from roost.wire.message import Message
from roost.wire.queue import Target

# Two cursors with fixed meanings: before the oldest event that is kept, and after the newest.
START, NOW = "start", "now"


class JobEvent(Message, frozen=True, kw_only=True):
    # Reading from this cursor gives the events that follow this one.
    cursor: str = ""
    at: float = 0.0
    job: JobId = JobId(0, 0)
    owner: str = ""
    # The DAG that submitted the job.
    workflow: int | None = None

    @property
    def kind(self) -> str:
        return KIND_OF[type(self)]


class JobSubmitted(JobEvent, frozen=True):
    pass


class JobStarted(JobEvent, frozen=True):
    machine: str
    attempt: int


class JobSuspended(JobEvent, frozen=True):
    """Its processes have stopped. `paused` means by the scheduler, to make room."""

    reason: str
    paused: bool = False


class JobContinued(JobEvent, frozen=True):
    pass


class JobEvicted(JobEvent, frozen=True):
    """An attempt has ended, and the job has not completed."""

    reason: str
    code: int = 0


class JobHeld(JobEvent, frozen=True):
    by: str
    reason: str
    code: int
    subcode: int = 0


class JobReleased(JobEvent, frozen=True):
    by: str


class JobEdited(JobEvent, frozen=True):
    by: str
    name: str


class JobRemoved(JobEvent, frozen=True):
    """A job's last event. Its processes have ended."""

    reason: str


class JobCompleted(JobEvent, frozen=True):
    """A job's last event."""

    succeeded: bool
    exit_code: int | None
    signal: int | None
    usage: Usage


AnyJobEvent = (
    JobSubmitted
    | JobStarted
    | JobSuspended
    | JobContinued
    | JobEvicted
    | JobHeld
    | JobReleased
    | JobEdited
    | JobRemoved
    | JobCompleted
)
KIND_OF: dict[type, str] = {kind: kind.__name__.removeprefix("Job").lower() for kind in get_args(AnyJobEvent)}


class ReadEvents(Message, frozen=True):
    """Answered once there are events after the cursor that pass every filter, or else after `seconds`.

    A target that is a DAG covers all the jobs below it. An ordinary user gets only their own jobs' events.
    """

    after: Annotated[str, msgspec.Meta(max_length=100)] = NOW
    targets: list[Target] | None = None
    kinds: list[str] | None = None
    owner: str | None = None
    seconds: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0.0


class EventPage(Message, frozen=True):
    events: list[AnyJobEvent]
    # Where to go on from. It moves past events that the filters left out.
    cursor: str
    # Nothing follows the cursor yet.
    caught_up: bool = False
    # Set, with no events, when what follows the request's cursor cannot be had. It says why.
    lost: str = ""
