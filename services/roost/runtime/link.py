"""A daemon's lasting place on the bus, across broken connections."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import anyio
import structlog

from roost.runtime.inbox import Inbox
from roost.wire.addresses import EVERY_STARTD, Role
from roost.wire.bus import Bus, Outgoing
from roost.wire.errors import RefusedError, RoostError
from roost.wire.logins import Credentials
from roost.wire.message import Refusal

_FIRST_RETRY_SECONDS = 0.02
_LONGEST_RETRY_SECONDS = 0.25
_WATCHDOG_SECONDS = 10

log = structlog.get_logger()


class Connected(NamedTuple):
    """Put in the inbox after each connection. Anything may have been lost before it, in both directions."""

    first: bool


class Link:
    def __init__(self, credentials: Credentials, accepts: Mapping[Role, Any], inbox: Inbox) -> None:
        self._credentials = credentials
        self._accepts = accepts
        self._inbox = inbox
        self._bus: Bus | None = None
        self._renewed = asyncio.Event()

    async def maintain(self) -> None:
        """Runs until cancelled."""
        while True:
            bus = await self._connect()
            try:
                await bus.listen(bus.address, self._accepts, self._inbox.put)
                if bus.address.role is Role.STARTD:
                    await bus.listen(EVERY_STARTD, self._accepts, self._inbox.put)
                self._inbox.put(Connected(first=self._bus is None))
                self._bus = bus
                self._renewed.set()
                await self._watch(bus)
                log.warning("lost the bus", cause=str(bus.last_error))
            finally:
                with anyio.CancelScope(shield=True):
                    await bus.close()

    async def bus(self) -> Bus:
        """The live connection, once there is one."""
        while self._bus is None or self._bus.closed.is_set():
            self._renewed.clear()
            await self._renewed.wait()
        return self._bus

    async def send(self, messages: Iterable[Outgoing]) -> None:
        """Without a connection they are dropped; `Connected` follows, and the owner then reconciles."""
        for to, message in messages:
            if self._bus is None:
                return
            try:
                await self._bus.send(to, message)
            except RefusedError as error:
                log.error("message too large", kind=type(message).__name__, cause=str(error))
                if isinstance(to, str):
                    await self._bus.send(to, Refusal(str(error)))

    async def flush(self) -> None:
        """Returns once the server has what was sent, or soon after it is clear that it has not."""
        if self._bus is not None:
            await self._bus.echoes(2)

    async def _connect(self) -> Bus:
        pause = _FIRST_RETRY_SECONDS
        while True:
            try:
                return await Bus.connect(self._credentials)
            except RoostError as error:
                if pause < _LONGEST_RETRY_SECONDS <= 2 * pause:
                    log.warning("waiting for the bus", cause=str(error))
                await anyio.sleep(pause)
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    async def _watch(self, bus: Bus) -> None:
        while True:
            with anyio.move_on_after(_WATCHDOG_SECONDS):
                await bus.closed.wait()
                return
            if bus.last_error is not None:
                log.warning("bus error", cause=str(bus.last_error))
                bus.last_error = None
            if not await bus.echoes(_WATCHDOG_SECONDS):
                return
