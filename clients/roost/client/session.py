"""A client's connection to its pool, made again whenever it has broken."""

import asyncio
import time
from typing import TypeVar

import msgspec

from roost.client.master import Master, no_pool
from roost.formats.home import Home
from roost.wire.addresses import Address
from roost.wire.bus import Bus
from roost.wire.errors import NoPoolError, RoostError, UnreachableError
from roost.wire.logins import Credentials
from roost.wire.message import Message

Reply = TypeVar("Reply", bound=Message)

# Long enough for a daemon to be restarted.
PATIENCE_SECONDS = 10.0
_CONNECT_SECONDS = 0.3
_RETRY_SECONDS = 0.05


class Session:
    def __init__(self, home: Home) -> None:
        self.home = home
        # The submit host, as `Credentials.host` names it. Known once connected.
        self.host = ""
        self._bus: Bus | None = None
        self._connecting = asyncio.Lock()

    async def connect(self) -> Bus:
        """Fails at once unless a master is there to bring the bus back."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        async with self._connecting:
            while self._bus is None or self._bus.closed.is_set():
                await self.close()
                supervised = Master(self.home).is_running()
                try:
                    credentials = msgspec.json.decode(
                        self.home.credentials_file.read_bytes(), type=Credentials
                    )
                    self.host = credentials.host
                    self._bus = await Bus.connect(credentials, 3 if supervised else _CONNECT_SECONDS)
                except msgspec.DecodeError as error:
                    raise RoostError(f"cannot read {self.home.credentials_file}: {error}") from None
                except (FileNotFoundError, RoostError) as error:
                    if not supervised:
                        raise no_pool(self.home) from None
                    if time.monotonic() > deadline:
                        raise NoPoolError(f"{error}; see {self.home.logs}") from None
                    await asyncio.sleep(_RETRY_SECONDS)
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
                deadline = deadline or time.monotonic() + patience
                if time.monotonic() >= deadline:
                    raise UnreachableError(
                        f"{error}; `roost up --detach` starts it if it was turned off"
                    ) from None
                await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        if self._bus is not None:
            bus, self._bus = self._bus, None
            await bus.close()
