"""An append-only list of batches in a JetStream stream, with one writer.

One publish is in flight at a time and names the sequence it expects, so a deposed writer can add nothing.
JetStream loses damaged data in silence, so entries carry a checksum and the last sequence is also kept in
a file: a journal that is not whole is refused, never repaired.
"""

import asyncio
import os
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec
import structlog

from roost.runtime.link import Link
from roost.runtime.stream import RETRY_SECONDS, WRONG_SEQUENCE, Stream
from roost.wire import chunks
from roost.wire.addresses import Address
from roost.wire.errors import RoostError, require_format

FORMAT = 1
# Left in a daemon's folder by `roost restore`, until a batch has followed its entries in the stream.
TAIL_FILE = "journal-tail"
_TIMEOUT_SECONDS = 5
_READ_AHEAD = 32
_ADVICE = "Use `roost restore` with a backup; Roost will not start on part of a journal."

Stalled = Callable[[str, bool], Awaitable[None]]

log = structlog.get_logger()


class FencedError(RoostError):
    """Another process has written to the journal."""


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """A batch takes effect with its last part. An empty batch only fences earlier writers."""

    format: int
    writer: bytes
    part: int
    parts: int
    checksum: int
    body: bytes


class Tail(msgspec.Struct, frozen=True):
    """A journal's entries past a snapshot, as a backup holds them."""

    after: int
    entries: list[bytes]


_decode_entry = msgspec.msgpack.Decoder(Entry).decode


