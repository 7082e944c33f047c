"""Appends to job logs exactly once, whenever this process or the machine dies.

Before a batch is written, an intent on disk records its bytes and how long each file was. After a crash the
files are compared with the intent, and only what is missing is added. Other programs may share the files.
"""

import errno
import os
import stat
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.formats.eventlog import LogFormat, format_event
from roost.runtime.files import sync_folder
from roost.wire.errors import require_format
from roost.wire.joblog import ConfirmLogs, WriteLogs
from roost.wire.message import Record

FORMAT = 1
# The length and the CRC of what follows.
_FRAME = struct.Struct("<II")
_MARK_BYTES = 128
# These pass, so the batch is tried again. Any other failure is reported, and its entries are given up.
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Addition(Record, frozen=True):
    path: str
    offset: int
    content: bytes


class Intent(Record, frozen=True):
    format: int
    queue_id: str = ""
    last: int = -1
    additions: list[Addition] = []
    serial: int = 0


class LogWriter:
    def __init__(self, folder: Path) -> None:
        self._slots = folder / "intent.0", folder / "intent.1"
        self._known_to_last: set[Path] = set()
        stored = filter(None, map(_whole, self._slots))
        intents = [msgspec.msgpack.decode(body, type=Intent) for body in stored]
        self._intent = max(intents, key=lambda intent: intent.serial, default=Intent(FORMAT))
        require_format(folder, self._intent.format, FORMAT)
        self._receipt = folder / "carried-out"
        if self._receipt.exists() and self._receipt.read_bytes() == self._mark():
            self._intent = replace(self._intent, additions=[])

    def write(self, batch: WriteLogs, form: LogFormat) -> ConfirmLogs:
        """OSError if it should be tried again later."""
        failures = self.finish(resuming=True)
        done = self._intent.last if batch.queue_id == self._intent.queue_id else -1
        texts: dict[str, list[str]] = {}
        for entry in batch.entries:
            if entry.number > done:
                text = format_event(entry.event, replace(form, syntax="xml") if entry.xml else form)
                texts.setdefault(entry.path, []).append(text)
        if texts:
            additions = [
                Addition(path, _size(path), "".join(parts).encode()) for path, parts in texts.items()
            ]
            last, serial = batch.entries[-1].number, self._intent.serial + 1
            self._store(Intent(FORMAT, batch.queue_id, last, additions, serial))
            failures |= self.finish(resuming=False)
        return ConfirmLogs(batch.entries[-1].number, failures)

    def finish(self, resuming: bool) -> dict[str, str]:
        """Carries out the stored intent, and says which files could not be written."""
        failures = {}
        for addition in self._intent.additions:
            try:
                _append(addition, resuming)
            except ValueError as error:
                failures[addition.path] = str(error)
            except OSError as error:
                if error.errno in _PASSING:
                    raise
                failures[addition.path] = error.strerror or str(error)
        if self._intent.additions:
            self._intent = replace(self._intent, additions=[])
            # It need not be synced: without it the files are only compared once more.
            with (
                suppress(OSError),
                open(os.open(self._receipt, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file,
            ):
                file.write(self._mark())
        return failures

    def _mark(self) -> bytes:
        return f"{self._intent.queue_id} {self._intent.last}".encode().ljust(_MARK_BYTES)

    def _store(self, intent: Intent) -> None:
        """Two files are overwritten in turn, which is cheaper than a rename, and one is always whole."""
        path, body = self._slots[intent.serial % 2], msgspec.msgpack.encode(intent)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(_FRAME.pack(len(body), zlib.crc32(body)) + body)
            file.flush()
            os.fdatasync(file.fileno())
        if path not in self._known_to_last:
            sync_folder(path.parent)
            self._known_to_last.add(path)
        self._intent = intent


def _whole(path: Path) -> bytes | None:
    """None if its writing was cut short, in which case nothing of its batch reached a log."""
    framed = path.read_bytes() if path.exists() else b""
    if len(framed) < _FRAME.size:
        return None
    size, crc = _FRAME.unpack_from(framed)
    body = framed[_FRAME.size : _FRAME.size + size]
    return body if zlib.crc32(body) == crc else None


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except (OSError, ValueError):
        return 0


def _append(addition: Addition, resuming: bool) -> None:
    # Without O_NONBLOCK, a log that is a named pipe would stop every other log.
    file = os.open(addition.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)
    try:
        regular = stat.S_ISREG(os.fstat(file).st_mode)
        missing = _missing(addition) if resuming and regular else addition.content
        while missing:
            missing = missing[os.write(file, missing) :]
        if regular:
            os.fdatasync(file)
            if addition.offset == 0:
                sync_folder(Path(addition.path).parent)
    finally:
        os.close(file)


def _missing(addition: Addition) -> bytes:
    with open(addition.path, "rb") as file:
        file.seek(addition.offset)
        since = file.read()
    content = addition.content
    if content in since:
        return b""
    return content[len(since) :] if content.startswith(since) else content
