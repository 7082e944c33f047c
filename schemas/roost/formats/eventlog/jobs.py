"""The events of a job's own life."""

import time
from typing import ClassVar

import msgspec

from roost.formats.eventlog.text import Attributes, line, optional_line, reason_line, word
from roost.formats.eventlog.usage import (
    Resource,
    Usage,
    byte_attributes,
    byte_lines,
    resource_attributes,
    resource_table,
    time_lines,
    usage_attributes,
)


class Event(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    number: ClassVar[int]
    ad_type: ClassVar[str]

    cluster: int
    proc: int
    time: float  # epoch seconds

    def body(self) -> str:
        """The text that follows the time stamp."""
        raise NotImplementedError

    def attributes(self) -> Attributes:
        """The same for XML and JSON. Those that are None or empty are left out."""
        return {}


class Submitted(Event, frozen=True):
    number = 0
    ad_type = "SubmitEvent"
    host: str
    notes: str = ""
    dag_node: str = ""

    def _notes(self) -> list[str]:
        """A DAG gives its nodes the same note that their name calls for."""
        notes = (self.dag_node and f"DAG Node: {self.dag_node}", self.notes)
        return list(dict.fromkeys(filter(None, notes)))

    def body(self) -> str:
        notes = "".join(f"    {line(note)}\n" for note in self._notes())
        return f"Job submitted from host: {word(self.host)}\n{notes}"

    def attributes(self) -> Attributes:
        return {"SubmitHost": self.host, **dict(zip(("LogNotes", "UserNotes"), self._notes(), strict=False))}


class Executing(Event, frozen=True):
    number = 1
    ad_type = "ExecuteEvent"
    host: str
    slot: str = ""
    scratch: str = ""
    cpus: int = 1
    memory_mb: int = 0
    disk_kb: int = 0
    gpus: int = 0

    def body(self) -> str:
        return f"Job {self._placement()}"

    def _placement(self) -> str:
        scratch = line(self.scratch).replace('"', '\\"')
        return (
            f"executing on host: {word(self.host)}\n"
            + (f"\tSlotName: {line(self.slot)}\n" if self.slot else "")
            + (f'\tCondorScratchDir = "{scratch}"\n' if scratch else "")
            + f"\tCpus = {self.cpus}\n\tDisk = {self.disk_kb}\n"
            + f"\tGPUs = {self.gpus}\n\tMemory = {self.memory_mb}\n"
        )

    def attributes(self) -> Attributes:
        slot: Attributes = {"CondorScratchDir": self.scratch, "Cpus": self.cpus, "Disk": self.disk_kb}
        slot |= {"GPUs": self.gpus, "Memory": self.memory_mb}
        return {"ExecuteHost": self.host, "SlotName": self.slot, "ExecuteProps": slot}


class Evicted(Event, frozen=True):
    number = 4
    ad_type = "JobEvictedEvent"
    reason: str = ""
    run: Usage = Usage()
    resources: tuple[Resource, ...] = ()

    def body(self) -> str:
        return (
            f"Job was evicted.\n\t(0) CPU times\n{time_lines('Run', self.run)}{byte_lines('Run', self.run)}"
            + (f"\tReason: {line(self.reason)}\n" if self.reason else "")
            + resource_table(self.resources)
        )

    def attributes(self) -> Attributes:
        flags = dict.fromkeys(("Checkpointed", "TerminatedAndRequeued", "TerminatedNormally"), False)
        return {
            **flags,
            "Reason": self.reason,
            **usage_attributes("Run", self.run),
            **resource_attributes(self.resources),
        }


class Terminated(Event, frozen=True):
    number = 5
    ad_type = "JobTerminatedEvent"
    exit_code: int = 0
    signal: int | None = None  # if set, the exit code means nothing
    core_file: str = ""
    run: Usage = Usage()
    total: Usage = Usage()
    resources: tuple[Resource, ...] = ()

    def body(self) -> str:
        cause = f"exit-code {self.exit_code}" if self.signal is None else f"signal {self.signal}"
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.time))
        return (
            f"Job terminated.\n{self._account('Job')}"
            f"\n\tJob terminated of its own accord at {when} with {cause}.\n"
        )

    def _account(self, who: str) -> str:
        core = f"\t(1) Corefile in: {line(self.core_file)}\n" if self.core_file else "\t(0) No core file\n"
        return (
            f"{ending_line(self.exit_code, self.signal)}{'' if self.signal is None else core}"
            f"{time_lines('Run', self.run)}{time_lines('Total', self.total)}"
            f"{byte_lines('Run', self.run, who)}{byte_lines('Total', self.total, who)}"
            f"{resource_table(self.resources)}"
        )

    def attributes(self) -> Attributes:
        return {
            **ending_attributes(self.exit_code, self.signal),
            "CoreFile": self.core_file,
            **usage_attributes("Run", self.run),
            **usage_attributes("Total", self.total),
            **resource_attributes(self.resources),
        }


