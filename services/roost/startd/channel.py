"""The connection to one starter, and what the startd knows of it."""

import asyncio
from collections.abc import Callable
from itertools import compress
from operator import ne
from typing import Any

import msgspec

from roost.wire.frames import FrameReader, frame
from roost.wire.jobs import AttemptId, Attributes
from roost.wire.message import Refusal
from roost.wire.starter import (
    Answer,
    Describe,
    FromStarter,
    Hello,
    Progress,
    Run,
    StarterFiles,
    Unfit,
)
from roost.wire.visits import Reaction


class _SentAd:
    """What a starter has of an ad. Reading whole ones would be a sixth of its work."""

    def __init__(self) -> None:
        self._ad: Attributes = {}
        # The names and then the types, as to Python 1, 1.0 and True are equal.
        self.layout: list[object] | None = None

    def abridged(self, message: Run | Describe) -> bytes:
        ad = message.ad
        if (layout := [*ad, *map(type, ad.values())]) == self.layout:
            changes = dict(compress(ad.items(), map(ne, ad.values(), self._ad.values())))
            message = msgspec.structs.replace(message, ad=changes, amends=True)
        self._ad, self.layout = ad, layout
        return frame(message)


class Channel(asyncio.Protocol):
    def __init__(self, heard: Callable[[Progress], None], account: str | None = None) -> None:
        loop = asyncio.get_running_loop()
        self.hello: asyncio.Future[Hello | Unfit] = loop.create_future()
        self.closed = loop.create_future()
        self.files: StarterFiles | None = None
        self.transport: asyncio.Transport | None = None
        self.attempt: AttemptId | None = None
        self.description: Describe | None = None
        # None for one that is not used again: an earlier startd made it, or EXECUTE has moved.
        self.account = account
        self.calls: dict[int, asyncio.Future[Reaction]] = {}
        self.claim = 0
        self.idle_since = 0.0
        self._heard = heard
        self._reader = FrameReader(FromStarter)
        self.job_ad, self.machine_ad = _SentAd(), _SentAd()

    def write(self, data: bytes) -> None:
        if self.transport and not self.transport.is_closing():
            self.transport.write(data)

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        for message in self._reader.feed(data):
            if isinstance(message, Progress):
                self._heard(message)
            elif isinstance(message, Answer):
                if (call := self.calls.get(message.serial)) and not call.done():
                    call.set_result(message.reaction)
            else:
                self.hello.set_result(message)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.hello.done():
            self.hello.set_result(Unfit("it died at once"))
        for call in self.calls.values():
            if not call.done():
                call.set_result(Refusal("the job has ended"))
        self.closed.set_result(None)
