"""Between a startd and its starters, over a local socket, and what a starter keeps on disk.

A starter has one attempt at a time and keeps its result until `Forget` or the next `Run`. It also keeps
what the startd last told it, which is all that a restarted startd needs to carry on. With no connection
and no job it exits, and its record speaks for it.
"""

from pathlib import Path
from typing import NamedTuple

from roost.classad import Attribute
from roost.wire.execution import ClaimTerms, Direction, KeptResult, Launch, Wish
from roost.wire.jobs import AttemptId, Attributes, Ending, Eviction, Usage
from roost.wire.message import Message, Record
from roost.wire.visits import Action, Reaction

LOGBOOK_FORMAT = 1
# The most that a `Fork` takes.
REQUEST_BYTES = 8192
# Where in the startd's folder starters ask for files. Only those that are handed the folder can reach it.
DOOR_FOLDER = "door"
DOOR_SOCKET = "transfers.sock"
CACHE_PREFIX = "cache_"
# Of HoldCode.OUT_OF_RESOURCES.
MEMORY_SUBCODE = 102
DISK_SUBCODE = 104


def kept_name(machine: str, attempt: AttemptId) -> str:
    """Under EXECUTE, the sandbox of an attempt whose files could not be delivered."""
    return "_".join(["kept", machine, *map(str, attempt)])


class Fork(Record, frozen=True):
    """Asks the template for a starter."""

    execute: str
    # Empty for the startd's own.
    account: str = ""
    # The cgroup under which it makes one of its own, if any.
    cgroup: str = ""


class Plugin(Record, frozen=True):
    path: str
    # It takes a file of transfers; else one URL a call.
    batches: bool = True


class Volume(Record, frozen=True):
    # As in HOST[:CONTAINER[:OPTIONS]].
    mapping: str
    condition: Attribute = True


class Equipment(Record, frozen=True):
    """The programs that a machine has for its jobs, and how its admin wants them used."""

    plugins: dict[str, Plugin] = {}
    cache_bytes: int = 0
    java: str = ""
    # Docker or Podman, with any arguments that come before the verb.
    engine: list[str] = []
    is_podman: bool = False
    engine_arguments: list[str] = []
    under_init: bool = True
    volumes: list[Volume] = []
    networks: list[str] = []
    apptainer: str = ""
    apptainer_arguments: list[str] = []
    binds: Attribute = ""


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
    equipment: Equipment = Equipment()
    # As in a Run, and only between jobs.
    amends: bool = False


class Run(Message, frozen=True):
    attempt: AttemptId
    claim: ClaimTerms
    # The slot's own name, which for a claim on a partitionable slot is a dynamic one.
    slot: str
    ad: Attributes
    environment: dict[str, str] = {}
    devices: dict[str, list[str]] = {}
    steer: Steer = Steer()
    # On CLOCK_BOOTTIME; None is for ever.
    lease_until: float | None = None
    # 0 is none.
    memory_limit_mb: int = 0
    kept: KeptResult | None = None
    # `ad` has only the values that differ from those of this starter's last job, whose names are the same.
    amends: bool = False


class Lease(Message, frozen=True):
    until: float


class Call(Message, frozen=True):
    """From the job's owner."""

    serial: int
    action: Action


class Answer(Message, frozen=True):
    serial: int
    reaction: Reaction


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
    transferring: Direction = ""
    # The streams that should reach the submit host as they are written.
    streamed: list[str] = []
    # What the job has in memory now.
    resident_kib: int = 0
    # It only delivers a kept result.
    redelivery: bool = False


class Hello(Message, frozen=True):
    """The first thing on each connection. `run` has the latest Steer, and comes with `progress`."""

    name: str
    run: Run | None = None
    progress: Progress | None = None


class Unfit(Message, frozen=True):
    """In place of Hello: the starter could not set itself up, and exits."""

    reason: str
    # Set where trying again would not help, so that the job is held.
    hold_code: int = 0


ToStarter = Steer | Describe | Run | Forget | Lease | Call
FromStarter = Hello | Unfit | Progress | Answer


class Identity(NamedTuple):
    """A process within one boot: a pid can come again, but not with the same start time."""

    pid: int
    start_ticks: int


class Salvage(Record, frozen=True):
    """For a job that has ended, and whose starter dies before its outputs have arrived."""

    # What the scratch folder is to be renamed, beside itself.
    name: str
    ending: Ending


class Logbook(Message, frozen=True):
    """A starter's file: one frame, overwritten in place, before a job starts and before it is reported."""

    format: int
    boot_id: str
    starter: Identity
    scratch: str
    progress: Progress | None = None
    # The child that leads the present stage.
    job: Identity | None = None
    # The command that removes the job's container.
    cleanup: list[str] = []
    salvage: Salvage | None = None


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
