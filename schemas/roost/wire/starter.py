"""Between a startd and its starters, over a local socket, and what a starter keeps on disk.

A starter has one attempt at a time and keeps its result until `Forget` or the next `Run`. It also keeps
what the startd last told it, which is all that a restarted startd needs to carry on. With no connection
and no job it exits, and its record speaks for it.
"""

from pathlib import Path
from typing import NamedTuple

from roost.wire.execution import ClaimTerms, Launch, Wish
from roost.wire.jobs import AttemptId, Attributes, Ending, Eviction, Usage
from roost.wire.message import Message

LOGBOOK_FORMAT = 1
# The most that a request to the template takes: the path under which to make a scratch folder.
REQUEST_BYTES = 8192


class Steer(Message, frozen=True):
    """How the job's processes should stand. Each change has the next serial."""

    serial: int = 0
    stopped: bool = False
    # Once set, the soft signal is sent, or SIGKILL if `vacate_seconds` is 0. A later one may be hastier.
    eviction: Eviction | None = None
    vacate_seconds: float = 0.0
    # The startd's reasons, which the starter only keeps.
    wish: Wish = Wish()
    machine_suspended: bool = False
    retirement: Eviction | None = None


class Describe(Message, frozen=True):
    """The slot's ad, for this job and later ones."""

    ad: Attributes


class Run(Message, frozen=True):
    attempt: AttemptId
    claim: ClaimTerms
    # The slot's own name, which for a claim on a partitionable slot is a dynamic one.
    slot: str
    ad: Attributes
    environment: dict[str, str] = {}
    devices: dict[str, list[str]] = {}
    steer: Steer = Steer()


class Forget(Message, frozen=True):
    """The result is acknowledged."""


class Progress(Message, frozen=True):
    attempt: AttemptId
    # Of the last Steer that has taken effect.
    serial: int = 0
    launch: Launch | None = None
    stopped: bool = False
    usage: Usage = Usage()
    ending: Ending | None = None


class Hello(Message, frozen=True):
    """The first thing on each connection. `run` has the latest Steer, and comes with `progress`."""

    name: str
    run: Run | None = None
    progress: Progress | None = None


class Unfit(Message, frozen=True):
    """In place of Hello: the starter could not set itself up, and exits."""

    reason: str


ToStarter = Steer | Describe | Run | Forget
FromStarter = Hello | Unfit | Progress


class Identity(NamedTuple):
    """A process within one boot: a pid can come again, but not with the same start time."""

    pid: int
    start_ticks: int


class Logbook(Message, frozen=True):
    """A starter's file: one frame, overwritten in place, before a job starts and before it is reported."""

    format: int
    boot_id: str
    starter: Identity
    scratch: str
    progress: Progress | None = None
    job: Identity | None = None


class StarterFiles(NamedTuple):
    folder: Path
    # Its pid, a dot, and a token that no other starter has.
    name: str

    @property
    def logbook(self) -> Path:
        return self.folder / f"{self.name}.logbook"

    @property
    def socket(self) -> Path:
        return self.folder / f"{self.name}.sock"

    @property
    def marker(self) -> str:
        """A variable that all its jobs inherit, by which they are found if it dies."""
        return f"_CONDOR_ANCESTOR_{self.name.replace('.', '_')}"
