"""What clients ask the negotiator about shares and waiting jobs."""

from typing import Annotated

import msgspec

from roost.wire.jobs import JobId
from roost.wire.message import Message, Record


class ExplainWait(Message, frozen=True):
    job: JobId
    shape: int
    priority: int


class Obstacles(Message, frozen=True):
    sentences: list[str]


class ListShares(Message, frozen=True):
    pass


class AdjustShare(Message, frozen=True):
    """Answered like ListShares."""

    submitter: Annotated[str, msgspec.Meta(min_length=1, max_length=300)]
    factor: Annotated[float, msgspec.Meta(ge=1, le=1e15)] | None = None
    forget_usage: bool = False


class SubmitterShare(Record, frozen=True):
    name: str
    group: str
    real_priority: float
    factor: float
    in_use: float
    waiting_jobs: int
    used_seconds: float
    # When it first and last had a job running; 0 if never.
    first_used: float = 0.0
    last_used: float = 0.0


class GroupShare(Record, frozen=True):
    name: str
    quota: float
    accepts_surplus: bool
    in_use: float


class Shares(Message, frozen=True):
    submitters: list[SubmitterShare]
    groups: list[GroupShare]


class ListSetAside(Message, frozen=True):
    pass


class SetAside(Record, frozen=True):
    machine: str
    # Empty for everyone.
    owner: str
    reason: str
    seconds_left: float


class SetAsideMachines(Message, frozen=True):
    machines: list[SetAside]


SharingRequest = ExplainWait | ListShares | AdjustShare | ListSetAside