class Journal:
    def __init__(
        self, link: Link, owner: Address, folder: Path, replicas: int = 1, stalled: Stalled | None = None
    ) -> None:
        """`stalled` gets the cause, and whether it is new, each time that the bus refuses a write."""
        self._stalled = stalled
        # The last entry read or written, and the last that ended a batch.
        self.sequence = self.settled = 0
        # The last entry that came from a backup, while no batch has followed it.
        self.restored_through: int | None = None
        self._stream = Stream(link, owner.stream, owner.journal, replicas, _TIMEOUT_SECONDS)
        self._owner = owner
        self._restored = folder / TAIL_FILE
        self._writer = os.urandom(8)
        self._parts: list[bytes] = []
        self._high_water = os.open(folder / "high-water", os.O_RDWR | os.O_CREAT, 0o600)

    async def open(self, after: int) -> None:
        """Reading will start past sequence `after`."""
        if self._restored.exists():
            await self._refill(msgspec.msgpack.decode(self._restored.read_bytes(), type=Tail))
        self.sequence = self.settled = after
        if not self._known() and await self._stream.extent() is None:
            await self._create(0)

    async def follow(self) -> AsyncIterator[bytes]:
        """Yields each batch that has been added since the last call."""
        last = await self._last_sequence()
        async for stored in self._read_through(last):
            entry = self._checked(stored)
            # Parts left by a writer that died before its last one are dropped here.
            self._parts[entry.part :] = [entry.body]
            if len(self._parts) == entry.parts:
                self.settled = self.sequence
                if entry.body:
                    self._note_batch()
                    yield b"".join(self._parts)
        self._parts = self._parts if self.settled < self.sequence else []
        os.pwrite(self._high_water, self.sequence.to_bytes(8), 0)

    async def take_over(self) -> AsyncIterator[bytes]:
        """Yields each batch that is left, and then is the only writer."""
        while True:
            async for batch in self.follow():
                yield batch
            with suppress(FencedError):  # the last writer's final publish landed while we read
                await self.append(b"")
                return

    async def tail(self, after: int) -> Tail:
        self.sequence, entries = after, []
        async for stored in self._read_through(await self._last_sequence()):
            self._checked(stored)
            entries.append(stored)
        return Tail(after, entries)

    async def append(self, batch: bytes) -> None:
        """Returns once the batch is on disk, however long the bus is away."""
        pieces = chunks.split(batch)
        for part, piece in enumerate(pieces):
            entry = Entry(FORMAT, self._writer, part, len(pieces), zlib.crc32(piece), piece)
            await self._publish(msgspec.msgpack.encode(entry))
            self.sequence += 1
        self.settled = self.sequence
        if batch:
            self._note_batch()
        os.pwrite(self._high_water, self.sequence.to_bytes(8), 0)

    async def purge_through(self, sequence: int) -> None:
        # The server takes 0, 1 or a number past the end to mean everything.
        if 0 < sequence < self.sequence:
            await self._stream.purge_before(sequence + 1)

    def close(self) -> None:
        os.close(self._high_water)

    async def _publish(self, payload: bytes) -> None:
        # No Nats-Msg-Id: a cluster reports the retry of a refused message with one as a success.
        headers = {"Nats-Expected-Last-Sequence": str(self.sequence)}
        reported = ""
        while True:
            answer = await self._stream.offer(self._owner.journal, payload, headers)
            if answer is None:
                # Silence may mean that the stream is gone, which no retry will cure.
                await self._last_sequence()
            elif answer.error is None and answer.seq == self.sequence + 1:
                return
            elif answer.error is None or answer.error.err_code in WRONG_SEQUENCE:
                # An earlier try of ours that timed out may be what is in the way, or still on its way.
                stored = await self._stream.read(seq=self.sequence + 1)
                if stored and stored[1] == payload:
                    return
                if stored or await self._last_sequence() > self.sequence + 1:
                    raise FencedError(f"another {self._owner.role} has taken over the journal")
            else:
                if is_new := reported != answer.error.description:
                    reported = answer.error.description
                    log.error("the journal refuses writes; waiting", cause=reported)
                if self._stalled:
                    await self._stalled(reported, is_new)
                await anyio.sleep(10 * RETRY_SECONDS)
            await anyio.sleep(RETRY_SECONDS)

    def _note_batch(self) -> None:
        if self.restored_through is not None and self.sequence > self.restored_through:
            self._restored.unlink()
            self.restored_through = None

    def _known(self) -> int:
        return max(self.sequence, int.from_bytes(os.pread(self._high_water, 8, 0)))

    async def _last_sequence(self) -> int:
        known = self._known()
        if (extent := await self._stream.extent()) is None:
            raise self._damaged("is missing")
        if extent.last_seq < known:
            raise self._damaged(f"ends at entry {extent.last_seq}, but {known} were written")
        return extent.last_seq

    async def _create(self, after: int) -> None:
        await self._stream.create(discard="new", deny_delete=True, first_seq=after + 1 if after else 0)

    async def _refill(self, tail: Tail) -> None:
        """Where the pool lives on, as when one host of three is replaced, the stream has all of it."""
        if (extent := await self._stream.extent()) is None:
            await self._create(tail.after)
        self.restored_through = tail.after + len(tail.entries)
        self.sequence = max(tail.after, extent.last_seq if extent else 0)
        for stored in tail.entries[self.sequence - tail.after :]:
            await self._publish(stored)
            self.sequence += 1

    async def _read_through(self, last: int) -> AsyncIterator[bytes]:
        while self.sequence < last:
            window = range(self.sequence + 1, min(last, self.sequence + _READ_AHEAD) + 1)
            for stored in await asyncio.gather(*(self._stream.read(seq=number) for number in window)):
                self.sequence += 1
                if stored is None:
                    raise self._damaged(f"lacks entry {self.sequence}")
                yield stored[1]

    def _checked(self, stored: bytes) -> Entry:
        try:
            entry = _decode_entry(stored)
        except msgspec.DecodeError:
            raise self._damaged(f"has an unreadable entry {self.sequence}") from None
        require_format("the journal", entry.format, FORMAT)
        if entry.checksum != zlib.crc32(entry.body):
            raise self._damaged(f"has a corrupt entry {self.sequence}")
        return entry

    def _damaged(self, how: str) -> RoostError:
        return RoostError(f"the {self._owner.role}'s journal {how}. {_ADVICE}")
