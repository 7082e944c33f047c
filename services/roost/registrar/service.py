"""The registrar's shell."""

import time
from functools import partial

import anyio
import structlog
from msgspec.structs import replace

from roost.formats.settings.registry import RegistrySettings
from roost.registrar.core.admission import admitted, may_stay
from roost.registrar.core.requests import decide, pool_config
from roost.registrar.core.roster import ConfigPushed, Dismissed, Event, Roster, apply
from roost.registrar.gate import Gate
from roost.registrar.warden import evict
from roost.runtime.daemon import Daemon
from roost.runtime.inbox import Inbox
from roost.runtime.ledger import Ledger
from roost.runtime.link import Connected, Link
from roost.wire.addresses import COLLECTOR, EVERY_MASTER, NEGOTIATOR, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RefusedError
from roost.wire.host import Ready, Stop
from roost.wire.keys import PoolKey
from roost.wire.logins import GATE, WARDEN
from roost.wire.machines import Expelled
from roost.wire.membership import AdminRequest, Enrol, FetchConfig
from roost.wire.message import Refusal

ACCEPTS = {Role.ADMIN: AdminRequest, Role.USER: AdminRequest, Role.MASTER: FetchConfig, Role.GUEST: Enrol}
# For connections to a server that was out of reach when their member was removed.
_EVICT_SECONDS = 30

log = structlog.get_logger()


async def serve(daemon: Daemon[RegistrySettings]) -> None:
    ledger = Ledger(daemon, Roster, Event)
    roster = await ledger.open(apply)
    key = PoolKey(daemon.settings.key)
    gate_link, warden_link = (
        Link(replace(daemon.link.credentials, address=login, password=key.password(login)), {}, Inbox(), True)
        for login in (GATE, WARDEN)
    )
    gate = Gate(gate_link, key, partial(admitted, roster, key))
    async with anyio.create_task_group() as tasks:
        for work in (
            gate_link.maintain,
            warden_link.maintain,
            gate.listen,
            partial(gate.answer, daemon.link),
        ):
            tasks.start_soon(work)
        await (await gate_link.bus()).echoes(1)
        daemon.tell_master(Ready())
        await _attend(daemon, ledger, warden_link)
        tasks.cancel_scope.cancel()
    await ledger.close()


async def _attend(daemon: Daemon[RegistrySettings], ledger: Ledger[Roster], warden: Link) -> None:
    roster, evict_at, stopping = ledger.state, 0.0, False
    while not stopping:
        events, outgoing, announce = list[Event](), list[Outgoing](), False
        for item in await daemon.inbox.take(evict_at - time.monotonic()):
            match item:
                case Envelope(caller, request, reply_to):
                    try:
                        decided, reply = decide(roster, daemon.settings, caller, request, time.time())
                    except RefusedError as refusal:
                        decided, reply = [], Refusal(str(refusal))
                    for event in decided:
                        apply(roster, event)
                        log.info(type(event).__name__, by=event.by, whom=getattr(event, "name", None))
                    events += decided
                    outgoing.append(Outgoing(reply_to or caller, reply))
                case Connected():
                    announce = True
                case Stop():
                    stopping = True
        await ledger.commit(events)
        kinds = set(map(type, events))
        if announce or ConfigPushed in kinds:
            await daemon.link.send([Outgoing(EVERY_MASTER, pool_config(roster, daemon.settings))])
        if Dismissed in kinds or time.monotonic() >= evict_at:
            await daemon.link.turn_to_speak()
            await evict(warden, partial(may_stay, roster))
            evict_at = time.monotonic() + _EVICT_SECONDS
        gone = [Expelled(e.name) for e in events if isinstance(e, Dismissed) and e.kind == "worker"]
        await daemon.link.send(
            [*(Outgoing(to, g) for g in gone for to in (NEGOTIATOR, COLLECTOR)), *outgoing]
        )
        await ledger.collect_snapshot()
        if ledger.snapshot_due:
            ledger.begin_snapshot()
