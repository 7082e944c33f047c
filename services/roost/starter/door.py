"""Asking the owner's shadow, through the startd, for as long as it takes either of them to come back."""

import math
import os
import select
import socket
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from roost.starter.transfer import Transfer
from roost.wire.frames import frame
from roost.wire.jobs import AttemptId, Attributes
from roost.wire.message import Refusal
from roost.wire.starter import DOOR_FOLDER, DOOR_SOCKET
from roost.wire.transfer import WINDOW, Blocks, Carry, Delivered, Errand, Inputs, Trouble

Reply = Inputs | Blocks | Delivered | Trouble

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1.0
_FIRST_WAIT_SECONDS = 5.0
_LONGEST_WAIT_SECONDS = 300.0
_decode = msgspec.msgpack.Decoder(Reply | Refusal).decode


class ShadowAwayError(Exception):
    pass


class Door:
    """A connection to the startd that lasts from job to job."""

    def __init__(self, startd_folder: Path) -> None:
        (folder := startd_folder / DOOR_FOLDER).mkdir(0o711, exist_ok=True)
        # The way in, once this process may no longer enter the folders above.
        self._folder = os.open(folder, os.O_PATH)
        self._socket: socket.socket | None = None
        self.unanswered = 0

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self.unanswered = None, 0

    def send(self, request: Carry) -> None:
        if self._socket is None:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.connect(f"/proc/self/fd/{self._folder}/{DOOR_SOCKET}")
        self.unanswered += 1
        self._socket.sendall(frame(request))

    def is_ready(self, seconds: float) -> bool:
        assert self._socket is not None
        return bool(select.select([self._socket], [], [], max(0.0, seconds))[0])

    def receive(self) -> Reply | None:
        """The answer to the oldest request. None if the shadow gave none."""
        body = self._exactly(int.from_bytes(self._exactly(4)))
        self.unanswered -= 1
        reply: Reply | Refusal | None = _decode(body) if body else None
        return Trouble(reply.reason) if isinstance(reply, Refusal) else reply

    def _exactly(self, size: int) -> bytearray:
        assert self._socket is not None
        view = memoryview(body := bytearray(size))
        while view:
            if not (count := self._socket.recv_into(view)):
                raise ConnectionResetError
            view = view[count:]
        return body


class ShadowLine:
    def __init__(
        self,
        door: Door,
        transfer: Transfer,
        attempt: AttemptId,
        machine_ad: Attributes,
        patience_seconds: float,
    ) -> None:
        self.transfer = transfer
        self._door = door
        self._attempt = attempt
        self._machine_ad = machine_ad
        self._patience_seconds = patience_seconds
        self._wait_seconds = _FIRST_WAIT_SECONDS

    def ask(self, errand: Errand) -> Reply:
        return next(self.ask_each([errand]))

    def ask_each(self, errands: Iterable[Errand]) -> Iterator[Reply]:
        """The answers in order, with several under way. ShadowAwayError once its patience is spent."""
        door, source = self._door, iter(errands)
        pending: deque[Errand] = deque()
        pause, away_since = _FIRST_PAUSE_SECONDS, math.inf
        if door.unanswered:
            door.close()
        while True:
            # After a refusal one request is enough to learn when to go on.
            window = WINDOW if pause == _FIRST_PAUSE_SECONDS else 1
            while len(pending) < window and (errand := next(source, None)):
                pending.append(errand)
            if not pending:
                return
            asked_at = time.monotonic()
            reply = self._exchange(list(pending)[:window])
            if reply is not None and not (isinstance(reply, Trouble) and reply.passing):
                pending.popleft()
                pause, away_since = _FIRST_PAUSE_SECONDS, math.inf
                yield reply
                continue
            door.close()
            self.transfer.take_long()
            now = time.monotonic()
            if now - asked_at > self._wait_seconds / 2:
                # The line or the disk may only be slow.
                self._wait_seconds = min(2 * self._wait_seconds, _LONGEST_WAIT_SECONDS)
            away_since = math.inf if reply else min(away_since, now)
            if now - away_since > self._patience_seconds:
                raise ShadowAwayError
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _exchange(self, errands: list[Errand]) -> Reply | None:
        """Sends those that have not been sent, and gives the answer to the first."""
        door = self._door
        try:
            for errand in errands[door.unanswered :]:
                door.send(Carry(self._attempt, errand, self._machine_ad, self._wait_seconds))
            if self.transfer.child is None and not door.is_ready(self.transfer.seconds_left):
                self.transfer.take_long()
            return door.receive()
        except OSError:
            return None
