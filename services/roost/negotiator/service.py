"""The negotiator's shell."""

import math
import os
import time

from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core.memory import Event, Memory, apply
from roost.negotiator.core.negotiator import Negotiator
from roost.negotiator.core.slices import TimeIsUp
from roost.runtime.daemon import Daemon, Reconfigured
from roost.runtime.ledger import Ledger
from roost.runtime.link import Connected
from roost.runtime.turnstile import Turnstile
from roost.wire.addresses import Address, Role
from roost.wire.bus import Envelope
from roost.wire.host import PoolOff, Ready, Stop
from roost.wire.machines import Expelled, Goodbye, MachineRequest, Offer
from roost.wire.placement import QueueUpdate, Unsubscribed
from roost.wire.sharing import SharingRequest

ACCEPTS = {
    Role.SCHEDD: QueueUpdate | Unsubscribed,
    Role.STARTD: Offer | Goodbye,
    Role.REGISTRAR: Expelled,
    Role.USER: SharingRequest | MachineRequest,
    Role.ADMIN: SharingRequest | MachineRequest,
}
SLICE_SECONDS = 0.02


def time_limit(seconds: float) -> TimeIsUp:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


async def serve(daemon: Daemon[MatchSettings]) -> None:
    ledger = Ledger(daemon, Memory, Event)
    negotiator = Negotiator(await ledger.open(apply), daemon.settings, os.urandom(6).hex(), time.time())
    daemon.tell_master(Ready())
    turnstile, stopping = Turnstile(is_costly=lambda request: True), False
    while not stopping:
        due_at = min(negotiator.due_at(), turnstile.due_at() or math.inf)
        items = await daemon.inbox.take(min(due_at - time.time(), 1.0))
        now = time.time()
        admitted, refusals = turnstile.admit(items, daemon.settings.requests_per_second, now)
        for item in admitted:
            match item:
                case Envelope(_, Expelled(machine)):
                    negotiator.handle(Envelope(Address(Role.STARTD, machine), Goodbye()), now)
                case Envelope():
                    negotiator.handle(item, now)
                case Connected():
                    negotiator.connected(now)
                case Reconfigured():
                    negotiator.reconfigure(daemon.settings)
                case Stop():
                    negotiator.record_usage()
                    stopping = True
        if shutdown := negotiator.finish_pool_shutdown(now):
            daemon.tell_master(PoolOff(shutdown.haste))
        events, outgoing = negotiator.settle(now, time_limit(SLICE_SECONDS))
        await ledger.commit(events)
        await daemon.link.send(outgoing + refusals)
        await ledger.collect_snapshot()
        if ledger.snapshot_due:
            ledger.begin_snapshot()
    await ledger.close()