class ImageSizeUpdated(Event, frozen=True):
    number = 6
    ad_type = "JobImageSizeEvent"
    image_kb: int
    memory_mb: int
    resident_kb: int

    def body(self) -> str:
        return (
            f"Image size of job updated: {self.image_kb}\n\t{self.memory_mb}  -  MemoryUsage of job (MB)\n"
            f"\t{self.resident_kb}  -  ResidentSetSize of job (KB)\n"
        )

    def attributes(self) -> Attributes:
        return {"Size": self.image_kb, "MemoryUsage": self.memory_mb, "ResidentSetSize": self.resident_kb}


class ShadowException(Event, frozen=True):
    number = 7
    ad_type = "ShadowExceptionEvent"
    message: str
    run: Usage = Usage()

    def body(self) -> str:
        return f"Shadow exception!\n\t{line(self.message)}\n{byte_lines('Run', self.run)}"

    def attributes(self) -> Attributes:
        return {"Message": self.message, **byte_attributes("", self.run)}


class Aborted(Event, frozen=True):
    number = 9
    ad_type = "JobAbortedEvent"
    reason: str = ""

    def body(self) -> str:
        return f"Job was aborted.\n{optional_line(self.reason)}"

    def attributes(self) -> Attributes:
        return {"Reason": self.reason}


class Suspended(Event, frozen=True):
    number = 10
    ad_type = "JobSuspendedEvent"
    processes: int = 1

    def body(self) -> str:
        return f"Job was suspended.\n\tNumber of processes actually suspended: {self.processes}\n"

    def attributes(self) -> Attributes:
        return {"NumberOfPIDs": self.processes}


class Unsuspended(Event, frozen=True):
    number = 11
    ad_type = "JobUnsuspendedEvent"

    def body(self) -> str:
        return "Job was unsuspended.\n"


class Held(Event, frozen=True):
    number = 12
    ad_type = "JobHeldEvent"
    reason: str = ""
    code: int = 0
    subcode: int = 0

    def body(self) -> str:
        return f"Job was held.\n\t{reason_line(self.reason)}\n\tCode {self.code} Subcode {self.subcode}\n"

    def attributes(self) -> Attributes:
        return {"HoldReason": self.reason, "HoldReasonCode": self.code, "HoldReasonSubCode": self.subcode}


class Released(Event, frozen=True):
    number = 13
    ad_type = "JobReleaseEvent"
    reason: str = ""

    def body(self) -> str:
        return f"Job was released.\n{optional_line(self.reason)}"

    def attributes(self) -> Attributes:
        return {"Reason": self.reason}


def ending_line(exit_code: int, signal: int | None) -> str:
    if signal is None:
        return f"\t(1) Normal termination (return value {exit_code})\n"
    return f"\t(0) Abnormal termination (signal {signal})\n"


def ending_attributes(exit_code: int, signal: int | None) -> Attributes:
    return {
        "TerminatedNormally": signal is None,
        "ReturnValue": exit_code if signal is None else None,
        "TerminatedBySignal": signal,
    }
