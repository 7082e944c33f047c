"""Hands log entries to their shadows, one batch at a time."""

from roost.schedd.core import events, logbook
from roost.schedd.core.books import Books
from roost.schedd.core.lifecycle import Phase
from roost.schedd.core.state import SYSTEM, Cluster, Hold
from roost.wire.addresses import Address, Role
from roost.wire.bus import Outgoing
from roost.wire.joblog import ConfirmLogs, WriteLogs
from roost.wire.jobs import HoldCode, JobId

_BATCH_ENTRIES = 5000
_RESEND_SECONDS = 5.0
# Nothing waits on a DAG's log of its nodes, so its entries gather, and share their fsyncs.
_GATHER_SECONDS = 0.1
# After a batch with more than one job's entries, the next gathers for so long for each of them.
_PAUSE_SECONDS_PER_ENTRY, _LONGEST_PAUSE_SECONDS, _ONE_JOBS_ENTRIES = 0.002, 0.02, 6


class Courier:
    def __init__(self, books: Books) -> None:
        self._books = books
        # For each shadow with a batch under way: its last entry, and when it was sent.
        self._sent: dict[str, tuple[int, float]] = {}
        # For each shadow whose entries are gathering: how many are known to be able to, and until when.
        self._gathering: dict[str, tuple[int, float]] = {}
        self._paused_until: dict[str, float] = {}

    def forget(self, shadow: str | None = None) -> None:
        """What was sent to this shadow, or to any, may be lost."""
        self._sent = {other: sent for other, sent in self._sent.items() if shadow not in (None, other)}

    def confirm(self, shadow: str, confirmation: ConfirmLogs) -> None:
        books = self._books
        if shadow in self._sent and self._sent[shadow][0] <= confirmation.last:
            del self._sent[shadow]
        written = logbook.entries_through(books.queue, shadow, confirmation.last)
        if not written:
            return
        books.record(events.LogsWritten(books.now, shadow, confirmation.last))
        for entry in written if confirmation.failures else ():
            job = books.queue.job(JobId(entry.event.cluster, entry.event.proc))
            # A job that has started is left to finish: its work matters more than its log.
            if entry.path in confirmation.failures and job and job.phase is Phase.IDLE:
                reason = f"Cannot write the job's log {entry.path}: {confirmation.failures[entry.path]}"
                books.hold(job, Hold(SYSTEM, reason, HoldCode.CANNOT_WRITE_LOG))

    def due_at(self) -> float | None:
        resends = (sent_at + _RESEND_SECONDS for _, sent_at in self._sent.values())
        gathered = (until for _, until in self._gathering.values())
        return min([*resends, *gathered, *self._paused_until.values()], default=None)

    def batches(self) -> list[Outgoing]:
        queue, now = self._books.queue, self._books.now
        due = []
        gathering, self._gathering = self._gathering, {}
        self._paused_until = {
            shadow: at
            for shadow, at in self._paused_until.items()
            if 0 < at - now < 2 * _LONGEST_PAUSE_SECONDS
        }
        for shadow, outbox in queue.outboxes.items():
            if shadow not in self._sent and len(outbox) < _BATCH_ENTRIES:
                if shadow in self._paused_until:
                    continue
                seen, until = gathering.get(shadow, (0, now + _GATHER_SECONDS))
                clusters = (queue.clusters[entry.event.cluster] for entry in outbox[seen:])
                if 0 < until - now <= 2 * _GATHER_SECONDS and all(map(_can_wait, clusters)):
                    self._gathering[shadow] = len(outbox), until
                    continue
            if shadow not in self._sent or not 0 <= now - self._sent[shadow][1] < _RESEND_SECONDS:
                entries = [logbook.as_written(queue, entry) for entry in outbox[:_BATCH_ENTRIES]]
                self._sent[shadow] = entries[-1].number, now
                if (pause := (len(entries) - _ONE_JOBS_ENTRIES) * _PAUSE_SECONDS_PER_ENTRY) > 0:
                    self._paused_until[shadow] = now + min(pause, _LONGEST_PAUSE_SECONDS)
                due.append(Outgoing(Address(Role.SHADOW, shadow), WriteLogs(queue.id, entries)))
        return due


def _can_wait(cluster: Cluster) -> bool:
    return bool(cluster.ancestry) and not cluster.has("userlog")
