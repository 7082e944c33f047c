"""One supervised process: started again at once when it dies, and more slowly if it keeps dying."""

import asyncio
import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import anyio
import msgspec
import structlog

from roost.formats.home import Home
from roost.wire.frames import READ_BYTES, FrameReader, frame
from roost.wire.host import (
    Assignment,
    Fatal,
    FromDaemon,
    Heard,
    JournalStalled,
    NewSettings,
    PoolOff,
    Ready,
    Standing,
    Stop,
)
from roost.wire.jobs import Haste
from roost.wire.logins import Credentials
from roost.wire.message import Message

_STEADY_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 30.0
_FAILURES_BEFORE_GIVING_WORD = 3
_MAX_LOG_BYTES = 20 << 20
_ROTATE_SECONDS = 60
_PR_SET_PDEATHSIG = 1

log = structlog.get_logger()


class Child(ABC):
    def __init__(self, role: str, name: str, logs: Path | None, changed: Callable[[], None]) -> None:
        """Without `logs` it writes to our stderr."""
        self.role = role
        self.name = name
        self.process: subprocess.Popen[bytes] | None = None
        self.supervised = self.ready = self.standby = False
        # Why it cannot be brought up, as far as we can tell.
        self.failure = ""
        self.log_file = logs and logs / (f"{role}.log" if name == "main" else f"{role}.{name}.log")
        self._restarts = True
        self._changed = changed

    async def supervise(self) -> None:
        self._restarts, self.failure, failures = True, "", 0
        while self._restarts:
            began, was_ready = time.monotonic(), False
            try:
                with self._open_log() as output:
                    self.process = self._spawn(output)
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._attend)
                    tasks.start_soon(self._rotate_log)
                    code = await _exit_code(self.process)
                    tasks.cancel_scope.cancel()
                was_ready, cause = self.ready, f"exited with code {code}"
            except OSError as error:
                code, cause = 1, f"cannot be started: {error}"
            self.process, self.ready, self.standby = None, False, False
            if self._after_exit(code) or not self._restarts:
                break
            failures = 0 if was_ready and time.monotonic() - began > _STEADY_SECONDS else failures + 1
            if failures >= _FAILURES_BEFORE_GIVING_WORD and not was_ready:
                self.failure = self.failure or f"{cause}; see {self.log_file or 'above'}"
            log.warning("restarting", child=self.role, child_name=self.name, cause=self.failure or cause)
            self._changed()
            pause = min(0.02 * 2 ** min(failures, 20), 1.0 if was_ready else _LONGEST_PAUSE_SECONDS)
            resume_at = time.monotonic() + (pause if failures else 0)
            while self._restarts and time.monotonic() < resume_at:
                await anyio.sleep(0.02)
        self.supervised = False
        self._changed()

    def end(self, number: signal.Signals) -> None:
        self._restarts = False
        self.signal(number)

    def signal(self, number: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(number)

    @abstractmethod
    def _spawn(self, output: IO[bytes] | None) -> subprocess.Popen[bytes]: ...

    @abstractmethod
    async def _attend(self) -> None:
        """Runs for as long as the process does."""

    def _after_exit(self, code: int) -> bool:
        """Whether it is meant to stay down."""
        return False

    def _set_ready(self) -> None:
        self.ready, self.failure = True, ""
        self._changed()

    async def _rotate_log(self) -> None:
        """By copying, since the process and its descendants hold the file open."""
        while self.log_file:
            with suppress(OSError):
                if self.log_file.stat().st_size > _MAX_LOG_BYTES:
                    shutil.copyfile(self.log_file, f"{self.log_file}.old")
                    os.truncate(self.log_file, 0)
            await anyio.sleep(_ROTATE_SECONDS)

    @contextmanager
    def _open_log(self) -> Iterator[IO[bytes] | None]:
        if self.log_file is None:
            yield None
            return
        with self.log_file.open("ab") as file:
            yield file


class BusChild(Child):
    def __init__(
        self,
        command: list[str],
        address: tuple[str, int],
        lock: int,
        logs: Path | None,
        changed: Callable[[], None],
    ) -> None:
        super().__init__("nats", "main", logs, changed)
        self._command = command
        self._address = address
        self._lock = lock

    def _spawn(self, output: IO[bytes] | None) -> subprocess.Popen[bytes]:
        # It dies with the master, and shares its lock until then, so two servers never open one store.
        prctl = ctypes.CDLL(None).prctl
        return subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # It holds little, and spends much of a file transfer collecting garbage otherwise.
            env={"GOGC": "400", **os.environ},
            pass_fds=[self._lock],
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )

    async def _attend(self) -> None:
        while not self.ready:
            with suppress(OSError), socket.create_connection(self._address, 1):
                self._set_ready()
            await anyio.sleep(0.02)


class DaemonChild(Child):
    def __init__(
        self,
        credentials: Credentials,
        home: Home,
        logs: Path | None,
        changed: Callable[[], None],
        pool_off: Callable[[Haste], None],
        standing: Standing | None,
    ) -> None:
        super().__init__(*credentials.address, logs, changed)
        self.unheard = 0
        self.stalled = False
        self.credentials = credentials
        self._standing = standing
        self._home = home
        self._pool_off = pool_off
        self._settings = b""
        self._haste: Haste | None = None
        self._lifeline: socket.socket | None = None
        self._writer: asyncio.StreamWriter | None = None

    def configure(self, settings: msgspec.Struct) -> None:
        self._settings = msgspec.msgpack.encode(settings)
        self._order(NewSettings(msgspec.Raw(self._settings)))

    def stop(self, haste: Haste) -> None:
        """It is still restarted if it crashes, and told again."""
        self._haste = max(haste, self._haste or haste)
        self._order(Stop(self._haste))

    def _order(self, order: Message) -> None:
        if self._writer:
            self.unheard += 1
            self._writer.write(frame(order))

    def _spawn(self, output: IO[bytes] | None) -> subprocess.Popen[bytes]:
        self._lifeline, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", f"roost.{self.role}", self.name]
            return subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=output, stderr=output, start_new_session=True
            )

    async def _attend(self) -> None:
        stream, self._writer = await asyncio.open_connection(sock=self._lifeline)
        settings = msgspec.Raw(self._settings)
        self._writer.write(
            frame(Assignment(self.credentials, str(self._home.root), settings, self._standing))
        )
        if self._haste:
            self._order(Stop(self._haste))
        reader = FrameReader(FromDaemon)
        with suppress(OSError):
            while data := await stream.read(READ_BYTES):
                for message in reader.feed(data):
                    self._hear(message)

    def _hear(self, message: FromDaemon) -> None:
        match message:
            case Ready(standby):
                self.standby = standby
                self._set_ready()
            case Heard():
                self.unheard -= 1
            case Fatal(reason):
                self.failure = reason
            case JournalStalled():
                self.stalled = True
            case PoolOff(haste):
                self._pool_off(haste)
        self._changed()

    def _after_exit(self, code: int) -> bool:
        if self._writer:
            self._writer.close()
        self._writer, self.unheard = None, 0
        if code == 0:
            self._haste = None
        return code == 0 or bool(self._haste and self.failure)


async def _exit_code(process: subprocess.Popen[bytes]) -> int:
    handle = os.pidfd_open(process.pid)
    try:
        await anyio.wait_readable(handle)
    finally:
        os.close(handle)
    # Its last words are in the lifeline by now, and get a turn to be read.
    await anyio.sleep(0.002)
    return process.wait()
