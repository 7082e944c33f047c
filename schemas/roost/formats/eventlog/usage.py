"""What a run used, as the lines and the table of an event."""

import re
from functools import lru_cache

import msgspec

from roost.formats.eventlog.text import Attributes

_UNITS = {"Disk": "KB", "Memory": "MB", "GpusMemory": "MB", "TimeExecute": "s", "TimeSlotBusy": "s"}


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


@lru_cache(maxsize=64)
def _name(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


@lru_cache(maxsize=64)
def _duration(whole: int) -> str:
    return f"{whole // 86400} {whole // 3600 % 24:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}"


def _cpu(usage: Usage) -> str:
    return f"Usr {_duration(int(usage.user_seconds))}, Sys {_duration(int(usage.system_seconds))}"


_NO_CPU = _cpu(Usage())


def time_lines(span: str, usage: Usage) -> str:
    return f"\t\t{_cpu(usage)}  -  {span} Remote Usage\n\t\t{_NO_CPU}  -  {span} Local Usage\n"


def byte_lines(span: str, usage: Usage, who: str = "Job") -> str:
    return (
        f"\t{usage.sent_bytes}  -  {span} Bytes Sent By {who}\n"
        f"\t{usage.received_bytes}  -  {span} Bytes Received By {who}\n"
    )


def byte_attributes(prefix: str, usage: Usage) -> Attributes:
    return {f"{prefix}SentBytes": usage.sent_bytes, f"{prefix}ReceivedBytes": usage.received_bytes}


def usage_attributes(span: str, usage: Usage) -> Attributes:
    transferred = byte_attributes(span.removeprefix("Run"), usage)
    return {f"{span}RemoteUsage": _cpu(usage), f"{span}LocalUsage": _NO_CPU, **transferred}


def resource_attributes(resources: tuple[Resource, ...]) -> Attributes:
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


# Jobs that end at a high rate are short, and used much the same.
@lru_cache(maxsize=256)
def resource_table(resources: tuple[Resource, ...]) -> str:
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
