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


class GroupShare(Record, frozen=True):
    name: str
    quota: float
    accepts_surplus: bool
    in_use: float


class Shares(Message, frozen=True):
    submitters: list[SubmitterShare]
    groups: list[GroupShare]


SharingRequest = ExplainWait | ListShares | AdjustShare
