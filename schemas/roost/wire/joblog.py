"""Between the schedd and a user's shadow. Entries are numbered, so that each is written exactly once."""

from roost.formats.eventlog import LogEvent
from roost.wire.message import Message, Record


class LogEntry(Record, frozen=True):
    # Numbers rise, with gaps.
    number: int
    path: str
    event: LogEvent
    xml: bool = False


class WriteLogs(Message, frozen=True):
    # Numbers start again in a new queue.
    queue_id: str
    entries: list[LogEntry]


class ConfirmLogs(Message, frozen=True):
    """Every entry up to `last` is on disk, or its path is among the failures."""

    last: int
    failures: dict[str, str] = {}


class ShadowReady(Message, frozen=True):
    """The shadow has started or lost messages."""
