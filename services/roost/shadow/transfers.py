"""Answers workers' requests for files, but only from the machine that the schedd says has the attempt."""

import asyncio
import errno
import os
import shutil
import time

import anyio

from roost.formats.errors import FormatError
from roost.formats.settings.shadow import ShadowSettings
from roost.formats.submit.values import url_scheme
from roost.formats.transfers import MatchedJob, Transfers, cause_of, parts_of
from roost.runtime.background import Background
from roost.runtime.daemon import Daemon
from roost.shadow.inputs import InputFiles
from roost.shadow.outputs import OutputFiles
from roost.shadow.spool import Spool, spooled_jobs
from roost.wire.addresses import SCHEDD, is_local_machine
from roost.wire.bus import Outgoing
from roost.wire.errors import RoostError
from roost.wire.jobs import AttemptId, Attributes
from roost.wire.message import Message
from roost.wire.transfer import (
    BLOCK_BYTES,
    SMALL_BYTES,
    AskAttempt,
    AttemptFacts,
    Carry,
    Deliver,
    Errand,
    Inputs,
    ListInputs,
    Output,
    Read,
    Trouble,
)

# How long the schedd's word holds. It gives an attempt to another machine only well after a lease has ended.
_TRUST_SECONDS = 5.0
_ASK_SECONDS = 5.0
# A transfer that has been silent for so long loses its turn.
_TURN_SECONDS = 1.0
_SWEEP_SECONDS = 10.0
_SPOOL_SWEEP_SECONDS = 60.0
# In a value from a worker, these could turn one of the job's names into another path, or into several.
_PATH_SYNTAX = ("/", ",", ";", "=", "..", "$")
_GIVEN_UP = Trouble("the queue does not have this attempt on this machine", errno.EPERM)
_BUSY = Trouble("other jobs' files come first", passing=True)


class _Attempt:
    def __init__(self) -> None:
        # Its requests are carried out in the order of their coming.
        self.lock = asyncio.Lock()
        self.machine = ""
        self.confirmed_at = -_TRUST_SECONDS
        self.used_at = time.monotonic()
        self.files: _Files | None = None


class _Files:
    """All of an attempt that touches the disk, and so runs in a thread."""

    def __init__(self, daemon: Daemon[ShadowSettings], attempt: AttemptId, job: MatchedJob) -> None:
        self._transfers = transfers = Transfers(job)
        self._host = daemon.address.name
        self._name = f"{attempt.cluster}.{attempt.proc}.{attempt.node}"
        self._spool = Spool(daemon.folder / "checkpoints", attempt, job.value("qdate"))
        self._inputs: InputFiles | None = None
        self._outputs = OutputFiles(self._name, self._locate, transfers.streamed)
        self._checkpoint: tuple[int, OutputFiles] | None = None

    def serve(self, errand: Errand) -> Message:
        if isinstance(errand, Deliver):
            return self._save(errand) if errand.checkpoint else self._outputs.take(errand)
        if self._inputs is None:
            checkpoint = self._spool.latest() if self._transfers.saves_checkpoints else None
            self._inputs = InputFiles(self._transfers, self._host, checkpoint)
        if isinstance(errand, Read):
            return self._inputs.read(errand)
        if isinstance(listing := self._inputs.list(), Inputs):
            self._outputs.restart_streams()
        return listing

    def abandon(self) -> None:
        self._outputs.abandon()

    @property
    def has_drafts(self) -> bool:
        return self._outputs.has_drafts

    def _locate(self, output: Output, is_folder: bool) -> tuple[str, list[str]]:
        named, below = self._transfers.destination(output, is_folder)
        if url_scheme(named):
            raise ValueError("the job sends this output to a URL")
        path = os.path.join(self._transfers.iwd, named)
        # Folders are made as they are needed, but not one that may only be unmounted.
        if not os.path.isabs(named):
            os.stat(self._transfers.iwd)
        return path, below

    def _save(self, delivery: Deliver) -> Message:
        if not self._transfers.saves_checkpoints:
            return Trouble("the job saves no checkpoints", errno.EPERM)
        number = delivery.checkpoint
        if self._checkpoint is None or self._checkpoint[0] != number:
            draft = str(self._spool.draft(number))
            files = OutputFiles(self._name, lambda output, _: (draft, parts_of(output.relative)), [])
            self._checkpoint = number, files
        delivered = self._checkpoint[1].take(delivery)
        if delivery.complete:
            self._spool.complete(number)
        return delivered


