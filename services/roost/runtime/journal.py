"""An append-only list of batches in a JetStream stream, with one writer.

One publish is in flight at a time and names the sequence it expects, so a deposed writer can add nothing.
JetStream loses damaged data in silence, so entries carry a checksum and the last sequence is also kept in
a file: a journal that is not whole is refused, never repaired.
"""

import asyncio
import base64
import os
import zlib
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
import msgspec
import structlog

from roost.runtime.link import Link
from roost.wire import chunks
from roost.wire.addresses import Address
from roost.wire.errors import RoostError

FORMAT = 1
_TIMEOUT_SECONDS = 5
_RETRY_SECONDS = 0.05
_READ_AHEAD = 32
_NO_STREAM = 10059
_WRONG_SEQUENCE = (10071, 10164)
_ADVICE = "Restore ROOST_HOME from a backup; Roost will not start on part of a journal."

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


class _Failure(msgspec.Struct):
    code: int = 0
    err_code: int = 0
    description: str = ""


class _Extent(msgspec.Struct):
    last_seq: int = 0


class _Stored(msgspec.Struct):
    data: str = ""


class _Answer(msgspec.Struct):
    error: _Failure | None = None
    seq: int = 0
    state: _Extent | None = None
    message: _Stored | None = None


_decode_answer = msgspec.json.Decoder(_Answer).decode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode


class Journal:
    def __init__(self, link: Link, owner: Address, folder: Path) -> None:
        self.sequence = 0
        self._link = link
        self._owner = owner
        self._writer = os.urandom(8)
        self._high_water = os.open(folder / "high-water", os.O_RDWR | os.O_CREAT, 0o600)

    async def take_over(self, after: int) -> AsyncIterator[bytes]:
        """Yields each batch past sequence `after`, and then is the only writer."""
        known = max(after, int.from_bytes(os.pread(self._high_water, 8, 0)))
        self.sequence = after
        parts: list[bytes] = []
        while True:
            last = await self._last_sequence(may_create=known == 0)
            if last < known:
                raise self._damaged(f"ends at entry {last}, but {known} were written")
            while self.sequence < last:
                window = range(self.sequence + 1, min(last, self.sequence + _READ_AHEAD) + 1)
                for stored in await asyncio.gather(*map(self._read, window)):
                    self.sequence += 1
                    entry = self._checked(stored)
                    # Parts left by a writer that died before its last one are dropped here.
                    parts[entry.part :] = [entry.body]
                    if len(parts) == entry.parts and entry.body:
                        yield b"".join(parts)
            try:
                await self.append(b"")
                return
            except FencedError:
                continue  # the last writer's final publish landed while we read

    async def append(self, batch: bytes) -> None:
        """Returns once the batch is on disk, however long the bus is away."""
        pieces = chunks.split(batch)
        for part, piece in enumerate(pieces):
            entry = Entry(FORMAT, self._writer, part, len(pieces), zlib.crc32(piece), piece)
            await self._publish(msgspec.msgpack.encode(entry))
            self.sequence += 1
        os.pwrite(self._high_water, self.sequence.to_bytes(8), 0)

    async def purge_through(self, sequence: int) -> None:
        # The server takes 0, 1 or a number past the end to mean everything.
        if 0 < sequence < self.sequence:
            await self._call("PURGE", {"seq": sequence + 1})

    def close(self) -> None:
        os.close(self._high_water)

    async def _publish(self, payload: bytes) -> None:
        # No Nats-Msg-Id: a cluster reports the retry of a refused message with one as a success.
        headers = {"Nats-Expected-Last-Sequence": str(self.sequence)}
        reported = ""
        while True:
            answer = await self._ask(self._owner.journal, payload, headers)
            if answer.error is None and answer.seq == self.sequence + 1:
                return
            if answer.error is None or answer.error.err_code in _WRONG_SEQUENCE:
                # An earlier try of ours that timed out may be what is in the way.
                stored = await self._read(self.sequence + 1)
                if stored == payload:
                    return
                if stored is None:
                    raise self._damaged(f"no longer ends at entry {self.sequence}")
                raise FencedError(f"another {self._owner.role} has taken over the journal")
            if reported != answer.error.description:
                reported = answer.error.description
                log.error("the journal refuses writes; waiting", cause=reported)
            await anyio.sleep(10 * _RETRY_SECONDS)

    async def _last_sequence(self, may_create: bool) -> int:
        answer = await self._call("INFO", {})
        if answer.error and answer.error.err_code == _NO_STREAM:
            if not may_create:
                raise self._damaged("is missing")
            config = {"name": self._owner.stream, "subjects": [self._owner.journal], "storage": "file"}
            answer = await self._call("CREATE", {**config, "discard": "new", "deny_delete": True})
        if answer.state is None:
            raise RoostError(f"cannot open the journal: {answer.error and answer.error.description}")
        return answer.state.last_seq

    async def _read(self, sequence: int) -> bytes | None:
        answer = await self._call("MSG.GET", {"seq": sequence})
        return base64.b64decode(answer.message.data) if answer.message else None

    def _checked(self, stored: bytes | None) -> Entry:
        if stored is None:
            raise self._damaged(f"lacks entry {self.sequence}")
        try:
            entry = _decode_entry(stored)
        except msgspec.DecodeError:
            raise self._damaged(f"has an unreadable entry {self.sequence}") from None
        if entry.format > FORMAT:
            raise RoostError(f"the journal has format {entry.format}, from a later release of Roost")
        if entry.checksum != zlib.crc32(entry.body):
            raise self._damaged(f"has a corrupt entry {self.sequence}")
        return entry

    async def _call(self, verb: str, arguments: dict[str, object]) -> _Answer:
        subject = f"$JS.API.STREAM.{verb}.{self._owner.stream}"
        while (answer := await self._ask(subject, msgspec.json.encode(arguments))).error:
            if answer.error.code != 503:
                break
            await anyio.sleep(_RETRY_SECONDS)
        return answer

    async def _ask(self, subject: str, payload: bytes, headers: dict[str, str] | None = None) -> _Answer:
        while True:
            bus = await self._link.bus()
            if (reply := await bus.exchange(subject, payload, _TIMEOUT_SECONDS, headers)) is not None:
                return _decode_answer(reply)
            if headers:
                # Silence may mean that the stream is gone, which no retry will cure.
                await self._last_sequence(may_create=False)
            await anyio.sleep(_RETRY_SECONDS)

    def _damaged(self, how: str) -> RoostError:
        return RoostError(f"the {self._owner.role}'s journal {how}. {_ADVICE}")
