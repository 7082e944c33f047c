"""The collector's shell."""

import time

from roost.collector.directory import Directory
from roost.runtime.daemon import Daemon
from roost.runtime.link import Connected
from roost.runtime.turnstile import Turnstile
from roost.wire.addresses import EVERY_STARTD, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.execution import RollCall
from roost.wire.host import Pace, Ready, Stop
from roost.wire.machines import ROLL_CALL_SECONDS, Advertise, Expelled, Goodbye, ListSlots

ACCEPTS = {
    Role.STARTD: Advertise | Goodbye,
    Role.USER: ListSlots,
    Role.ADMIN: ListSlots,
    Role.REGISTRAR: Expelled,
}


async def serve(daemon: Daemon[Pace]) -> None:
    directory = Directory()
    queries: list[Envelope] = []
    turnstile, trusted_from = Turnstile(is_costly=lambda request: True), 0.0
    while True:
        due_at = trusted_from if queries else turnstile.due_at()
        items = await daemon.inbox.take(None if due_at is None else due_at - time.monotonic())
        now = time.monotonic()
        admitted, refusals = turnstile.admit(items, daemon.settings.requests_per_second, now)
        await daemon.link.send(refusals)
        for item in admitted:
            match item:
                case Envelope(sender, Advertise() as advert):
                    directory.note(sender.name, advert, now)
                case Envelope((_, name), Goodbye()) | Envelope(_, Expelled(name)):
                    directory.drop(name)
                case Envelope(_, ListSlots(), reply_to) if reply_to:
                    queries.append(item)
                case Connected():
                    await daemon.link.send([Outgoing(EVERY_STARTD, RollCall())])
                    trusted_from = now + ROLL_CALL_SECONDS
                    daemon.tell_master(Ready())
                case Stop():
                    return
        if now >= trusted_from:
            for _, query, reply_to in turnstile.metered(queries):
                assert isinstance(query, ListSlots)
                await daemon.link.send([Outgoing(reply_to, directory.find(query, now))])
            queries.clear()