class TransferDesk:
    def __init__(self, daemon: Daemon[ShadowSettings]) -> None:
        self._daemon = daemon
        self._attempts: dict[AttemptId, _Attempt] = {}
        # For inputs and for outputs: those whose turn it is.
        self._turns: dict[bool, set[_Attempt]] = {True: set(), False: set()}
        self._background = Background(daemon.inbox)

    def take(self, machine: str, request: Carry, reply_to: str) -> None:
        # Any user can send as a local machine, and our questions to the schedd count against our owner.
        if not is_local_machine(machine) or machine.partition("+")[0] == self._daemon.address.account:
            self._background.start(self._answer(machine, request, reply_to))

    async def run(self) -> None:
        """Clears up after attempts that have ended, and jobs that have left the queue."""
        spool_due = 0.0
        while True:
            await anyio.sleep(_SWEEP_SECONDS)
            try:
                await self._sweep_attempts()
                if time.monotonic() >= spool_due:
                    spool_due = time.monotonic() + _SPOOL_SWEEP_SECONDS
                    for job, folder in list(spooled_jobs(self._daemon.folder / "checkpoints")):
                        if not (await self._ask(job)).queued:
                            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
            except RoostError:
                continue

    async def _sweep_attempts(self) -> None:
        def is_idle(attempt: _Attempt) -> bool:
            return not attempt.lock.locked() and time.monotonic() - attempt.used_at > _SWEEP_SECONDS

        for name, attempt in list(self._attempts.items()):
            if is_idle(attempt) and attempt.files and attempt.files.has_drafts:
                if (await self._ask(name)).machine:
                    continue
                await asyncio.to_thread(attempt.files.abandon)
            if is_idle(attempt):
                del self._attempts[name]

    async def _ask(self, attempt: AttemptId) -> AttemptFacts:
        bus = await self._daemon.link.bus()
        return await bus.request(SCHEDD, AskAttempt(attempt), AttemptFacts, _ASK_SECONDS)

    async def _answer(self, machine: str, request: Carry, reply_to: str) -> None:
        attempt = self._attempts.get(request.attempt) or self._attempts.setdefault(
            request.attempt, _Attempt()
        )
        async with attempt.lock:
            try:
                reply = await self._serve(machine, request, attempt)
            except RoostError as error:
                reply = Trouble(str(error), passing=True)
            except (OSError, ValueError, FormatError) as error:
                reply = Trouble(cause_of(error), getattr(error, "errno", None) or errno.EINVAL)
            attempt.used_at = time.monotonic()
        await self._daemon.link.send([Outgoing(reply_to, reply)])

    async def _serve(self, machine: str, request: Carry, attempt: _Attempt) -> Message:
        if time.monotonic() - attempt.confirmed_at >= _TRUST_SECONDS or attempt.files is None:
            asked_at = time.monotonic()
            facts = await self._ask(request.attempt)
            attempt.machine, attempt.confirmed_at = facts.machine, asked_at
            if facts.machine == machine and attempt.files is None:
                job = MatchedJob(facts.ad, _harmless(request.machine_ad))
                attempt.files = _Files(self._daemon, request.attempt, job)
        if attempt.machine != machine or attempt.files is None:
            return _GIVEN_UP
        if not self._has_turn(attempt, request.errand):
            return _BUSY
        return await asyncio.to_thread(attempt.files.serve, request.errand)

    def _has_turn(self, attempt: _Attempt, errand: Errand) -> bool:
        if isinstance(errand, ListInputs):
            return True
        settings = self._daemon.settings
        if isinstance(errand, Read):
            size, limit = sum(length for _, _, length in errand.parts), settings.max_uploads
        else:
            size, limit = sum(len(piece.content) for piece in errand.pieces), settings.max_downloads
        turns = self._turns[isinstance(errand, Read)]
        if size < SMALL_BYTES or not limit or attempt in turns:
            if size < BLOCK_BYTES:
                # The end of a file, and likely of the transfer.
                turns.discard(attempt)
            return True
        now = time.monotonic()
        turns -= {other for other in turns if not other.lock.locked() and now - other.used_at > _TURN_SECONDS}
        if len(turns) >= limit:
            return False
        if size >= BLOCK_BYTES:
            turns.add(attempt)
        return True


def _harmless(machine_ad: Attributes) -> Attributes:
    return {
        name: value
        for name, value in machine_ad.items()
        if isinstance(value, int | float)
        or (isinstance(value, str) and value != "." and not any(mark in value for mark in _PATH_SYNTAX))
    }
