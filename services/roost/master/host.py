"""The processes of one host, and the order in which they come and go."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterable
from functools import partial

import anyio
import anyio.abc
import anyio.to_thread
import msgspec
import psutil
import structlog
from anyio.from_thread import run_sync

from roost.formats.home import Home
from roost.formats.settings.host import HostSettings, read_host_settings
from roost.formats.settings.sources import account_name, home_config
from roost.master.children import BusChild, Child, DaemonChild
from roost.master.program import find_nats_server
from roost.master.server import ServerSetup
from roost.runtime.files import replace_durably
from roost.wire.addresses import COLLECTOR, DAGMAN, NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.errors import RefusedError
from roost.wire.host import Launch, Process
from roost.wire.jobs import Haste
from roost.wire.message import Record

# The queue outlasts the workers so that it records every result, and the shadow outlasts it to log them.
_STOP_ORDER = (Role.DAGMAN, Role.SCHEDD, Role.SHADOW, Role.NEGOTIATOR, Role.COLLECTOR)
_ANSWER_SECONDS = 10
_STOP_SECONDS = 60

log = structlog.get_logger()


class Host:
    def __init__(
        self, home: Home, launch: Launch, lock: int, tasks: anyio.abc.TaskGroup, to_files: bool
    ) -> None:
        self.haste: Haste | None = None
        self.notices: list[str] = []
        self._home = home
        self._launch = launch
        self._lock = lock
        self._tasks = tasks
        self._logs = home.logs if to_files else None
        self._setup = ServerSetup(home.data("nats"))
        self._bus: BusChild | None = None
        self._daemons: dict[Address, DaemonChild] = {}
        self._retired: set[Address] = set()
        self._change = asyncio.Event()

    @property
    def started(self) -> bool:
        return self._bus is not None

    async def start(self) -> None:
        """RoostError or FormatError if it cannot, with nothing started."""
        startds = self._home.data("startd")
        busy = tuple(path.name for path in startds.glob("*") if any(self._home.starters(path.name).glob("*")))
        wanted = self._read_settings(()).machines
        settings = self._read_settings(tuple(name for name in busy if name not in wanted))
        program = await anyio.to_thread.run_sync(find_nats_server, lambda line: run_sync(self._say, line))
        replace_durably(self._home.launch_file, msgspec.json.encode(self._launch))

        assigned = _by_address(settings)
        self._write_logins(assigned, settings.extra_workers)
        command = [str(program), "--config", str(self._setup.config_file)]
        self._bus = BusChild(command, self._setup.address, self._lock, self._home.logs, self._changed)
        for address, own in assigned.items():
            credentials = self._setup.credentials(address)
            self._daemons[address] = DaemonChild(
                credentials, self._home, self._logs, self._changed, self.stop
            )
            self._daemons[address].configure(own)
            if address.role is Role.STARTD and address.name not in wanted:
                self._say(f"{address.name} is no longer a worker, and runs until its jobs have ended")
                self._retired.add(address)
                self._daemons[address].stop(Haste.PEACEFUL)
        for line in map(str, settings.advice):
            self._say(line)
        self._supervise([self._bus, *self._daemons.values()])

    async def revive(self) -> None:
        """Starts whatever was turned off, and returns once jobs can run."""
        wanted = [child for address, child in self._daemons.items() if address not in self._retired]
        children: list[Child] = [*wanted, self._bus] if self._bus else []
        if not self.haste:
            self._supervise(child for child in children if not child.supervised)
        await self.until(
            lambda: (
                bool(self.haste)
                or all(child.ready or not child.supervised for child in children)
                or any(child.failure for child in children)
            )
        )
        if failed := next((child for child in children if child.failure), None):
            raise RefusedError(f"the {failed.role} cannot start: {failed.failure}")
        if self.haste:
            raise RefusedError("the pool is shutting down; start it again once it has")

    async def reconfigure(self) -> list[str]:
        """A bad configuration raises FormatError, and changes nothing."""
        settings = self._read_settings(tuple(address.name for address in self._retired))
        assigned = _by_address(settings)
        if assigned.keys() != self._daemons.keys():
            raise RefusedError("the machine's name has changed; that takes `roost down` and `roost up`")
        self._write_logins(assigned, settings.extra_workers)
        if self._bus:
            self._bus.signal(signal.SIGHUP)
        for address, own in assigned.items():
            self._daemons[address].configure(own)
        with anyio.move_on_after(_ANSWER_SECONDS):
            await self.until(lambda: not any(child.unheard for child in self._daemons.values()))
        log.info("reconfigured")
        silent = [f"the {c.role} {c.name} has not answered yet" for c in self._daemons.values() if c.unheard]
        return [*map(str, settings.advice), *silent]

    def stop(self, haste: Haste) -> None:
        self.haste = max(haste, self.haste or haste)
        log.info("stopping", haste=self.haste.name.lower())
        for child in self._of_role(Role.STARTD):
            child.stop(self.haste)
        self._changed()

    async def wind_down(self) -> None:
        """Workers may take as long as their jobs do, provided that they answer."""
        startds = self._of_role(Role.STARTD)
        with anyio.move_on_after(_ANSWER_SECONDS):
            await self.until(lambda: not any(child.unheard for child in startds))
        for child in startds:
            if child.unheard:
                log.error("killing a startd that does not answer; its jobs run on", machine=child.name)
                child.end(signal.SIGKILL)
        broken = [child for child in (self._bus, self._daemons.get(SCHEDD)) if child]
        await self.until(lambda: not any(c.supervised for c in startds) or any(c.failure for c in broken))
        for child in startds:
            child.end(signal.SIGKILL)
        for child in (child for role in _STOP_ORDER for child in self._of_role(role)):
            child.stop(Haste.GRACEFUL)
            await self._outlast(child, 0 if any(other.failure for other in broken) else _STOP_SECONDS)
        if self._bus:
            self._bus.end(signal.SIGTERM)
            await self._outlast(self._bus, _ANSWER_SECONDS)
        await self.until(lambda: not any(child.supervised for child in startds))
        self._home.credentials_file.unlink(missing_ok=True)

    def processes(self) -> list[Process]:
        found = [Process("master", "main", os.getpid())]
        for child in filter(None, (self._bus, *self._daemons.values())):
            found += [Process(child.role, child.name, child.process.pid)] if child.process else []
        for child in self._of_role(Role.STARTD):
            stems = {path.name.partition(".")[0] for path in self._home.starters(child.name).glob("*")}
            pids = sorted(int(stem) for stem in stems if stem.isdecimal())
            found += [Process("starter", child.name, pid) for pid in pids if _is_starter(pid)]
        return found

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._change.wait()

    def _changed(self) -> None:
        self._change.set()
        self._change = asyncio.Event()

    def _say(self, line: str) -> None:
        log.warning(line)
        self.notices.append(line)
        self._changed()

    def _of_role(self, role: Role) -> list[DaemonChild]:
        return [child for address, child in self._daemons.items() if address.role is role]

    def _supervise(self, children: Iterable[Child]) -> None:
        for child in children:
            child.supervised, child.failure = True, ""
            self._tasks.start_soon(child.supervise)
        self._changed()

    async def _outlast(self, child: Child, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self.until(lambda: not child.supervised)
        child.end(signal.SIGKILL)
        await self.until(lambda: not child.supervised)

    def _read_settings(self, leftovers: tuple[str, ...]) -> HostSettings:
        return read_host_settings(
            partial(home_config, self._home, self._launch), self._launch.workers, leftovers
        )

    def _write_logins(self, daemons: Iterable[Address], extra_workers: list[str]) -> None:
        files = {Address(Role.ADMIN, account_name()): self._home.credentials_file}
        files |= {
            Address(Role.STARTD, n): self._home.data("startd", n) / "credentials.json" for n in extra_workers
        }
        self._setup.write([*daemons, *files])
        for login, path in files.items():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_durably(path, msgspec.json.encode(self._setup.credentials(login)))


def _by_address(settings: HostSettings) -> dict[Address, msgspec.Struct]:
    return {
        SCHEDD: settings.queue,
        NEGOTIATOR: settings.matching,
        DAGMAN: settings.workflows,
        COLLECTOR: Record(),
        Address(Role.SHADOW, account_name()): settings.shadow,
        **{Address(Role.STARTD, name): machine for name, machine in settings.machines.items()},
    }


def _is_starter(pid: int) -> bool:
    try:
        return "roost.starter" in psutil.Process(pid).cmdline()
    except psutil.Error:
        return False
