"""The startd's side of its starters: making, finding again, reusing and ending them."""

import asyncio
import math
import signal
import socket
import subprocess
import sys
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
import structlog

from roost.runtime.background import Background
from roost.runtime.inbox import Inbox
from roost.runtime.processes import signal_each
from roost.startd import remains
from roost.startd.channel import Channel
from roost.startd.core.state import Begin, Dismiss, Tell
from roost.wire.frames import frame, socket_address
from roost.wire.jobs import AttemptId, End, Ending
from roost.wire.message import Refusal
from roost.wire.starter import (
    Call,
    Describe,
    Forget,
    Fork,
    Hello,
    Progress,
    Run,
    StarterFiles,
    Unfit,
)
from roost.wire.visits import Action, Reaction

_IDLE_SECONDS = 60.0
_MAX_TRIES = 3
_EXIT_SECONDS = 5.0
_CALL_SECONDS = 30.0
_FORGET = frame(Forget())

log = structlog.get_logger()


class _Job:
    """An attempt, from its `Begin` until it is acknowledged."""

    __slots__ = ("begin", "later", "starter", "tries")

    def __init__(self, begin: Begin | None, starter: Channel | None = None) -> None:
        # Kept until a starter is known to have it, with what it was told meanwhile.
        self.begin = begin
        self.later = b""
        self.starter = starter
        self.tries = 0


