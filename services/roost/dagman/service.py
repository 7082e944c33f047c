"""Dagman's shell: take messages, commit what follows, and only then speak."""

import time

from roost.dagman.core.dagman import Dagman
from roost.dagman.core.events import Event, apply
from roost.dagman.core.state import Workflows
from roost.formats.settings.workflows import WorkflowSettings
from roost.runtime.daemon import Daemon, Reconfigured
from roost.runtime.ledger import Ledger
from roost.runtime.link import Connected
from roost.runtime.turnstile import Turnstile
from roost.wire.addresses import Role
from roost.wire.bus import Envelope
from roost.wire.execution import Orders, RollCall
from roost.wire.host import Ready, Stop
from roost.wire.steps import Answers, HaltFiles, ShadowPresent
from roost.wire.tracking import ClusterStates, KeptBack
from roost.wire.workflows import DagRequest

ACCEPTS = {
    Role.SCHEDD: Orders | RollCall | ClusterStates | KeptBack,
    Role.SHADOW: Answers | HaltFiles | ShadowPresent,
    Role.USER: DagRequest,
    Role.ADMIN: DagRequest,
}
_CHORE_SECONDS = 1.0


async def serve(daemon: Daemon[WorkflowSettings]) -> None:
    ledger = Ledger(daemon, Workflows, Event)
    dagman = Dagman(await ledger.open(apply), daemon.settings, time.time())
    daemon.tell_master(Ready())
    turnstile, stopping = Turnstile(is_costly=lambda request: True), False
    while not stopping:
        waits = (at - time.time() for at in (dagman.due_at(), turnstile.due_at()) if at is not None)
        items = await daemon.inbox.take(min([*waits, _CHORE_SECONDS]))
        now = time.time()
        admitted, refusals = turnstile.admit(items, daemon.settings.requests_per_second, now)
        for item in admitted:
            match item:
                case Envelope():
                    dagman.handle(item, now)
                case Connected():
                    dagman.connected()
                case Reconfigured():
                    dagman.settings = daemon.settings
                case Stop():
                    stopping = True
        await ledger.collect_snapshot()
        snapshot = ledger.snapshot_due
        events, outgoing = dagman.settle(now, flush=stopping or snapshot or not items)
        await ledger.commit(events)
        await daemon.link.send(outgoing + refusals)
        if snapshot:
            ledger.begin_snapshot()
    await ledger.close()
