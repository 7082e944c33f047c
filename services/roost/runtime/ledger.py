"""A state that survives: the last snapshot, plus the events journalled since."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Generic, TypeVar

import anyio
import msgspec
import structlog

from roost.runtime.daemon import Daemon
from roost.runtime.journal import Journal
from roost.runtime.lease import LOOK_SECONDS, Lease
from roost.runtime.snapshots import Snapshots
from roost.wire.bus import Outgoing
from roost.wire.errors import RoostError
from roost.wire.host import JournalStalled, Ready
from roost.wire.message import Refusal

State = TypeVar("State", bound=msgspec.Struct)

# Replay costs about this many bytes' worth of time for each batch, whatever its size.
_BATCH_COST_BYTES = 2000
_LEAST_BACKLOG_BYTES = 16 << 20

log = structlog.get_logger()


class Ledger(Generic[State]):
    state: State

    def __init__(self, daemon: Daemon[Any], kind: type[State], event_kinds: Any) -> None:
        self._daemon = daemon
        self._kind = kind
        self._decode_batch = msgspec.msgpack.Decoder(list[event_kinds]).decode
        self._encode = msgspec.msgpack.Encoder().encode
        self._journal = Journal(daemon.link, daemon.address, daemon.folder, daemon.replicas, self._turn_away)
        self._snapshots = Snapshots(daemon.folder)
        self._snapshots.drop_drafts()
        self._snapshot_sequence = self._snapshot_bytes = self._backlog_bytes = 0
        # The pid of the process that is writing a snapshot, and the sequence it includes.
        self._writing: tuple[int, int] | None = None

    async def open(
        self,
        apply: Callable[[State, Any], object],
        keep_up: Callable[[State, bool], bool] = lambda state, sync: True,
    ) -> State:
        """Returns once this host leads. Until then it is a standby, which follows the journal.

        A standby calls `keep_up` after each read of the journal, to fill what it stores beside the state.

        With `sync` that must be on disk, as a snapshot follows. It returns whether it succeeded.
        """
        self._snapshot_sequence, body = next(self._snapshots.whole(), (0, b""))
        self._snapshot_bytes = len(body)
        try:
            self.state = msgspec.msgpack.decode(body, type=self._kind) if body else self._kind()
            del body
            await self._journal.open(self._snapshot_sequence)
            if lease := self._daemon.lease:
                await self._stand_by(lease, apply, keep_up)
            await self._replay(self._journal.take_over(), apply)
        except msgspec.ValidationError as error:
            raise RoostError(f"the stored state is from a later release of Roost: {error}") from None
        if lease:
            await self._daemon.link.take_place(lease.trusted)
        log.info("recovered", snapshot=self._snapshot_sequence, sequence=self._journal.sequence)
        return self.state

    async def commit(self, events: Sequence[object]) -> None:
        """The events have been applied already. Nothing that shows them may be sent until this returns."""
        if events:
            batch = self._encode(events)
            await self._journal.append(batch)
            self._backlog_bytes += len(batch) + _BATCH_COST_BYTES

    @property
    def restored(self) -> bool:
        """Whether the state is a backup's, with nothing added since. It holds until the first commit."""
        return self._journal.restored_through is not None

    @property
    def snapshot_due(self) -> bool:
        return not self._writing and self._backlog_bytes > max(_LEAST_BACKLOG_BYTES, self._snapshot_bytes)

    def begin_snapshot(self) -> None:
        """Call it with everything committed. A forked copy does the work, so the service goes on."""
        sequence = self._journal.settled
        if (pid := os.fork()) == 0:
            code = 1
            try:
                # Our copies of the sockets would hide the daemon's death from its peers.
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))
                os.nice(10)
                body = self._encode(self.state)
                # The journal is purged on the strength of it, so it must be known to open.
                reopened = msgspec.msgpack.decode(body, type=self._kind)  # noqa: F841 - freeing it takes long
                self._snapshots.write(sequence, body)
                code = 0
            except (OSError, msgspec.MsgspecError) as error:
                log.error("could not write a snapshot, so the journal is kept", cause=str(error))
            finally:
                os._exit(code)
        self._writing, self._backlog_bytes = (pid, sequence), 0

    async def collect_snapshot(self, wait: bool = False) -> None:
        if self._writing is None:
            return
        pid, status = os.waitpid(self._writing[0], 0 if wait else os.WNOHANG)
        if pid == 0:
            return
        (_, sequence), self._writing = self._writing, None
        if status != 0:
            log.error("the snapshot failed", status=status)
            return
        # The one before, and the journal from there on, stay in case this one is ever damaged.
        previous, self._snapshot_sequence = self._snapshot_sequence, sequence
        self._snapshot_bytes = self._snapshots.size(sequence)
        self._snapshots.drop_before(previous)
        if lease := self._daemon.lease:
            await lease.need(previous)
            previous = min(previous, await lease.least_needed())
        await self._journal.purge_through(previous)

    async def close(self) -> None:
        await self.collect_snapshot(wait=True)
        if self._journal.sequence > self._snapshot_sequence:
            self.begin_snapshot()
            await self.collect_snapshot(wait=True)
        self._journal.close()

    async def _turn_away(self, cause: str, is_new: bool) -> None:
        """While the journal takes no writes, people are told so rather than kept waiting."""
        daemon = self._daemon
        daemon.tell_master(JournalStalled())
        if is_new:
            await (await daemon.link.bus()).announce_start()
        refusal = Refusal(
            f"the {daemon.address.role} cannot write its journal; is its disk full? ({cause})\n"
            "It goes on by itself once there is room, and what was asked just before may then take effect."
        )
        await daemon.link.send(
            Outgoing(request.reply_to, refusal) for request in daemon.inbox.take_requests()
        )

    async def _stand_by(
        self, lease: Lease, apply: Callable[[State, Any], object], keep_up: Callable[[State, bool], bool]
    ) -> None:
        await lease.open(self._snapshots.oldest())
        told = False
        while True:
            await self._replay(self._journal.follow(), apply)
            await self.collect_snapshot()
            if keep_up(self.state, self.snapshot_due) and self.snapshot_due:
                self.begin_snapshot()
            if await lease.try_to_lead():
                return self._daemon.lead()
            if not told:
                self._daemon.tell_master(Ready(standby=True))
                told = True
            await anyio.sleep(LOOK_SECONDS)

    async def _replay(self, batches: AsyncIterator[bytes], apply: Callable[[State, Any], object]) -> None:
        async for batch in batches:
            self._backlog_bytes += len(batch) + _BATCH_COST_BYTES
            for event in self._decode_batch(batch):
                apply(self.state, event)
            # Many batches come in one read, and the leader's lease must be renewed meanwhile.
            await anyio.lowlevel.checkpoint()
