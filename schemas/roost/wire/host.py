"""Between a host's master and its daemons, and between `roost` and the master. None of it crosses the bus."""

import msgspec

from roost.wire.jobs import Haste
from roost.wire.logins import Credentials
from roost.wire.message import Done, Message, Record, Refusal


class Assignment(Message, frozen=True):
    """The first thing that a daemon hears."""

    credentials: Credentials
    home: str
    # In the type that the daemon's role reads.
    settings: msgspec.Raw


class NewSettings(Message, frozen=True):
    settings: msgspec.Raw


class Stop(Message, frozen=True):
    """Finish as the haste allows and exit with 0. A later one may be hastier."""

    haste: Haste


class Ready(Message, frozen=True):
    """The daemon has its state, is on the bus, and has said what it must for jobs to run."""


class Heard(Message, frozen=True):
    """Answers each NewSettings and Stop."""


class Fatal(Message, frozen=True):
    """The daemon is exiting for a cause that a restart will not cure."""

    reason: str


class PoolOff(Message, frozen=True):
    """Every worker has obeyed `roost off`, so the rest may stop."""

    haste: Haste


FromMaster = Assignment | NewSettings | Stop
FromDaemon = Ready | Heard | Fatal | PoolOff


class Launch(Record, frozen=True):
    """What `roost up` was told."""

    workers: int = 1
    cpus: int | None = None
    memory_mb: int | None = None
    overrides: dict[str, str] = {}


class AwaitReady(Message, frozen=True):
    """Starts any daemon that was turned off, and is answered once jobs can run."""


class Reconfigure(Message, frozen=True):
    pass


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


# The exit code of a master that finds another one in its home.
ALREADY_RUNNING = 75

# A Stop is answered at once, and the connection ends when the master does.
MasterRequest = AwaitReady | Reconfigure | ListProcesses | Stop
MasterReply = Notices | Processes | Done | Refusal
