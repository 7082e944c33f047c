"""The calls on machines, shares and the queue as a whole. Those that change them are for admins."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from roost.classad import ClassAd
from roost.client.session import Session
from roost.wire import queue, sharing
from roost.wire.addresses import COLLECTOR, NEGOTIATOR, SCHEDD
from roost.wire.jobs import Haste
from roost.wire.machines import (
    DrainMachines,
    ListSlots,
    MachineSelection,
    Ordered,
    SlotList,
    TurnOff,
    UndrainMachines,
)
from roost.wire.message import Done


class Administration:
    session: Session

    async def switch_queue(
        self, *, closed: bool | None = None, paused: bool | None = None
    ) -> queue.QueueSwitches:
        """A closed queue takes no jobs, and a paused one starts none. With no arguments, it only tells."""
        return await self.session.ask(SCHEDD, queue.SwitchQueue(closed, paused), queue.QueueSwitches)

    async def stop_queue(self) -> None:
        """The schedd starts nothing more, and exits once its running jobs have ended."""
        await self.session.ask(SCHEDD, queue.StopQueue(), Done)

    async def slots(
        self,
        names: Sequence[str] | None = None,
        *,
        constraint: str | None = None,
        attributes: Sequence[str] | None = None,
    ) -> list[ClassAd]:
        """The ad of each slot of these machines. A partitionable slot is followed by those carved from it."""
        chosen = MachineSelection(None if names is None else list(names), constraint)
        request = ListSlots(chosen, None if attributes is None else list(attributes))
        pages = self.session.pages(
            COLLECTOR,
            request,
            SlotList,
            lambda page: replace(request, cursor=page.cursor) if page.cursor else None,
        )
        return [
            ad async for page in pages for one in page.machines for ad in ClassAd(one.ad).each_with(one.slots)
        ]

    async def drain(
        self, names: Sequence[str], *, reason: str = "", deadline: float | None = None
    ) -> Ordered:
        """Nothing new starts on them. Running jobs finish, or are vacated after `deadline` seconds."""
        request = DrainMachines(list(names), reason, deadline)
        return await self.session.ask(NEGOTIATOR, request, Ordered)

    async def undrain(self, names: Sequence[str]) -> Ordered:
        """Lets drained machines take jobs again."""
        return await self.session.ask(NEGOTIATOR, UndrainMachines(list(names)), Ordered)

    async def turn_off(self, haste: Haste, names: Sequence[str] | None = None) -> Ordered:
        """Stops these workers, or with no names the whole pool. It returns once they have the order."""
        request = TurnOff(haste, None if names is None else list(names))
        return await self.session.ask(NEGOTIATOR, request, Ordered)

    async def back_up(self, destination: str | Path) -> None:
        """On the control host, saves the live pool's data. The file holds secrets, and is private."""
        from roost.client.backups import back_up

        await asyncio.to_thread(back_up, self.session.home, Path(destination))

    async def shares(self) -> sharing.Shares:
        """Each submitter's and each group's usage and priority."""
        return await self.session.ask(NEGOTIATOR, sharing.ListShares(), sharing.Shares)

    async def adjust_share(
        self, submitter: str, *, factor: float | None = None, forget_usage: bool = False
    ) -> sharing.Shares:
        """Half the `factor` gives twice the share."""
        return await self.session.ask(
            NEGOTIATOR, sharing.AdjustShare(submitter, factor, forget_usage), sharing.Shares
        )
