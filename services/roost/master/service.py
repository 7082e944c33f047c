"""The master's process: its lock, its control socket and its signals."""

import asyncio
import fcntl
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import anyio
import msgspec
import structlog

from roost.formats.errors import FormatError
from roost.formats.home import Home
from roost.master.host import Host
from roost.runtime.logs import configure_logging
from roost.wire.errors import RoostError
from roost.wire.frames import READ_BYTES, FrameReader, frame, socket_address
from roost.wire.host import (
    ALREADY_RUNNING,
    AwaitReady,
    CheckHealth,
    Launch,
    ListProcesses,
    MasterRequest,
    Notices,
    Processes,
    Reconfigure,
    Restart,
    StageBackup,
    Stop,
    master_command,
)
from roost.wire.jobs import Haste
from roost.wire.message import Done, Message, Refusal

log = structlog.get_logger()


# How long `roost up` waits for other hosts before it leaves the master to wait alone.
_OTHERS_SECONDS = 15


async def run_master(home: Home, launch: Launch, starter: socket.socket | None, to_files: bool) -> int:
    """`starter` is the client that started a detached master, and that hears how the start went."""
    configure_logging("master", "main")
    os.chdir(home.root)
    lock = os.open(home.lock_file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.error("a master is already running in this home", home=str(home.root))
        return ALREADY_RUNNING
    async with anyio.create_task_group() as tasks:
        host = Host(home, launch, lock, tasks, to_files)
        desk = _Desk(host, home)
        with socket_address(home.master_socket) as address:
            listener = await asyncio.start_unix_server(desk.attend, address)
        if starter:
            tasks.start_soon(desk.attend, *await asyncio.open_connection(sock=starter))
        _obey_signals(host, desk)
        try:
            await host.start()
            await host.revive()
            log.info("jobs can run", home=str(home.root))
        except (RoostError, FormatError, OSError) as error:
            # Where other hosts are involved the cause may pass, and the daemon is tried again meanwhile.
            if host.relies_on_others:
                log.error("not ready", cause=str(error))
            elif not host.haste:
                log.error("cannot start", cause=str(error))
                desk.failure = str(error)
                host.stop(Haste.PEACEFUL)
        await host.until(lambda: host.haste is not None)
        await host.wind_down()
        if desk.failure and starter:
            with anyio.move_on_after(1):
                await desk.refused.wait()
        listener.close()
        home.master_socket.unlink(missing_ok=True)
        tasks.cancel_scope.cancel()
    log.info("stopped")
    if desk.successor:
        # The same process, so that systemd and container engines see no exit.
        python, launch = desk.successor.python, desk.successor.launch
        os.execv(python, [*master_command(python, home.root, launch), *["--log-files"] * to_files])
    # Whoever waits for the end sees it when the process exits, which is when the lock is free.
    os._exit(1 if desk.failure else 0)


def _obey_signals(host: Host, desk: "_Desk") -> None:
    def interrupt() -> None:
        hastier = {None: Haste.PEACEFUL, Haste.PEACEFUL: Haste.GRACEFUL}
        host.stop(hastier.get(host.haste, Haste.FAST))
        if host.haste is Haste.PEACEFUL:
            log.info("running jobs may finish; Ctrl-C again vacates them, and a third time kills them")

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, interrupt)
    loop.add_signal_handler(signal.SIGTERM, host.stop, Haste.PEACEFUL)
    loop.add_signal_handler(signal.SIGQUIT, host.stop, Haste.FAST)
    loop.add_signal_handler(signal.SIGUSR2, host.leave_jobs_running)
    loop.add_signal_handler(signal.SIGHUP, desk.reconfigure_unasked)


class _Desk:
    """Answers `roost`. Only the home's owner can reach the socket."""

    def __init__(self, host: Host, home: Home) -> None:
        self.failure = ""
        self.successor: Restart | None = None
        self._home = home
        self.refused = asyncio.Event()
        self._host = host
        self._told = 0
        self._reconfiguring: asyncio.Task[Message] | None = None

    async def attend(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        reader = FrameReader(MasterRequest)
        with suppress(OSError, msgspec.DecodeError):
            while data := await stream.read(READ_BYTES):
                for request in reader.feed(data):
                    writer.write(frame(reply := await self._answer(request, writer)))
                    if isinstance(reply, Refusal):
                        self.refused.set()
        writer.close()

    def reconfigure_unasked(self) -> None:
        self._reconfiguring = asyncio.create_task(self._answer(Reconfigure(), None))

    async def _answer(self, request: MasterRequest, writer: asyncio.StreamWriter | None) -> Message:
        def tell(lines: list[str]) -> None:
            if writer and lines:
                writer.write(frame(Notices(lines)))

        try:
            match request:
                case AwaitReady():
                    await self._await_ready(tell)
                case Reconfigure():
                    tell(await self._host.reconfigure())
                case ListProcesses():
                    return Processes(self._host.processes())
                case CheckHealth():
                    if trouble := self._host.trouble():
                        return Refusal(trouble)
                case StageBackup(folder):
                    await self._host.stage_backup(self._home.root / folder)
                case Restart(_, launch):
                    if self._host.haste or not self._host.started:
                        return Refusal("Roost is starting or stopping here; try again once it has")
                    self._host.check(launch)
                    self.successor = request
                    self._host.leave_jobs_running()
                case Stop(haste):
                    self.successor = None
                    self._host.stop(haste)
        except (RoostError, FormatError, OSError) as error:
            if isinstance(request, Reconfigure):
                log.error("keeping the old configuration", cause=str(error))
                return Refusal(f"{error}\nThe old configuration stays in force.")
            return Refusal(self.failure or str(error))
        return Done()

    async def _await_ready(self, tell: Callable[[list[str]], None]) -> None:
        """Passes on start-up notices as they come, each to one client."""
        host = self._host

        def flush() -> bool:
            tell(host.notices[self._told :])
            self._told = len(host.notices)
            return host.started or host.haste is not None

        await host.until(flush)
        with anyio.move_on_after(_OTHERS_SECONDS if host.relies_on_others else None) as waiting:
            await host.revive()
        if waiting.cancelled_caught:
            tell([f"Roost is running here and keeps trying, but {host.trouble()}."])
