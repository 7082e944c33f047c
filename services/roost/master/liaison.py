"""A master's own place on a shared pool's bus: it hears the pool's configuration, and the order to stop."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from roost.runtime.inbox import Inbox
from roost.runtime.link import Link
from roost.wire.addresses import EVERY_MASTER, REGISTRAR, Role
from roost.wire.bus import Bus, Envelope, Outgoing
from roost.wire.errors import RoostError
from roost.wire.host import Stop
from roost.wire.jobs import Haste
from roost.wire.logins import Credentials, is_control_master
from roost.wire.membership import FetchConfig, PoolConfig

_ACCEPTS = {Role.REGISTRAR: PoolConfig, Role.MASTER: Stop}
_ASK_SECONDS = 60
_FIRST_ASK_SECONDS = 2


async def current_config(credentials: Credentials) -> PoolConfig | None:
    """One quick try, so that a worker that was away does not start jobs under an old policy."""
    with suppress(RoostError):
        bus = await Bus.connect(credentials, _FIRST_ASK_SECONDS)
        try:
            return await bus.request(REGISTRAR, FetchConfig(), PoolConfig, _FIRST_ASK_SECONDS)
        finally:
            await bus.close()
    return None


class Liaison:
    def __init__(self, credentials: Credentials, machines: list[str]) -> None:
        self._inbox = Inbox()
        self.link = Link(credentials, _ACCEPTS, self._inbox)
        self._is_control = is_control_master(credentials.address)
        self._question = Outgoing(REGISTRAR, FetchConfig(machines))

    async def run(
        self, adopt: Callable[[PoolConfig], Awaitable[None]], stop: Callable[[Haste], None]
    ) -> None:
        """Until cancelled."""
        introduced = not self._is_control
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.link.maintain)
            while True:
                for item in await self._inbox.take(_ASK_SECONDS) or [None]:
                    match item:
                        case Envelope(_, PoolConfig() as config):
                            await adopt(config)
                            if not introduced:  # the registrar may have started after our first question
                                await self.link.send([self._question])
                                introduced = True
                        case Envelope(_, Stop(haste)):
                            if self._is_control:
                                stop(haste)
                        case _:
                            await self.link.send([self._question])

    async def stop_control_hosts(self, haste: Haste) -> None:
        await self.link.send([Outgoing(EVERY_MASTER, Stop(haste))])
        await self.link.flush()
