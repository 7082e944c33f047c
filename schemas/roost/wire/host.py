"""Between a host's master and its daemons, and between `roost` and the master. Only a control host's
`Stop` to the others crosses the bus.
"""

from pathlib import Path

import msgspec

from roost.wire.jobs import Haste
from roost.wire.logins import Credentials
from roost.wire.message import Done, Message, Record, Refusal


class Standing(Record, frozen=True):
    """A control host's place in a pool that may have others."""

    host: str
    replicas: int


class Assignment(Message, frozen=True):
    """The first thing that a daemon hears."""

    credentials: Credentials
    home: str
    # In the type that the daemon's role reads.
    settings: msgspec.Raw
    standing: Standing | None = None


class Pace(Record, frozen=True):
    """All the settings that the collector has."""

    requests_per_second: float


class NewSettings(Message, frozen=True):
    settings: msgspec.Raw


class Stop(Message, frozen=True):
    """Finish as the haste allows and exit with 0. A later one may be hastier."""

    haste: Haste


class Ready(Message, frozen=True):
    """The daemon has its state, is on the bus, and has said what it must for jobs to run."""

    # Another host's does the work, and this one follows it.
    standby: bool = False


class Heard(Message, frozen=True):
    """Answers each NewSettings and Stop."""


class Fatal(Message, frozen=True):
    """The daemon is exiting for a cause that a restart will not cure."""

    reason: str


class JournalStalled(Message, frozen=True):
    """The bus has refused a write, as it does on a full disk."""


class PoolOff(Message, frozen=True):
    """Every worker has obeyed `roost off`, so the rest may stop."""

    haste: Haste


FromMaster = Assignment | NewSettings | Stop
FromDaemon = Ready | Heard | Fatal | JournalStalled | PoolOff


class Network(Record, frozen=True):
    """How a shared pool is reached. Addresses are HOST:PORT, and paths are absolute."""

    listen: str = ""
    advertise: str = ""
    # Every control host, this one included.
    peers: list[str] = []
    # A site's own servers, in place of ours.
    bus: list[str] = []
    certificate: str = ""
    private_key: str = ""
    authority: str = ""


class Launch(Record, frozen=True):
    """What `roost up` was told."""

    workers: int = 1
    cpus: int | None = None
    memory_mb: int | None = None
    overrides: dict[str, str] = {}
    # None for a personal pool, and for a member of another's.
    network: Network | None = None


class AwaitReady(Message, frozen=True):
    """Starts any daemon that was turned off, and is answered once jobs can run."""


class Reconfigure(Message, frozen=True):
    pass


class Restart(Message, frozen=True):
    """The master starts again under this interpreter, and so do its daemons. Jobs run on."""

    python: str
    launch: Launch


class StageBackup(Message, frozen=True):
    """Copies the pool's data into this new folder of the home."""

    folder: str


class CheckHealth(Message, frozen=True):
    """Refused, with the cause, unless every daemon that should run is ready."""


class ListProcesses(Message, frozen=True):
    pass


class Notices(Message, frozen=True):
    """What the person should know, such as settings that have no effect. It comes before the answer."""

    lines: list[str] = []


class Process(Record, frozen=True):
    role: str
    name: str
    pid: int


class Processes(Message, frozen=True):
    processes: list[Process]


def master_command(python: str, home: Path, launch: Launch) -> list[str]:
    return [python, "-P", "-m", "roost.master", str(home), msgspec.json.encode(launch).decode()]


# The exit code of a master that finds another one in its home.
ALREADY_RUNNING = 75

# A Stop is answered at once, and the connection ends when the master does.
MasterRequest = AwaitReady | Reconfigure | Restart | StageBackup | CheckHealth | ListProcesses | Stop
MasterReply = Notices | Processes | Done | Refusal
