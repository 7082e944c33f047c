"""The schedd's shell: take messages, commit what follows, and only then speak."""

import os
import sqlite3
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar, TypeVarTuple

import anyio
import structlog

from roost.formats.settings.queue import QueueSettings
from roost.runtime.daemon import Daemon, Reconfigured
from roost.runtime.inbox import Inbox
from roost.runtime.ledger import Ledger
from roost.runtime.link import Connected
from roost.runtime.turnstile import Turnstile
from roost.schedd.core.apply import apply
from roost.schedd.core.events import Event, LettersPosted, QueueCreated, QueueRestored
from roost.schedd.core.schedd import Schedd
from roost.schedd.core.state import Queue
from roost.schedd.core.tasks import SLICE
from roost.schedd.history import History
from roost.schedd.inquiries import Inquiries
from roost.schedd.postman import Posted, Postman
from roost.wire.addresses import Role
from roost.wire.batches import ListBatches
from roost.wire.bus import Envelope
from roost.wire.events import ReadEvents
from roost.wire.execution import Report
from roost.wire.host import Ready, Stop
from roost.wire.joblog import ConfirmLogs, ShadowReady
from roost.wire.leases import ExtendLeases, RenewLease
from roost.wire.machines import Goodbye
from roost.wire.message import Message
from roost.wire.placement import Proposals, Subscribe
from roost.wire.queue import ControlRequest, QueueQuery, QueueRequest, ReserveCluster, SubmitJobs, WatchJobs
from roost.wire.tracking import AnnotateWorkflows, KeepBack, ReserveClusters, SubmitEach, TrackClusters
from roost.wire.transfer import AskAttempt

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_Question = QueueQuery | ListBatches | ReadEvents
_Submission = ReserveCluster | SubmitJobs | ReserveClusters | SubmitEach
ACCEPTS = {
    Role.USER: QueueRequest | _Question | ExtendLeases,
    Role.ADMIN: QueueRequest | _Question | ExtendLeases,
    Role.STARTD: Report | Goodbye | RenewLease,
    Role.NEGOTIATOR: Subscribe | Proposals,
    Role.SHADOW: ConfirmLogs | ShadowReady | AskAttempt | _Submission,
    Role.DAGMAN: Report | TrackClusters | AnnotateWorkflows | KeepBack | ControlRequest,
}
_CHORE_SECONDS = 1.0
_STATUSES_PER_TURN = 500
# How long a stopping schedd waits for shadows to write the last log entries. They keep until its next start.
_LAST_LOGS_SECONDS = 3.0

log = structlog.get_logger()


async def serve(daemon: Daemon[QueueSettings]) -> None:
    history = History(daemon.folder / "history.sqlite", daemon.settings.keep_events_seconds)
    ledger = Ledger(daemon, Queue, Event)
    queue = await ledger.open(
        apply, lambda state, sync: _archive(partial(history.absorb, state), history, sync)
    )
    history.absorb(queue)
    is_large = sum(queue.queued.values()) > SLICE
    schedd = await _aside(is_large, Schedd, queue, daemon.settings, history, time.time())
    if not queue.id:
        schedd.books.record(QueueCreated(time.time(), os.urandom(8).hex()))
    elif ledger.restored:
        schedd.books.record(QueueRestored(time.time(), os.urandom(8).hex()))
    inquiries = Inquiries(schedd.books, history)
    turnstile, postman = Turnstile(_is_costly), Postman(daemon.inbox.put)
    chores_at = 0.0
    leave_by = None
    daemon.tell_master(Ready())

    while leave_by is None or (queue.outboxes and time.time() < leave_by):
        times = schedd.due_at(), inquiries.due_at(), turnstile.due_at(), chores_at
        due_at = min(at for at in times if at is not None)
        items = await take_turn(daemon.inbox, min(due_at - time.time(), _CHORE_SECONDS))
        now = time.time()
        admitted, refusals = turnstile.admit(items, daemon.settings.requests_per_second, now)
        questions = []
        for item in admitted:
            match item:
                case Envelope(_, message, reply_to) if isinstance(message, _Question):
                    questions += [item] if reply_to else []
                case Envelope(_, TrackClusters()):
                    questions.append(item)
                case Envelope():
                    schedd.handle(item, now)
                case Posted(last):
                    schedd.books.record(LettersPosted(now, last))
                case Connected():
                    schedd.connected()
                case Reconfigured():
                    schedd.reconfigure(daemon.settings)
                    history.chronicle.keep_seconds = daemon.settings.keep_events_seconds
                case Stop():
                    leave_by = leave_by or now + _LAST_LOGS_SECONDS
        events, outgoing = await _aside(schedd.tasks.next_is_long(), schedd.settle, now)
        for sender, steps in schedd.tasks.take_efforts():
            turnstile.charge(sender, steps)
        await ledger.commit(events)
        await daemon.link.send(outgoing + refusals)
        postman.collect(queue.letters, daemon.settings.mail)
        if len(queue.departed_jobs) > 2 * SLICE:
            await _aside(True, _archive, inquiries.archive, history, False)
        await daemon.link.send(inquiries.answer(turnstile.metered(questions), now))
        if schedd.stopped:
            leave_by = leave_by or now + _LAST_LOGS_SECONDS
        if not 0 < chores_at - now <= _CHORE_SECONDS or len(queue.departed_jobs) > 1000:
            chores_at = now + _CHORE_SECONDS
            await ledger.collect_snapshot()
            if _archive(inquiries.archive, history, sync=ledger.snapshot_due) and ledger.snapshot_due:
                ledger.begin_snapshot()

    schedd.switch("the schedd", stopping=False)
    await ledger.commit(schedd.books.uncommitted)
    if _archive(inquiries.archive, history, sync=True):
        await ledger.close()
    history.close()


async def _aside(may_be_long: bool, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Nothing else touches the state meanwhile, but the bus is still read and the leader's lease renewed."""
    return await anyio.to_thread.run_sync(work, *arguments) if may_be_long else work(*arguments)


async def take_turn(inbox: Inbox, timeout_seconds: float) -> list[object]:
    """When every job in the pool ends at once, most reports wait for later turns, and people do not."""
    items, left = await inbox.take(timeout_seconds), _STATUSES_PER_TURN
    for index, item in enumerate(items, 1):
        if isinstance(item, Envelope) and isinstance(item.message, Report):
            left -= len(item.message.statuses)
            if left <= 0:
                inbox.put_back(items[index:])
                return [*items[:index], *inbox.take_requests()]
    return items


def _is_costly(request: Message) -> bool:
    match request:
        case SubmitJobs():
            return request.table.count > 10
        case ReserveClusters():
            return request.count > 100
        case WatchJobs():
            return len(request.targets) > 10
    return not isinstance(request, ReserveCluster | AskAttempt)


def _archive(absorb: Callable[[], object], history: History, sync: bool) -> bool:
    """A snapshot lets the journal forget jobs, so history must have them on disk first."""
    try:
        absorb()
        if sync:
            history.sync()
    except sqlite3.Error as error:
        log.error("cannot write the job history; finished jobs wait in the journal", cause=str(error))
        return False
    return True
