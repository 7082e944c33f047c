"""A service's surroundings, and the process that provides them.

The master starts each daemon with one end of a socket pair as its stdin. Over this lifeline come its
login, its settings and the order to stop. When the lifeline ends the master has died, and so does the daemon.
"""

import asyncio
import gc
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import anyio
import msgspec
import structlog
import uvloop

from roost.formats.home import Home
from roost.runtime.inbox import Inbox
from roost.runtime.journal import FencedError
from roost.runtime.lease import LOOK_SECONDS, Lease, TurnedOffError
from roost.runtime.link import Link
from roost.runtime.logs import configure_logging
from roost.wire.addresses import Role
from roost.wire.errors import RoostError
from roost.wire.frames import READ_BYTES, FrameReader, frame
from roost.wire.host import Assignment, Fatal, FromDaemon, FromMaster, Heard, NewSettings, Standing
from roost.wire.logins import Credentials

Settings = TypeVar("Settings")

log = structlog.get_logger()


class Reconfigured(NamedTuple):
    """Put in the inbox once `Daemon.settings` has changed."""


class Daemon(Generic[Settings]):
    """Its inbox gets each Envelope, Connected, Reconfigured and Stop, and whatever the service puts there."""

    def __init__(
        self,
        credentials: Credentials,
        home: Home,
        settings: Settings,
        accepts: Mapping[Role, Any],
        tell_master: Callable[[FromDaemon], None],
        standing: Standing | None = None,
    ) -> None:
        self.address = credentials.address
        self.home = home
        self.folder = home.data(*self.address)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings = settings
        self.tell_master = tell_master
        self.inbox = Inbox()
        self.link = Link(credentials, accepts, self.inbox, standby=standing is not None)
        self.replicas = standing.replicas if standing else 1
        self.lease = Lease(self.link, self.address, standing) if standing else None
        self.stop_ordered = anyio.Event()
        self._leading = anyio.Event()

    async def run(self, serve: Callable[["Daemon[Settings]"], Awaitable[None]]) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.link.maintain)
            if self.lease:
                tasks.start_soon(self._keep, self.lease)
                tasks.start_soon(self._leave_unless_leading, self.lease, tasks.cancel_scope)
            with suppress(TurnedOffError):
                await serve(self)
                await self.link.flush()
                if self.lease:
                    await self.lease.give_up(off=not self.stop_ordered.is_set())
            tasks.cancel_scope.cancel()

    def lead(self) -> None:
        """The lease has been won, and is renewed from now on."""
        self._leading.set()

    async def _keep(self, lease: Lease) -> None:
        await self._leading.wait()
        await lease.keep()

    async def _leave_unless_leading(self, lease: Lease, scope: anyio.CancelScope) -> None:
        """A standby has nothing to finish, and a leader whose cluster has gone cannot finish it."""
        await self.stop_ordered.wait()
        while lease.trusted():
            await anyio.sleep(LOOK_SECONDS)
        scope.cancel()


def run_daemon(
    serve: Callable[[Daemon[Settings]], Awaitable[None]], kind: type[Settings], accepts: Mapping[Role, Any]
) -> NoReturn:
    """Exits with 0, and so stays down, when `serve` returns. A RoostError from it is reported as fatal."""
    lifeline = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    reader = FrameReader(FromMaster)
    decode = msgspec.msgpack.Decoder(kind).decode

    def receive() -> list[FromMaster]:
        try:
            data = lifeline.recv(READ_BYTES)
        except ConnectionResetError:
            data = b""
        if not data:
            os._exit(1)
        return list(reader.feed(data))

    def tell_master(message: FromDaemon) -> None:
        lifeline.sendall(frame(message))

    def obey(daemon: Daemon[Settings], orders: list[FromMaster]) -> None:
        for order in orders:
            if isinstance(order, NewSettings):
                daemon.settings = decode(order.settings)
                daemon.inbox.put(Reconfigured())
            else:
                daemon.inbox.put(order)
                daemon.stop_ordered.set()
            tell_master(Heard())

    async def main() -> None:
        while not (orders := receive()):
            pass
        first = orders[0]
        assert isinstance(first, Assignment)
        configure_logging(*first.credentials.address)
        home, settings = Home(Path(first.home)), decode(first.settings)
        daemon = Daemon(first.credentials, home, settings, accepts, tell_master, first.standing)
        obey(daemon, orders[1:])
        asyncio.get_running_loop().add_reader(lifeline, lambda: obey(daemon, receive()))
        await daemon.run(serve)

    # Imports made most of the objects that will ever exist; collections need not walk them again.
    gc.freeze()
    code = 1
    try:
        uvloop.run(main())
        code = 0
    except* FencedError as group:
        log.warning("standing down", cause=_first_cause(group))
    except* RoostError as group:
        reason = _first_cause(group)
        log.error("cannot go on", cause=reason)
        tell_master(Fatal(reason))
    except* Exception:
        log.exception("crashed")
    sys.exit(code)


def _first_cause(error: BaseException) -> str:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)
