"""Reaching a job of one's own while it runs: its output so far, its standard input, and shells beside it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, TypeVar

from roost.classad import ClassAd, evaluate_attribute
from roost.client.targets import OneId, target
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError, RoostError
from roost.wire.jobs import JobId, JobStatus
from roost.wire.message import Done, Message
from roost.wire.visits import (
    JOB_INPUT,
    VISIT_BYTES,
    Action,
    CloseShell,
    Fed,
    Feed,
    Listen,
    OpenShell,
    Peek,
    Peeked,
    Said,
    Terminal,
    Visit,
)

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool

Reply = TypeVar("Reply", bound=Message)
Stream = Literal["stdout", "stderr"]

ATTRIBUTES = (
    *(
        "ClusterId",
        "ProcId",
        "Owner",
        "SubmitHost",
        "JobStatus",
        "Iwd",
        "Out",
        "Err",
        "NumJobStarts",
        "HoldReason",
    ),
    *("RemoteHost", "AllRemoteHosts", "JobPid", "WhenToTransferOutput", "SuccessCheckpointExitCode"),
)
_ASK_SECONDS = 10.0
_SHORTEST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.25


async def output(
    pool: "AsyncPool",
    job: OneId,
    stream: Stream = "stdout",
    *,
    last: int | None = None,
    file: str | None = None,
) -> bytes:
    """What a job has written so far, or its `last` bytes, whether it is running or has finished.

    `file` names a file in its working folder instead.
    """
    reader = OutputReader(pool, stream, last, file)
    return b"".join([block async for block in reader.read(await _ad_of(pool, job))])


async def follow_output(
    pool: "AsyncPool",
    job: OneId,
    stream: Stream = "stdout",
    *,
    last: int | None = None,
    file: str | None = None,
) -> AsyncIterator[bytes]:
    """As `output`, and then each further block until the job has finished or is held."""
    reader, pause = OutputReader(pool, stream, last, file), _SHORTEST_PAUSE_SECONDS
    waiting = asyncio.create_task(pool.wait(str(_id_of(await _ad_of(pool, job)))))
    try:
        while True:
            ended, ad = waiting.done(), await _ad_of(pool, job)
            if ended or is_launched(ad):
                async for block in reader.read(ad, following=not ended):
                    pause = _SHORTEST_PAUSE_SECONDS
                    yield block
            if ended:
                await waiting
                return
            await asyncio.wait([waiting], timeout=pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    finally:
        waiting.cancel()


def is_launched(ad: ClassAd) -> bool:
    return ad["JobStatus"] in (JobStatus.RUNNING, JobStatus.SUSPENDED) and "JobPid" in ad


def stream_path(ad: ClassAd, stream: Stream) -> str | None:
    """On the submit host; for a parallel job, node 0's. None if it is discarded or joins the output."""
    from roost.formats.submit.values import NODE_PLACEHOLDER

    iwd, *names = (evaluate_attribute(name, ad) for name in ("Iwd", "Out", "Err"))
    out, err = (
        os.path.join(str(iwd), name).replace(NODE_PLACEHOLDER, "0") if isinstance(name, str) else os.devnull
        for name in names
    )
    path = out if stream == "stdout" else os.devnull if err == out else err
    return None if path == os.devnull else path


class OutputReader:
    """Reads on from where it was: from the worker while the job runs, and then from the file that it left."""

    def __init__(self, pool: "AsyncPool", stream: Stream, last: int | None, file: str | None) -> None:
        self._pool = pool
        self._stream = stream
        self._file = file
        # None is wherever the end turns out to be.
        self._offset = 0 if last is None else -last or None
        self._attempt = 0

    async def read(self, ad: ClassAd, following: bool = False) -> AsyncIterator[bytes]:
        await _check_owner(self._pool, ad)
        path = os.path.join(str(ad.get("Iwd")), self._file) if self._file else stream_path(ad, self._stream)
        if path is None or not ad.get("NumJobStarts"):
            return
        if is_launched(ad):
            try:
                async for block in self._from_worker(ad):
                    yield block
                return
            except RoostError:
                # It may have just ended; the caller will look again.
                if following:
                    return
                if is_launched(await _ad_of(self._pool, str(_id_of(ad)))) and not os.path.isfile(path):
                    raise
        if (host := ad.get("SubmitHost", "")) != self._pool.session.host:
            raise RefusedError(
                f"the output of job {_id_of(ad)} is in {path} on {host or 'the first host of the pool'}"
            )
        if os.path.isfile(path):
            with open(path, "rb") as file:
                self._offset = self._start(os.fstat(file.fileno()).st_size)
                file.seek(self._offset)
                while block := file.read(VISIT_BYTES):
                    self._offset += len(block)
                    yield block

    async def _from_worker(self, ad: ClassAd) -> AsyncIterator[bytes]:
        visitor = Visitor(self._pool, ad)
        resumes = "SuccessCheckpointExitCode" in ad or ad.get("WhenToTransferOutput") == "ON_EXIT_OR_EVICT"
        while True:
            peek = Peek(
                self._file or self._stream, -1 if self._offset is None else self._offset, bool(self._file)
            )
            peeked = await visitor.ask(peek, Peeked)
            if self._attempt not in (0, peeked.attempt) and not resumes:
                self._offset = 0
            self._attempt, self._offset = peeked.attempt, self._start(peeked.size)
            if self._offset == peeked.offset:
                self._offset += len(peeked.content)
                if peeked.content:
                    yield peeked.content
            if self._offset >= peeked.size:
                return

    def _start(self, size: int) -> int:
        if self._offset is None or self._offset < 0:
            return max(0, size + (self._offset or 0))
        # A job that starts again starts its output again.
        return self._offset if self._offset <= size else 0


