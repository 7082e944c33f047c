"""The jobs to replay, the machines to run them on, and the record of what a policy made of them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from roost.wire.errors import RefusedError
from roost.wire.jobs import Attributes
from roost.wire.simulation import Hardware, Simulate

AMPLE_MEMORY_MB = 2**40


class Room(NamedTuple):
    cores: int
    memory_mb: int
    gpus: int = 0

    def holds(self, need: "Room") -> int:
        """How many times."""
        return min(have // amount for have, amount in zip(self, need, strict=True) if amount)

    def plus(self, need: "Room", times: int) -> "Room":
        return Room(*(have + times * amount for have, amount in zip(self, need, strict=True)))


class TracedJob(NamedTuple):
    submitted: float
    seconds: float
    user: str
    # What each node needs.
    need: Room
    # None where the source gives only the total, which is then `need`.
    nodes: int | None = None
    limit_seconds: float | None = None
    recorded_wait: float | None = None
    # Jobs that were submitted together share a cluster, if the source says so.
    cluster: int | None = None
    attributes: Attributes = {}

    @property
    def cores(self) -> int:
        return self.need.cores * (self.nodes or 1)


class Span(NamedTuple):
    """Some of a job's cores were busy with it for this time."""

    start: float
    end: float
    cores: int


@dataclass(slots=True)
class Outcome:
    policy: str
    # By the job's index.
    ends: dict[int, float] = field(default_factory=dict)
    useful: list[Span] = field(default_factory=list)
    lost: list[Span] = field(default_factory=list)
    kills: int = 0
    pauses: int = 0


class Workload(NamedTuple):
    # In order of submission, the first at time 0.
    jobs: list[TracedJob]
    machines: list[Hardware]

    @property
    def cores(self) -> int:
        return sum(kind.count * kind.cores for kind in self.machines)


def room_of(kind: Hardware) -> Room:
    return Room(kind.cores, kind.memory_mb or AMPLE_MEMORY_MB, kind.gpus)


def prepare(
    records: Iterable[TracedJob], machines: list[Hardware], request: Simulate, left_out: Counter[str]
) -> Workload:
    chosen = islice(records, request.skip, request.jobs and request.skip + request.jobs)
    jobs = []
    for record in sorted(chosen, key=lambda job: job.submitted):
        if job := _laid_out(record, machines):
            jobs.append(job)
        else:
            left_out["too large for these machines"] += 1
    if not jobs:
        reasons = "".join(f"; {count:,} {reason}" for reason, count in left_out.items())
        raise RefusedError(f"there is no job to replay{reasons}")
    first, more = jobs[0].submitted, {} if request.pausable else {"Pausable": False}
    return Workload(
        [
            job._replace(
                submitted=(job.submitted - first) / request.load,
                limit_seconds=_limit(job, request),
                attributes=job.attributes | more,
            )
            for job in jobs
        ],
        machines,
    )


def _limit(job: TracedJob, request: Simulate) -> float | None:
    """Never less than the job ran for, since it did run that long."""
    if request.limits == "exact":
        return job.seconds
    return job.limit_seconds and max(job.limit_seconds, job.seconds) if request.limits == "recorded" else None


def _laid_out(job: TracedJob, machines: list[Hardware]) -> TracedJob | None:
    """On as few equal nodes as these machines allow."""
    cores, memory_mb, gpus = job.need
    layouts: Iterable[tuple[int, Room]] = [(job.nodes or 1, job.need)]
    if job.nodes is None:
        sizes = range(min(cores, max(kind.cores for kind in machines)), 0, -1)
        layouts = ((cores // n, Room(n, -(-memory_mb * n // cores), gpus)) for n in sizes if cores % n == 0)
    for nodes, need in layouts:
        if sum(kind.count * room_of(kind).holds(need) for kind in machines) >= nodes:
            return job._replace(nodes=nodes, need=need)
    return None
