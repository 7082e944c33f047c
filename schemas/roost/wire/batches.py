"""The queue at a glance. A batch is a cluster that a person submitted; a DAG's includes its nodes."""

from typing import Annotated

import msgspec

from roost.wire.message import Message, Record
from roost.wire.queue import Id, Progress


class ListBatches(Message, frozen=True):
    """The batches in the queue, newest first; or these clusters, wherever they now are."""

    clusters: Annotated[list[Id], msgspec.Meta(max_length=1000)] | None = None
    owner: str | None = None
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**31)] = 0
    limit: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 50


class Batch(Record, frozen=True):
    cluster: int
    owner: str
    # Its batch_name, or else its program's name. Empty if it is another user's.
    name: str
    submitted_at: float
    # Only the counts are set. For a DAG they are those of its own job.
    jobs: Progress
    # For a DAG, the counts of the clusters below it that are still in the queue.
    below: Progress | None = None
    parent: int | None = None


class Batches(Message, frozen=True):
    batches: list[Batch]
    # How many there are, on all pages.
    count: int
    # Each owner's idle, running and held jobs, in the whole queue. A DAG's own job is not counted.
    owners: dict[str, Progress]
    # How many jobs the history has taken in, ever.
    finished: int = 0
    closed: bool = False
    paused: bool = False
