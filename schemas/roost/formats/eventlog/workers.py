"""The events of a job's dealings with its worker: errors, the connection and file transfer."""

from typing import Literal

from roost.formats.eventlog.jobs import Event
from roost.formats.eventlog.text import Attributes, line, reason_line, word


class RemoteError(Event, frozen=True):
    number = 21
    ad_type = "RemoteErrorEvent"
    slot: str
    message: str
    code: int = 0
    subcode: int = 0
    daemon: str = "starter"

    def body(self) -> str:
        message = line(self.message)
        if message.startswith("Code"):  # readers would take the codes from it
            message = f"Error: {message}"
        codes = f"\tCode {self.code} Subcode {self.subcode}\n" if self.code else ""
        return f"Error from {word(self.daemon)} on {word(self.slot)}:\n\t{message}\n{codes}"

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
            f"Job disconnected, attempting to reconnect\n    {reason_line(self.reason)}\n"
            f"    Trying to reconnect to {word(self.slot)} {word(self.host)}\n"
        )

    def attributes(self) -> Attributes:
        return {
            "StartdName": self.slot,
            "StartdAddr": self.host,
            "DisconnectReason": reason_line(self.reason),
        }


class Reconnected(Event, frozen=True):
    number = 23
    ad_type = "JobReconnectedEvent"
    slot: str
    host: str

    def body(self) -> str:
        slot, host = word(self.slot), word(self.host)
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
            f"Job reconnection failed\n    {reason_line(self.reason)}\n"
            f"    Can not reconnect to {word(self.slot)}, rescheduling job\n"
        )

    def attributes(self) -> Attributes:
        return {"StartdName": self.slot, "Reason": reason_line(self.reason)}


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
            + (f"\tTransferring to host: {word(self.host)}\n" if self.host else "")
        )

    def attributes(self) -> Attributes:
        kind = ("queued", "started", "finished").index(self.stage) + (1 if self.direction == "input" else 4)
        return {"Type": kind, "QueueingDelay": self.queued_seconds, "Host": self.host}