class Visitor:
    def __init__(self, pool: "AsyncPool", ad: ClassAd, node: int = 0) -> None:
        slots = str(ad.get("AllRemoteHosts") or ad["RemoteHost"]).split(",")
        if not 0 <= node < len(slots):
            raise RefusedError(f"job {_id_of(ad)} has no node {node}")
        self._pool = pool
        self._job = _id_of(ad)
        self._node = node
        self._startd = Address(Role.STARTD, slots[node].partition("@")[2])

    async def ask(self, action: Action, kind: type[Reply]) -> Reply:
        return await self._pool.session.ask(
            self._startd, Visit(self._job, action, self._node), kind, _ASK_SECONDS
        )

    async def feed(self, session: str, offset: int, content: bytes, end: bool = False) -> None:
        """Returns once all of it has been taken."""
        pause = _SHORTEST_PAUSE_SECONDS / 16
        while True:
            taken = (await self.ask(Feed(session, offset, content, end), Fed)).offset - offset
            offset, content = offset + taken, content[taken:]
            if not content:
                return
            await asyncio.sleep(0 if taken else pause)
            pause = _SHORTEST_PAUSE_SECONDS / 16 if taken else min(2 * pause, _LONGEST_PAUSE_SECONDS)


async def until_launched(pool: "AsyncPool", job: OneId) -> ClassAd:
    """RefusedError once it is held or has finished."""
    pause = _SHORTEST_PAUSE_SECONDS / 4
    while not is_launched(ad := await _ad_of(pool, job)):
        if ad["JobStatus"] not in (JobStatus.IDLE, JobStatus.RUNNING):
            state = f"is held: {ad.get('HoldReason')}" if ad["JobStatus"] == JobStatus.HELD else "has ended"
            raise RefusedError(f"job {_id_of(ad)} {state}")
        await asyncio.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
    return ad


async def feed_job(pool: "AsyncPool", job: OneId, blocks: AsyncIterator[bytes]) -> None:
    """Gives these to a job with `InputFromClient`, until cancelled. If it starts again, it gets the rest."""
    offset, block, visitor = 0, b"", None
    while True:
        try:
            visitor = visitor or Visitor(pool, await until_launched(pool, job))
            block = block or await anext(blocks, b"")
            await visitor.feed(JOB_INPUT, offset, block, end=not block)
            offset += len(block)
            if block:
                block = b""
                continue
        except RoostError:
            pass
        visitor = None
        await asyncio.sleep(1)


class Shell:
    """A process beside a running job: in its folder and any container, with its environment."""

    def __init__(self, visitor: Visitor) -> None:
        self._visitor = visitor
        self._session = os.urandom(12).hex()

    async def run(
        self,
        command: Sequence[str],
        terminal: Terminal | None,
        typed: AsyncIterator[bytes],
        show: Callable[[Said], None],
    ) -> int:
        """Its exit code."""
        await self._visitor.ask(OpenShell(self._session, list(command), terminal), Done)
        typing = asyncio.create_task(self._type(typed, terminal is not None))
        try:
            number = 0
            while (said := await self._visitor.ask(Listen(self._session, number), Said)).exit_code is None:
                show(said)
                number += 1
            return said.exit_code
        finally:
            typing.cancel()
            with suppress(RoostError, TimeoutError):
                await asyncio.wait_for(self._visitor.ask(CloseShell(self._session), Done), 2)

    async def resize(self, terminal: Terminal) -> None:
        with suppress(RoostError):
            await self._visitor.ask(Feed(self._session, resized=terminal), Fed)

    async def _type(self, typed: AsyncIterator[bytes], is_terminal: bool) -> None:
        offset = 0
        # `run` hears of the same failure, and reports it.
        with suppress(RoostError):
            async for block in typed:
                await self._visitor.feed(self._session, offset, block)
                offset += len(block)
            await self._visitor.feed(self._session, offset, b"\x04" * is_terminal, end=not is_terminal)


async def _ad_of(pool: "AsyncPool", job: OneId) -> ClassAd:
    cluster, proc = target(job)
    name = f"{cluster}.{proc or 0}"
    ads = await pool.jobs(name, attributes=ATTRIBUTES) or await pool.history(name, attributes=ATTRIBUTES)
    if not ads:
        raise RefusedError(f"there is no job {name}")
    await _check_owner(pool, ads[0])
    return ads[0]


async def _check_owner(pool: "AsyncPool", ad: ClassAd) -> None:
    """An admin is no exception: the paths in a job's ad are its owner's choice, and we would open them."""
    if ad["Owner"] != (await pool.session.connect()).address.account:
        raise RefusedError(f"job {_id_of(ad)} is {ad['Owner']}'s")


def _id_of(ad: ClassAd) -> JobId:
    return JobId(int(str(ad["ClusterId"])), int(str(ad["ProcId"])))
