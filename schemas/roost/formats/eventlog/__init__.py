"""The job event log: its events, and their text as HTCondor's tools read it."""

from roost.formats.eventlog.jobs import (
    Aborted,
    Event,
    Evicted,
    Executing,
    Held,
    ImageSizeUpdated,
    Released,
    ShadowException,
    Submitted,
    Suspended,
    Terminated,
    Unsuspended,
)
from roost.formats.eventlog.nodes import NodeExecuting, NodeTerminated, PostScriptTerminated
from roost.formats.eventlog.text import Attributes
from roost.formats.eventlog.usage import Resource, Usage
from roost.formats.eventlog.workers import (
    Disconnected,
    FileTransfer,
    Reconnected,
    ReconnectFailed,
    RemoteError,
)
from roost.formats.eventlog.writing import TEXT, LogFormat, format_event, log_format

LogEvent = (
    (Submitted | Executing | Evicted | Terminated | ImageSizeUpdated | ShadowException | Aborted | Suspended)
    | (Unsuspended | Held | Released | RemoteError | Disconnected | Reconnected | ReconnectFailed)
    | (FileTransfer | NodeExecuting | NodeTerminated | PostScriptTerminated)
)

__all__ = [
    "TEXT",
    "Aborted",
    "Attributes",
    "Disconnected",
    "Event",
    "Evicted",
    "Executing",
    "FileTransfer",
    "Held",
    "ImageSizeUpdated",
    "LogEvent",
    "LogFormat",
    "NodeExecuting",
    "NodeTerminated",
    "PostScriptTerminated",
    "ReconnectFailed",
    "Reconnected",
    "Released",
    "RemoteError",
    "Resource",
    "ShadowException",
    "Submitted",
    "Suspended",
    "Terminated",
    "Unsuspended",
    "Usage",
    "format_event",
    "log_format",
]
