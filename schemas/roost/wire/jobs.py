"""The nouns that every part uses to speak of jobs."""

from enum import IntEnum, StrEnum
from typing import Annotated, NamedTuple

import msgspec

from roost.classad import Attribute
from roost.wire.message import Record

Attributes = dict[str, Attribute]
# Amounts under HTCondor's names and units: Cpus, Memory (MiB), Disk (KiB), GPUs, and custom ones.
Resources = dict[str, int]


class JobId(NamedTuple):
    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"


class AttemptId(NamedTuple):
    """One run of a job. Numbers start at 1 and are never used again."""

    cluster: int
    proc: int
    number: int
    # Which of a parallel job's processes.
    node: int = 0

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}#{self.number}" + (f".{self.node}" if self.node else "")


class Universe(IntEnum):
    VANILLA = 5
    SCHEDULER = 7
    PARALLEL = 11
    LOCAL = 12


# Local and scheduler jobs run in this slot, which takes no resources and knows no policy.
LOCAL_SLOT = "local"


class JobStatus(IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    SUSPENDED = 7


class HoldCode(IntEnum):
    """HTCondor's HoldReasonCode."""

    USER = 1
    JOB_POLICY = 3
    JOB_POLICY_UNDEFINED = 5
    CANNOT_START = 6
    CANNOT_OPEN_OUTPUT = 7
    CANNOT_OPEN_INPUT = 8
    OUTPUT_TRANSFER = 12
    INPUT_TRANSFER = 13
    BAD_INITIAL_DIRECTORY = 14
    SUBMITTED_ON_HOLD = 15
    MISSED_DEFERRAL = 20
    MACHINE_POLICY = 21
    CANNOT_WRITE_LOG = 22
    NO_ACCOUNT = 23
    BAD_CRON_SETTINGS = 25
    SYSTEM_POLICY = 26
    INPUT_TOO_LARGE = 32
    OUTPUT_TOO_LARGE = 33
    OUT_OF_RESOURCES = 34
    BAD_IMAGE = 35
    CHECKPOINT = 36
    JOB_DURATION = 46
    EXECUTE_DURATION = 47


class VacateCode(IntEnum):
    """HTCondor's VacateReasonCode."""

    USER = 1004
    LOST = 1008
    MACHINE_POLICY = 1011
    SHUTDOWN = 1013
    DRAIN = 1014
    RANK = 1018
    PRIORITY = 1019
    REMOVED = 1023


class Haste(IntEnum):
    """How soon a job must leave its machine. A greater value overrides a lesser."""

    PEACEFUL = 1  # when it ends by itself
    GRACEFUL = 2  # when its retirement time is over
    SOFT = 3  # now, by its soft signal, and killed when its vacate time is over
    FAST = 4  # killed now


class Eviction(Record, frozen=True):
    haste: Haste
    reason: str
    code: int
    subcode: int = 0
    hold: bool = False


# A worker's figures end up in arithmetic, which infinity would break.
_MOST_SECONDS, _MOST_AMOUNT = 1e12, 2**56
_Seconds = Annotated[float, msgspec.Meta(ge=-_MOST_SECONDS, le=_MOST_SECONDS)]
_Amount = Annotated[int, msgspec.Meta(ge=-_MOST_AMOUNT, le=_MOST_AMOUNT)]


class Usage(Record, frozen=True):
    """What one attempt has used so far. Times are durations, so no two clocks need agree."""

    wall_seconds: _Seconds = 0.0
    stopped_seconds: _Seconds = 0.0
    user_seconds: _Seconds = 0.0
    system_seconds: _Seconds = 0.0
    memory_kib: _Amount = 0
    disk_kib: _Amount = 0
    # By file transfer.
    received_bytes: _Amount = 0
    sent_bytes: _Amount = 0

    def bounded(self) -> "Usage":
        """For a sum, which could not be read back from a snapshot if it were out of range."""
        figures = msgspec.structs.astuple(self)
        if min(figures) >= 0 and max(figures) <= _MOST_SECONDS:
            return self
        limits = [_MOST_SECONDS] * 4 + [_MOST_AMOUNT] * 4
        within = {
            name: max(0, min(pair))
            for name, *pair in zip(self.__struct_fields__, figures, limits, strict=True)
        }
        return msgspec.structs.replace(self, **within)


class End(StrEnum):
    EXITED = "exited"  # of its own accord, with any code or signal
    EVICTED = "evicted"
    REFUSED = "refused"  # the machine would not take it
    FAILED = "failed"  # it could not start, or its files could not be moved
    LOST = "lost"


class Ending(Record, frozen=True):
    kind: End
    exit_code: int | None = None
    signal: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None
    core_dumped: bool = False
    reason: str = ""
    code: int = 0
    subcode: int = 0
    # The job ran to its end, and its machine keeps the files that it could not deliver.
    kept: bool = False

    def __str__(self) -> str:
        """What follows "the job"."""
        if self.kind is End.EXITED:
            how = (
                f"was killed by signal {self.signal}" if self.signal else f"exited with code {self.exit_code}"
            )
            return f"{how}, and {self.reason}" if self.reason else how
        return f"{'failed' if self.kind is End.FAILED else f'was {self.kind}'}: {self.reason}"
