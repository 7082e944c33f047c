"""Starts and talks to the master of a home on this host."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from roost.formats.home import Home
from roost.wire.errors import NoPoolError, RefusedError, RoostError, UnreachableError
from roost.wire.frames import READ_BYTES, FrameReader, frame, socket_address
from roost.wire.host import (
    ALREADY_RUNNING,
    AwaitReady,
    CheckHealth,
    Launch,
    ListProcesses,
    MasterReply,
    MasterRequest,
    Notices,
    Process,
    Processes,
    Reconfigure,
    Restart,
    StageBackup,
    Stop,
    master_command,
)
from roost.wire.jobs import Haste
from roost.wire.message import Refusal

Say = Callable[[str], None]

_LOCK_SECONDS = 15
_ANSWER_SECONDS = 15


class Master:
    def __init__(self, home: Home, say: Say = lambda line: None) -> None:
        self._home = home
        self._say = say

    def is_running(self) -> bool:
        with suppress(NoPoolError), self._connect():
            return True
        return False

    def make_home(self) -> None:
        root = self._home.root
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if root.stat().st_uid != os.geteuid():
            raise RoostError(f"{root} belongs to another account; set ROOST_HOME to a folder of your own")
        root.chmod(0o700)

    def command(self, launch: Launch) -> list[str]:
        """Makes the home, and gives the command line of a master for it."""
        self.make_home()
        self._home.logs.mkdir(parents=True, exist_ok=True)
        return master_command(sys.executable, self._home.root, launch)

    def bring_up(self, launch: Launch) -> bool:
        """Returns once jobs can run, and says whether it had to start a master."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while time.monotonic() < deadline:
            with suppress(NoPoolError), self._connect() as connection:
                self._ask(connection, AwaitReady())
                return False
            if self._start(launch):
                return True
            time.sleep(0.05)
        raise RoostError(f"a process that does not answer holds {self._home.lock_file}")

    def processes(self) -> list[Process]:
        with self._connect(_ANSWER_SECONDS) as connection:
            reply = self._ask(connection, ListProcesses())
        assert isinstance(reply, Processes)
        return reply.processes

    def reconfigure(self) -> None:
        with self._connect(4 * _ANSWER_SECONDS) as connection:
            self._ask(connection, Reconfigure())

    def trouble(self) -> str | None:
        """Why jobs cannot run through this host now."""
        with self._connect(_ANSWER_SECONDS) as connection:
            try:
                self._ask(connection, CheckHealth())
            except RefusedError as error:
                return str(error)
        return None

    def stage_backup(self, folder: str) -> None:
        with self._connect() as connection:
            self._ask(connection, StageBackup(folder))

    def restart(self, launch: Launch) -> None:
        """Returns once jobs can run again. Those that are running are not touched."""
        with self._connect() as connection:
            self._ask(connection, Restart(sys.executable, launch))
            with suppress(ConnectionError):
                connection.recv(1)
        deadline = time.monotonic() + _LOCK_SECONDS
        while not self.is_running() and time.monotonic() < deadline:
            time.sleep(0.02)
        self.bring_up(launch)

    def stop(self, haste: Haste) -> None:
        """Returns when every process has gone. It carries on if we are interrupted."""
        with self._connect(_ANSWER_SECONDS) as connection:
            self._ask(connection, Stop(haste))
        self.outlast()

    def outlast(self, timeout: float | None = None) -> bool:
        """Whether the master has gone, waiting for that at most so long."""
        try:
            with suppress(NoPoolError, ConnectionError), self._connect(timeout) as connection:
                connection.recv(1)
        except TimeoutError:
            return False
        return True

    def _start(self, launch: Launch) -> bool:
        command = [*self.command(launch), "--detached"]
        ours, theirs = socket.socketpair()
        log_path = self._home.logs / "master.log"
        with ours:
            with theirs, log_path.open("ab") as log:
                process = subprocess.Popen(
                    command, stdin=theirs.fileno(), stdout=log, stderr=log, start_new_session=True
                )
            # Something must reap it, should this program outlive it.
            threading.Thread(target=process.wait, daemon=True).start()
            try:
                self._ask(ours, AwaitReady())
            except RefusedError:
                process.wait()
                raise
            except NoPoolError:
                if process.wait() != ALREADY_RUNNING:
                    raise RoostError(f"the master failed to start; see {log_path}") from None
                return False
        return True

    def _connect(self, timeout: float | None = None) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(timeout)
        try:
            with socket_address(self._home.master_socket) as address:
                connection.connect(address)
        except (FileNotFoundError, ConnectionError):
            connection.close()
            raise no_pool(self._home) from None
        return connection

    def _ask(self, connection: socket.socket, request: MasterRequest) -> MasterReply:
        try:
            connection.sendall(frame(request))
            for reply in _replies(connection):
                if isinstance(reply, Refusal):
                    raise RefusedError(reply.reason)
                if not isinstance(reply, Notices):
                    return reply
                for line in reply.lines:
                    self._say(line)
        except TimeoutError:
            raise UnreachableError(f"the master of {self._home.root} does not answer") from None
        except ConnectionError:
            pass
        raise no_pool(self._home)


def no_pool(home: Home) -> NoPoolError:
    if home.joined:
        return NoPoolError(f"Roost is not running on {home.host}; `roost up --detach` starts it")
    return NoPoolError(f"no pool is running in {home.root}; `roost up --detach` starts one")


def _replies(connection: socket.socket) -> Iterator[MasterReply]:
    reader = FrameReader(MasterReply)
    while data := connection.recv(READ_BYTES):
        yield from reader.feed(data)
