"""A client's connection to its pool, made again whenever it has broken."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import msgspec

from roost.client.master import Master, no_pool
from roost.formats.home import Home
from roost.formats.memberships import read_membership
from roost.wire.addresses import Address
from roost.wire.bus import Bus
from roost.wire.errors import NoPoolError, RefusedError, RoostError, UnreachableError
from roost.wire.logins import Credentials
from roost.wire.message import Message

Reply = TypeVar("Reply", bound=Message)

# Long enough for a daemon to be restarted.
PATIENCE_SECONDS = 10.0
# And this many times that for a standby to take over.
_SHARED_PATIENCE = 3
_CONNECT_SECONDS = 0.3
_RETRY_SECONDS = 0.05


class Session:
    def __init__(self, home: Home) -> None:
        self.home = home
        # The submit host, as `Credentials.host` names it. Known once connected.
        self.host = ""
        # Whether the pool takes members. Known once connected.
        self.shared = False
        self._bus: Bus | None = None
        self._has_connected = False
        self._connecting = asyncio.Lock()

    async def connect(self) -> Bus:
        async with self._connecting:
            if self._bus is None or self._bus.closed.is_set():
                await self.close()
                self._bus = await (self._connect_as_member() if self.home.joined else self._connect_at_home())
                self._has_connected = True
            return self._bus

    async def ask(
        self,
        to: Address,
        request: Message,
        kind: type[Reply],
        timeout: float = 60,
        patience: float = PATIENCE_SECONDS,
    ) -> Reply:
        """Asks again until `patience` has passed since the first failure. Every request is safe to repeat."""
        deadline = None
        while True:
            bus = await self.connect()
            try:
                return await bus.request(to, request, kind, timeout)
            except UnreachableError as error:
                deadline = deadline or time.monotonic() + patience * (_SHARED_PATIENCE if self.shared else 1)
                if time.monotonic() >= deadline:
                    hint = "" if self.home.joined else "; `roost up --detach` starts it if it was turned off"
                    raise UnreachableError(f"{error}{hint}") from None
                await asyncio.sleep(_RETRY_SECONDS)

    async def pages(
        self, to: Address, request: Message, kind: type[Reply], following: Callable[[Reply], Message | None]
    ) -> AsyncIterator[Reply]:
        """The service makes each page while the caller works on the one before."""
        page = await self.ask(to, request, kind)
        while after := following(page):
            upcoming = asyncio.create_task(self.ask(to, after, kind))
            try:
                for _ in range(2):  # the task sends the request, and nats-py's writes it
                    await asyncio.sleep(0)
                yield page
                page = await upcoming
            finally:
                if not upcoming.cancel() and not upcoming.cancelled():
                    upcoming.exception()  # or asyncio would log it
        yield page

    async def close(self) -> None:
        if self._bus is not None:
            bus, self._bus = self._bus, None
            await bus.close()

    async def _connect_at_home(self) -> Bus:
        """Fails at once unless a master is there to bring the bus back."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            supervised = Master(self.home).is_running()
            try:
                credentials = msgspec.json.decode(self.home.credentials_file.read_bytes(), type=Credentials)
                self.host, self.shared = credentials.host, credentials.trust is not None
                return await Bus.connect(credentials, 3 if supervised else _CONNECT_SECONDS)
            except msgspec.DecodeError as error:
                raise RoostError(f"cannot read {self.home.credentials_file}: {error}") from None
            except (FileNotFoundError, RoostError) as error:
                if not supervised:
                    raise no_pool(self.home) from None
                if time.monotonic() > deadline:
                    raise NoPoolError(f"{error}; see {self.home.logs}") from None
                await asyncio.sleep(_RETRY_SECONDS)

    async def _connect_as_member(self) -> Bus:
        """Never NoPoolError, which would have a personal pool started here."""
        if (joined := read_membership(self.home.user_file)) is None:
            raise UnreachableError(
                f"{self.home.root} has no user's login; `roost join` takes a user's token too"
            )
        self.host, self.shared = self.home.host, True
        # One of several servers may be up while the registrar moves to it.
        patient = self._has_connected or len(joined.credentials.servers) > 1
        deadline = time.monotonic() + patient * PATIENCE_SECONDS * _SHARED_PATIENCE
        while True:
            began = time.monotonic()
            try:
                bus = await Bus.connect(joined.credentials)
                break
            except RefusedError as error:
                advice = f"delete {self.home.user_file}, and ask an admin for a token to join again"
                raise RefusedError(f"{error}; if that is for good, {advice}") from None
            except NoPoolError as error:
                all_down = not self._has_connected and time.monotonic() - began < 1
                if all_down or time.monotonic() > deadline:
                    raise UnreachableError(str(error)) from None
                await asyncio.sleep(_RETRY_SECONDS)
        if not self._has_connected and not (master := Master(self.home)).is_running():
            # Its shadow writes this user's logs and files, and results wait while it is away.
            from roost.formats.settings.sources import last_launch

            await asyncio.to_thread(master.bring_up, last_launch(self.home))
        return bus