class Starters:
    """Puts each `Progress` in the inbox, and makes one up for an attempt whose starter fails it."""

    def __init__(self, folder: Path, inbox: Inbox) -> None:
        self.execute = folder
        self.cgroup = ""
        # Whether one starter of the startd's own account is always ready.
        self.keeps_spare = False
        self._folder = folder
        self._inbox = inbox
        self._jobs: dict[AttemptId, _Job] = {}
        self._unplaced: defaultdict[str, deque[_Job]] = defaultdict(deque)
        # By the claim that each last served, whose ad it has; the longest idle first.
        self._idle: dict[Channel, None] = {}
        self._by_claim: dict[int, Channel] = {}
        self._connected: set[Channel] = set()
        self._forking: Counter[str] = Counter()
        self._serials = count()
        self._template: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._background = Background(inbox)
        self._closing = False

    async def recover(self) -> list[tuple[Run | None, Progress]]:
        """What an earlier startd left. Where the starter has gone there is no Run, and an ending."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._warm_template()
        names = {path.stem for path in self._folder.iterdir()}
        found = await asyncio.gather(*(self._find(StarterFiles(self._folder, name)) for name in names))
        return list(filter(None, found))

    def configure(self, execute: Path) -> None:
        if execute != self.execute:
            self.execute = execute
            for starter in self._connected:
                starter.account = None
            self.retire_idle()

    def carry_out(self, instructions: list[Begin | Tell | Dismiss]) -> None:
        freed = []
        for instruction in instructions:
            if isinstance(instruction, Begin):
                job = self._jobs[instruction.run.attempt] = _Job(instruction)
                self._unplaced[instruction.account].append(job)
            elif isinstance(instruction, Tell):
                self._tell(instruction)
            elif (done := self._jobs.pop(instruction.attempt, None)) and (starter := done.starter):
                starter.attempt = None
                if starter in self._connected:
                    self._rest(starter)
                    freed.append(starter)
                elif starter.files:
                    starter.files.logbook.unlink(missing_ok=True)
        self._place()
        for starter in freed:
            # Its next Run says as much.
            if starter.attempt is None:
                starter.write(_FORGET)

    async def call(self, attempt: AttemptId, action: Action) -> Reaction:
        job = self._jobs.get(attempt)
        if job is None or (starter := job.starter) is None or starter not in self._connected:
            return Refusal("the job has not started yet")
        serial = next(self._serials)
        answer: asyncio.Future[Reaction] = asyncio.get_running_loop().create_future()
        starter.calls[serial] = answer
        starter.write(frame(Call(serial, action)))
        try:
            return await asyncio.wait_for(answer, _CALL_SECONDS)
        except TimeoutError:
            return Refusal("the job's starter does not answer")
        finally:
            del starter.calls[serial]

    def heard(self, progress: Progress) -> None:
        if job := self._jobs.get(progress.attempt):
            job.begin = None
        self._inbox.put(progress)

    def retire_idle(self) -> None:
        spare = next((one for one in reversed(self._idle) if one.account == "" and self.keeps_spare), None)
        for starter in list(self._idle):
            overdue = time.monotonic() - starter.idle_since >= _IDLE_SECONDS
            if starter.account is None or (overdue and starter is not spare):
                self._hang_up(starter)
        if self.keeps_spare and not (self._forking[""] or any(one.account == "" for one in self._connected)):
            self._forking[""] += 1
            self._background.start(self._fork(""))

    async def close(self) -> None:
        """Starters with no running job exit, and the template with the last of them."""
        self._closing = True
        for starter in list(self._connected):
            self._hang_up(starter)
        if self._template:
            self._template[1].close()
        if self._background.tasks:
            await asyncio.wait(self._background.tasks, timeout=_EXIT_SECONDS)
        if self._template:
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._template[0].wait, _EXIT_SECONDS)

    def _tell(self, tell: Tell) -> None:
        if job := self._jobs.get(tell.attempt):
            data = frame(tell.message)
            if job.begin:
                job.later += data
            if starter := job.starter:
                starter.write(data)
                if isinstance(tell.message, Describe):
                    starter.description, starter.machine_ad.layout = tell.message, None

    def _rest(self, starter: Channel) -> None:
        starter.idle_since = time.monotonic()
        self._idle[starter] = None
        self._by_claim[starter.claim] = starter

    def _wake(self, starter: Channel) -> None:
        self._idle.pop(starter, None)
        if self._by_claim.get(starter.claim) is starter:
            del self._by_claim[starter.claim]

    def _place(self) -> None:
        for account, jobs in list(self._unplaced.items()):
            while jobs and (starter := self._idle_for(jobs[0], account)):
                job = jobs.popleft()
                assert job.begin is not None
                run, description, _ = job.begin
                self._wake(starter)
                job.starter, starter.attempt, starter.claim = starter, run.attempt, run.claim.id
                preface = (
                    b"" if starter.description is description else starter.machine_ad.abridged(description)
                )
                starter.description = description
                if job.later:
                    starter.description = starter.machine_ad.layout = None
                starter.write(preface + starter.job_ad.abridged(run) + job.later)
            while self._forking[account] < len(jobs) and not self._closing:
                self._forking[account] += 1
                self._background.start(self._fork(account))
            if not jobs:
                del self._unplaced[account]

    def _idle_for(self, job: _Job, account: str) -> Channel | None:
        assert job.begin is not None
        if (last := self._by_claim.get(job.begin.run.claim.id)) and last.account == account:
            return last
        return next((starter for starter in reversed(self._idle) if starter.account == account), None)

    def _warm_template(self) -> socket.socket:
        if self._template is None or self._template[0].poll() is not None:
            if self._template:
                self._template[1].close()
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                command = [sys.executable, "-P", "-m", "roost.starter", str(self._folder)]
                process = subprocess.Popen(
                    command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
                )
            ours.setblocking(False)
            self._template = process, ours
        return self._template[1]

    async def _fork(self, account: str) -> None:
        starter = Channel(self.heard, account)
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                await asyncio.get_running_loop().create_unix_connection(lambda: starter, sock=ours)
                await self._request(theirs, account)
            hello = await starter.hello
        except OSError as error:
            hello = Unfit(str(error))
        self._forking[account] -= 1
        if isinstance(hello, Hello):
            self._welcome(starter, hello)
        elif self._unplaced.get(account):
            self._try_again(self._unplaced[account].popleft(), hello)
        self._place()

    async def _request(self, connection: socket.socket, account: str) -> None:
        request = msgspec.msgpack.encode(Fork(str(self.execute), account, self.cgroup))
        while not self._closing:
            try:
                socket.send_fds(self._warm_template(), [request], [connection.fileno()])
                return
            except BlockingIOError:
                await asyncio.sleep(0.01)

    def _try_again(self, job: _Job, unfit: Unfit) -> None:
        assert job.begin is not None
        job.tries += 1
        job.starter = None
        if job.tries < _MAX_TRIES and not unfit.hold_code:
            self._unplaced[job.begin.account].appendleft(job)
            return
        log.error("cannot make a starter", cause=unfit.reason)
        run = job.begin.run
        ending = Ending(End.REFUSED, reason=f"cannot make a starter: {unfit.reason}")
        if unfit.hold_code and not run.kept:
            reason = f"the job cannot start on {run.slot.partition('@')[2]}: {unfit.reason}"
            ending = Ending(End.FAILED, reason=reason, code=unfit.hold_code)
        self.heard(Progress(run.attempt, ending=ending))

    def _welcome(self, starter: Channel, hello: Hello) -> None:
        starter.files = StarterFiles(self._folder, hello.name)
        self._connected.add(starter)
        if hello.run:
            starter.attempt = hello.run.attempt
            self._jobs[starter.attempt] = _Job(None, starter)
        else:
            self._rest(starter)
        self._background.start(self._outlive(starter, starter.files))
        if self._closing:
            self._hang_up(starter)

    def _hang_up(self, starter: Channel) -> None:
        """Only our half, so that the other tells when it has gone."""
        self._wake(starter)
        if starter.transport and not starter.transport.is_closing():
            starter.transport.write_eof()

    async def _outlive(self, starter: Channel, files: StarterFiles) -> None:
        await starter.closed
        self._wake(starter)
        self._connected.discard(starter)
        attempt = starter.attempt
        if not await self._has_exited(files):
            return
        progress = await asyncio.to_thread(remains.clear_up, files, just_died=True)
        job = self._jobs.get(attempt) if attempt else None
        if progress and job and progress.attempt == attempt:
            if not self._closing:
                log.warning("a starter died", starter=files.name, attempt=str(attempt))
            self.heard(progress)
            return
        files.logbook.unlink(missing_ok=True)
        if job and job.begin:
            # It died before it wrote the attempt down, and so before it started it.
            self._try_again(job, Unfit("it died"))
            self._place()
        elif job and attempt:
            raise RuntimeError(f"{files.logbook} has lost attempt {attempt}")

    async def _has_exited(self, files: StarterFiles) -> bool:
        """A starter hangs up before it tidies. It stays only if we are leaving and its job will not die."""
        logbook = remains.read_logbook(files)
        deadline = time.monotonic() + _EXIT_SECONDS if self._closing else math.inf
        while logbook and remains.is_alive(logbook):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.005)
        return True

    async def _find(self, files: StarterFiles) -> tuple[Run | None, Progress] | None:
        while (logbook := remains.read_logbook(files)) and remains.is_alive(logbook):
            try:
                signal_each([logbook.starter], signal.SIGCONT)
                with socket_address(files.socket) as address:
                    _, starter = await asyncio.get_running_loop().create_unix_connection(
                        lambda: Channel(self.heard), address
                    )
                hello = await starter.hello
            except (FileNotFoundError, ConnectionError) as error:
                hello = Unfit(str(error))
            if isinstance(hello, Hello):
                self._welcome(starter, hello)
                return (hello.run, hello.progress) if hello.progress else None
            # It is on its way out.
            await asyncio.sleep(0.005)
        progress = await asyncio.to_thread(remains.clear_up, files, just_died=False)
        if progress is None:
            return None
        gone = Channel(self.heard)
        gone.files = files
        self._jobs[progress.attempt] = _Job(None, gone)
        return None, progress
