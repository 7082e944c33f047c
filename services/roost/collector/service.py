"""The collector's shell."""

import time

from roost.collector.directory import Directory
from roost.runtime.daemon import Daemon
from roost.runtime.link import Connected
from roost.wire.addresses import EVERY_STARTD, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.execution import RollCall
from roost.wire.host import Ready, Stop
from roost.wire.machines import ROLL_CALL_SECONDS, Advertise, Goodbye, ListSlots
from roost.wire.message import Record

ACCEPTS = {Role.STARTD: Advertise | Goodbye, Role.USER: ListSlots, Role.ADMIN: ListSlots}


async def serve(daemon: Daemon[Record]) -> None:
    directory = Directory()
    queries: list[tuple[ListSlots, str]] = []
    trusted_from = 0.0
    while True:
        items = await daemon.inbox.take(trusted_from - time.monotonic() if queries else None)
        now = time.monotonic()
        for item in items:
            match item:
                case Envelope(sender, Advertise() as advert):
                    directory.note(sender.name, advert, now)
                case Envelope(sender, Goodbye()):
                    directory.drop(sender.name)
                case Envelope(_, ListSlots() as query, reply_to) if reply_to:
                    queries.append((query, reply_to))
                case Connected():
                    await daemon.link.send([Outgoing(EVERY_STARTD, RollCall())])
                    trusted_from = now + ROLL_CALL_SECONDS
                    daemon.tell_master(Ready())
                case Stop():
                    return
        if now >= trusted_from:
            await daemon.link.send(Outgoing(to, directory.find(query, now)) for query, to in queries)
            queries.clear()
