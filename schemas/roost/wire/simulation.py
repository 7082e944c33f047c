"""Between `roost simulate` and the simulator's process: one request on its stdin, one reply on its stdout."""

from typing import Literal

from roost.wire.jobs import Attributes
from roost.wire.message import Message, Record

Limits = Literal["recorded", "exact", "none"]
MAX_MACHINES = 10_000


class Hardware(Record, frozen=True):
    """Machines that are alike."""

    count: int
    cores: int
    # None is more than any job asks for.
    memory_mb: int | None = None
    gpus: int = 0
    # Of a real machine, whose name and other attributes its jobs may ask for.
    ad: Attributes = {}


class Simulate(Message, frozen=True):
    policies: list[str]
    # The path of an SWF file, or the ads of finished jobs.
    source: str | list[Attributes]
    # Empty for those that the trace's header gives.
    machines: list[Hardware] = []
    skip: int = 0
    jobs: int | None = None
    load: float = 1.0
    limits: Limits = "recorded"
    pausable: bool = True
    plot: str | None = None


class Figures(Record, frozen=True):
    """How one policy did. A wait is all the time from submission to end that was not the job's useful run."""

    policy: str
    finished: int
    unfinished: int
    # The share of the cores that did useful work, from the first submission to the last.
    utilisation: float
    makespan_seconds: float
    mean_wait_seconds: float
    median_wait_seconds: float
    p95_wait_seconds: float
    longest_wait_seconds: float
    # Each job counts as often as it has cores; each user counts once.
    core_wait_seconds: float
    user_wait_seconds: float
    mean_slowdown: float
    lost_core_hours: float
    kills: int
    pauses: int


class Simulated(Message, frozen=True):
    jobs: int
    users: int
    machines: int
    cores: int
    # The work submitted, as a share of what the cores could do from the first submission to the last.
    offered_load: float
    # How many records were left out, by reason.
    left_out: dict[str, int]
    policies: list[Figures]
