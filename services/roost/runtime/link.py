"""A daemon's lasting place on the bus, across broken connections."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import anyio
import structlog

from roost.runtime.inbox import Inbox
from roost.wire.addresses import Role
from roost.wire.bus import Bus, Outgoing
from roost.wire.errors import RefusedError, RoostError
from roost.wire.logins import BROADCASTS, CENTRAL_ROLES, Credentials
from roost.wire.message import Refusal

_FIRST_RETRY_SECONDS = 0.02
_LONGEST_RETRY_SECONDS = 0.25
_REFUSED_RETRY_SECONDS = 2
_WATCHDOG_SECONDS = 10

log = structlog.get_logger()


class Connected(NamedTuple):
    """Put in the inbox after each connection. Anything may have been lost before it, in both directions."""

    first: bool


class Link:
    def __init__(
        self, credentials: Credentials, accepts: Mapping[Role, Any], inbox: Inbox, standby: bool = False
    ) -> None:
        """A standby is connected, but hears nothing that is sent to its address until `take_place`."""
        # Why it cannot connect, once that has lasted.
        self.trouble = ""
        self._standby = standby
        self._has_listened = False
        self._may_speak: Callable[[], bool] = lambda: True
        self.credentials = credentials
        self._accepts = accepts
        self._inbox = inbox
        self._bus: Bus | None = None
        self._renewed = asyncio.Event()

    async def maintain(self) -> None:
        """Runs until cancelled."""
        while True:
            bus = await self._connect()
            self.trouble = ""
            try:
                self._bus = bus
                if not self._standby:
                    await self._listen(bus)
                self._renewed.set()
                await self._watch(bus)
                log.warning("lost the bus", cause=str(bus.last_error))
            finally:
                with anyio.CancelScope(shield=True):
                    await bus.close()

    async def take_place(self, may_speak: Callable[[], bool]) -> None:
        """Messages wait whenever `may_speak` is false, as it is for a leader that wakes from a freeze."""
        bus = await self.bus()
        self._standby, self._may_speak = False, may_speak
        await self._listen(bus)

    async def turn_to_speak(self) -> None:
        while not self._may_speak():
            await anyio.sleep(_FIRST_RETRY_SECONDS)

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
            if not self._may_speak():
                await self.turn_to_speak()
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

    async def _listen(self, bus: Bus) -> None:
        role = bus.address.role
        if role in CENTRAL_ROLES:
            await bus.announce_start()
        for address in filter(None, (bus.address, BROADCASTS.get(role))):
            await bus.listen(address, self._accepts, self._inbox.put)
        self._inbox.put(Connected(first=not self._has_listened))
        self._has_listened = True

    async def _connect(self) -> Bus:
        pause = _FIRST_RETRY_SECONDS
        while True:
            try:
                return await Bus.connect(self.credentials)
            except RoostError as error:
                refused = isinstance(error, RefusedError)
                if (refused or pause == _LONGEST_RETRY_SECONDS) and self.trouble != str(error):
                    self.trouble = str(error)
                    log.warning("waiting for the bus", cause=self.trouble)
                await anyio.sleep(_REFUSED_RETRY_SECONDS if refused else pause)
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
