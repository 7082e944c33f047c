"""The processes of one host, and the order in which they come and go."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import anyio.abc
import msgspec
import psutil
import structlog

from roost.formats.errors import FormatError
from roost.formats.home import Home
from roost.master.children import BusChild, Child, DaemonChild
from roost.master.server import check_change
from roost.master.settings import SettingsSource
from roost.master.stations import station_of
from roost.runtime.files import replace_durably
from roost.wire.addresses import SCHEDD, Address, Role, is_local_machine
from roost.wire.errors import RefusedError
from roost.wire.host import Launch, Process
from roost.wire.jobs import Haste
from roost.wire.logins import CENTRAL_ROLES, KEEP_JOURNALS
from roost.wire.membership import PoolConfig

if TYPE_CHECKING:
    from roost.master.liaison import Liaison

# The queue outlasts the workers so that it records every result, and the shadow outlasts it to log them.
_STOP_ORDER = (Role.DAGMAN, Role.SCHEDD, Role.SHADOW, Role.NEGOTIATOR, Role.COLLECTOR, Role.REGISTRAR)
_ANSWER_SECONDS = 10
_STOP_SECONDS = 60
_DISK_SECONDS = 2
_FULL_BYTES, _ROOM_BYTES = 1 << 20, 8 << 20

log = structlog.get_logger()


class Host:
    def __init__(
        self, home: Home, launch: Launch, lock: int, tasks: anyio.abc.TaskGroup, to_files: bool
    ) -> None:
        self.haste: Haste | None = None
        self.notices: list[str] = []
        self.started = False
        self._home = home
        self._launch = launch
        self._lock = lock
        self._tasks = tasks
        self._logs = home.logs if to_files else None
        self._bus: BusChild | None = None
        self._liaison: Liaison | None = None
        self._daemons: dict[Address, DaemonChild] = {}
        self._retired: set[Address] = set()
        self._disk_was_full = False
        self._change = asyncio.Event()

    async def start(self) -> None:
        """RoostError or FormatError if it cannot, with nothing started."""
        station = self._station = station_of(self._home, self._launch)
        self._source = SettingsSource(self._home, self._launch, station.machines, station.master is not None)
        wanted = self._source.read().machines
        await station.prepare(self._say)
        if station.master:
            # Slow to import, and the master of a personal pool is not on the bus.
            from roost.master.liaison import Liaison, current_config

            self._liaison = Liaison(login := station.credentials(station.master), list(wanted))
            if self._home.joined and (config := await current_config(login)):
                self._source.adopt(config)
        names = (path.name for path in self._home.data("startd").glob("*") if not is_local_machine(path.name))
        leftovers = tuple(n for n in names if n not in wanted and any(self._home.starters(n).glob("*")))
        settings = self._source.read(() if self._home.joined else leftovers)
        replace_durably(self._home.launch_file, msgspec.json.encode(self._launch))

        assigned = station.daemons(settings)
        station.grant(assigned, settings.extra_workers)
        if station.bus:
            self._bus = BusChild(*station.bus, self._lock, self._home.logs, self._changed)
        for address, own in assigned.items():
            standing = station.standing if address.role in KEEP_JOURNALS else None
            self._daemons[address] = child = DaemonChild(
                station.credentials(address), self._home, self._logs, self._changed, self._pool_off, standing
            )
            child.configure(own)
            if address.role is Role.STARTD and address.name in leftovers:
                self._say(f"{address.name} is no longer a worker, and runs until its jobs have ended")
                self._retired.add(address)
                child.stop(Haste.PEACEFUL)
        for line in map(str, settings.advice):
            self._say(line)
        self.started = True
        self._supervise(self._children())
        if self._liaison:
            self._tasks.start_soon(self._liaison.run, self._adopt, self.stop)
        if self._bus:
            self._tasks.start_soon(self._mind_disk, self._bus)
        if self._home.joined:
            self._tasks.start_soon(self._leave_once_off)

    async def revive(self) -> None:
        """Starts whatever was turned off, and returns once jobs can run."""
        children = [child for child in self._children() if (child.role, child.name) not in self._retired]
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

    @property
    def relies_on_others(self) -> bool:
        """Whether other hosts decide when it becomes ready."""
        return self.started and (self._home.joined or self._station.standing is not None)

    def trouble(self) -> str | None:
        """Why jobs cannot run through this host now."""
        if not self.started:
            return "it is starting"
        if self._disk_was_full or any(child.stalled for child in self._daemons.values()):
            return f"the disk under {self._home.root} is full"
        if self._liaison and self._liaison.link.trouble:
            return self._liaison.link.trouble
        waiting = next((child for child in self._children() if child.supervised and not child.ready), None)
        if waiting and waiting.role in CENTRAL_ROLES and self._station.standing and not waiting.failure:
            return "too few control hosts answer; a new pool needs all of them, and later a majority will do"
        return f"the {waiting.role} is not ready: {waiting.failure or 'it is starting'}" if waiting else None

    def check(self, launch: Launch) -> None:
        """Raises what a start with these options would, as far as that shows while we run."""
        SettingsSource(self._home, launch, station_of(self._home, launch).machines, False).read()
        if not self._home.joined and not (launch.network and launch.network.bus):
            check_change(self._home.data("nats"), self._launch.network, launch.network)

    async def reconfigure(self) -> list[str]:
        """A bad configuration raises FormatError, and changes nothing."""
        settings = self._source.read(tuple(address.name for address in self._retired))
        assigned = self._station.daemons(settings)
        if assigned.keys() != self._daemons.keys():
            raise RefusedError(
                "the host's name or its place in the pool has changed; that takes `roost restart`"
            )
        if self._station.grant(assigned, settings.extra_workers) and self._bus:
            self._bus.signal(signal.SIGHUP)
        for address, own in assigned.items():
            self._daemons[address].configure(own)
        with anyio.move_on_after(_ANSWER_SECONDS):
            await self.until(lambda: not any(child.unheard for child in self._daemons.values()))
        log.info("reconfigured")
        silent = [f"the {c.role} {c.name} has not answered yet" for c in self._daemons.values() if c.unheard]
        return [*map(str, settings.advice), *silent]

    async def stage_backup(self, folder: Path) -> None:
        from roost.master.backup import stage_backup

        if SCHEDD not in self._daemons:
            raise RefusedError("a backup is made on a control host, and this is not one")
        await stage_backup(self._home, Home(folder), [child.credentials for child in self._daemons.values()])

    def leave_jobs_running(self) -> None:
        """Stops the daemons alone. Starters outlive their startd, and the next one finds them."""
        for child in self._of_role(Role.STARTD):
            child.end(signal.SIGKILL)
        self.haste = self.haste or Haste.PEACEFUL
        log.info("stopping; jobs run on")
        self._changed()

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
        for child in self._children():
            name = "standby" if child.standby else child.name
            found += [Process(child.role, name, child.process.pid)] if child.process else []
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

    def _children(self) -> list[Child]:
        return [*filter(None, [self._bus]), *self._daemons.values()]

    async def _adopt(self, config: PoolConfig) -> None:
        try:
            if self._source.adopt(config):
                await self.reconfigure()
        except (FormatError, RefusedError, OSError) as error:
            log.error("keeping the old configuration", cause=str(error))

    def _pool_off(self, haste: Haste) -> None:
        async def tell_the_others(liaison: "Liaison") -> None:
            await liaison.stop_control_hosts(haste)
            self.stop(haste)

        if self._liaison:
            self._tasks.start_soon(tell_the_others, self._liaison)
        else:
            self.stop(haste)

    async def _mind_disk(self, bus: BusChild) -> None:
        """A nats-server that has once failed to write never tries again, so it is restarted once it can."""
        while True:
            await anyio.sleep(_DISK_SECONDS)
            free = shutil.disk_usage(self._home.data("nats")).free
            if not self._disk_was_full and (
                free < _FULL_BYTES or any(c.stalled for c in self._daemons.values())
            ):
                self._disk_was_full = True
                log.error("the journal's disk is full", home=str(self._home.root))
            if self._disk_was_full and free > _ROOM_BYTES:
                bus.signal(signal.SIGKILL)
                await anyio.sleep(_DISK_SECONDS)
                self._disk_was_full = False
                for child in self._daemons.values():
                    child.stalled = False

    async def _leave_once_off(self) -> None:
        """A worker that `roost off` has stopped has nothing left to do."""
        await self.until(lambda: not any(child.supervised for child in self._children()))
        self.stop(Haste.PEACEFUL)


def _is_starter(pid: int) -> bool:
    try:
        return "roost.starter" in psutil.Process(pid).cmdline()
    except psutil.Error:
        return False
