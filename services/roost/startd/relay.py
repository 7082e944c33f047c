"""Between the bus and starters, which have no login: their requests to shadows, and owners' requests to them.

The startd opens no job's file, and passes file contents on without looking at them.
"""

import asyncio
import os
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from roost.runtime.background import Background
from roost.runtime.daemon import Daemon
from roost.startd.core.state import Attempt, Machine
from roost.startd.starters import Starters
from roost.wire.addresses import Address, shadow_of, subject_between
from roost.wire.bus import Outgoing
from roost.wire.chunks import MAX_PAYLOAD_BYTES
from roost.wire.errors import RoostError
from roost.wire.frames import socket_address
from roost.wire.jobs import AttemptId
from roost.wire.message import Message, Refusal
from roost.wire.starter import DOOR_FOLDER, DOOR_SOCKET
from roost.wire.transfer import BLOCK_BYTES, WINDOW, Carry, Deliver, Delivered, Output, Piece
from roost.wire.visits import VISIT_BYTES, Peek, Peeked, Visit

_STREAM_SECONDS = (0.05, 1.0)
_ANSWER_SECONDS = 30.0


class ShadowHeard(NamedTuple):
    """Put in the inbox when an attempt's shadow stops or starts answering."""

    attempt: AttemptId
    away: bool


class _Label(msgspec.Struct):
    """As much of a `Carry` as the startd reads."""

    attempt: AttemptId
    seconds: float = 10.0


_read_label = msgspec.msgpack.Decoder(_Label).decode


class Relay:
    def __init__(self, daemon: Daemon[Any], machine: Machine, starters: Starters) -> None:
        self._daemon = daemon
        self._machine = machine
        self._starters = starters
        self._streaming: set[tuple[AttemptId, str]] = set()
        self._background = Background(daemon.inbox)
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        (folder := self._daemon.folder / DOOR_FOLDER).mkdir(exist_ok=True)
        folder.chmod(0o711)
        (folder / DOOR_SOCKET).unlink(missing_ok=True)
        with socket_address(folder / DOOR_SOCKET) as address:
            self._server = await asyncio.start_unix_server(self._serve, address, limit=2 * BLOCK_BYTES)
        os.chmod(folder / DOOR_SOCKET, 0o666)

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._background.cancel()

    def visit(self, sender: Address, visit: Visit, reply_to: str) -> None:
        self._background.start(self._visit(sender, visit, reply_to))

    def stream(self, attempt: AttemptId, names: list[str]) -> None:
        for name in names:
            if (attempt, name) not in self._streaming:
                self._streaming.add((attempt, name))
                self._background.start(self._stream(attempt, name))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answers go back in the order of the requests; an empty one says that the shadow gave none."""
        under_way: asyncio.Queue[asyncio.Task[bytes]] = asyncio.Queue(WINDOW)

        async def answer() -> None:
            while True:
                reply = await (await under_way.get())
                if not writer.is_closing():
                    writer.writelines([len(reply).to_bytes(4), reply])

        answering = asyncio.create_task(answer())
        try:
            with suppress(asyncio.IncompleteReadError, OSError, msgspec.DecodeError, asyncio.CancelledError):
                while (size := int.from_bytes(await reader.readexactly(4))) <= MAX_PAYLOAD_BYTES:
                    body = await reader.readexactly(size)
                    await under_way.put(asyncio.create_task(self._carry(_read_label(body), body)))
        finally:
            answering.cancel()
            writer.close()

    async def _carry(self, label: _Label, body: bytes) -> bytes:
        reply = None
        if attempt := self._machine.attempts.get(label.attempt):
            with suppress(TimeoutError):
                async with asyncio.timeout(label.seconds):
                    bus = await self._daemon.link.bus()
                    reply = await bus.exchange(
                        subject_between(bus.address, _shadow(attempt)), body, label.seconds
                    )
            if attempt.shadow_away != (reply is None):
                self._daemon.inbox.put(ShadowHeard(label.attempt, reply is None))
        return reply or b""

    async def _visit(self, sender: Address, visit: Visit, reply_to: str) -> None:
        reply: Message = Refusal(f"you have no job {visit.job} running on {self._machine.name}")
        for attempt in reversed(self._machine.attempts.values()):
            named = attempt.id[:2] == visit.job and attempt.id.node == visit.node
            if named and attempt.claim.terms.owner == sender.account:
                reply = await self._starters.call(attempt.id, visit.action)
                break
        await self._daemon.link.send([Outgoing(reply_to, reply)])

    async def _stream(self, name: AttemptId, stream: str) -> None:
        """Whatever this misses is made good when the job ends, since the whole stream is then delivered."""
        offset, pause = 0, _STREAM_SECONDS[0]
        while attempt := self._machine.attempts.get(name):
            peeked = await self._starters.call(name, Peek(stream.removeprefix("_condor_"), offset))
            if isinstance(peeked, Peeked) and peeked.content:
                request = Carry(name, Deliver([Piece(Output(stream), offset, peeked.content)]))
                with suppress(RoostError, msgspec.DecodeError):
                    bus = await self._daemon.link.bus()
                    if not (await bus.request(_shadow(attempt), request, Delivered, _ANSWER_SECONDS)).failed:
                        offset += len(peeked.content)
                        pause = 0 if len(peeked.content) == VISIT_BYTES else _STREAM_SECONDS[0] / 2
            await asyncio.sleep(pause)
            pause = min(max(2 * pause, _STREAM_SECONDS[0]), _STREAM_SECONDS[1])
        self._streaming.discard((name, stream))


def _shadow(attempt: Attempt) -> Address:
    return shadow_of(attempt.claim.terms.owner, str(attempt.start.ad.get("SubmitHost", "")))
