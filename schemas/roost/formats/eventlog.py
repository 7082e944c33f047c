"""The job event log: its events, and their text as HTCondor's tools read it.

A line of three dots ends an event, and a line that starts with a digit begins one. So every piece of
outside text is put on one line, after an indent.
"""

import re
import time
from functools import lru_cache
from typing import ClassVar, Literal

import msgspec

Attributes = dict[str, "bool | int | float | str | Attributes | None"]

_MAX_TEXT_CHARACTERS = 8191
# Control characters, whatever else some reader takes for a line break, and what cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")
_UNITS = {"Disk": "KB", "Memory": "MB", "GpusMemory": "MB", "TimeExecute": "s", "TimeSlotBusy": "s"}


class LogFormat(msgspec.Struct, frozen=True, omit_defaults=True):
    syntax: Literal["text", "xml", "json"] = "text"
    iso_date: bool = True
    utc: bool = False
    sub_second: bool = False


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    user_seconds: float = 0
    system_seconds: float = 0
    sent_bytes: int = 0  # by the job
    received_bytes: int = 0


class Resource(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row of the resource table: Cpus, Disk (KiB), GPUs, Memory (MiB), TimeExecute, TimeSlotBusy, ..."""

    name: str
    usage: int | float | None = None
    request: int | float | None = None
    allocated: int | float | None = None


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
        return [note for note in (self.dag_node and f"DAG Node: {self.dag_node}", self.notes) if note]

    def body(self) -> str:
        notes = "".join(f"    {_line(note)}\n" for note in self._notes())
        return f"Job submitted from host: {_word(self.host)}\n{notes}"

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
        scratch = _line(self.scratch).replace('"', '\\"')
        return (
            f"Job executing on host: {_word(self.host)}\n"
            + (f"\tSlotName: {_line(self.slot)}\n" if self.slot else "")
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
            f"Job was evicted.\n\t(0) CPU times\n{_times('Run', self.run)}{_bytes('Run', self.run)}"
            + (f"\tReason: {_line(self.reason)}\n" if self.reason else "")
            + _table(self.resources)
        )

    def attributes(self) -> Attributes:
        flags = dict.fromkeys(("Checkpointed", "TerminatedAndRequeued", "TerminatedNormally"), False)
        return {**flags, "Reason": self.reason, **_usage("Run", self.run), **_resources(self.resources)}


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
        if self.signal is None:
            ending = f"(1) Normal termination (return value {self.exit_code})"
            cause = f"exit-code {self.exit_code}"
        else:
            core = f"(1) Corefile in: {_line(self.core_file)}" if self.core_file else "(0) No core file"
            ending = f"(0) Abnormal termination (signal {self.signal})\n\t{core}"
            cause = f"signal {self.signal}"
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.time))
        return (
            f"Job terminated.\n\t{ending}\n{_times('Run', self.run)}{_times('Total', self.total)}"
            f"{_bytes('Run', self.run)}{_bytes('Total', self.total)}{_table(self.resources)}"
            f"\n\tJob terminated of its own accord at {when} with {cause}.\n"
        )

    def attributes(self) -> Attributes:
        return {
            "TerminatedNormally": self.signal is None,
            "ReturnValue": self.exit_code if self.signal is None else None,
            "TerminatedBySignal": self.signal,
            "CoreFile": self.core_file,
            **_usage("Run", self.run),
            **_usage("Total", self.total),
            **_resources(self.resources),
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
        return f"Shadow exception!\n\t{_line(self.message)}\n{_bytes('Run', self.run)}"

    def attributes(self) -> Attributes:
        return {"Message": self.message, **_transferred("", self.run)}


class Aborted(Event, frozen=True):
    number = 9
    ad_type = "JobAbortedEvent"
    reason: str = ""

    def body(self) -> str:
        return f"Job was aborted.\n{_optional(self.reason)}"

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
        return f"Job was held.\n\t{_reason(self.reason)}\n\tCode {self.code} Subcode {self.subcode}\n"

    def attributes(self) -> Attributes:
        return {"HoldReason": self.reason, "HoldReasonCode": self.code, "HoldReasonSubCode": self.subcode}


class Released(Event, frozen=True):
    number = 13
    ad_type = "JobReleaseEvent"
    reason: str = ""

    def body(self) -> str:
        return f"Job was released.\n{_optional(self.reason)}"

    def attributes(self) -> Attributes:
        return {"Reason": self.reason}


class RemoteError(Event, frozen=True):
    number = 21
    ad_type = "RemoteErrorEvent"
    slot: str
    message: str
    code: int = 0
    subcode: int = 0
    daemon: str = "starter"

    def body(self) -> str:
        message = _line(self.message)
        if message.startswith("Code"):  # readers would take the codes from it
            message = f"Error: {message}"
        codes = f"\tCode {self.code} Subcode {self.subcode}\n" if self.code else ""
        return f"Error from {_word(self.daemon)} on {_word(self.slot)}:\n\t{message}\n{codes}"

    def attributes(self) -> Attributes:
        codes = {"HoldReasonCode": self.code, "HoldReasonSubCode": self.subcode} if self.code else {}
        return {"Daemon": self.daemon, "ExecuteHost": self.slot, "ErrorMsg": self.message, **codes}


class Disconnected(Event, frozen=True):
    number = 22
    ad_type = "JobDisconnectedEvent"
    slot: str
    host: str
    reason: str = ""

    def body(self) -> str:
        return (
            f"Job disconnected, attempting to reconnect\n    {_reason(self.reason)}\n"
            f"    Trying to reconnect to {_word(self.slot)} {_word(self.host)}\n"
        )

    def attributes(self) -> Attributes:
        return {"StartdName": self.slot, "StartdAddr": self.host, "DisconnectReason": _reason(self.reason)}


class Reconnected(Event, frozen=True):
    number = 23
    ad_type = "JobReconnectedEvent"
    slot: str
    host: str

    def body(self) -> str:
        slot, host = _word(self.slot), _word(self.host)
        return f"Job reconnected to {slot}\n    startd address: {host}\n    starter address: {host}\n"

    def attributes(self) -> Attributes:
        return {"StartdName": self.slot, "StartdAddr": self.host, "StarterAddr": self.host}


class ReconnectFailed(Event, frozen=True):
    number = 24
    ad_type = "JobReconnectFailedEvent"
    slot: str
    reason: str = ""

    def body(self) -> str:
        return (
            f"Job reconnection failed\n    {_reason(self.reason)}\n"
            f"    Can not reconnect to {_word(self.slot)}, rescheduling job\n"
        )

    def attributes(self) -> Attributes:
        return {"StartdName": self.slot, "Reason": _reason(self.reason)}


class FileTransfer(Event, frozen=True):
    number = 40
    ad_type = "FileTransferEvent"
    direction: Literal["input", "output"]
    stage: Literal["queued", "started", "finished"]
    host: str = ""
    queued_seconds: int | None = None

    def body(self) -> str:
        action = (
            "Entered queue to transfer" if self.stage == "queued" else f"{self.stage.title()} transferring"
        )
        return (
            f"{action} {self.direction} files\n"
            + ("" if self.queued_seconds is None else f"\tSeconds spent in queue: {self.queued_seconds}\n")
            + (f"\tTransferring to host: {_word(self.host)}\n" if self.host else "")
        )

    def attributes(self) -> Attributes:
        kind = ("queued", "started", "finished").index(self.stage) + (1 if self.direction == "input" else 4)
        return {"Type": kind, "QueueingDelay": self.queued_seconds, "Host": self.host}


LogEvent = (
    (Submitted | Executing | Evicted | Terminated | ImageSizeUpdated | ShadowException | Aborted | Suspended)
    | (Unsuspended | Held | Released | RemoteError | Disconnected | Reconnected | ReconnectFailed)
    | FileTransfer
)

TEXT = LogFormat()


def log_format(options: str, base: LogFormat = TEXT) -> LogFormat:
    """Apply a list such as DEFAULT_USERLOG_FORMAT_OPTIONS. Raises ValueError for an unknown word."""
    for word in options.lower().replace(",", " ").split():
        name, wanted = word.removeprefix("!"), not word.startswith("!")
        if name in ("xml", "json"):
            if wanted or base.syntax == name:
                base = msgspec.structs.replace(base, syntax=name if wanted else "text")
        elif name in ("iso_date", "utc", "sub_second"):
            base = msgspec.structs.replace(base, **{name: wanted})
        elif name == "legacy":
            base = LogFormat(base.syntax, iso_date=False) if wanted else log_format("iso_date", base)
        else:
            raise ValueError(f"{word!r} is not one of XML, JSON, ISO_DATE, UTC, SUB_SECOND and LEGACY")
    return base


def format_event(event: LogEvent, form: LogFormat = TEXT) -> str:
    """One whole event, to be appended to a log. Times are local unless the format says UTC."""
    stamp = _stamp(int(event.time), form)
    if form.sub_second:
        stamp += f".{int(event.time % 1 * 1000):03d}"
    if form.utc:
        stamp += "Z"
    if form.syntax == "text":
        return f"{event.number:03d} ({event.cluster:03d}.{event.proc:03d}.000) {stamp} {event.body()}...\n"
    ad: Attributes = {"MyType": event.ad_type, "EventTypeNumber": event.number, "EventTime": stamp}
    ad |= {"Cluster": event.cluster, "Proc": event.proc, "Subproc": 0}
    ad |= _printable(event.attributes())
    return f"{_xml(ad)}\n" if form.syntax == "xml" else f"{msgspec.json.encode(ad).decode()}\n"


@lru_cache(maxsize=16)
def _stamp(second: int, form: LogFormat) -> str:
    date = "%Y-%m-%dT" if form.syntax != "text" else "%Y-%m-%d " if form.iso_date else "%m/%d "
    return time.strftime(f"{date}%H:%M:%S", time.gmtime(second) if form.utc else time.localtime(second))


def _line(text: str) -> str:
    text = text[:_MAX_TEXT_CHARACTERS]
    text = (text if text.isprintable() else _UNPRINTABLE.sub(" ", text)).strip()
    # Some readers strip a line, or look only at its end, before they compare it with the three dots.
    return f"{text[:-3]}\N{HORIZONTAL ELLIPSIS}" if text.endswith("...") else text


def _word(text: str) -> str:
    word = _line(text).replace(" ", "_") or "unknown"
    return f"_{word}" if word.startswith("...") else word


@lru_cache(maxsize=64)
def _name(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def _reason(text: str) -> str:
    return _line(text) or "Reason unspecified"


def _optional(text: str) -> str:
    return f"\t{line}\n" if (line := _line(text)) else ""


def _duration(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 86400} {whole // 3600 % 24:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}"


def _cpu(usage: Usage) -> str:
    return f"Usr {_duration(usage.user_seconds)}, Sys {_duration(usage.system_seconds)}"


_NO_CPU = _cpu(Usage())


def _times(span: str, usage: Usage) -> str:
    return f"\t\t{_cpu(usage)}  -  {span} Remote Usage\n\t\t{_NO_CPU}  -  {span} Local Usage\n"


def _bytes(span: str, usage: Usage) -> str:
    return (
        f"\t{usage.sent_bytes}  -  {span} Bytes Sent By Job\n"
        f"\t{usage.received_bytes}  -  {span} Bytes Received By Job\n"
    )


def _transferred(prefix: str, usage: Usage) -> Attributes:
    return {f"{prefix}SentBytes": usage.sent_bytes, f"{prefix}ReceivedBytes": usage.received_bytes}


def _usage(span: str, usage: Usage) -> Attributes:
    transferred = _transferred(span.removeprefix("Run"), usage)
    return {f"{span}RemoteUsage": _cpu(usage), f"{span}LocalUsage": _NO_CPU, **transferred}


def _resources(resources: tuple[Resource, ...]) -> Attributes:
    ad: Attributes = {}
    for row in resources:
        name = _name(row.name)
        ad |= {f"{name}Usage": row.usage, f"Request{name}": row.request, name: row.allocated}
    return ad


def _column(heading: str, values: list[int | float | None]) -> list[str]:
    """Right-aligned, on the decimal point if there is one. Readers go by the heading's right edge."""
    pad = "   " if any(value and value % 1 for value in values) else ""
    cells = ["" if v is None else f"{v:.2f}" if v % 1 else f"{v:.0f}{pad}" for v in values]
    width = max(8, len(heading), *map(len, cells))
    return [cell.rjust(width) for cell in (heading, *cells)]


def _table(resources: tuple[Resource, ...]) -> str:
    if not resources:
        return ""
    labels = [
        f"   {r.name} ({_UNITS[r.name]})" if r.name in _UNITS else f"   {_name(r.name)}" for r in resources
    ]
    width = max(23, *map(len, labels))
    rows = zip(
        ("Partitionable Resources", *labels),
        _column("Usage", [row.usage for row in resources]),
        _column("Request", [row.request for row in resources]),
        _column("Allocated", [row.allocated for row in resources]),
        strict=True,
    )
    return "".join(
        [f"\t{label.ljust(width)} : {use} {asked} {given} \n" for label, use, asked, given in rows]
    )


def _printable(ad: Attributes) -> Attributes:
    return {
        name: _line(value)
        if isinstance(value, str)
        else _printable(value)
        if isinstance(value, dict)
        else value
        for name, value in ad.items()
        if value not in (None, "")
    }


# HTCondor's reader undoes ClassAd escapes inside XML strings, and does not know &quot;.
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\\": "\\\\"})


def _xml(value: "bool | int | float | str | Attributes | None") -> str:
    if isinstance(value, dict):
        members = (f'    <a n="{name}">{_xml(v)}</a>\n' for name, v in value.items())
        return f"<c>\n{''.join(members)}</c>"
    if isinstance(value, bool):
        return f'<b v="{"t" if value else "f"}"/>'
    if isinstance(value, str):
        return f"<s>{value.translate(_XML_ESCAPES)}</s>"
    return f"<i>{value}</i>" if isinstance(value, int) else f"<r>{value}</r>"
