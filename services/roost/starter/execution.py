"""One attempt, from filling its sandbox until the last of its processes has gone. Nothing here waits.

The attempt goes through stages. Each has one child that leads it, and ends only when the starter has no
descendant left, which `wait4` tells without a look at /proc.
"""

import enum
import math
import os
import signal
import time
from contextlib import suppress

import msgspec

from roost.starter import sandbox, tree
from roost.starter.job import Job, JobError
from roost.starter.meter import Meter
from roost.starter.scratch import Scratch
from roost.starter.spawn import spawn
from roost.starter.transfer import Transfer
from roost.wire.execution import Launch
from roost.wire.jobs import End, Ending, Eviction, HoldCode
from roost.wire.starter import Progress, Run, Steer

# A job that ends within this time is reported once, not twice.
_QUIET_SECONDS = 0.005
_FIRST_RETRY_SECONDS = 0.001
_LONGEST_RETRY_SECONDS = 0.25
# A process asleep in the kernel stops only when it wakes, but runs nothing of its own before that.
_UNINTERRUPTIBLE_SECONDS = 0.25
# A wrapper script dies of the soft signal at once; what it started gets this long to finish handling it.
_LINGER_SECONDS = 5.0


class Stage(enum.Enum):
    FILLING = enum.auto()
    RUNNING = enum.auto()
    EMPTYING = enum.auto()


class Execution:
    def __init__(self, run: Run, scratch: Scratch, marker: str, now: float) -> None:
        self.run = run
        self.steer = run.steer
        self.launch: Launch | None = None
        self.ending: Ending | None = None
        # When there is something to tell the startd.
        self.news_due = now + _QUIET_SECONDS
        self.meter = Meter(scratch, now)
        self._scratch = scratch
        self._marker = marker
        self._job = Job(run, scratch.machine_ad)
        self._stage = Stage.RUNNING
        self._leader = 0
        self._status: int | None = None
        self._transfer: Transfer | None = None
        self._inputs: sandbox.Listing = {}
        self._exit = Ending(End.EXITED)
        self._serial = run.steer.serial
        self._stopped = False
        self._stopping_since: float | None = None
        self._last_seen_stopped: set[int] | None = None
        self._eviction: Eviction | None = None
        self._soft_signal = 0
        self._cut_short = False
        self._kill_at = self._retry_at = math.inf
        self._retry_seconds = _FIRST_RETRY_SECONDS

    @property
    def due(self) -> float:
        """When `advance` must next be called, if no child ends before."""
        return math.inf if self.ending else min(self._retry_at, self._kill_at, self.meter.due)

    def progress(self, now: float) -> Progress:
        usage = self.meter.usage(now)
        return Progress(self.run.attempt, self._serial, self.launch, self._stopped, usage, self.ending)

    def begin(self, now: float) -> None:
        try:
            self._scratch.prepare(self.run.ad)
            if self._job.sandboxed:
                steps = sandbox.fill(self._job, self._scratch.path)
                self._move_files(Stage.FILLING, steps, HoldCode.INPUT_TRANSFER, now)
            else:
                self._spawn()
        except JobError as error:
            self._fail(error, now)
        except OSError as error:
            self._end(
                Ending(End.REFUSED, reason=f"cannot prepare {self._scratch.path}: {error.strerror}"), now
            )

    def obey(self, steer: Steer, now: float) -> None:
        self.steer = steer
        # A job that has already exited is not evicted.
        self._reap(now)
        if self.ending:
            return
        self._retry_seconds = _FIRST_RETRY_SECONDS
        if steer.eviction:
            self._kill_at = min(self._kill_at, now + steer.vacate_seconds)
            if not self._eviction:
                self._evict(steer.eviction, now)
        if steer.stopped and not self._eviction:
            self._stopping_since, self._last_seen_stopped = now, None
        else:
            if self._kill_at > now:
                self._continue(now)
            self._serial, self.news_due = steer.serial, now
        self.advance(now)

    def advance(self, now: float) -> None:
        self._retry_at = math.inf
        self._reap(now)
        if self.ending:
            return
        if now >= self._kill_at:
            self._cut_short |= self._status is None
            self._kill_at, self._soft_signal = math.inf, signal.SIGKILL
        if self._soft_signal == signal.SIGKILL or (self._status is not None and not self._lingers(now)):
            tree.signal_each(tree.descendants(), signal.SIGKILL)
            self._retry(now)
        elif self._stopping_since is not None:
            self._stop(now, self._stopping_since)
        if now >= self.meter.due:
            processes = self.meter.sample(now)
            self.news_due = now
            if self._stopped and self._stopping_since is None and any(p.state in "RS" for p in processes):
                # Someone else has continued it.
                self._stopping_since = now
                self._retry(now)

    def _retry(self, now: float) -> None:
        self._retry_at = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)

    def _stop(self, now: float, since: float) -> None:
        """Done when two scans agree, since one can miss the child of a process that forks and exits."""
        processes = tree.descendants()
        tree.signal_each([process for process in processes if process.state != "T"], signal.SIGSTOP)
        still = "TtZXD" if now - since > _UNINTERRUPTIBLE_SECONDS else "TtZX"
        seen = {p.pid for p in processes} if all(p.state in still for p in processes) else None
        if seen is None or seen != self._last_seen_stopped:
            self._last_seen_stopped = seen
            self._retry(now)
            return
        self._stopped, self._stopping_since = True, None
        self._serial, self.news_due = self.steer.serial, now
        self.meter.stop(now)

    def _continue(self, now: float) -> None:
        if self._stopped or self._stopping_since is not None:
            tree.continue_all(tree.descendants())
            self._stopped, self._stopping_since = False, None
            self.meter.resume(now)

    def _evict(self, eviction: Eviction, now: float) -> None:
        self._eviction = eviction
        if self._stage is Stage.FILLING:
            self._kill_at = now
        elif self._stage is Stage.RUNNING and self._status is None:
            self._cut_short = True
            if self._kill_at > now:
                self._soft_signal = self._job.soft_signal(eviction)
                processes = tree.descendants()
                tree.signal_each(processes, self._soft_signal)
                # Whoever stopped them, the job itself included.
                tree.continue_all([process for process in processes if process.state == "T"])

    def _lingers(self, now: float) -> bool:
        if self._soft_signal and any(process.catches(self._soft_signal) for process in tree.descendants()):
            self._kill_at = min(self._kill_at, now + _LINGER_SECONDS)
            return True
        return False

    def _reap(self, now: float) -> None:
        if self.ending:
            return
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                if self._stage is Stage.RUNNING:
                    self.meter.charge(ended[2])
                if ended[0] == self._leader and self._status is None:
                    self._status = ended[1]
        except ChildProcessError:
            assert self._status is not None
            status, self._status = self._status, None
            try:
                self._next_stage(status, now)
            except JobError as error:
                self._fail(error, now)

    def _next_stage(self, status: int, now: float) -> None:
        stage, transfer, self._transfer = self._stage, self._transfer, None
        if stage is Stage.RUNNING:
            self._exit = _exit_of(status)
        failure = None
        try:
            if transfer:
                transfer.conclude(status)
        except JobError as error:
            failure = error
        if (eviction := self._eviction) and self._cut_short and (stage is not Stage.EMPTYING or failure):
            fields = {"reason": eviction.reason, "code": eviction.code, "subcode": eviction.subcode}
            self._end(msgspec.structs.replace(self._exit, kind=End.EVICTED, **fields), now)
        elif failure:
            raise failure
        elif stage is Stage.FILLING:
            with suppress(OSError):
                self._inputs = sandbox.list_files(self._scratch.path)
            self._spawn()
        elif stage is Stage.RUNNING and self._wants_output():
            steps = sandbox.empty(self._job, self._scratch.path, self._inputs)
            self._move_files(Stage.EMPTYING, steps, HoldCode.OUTPUT_TRANSFER, now)
        else:
            self._end(self._exit, now)

    def _wants_output(self) -> bool:
        if not self._job.sandboxed:
            return False
        only_on_success = self._job.text("whentotransferoutput").upper() == "ON_SUCCESS"
        return not only_on_success or self._exit.exit_code == (self._job.value("jobsuccessexitcode") or 0)

    def _spawn(self) -> None:
        self._stage = Stage.RUNNING
        self._leader = spawn(self._job, self._scratch.path, self._marker)
        self.launch = Launch(self._leader, self.run.slot, self._scratch.path)
        self.news_due = min(self.news_due, time.monotonic() + _QUIET_SECONDS)

    def _move_files(self, stage: Stage, steps: sandbox.Steps, code: HoldCode, now: float) -> None:
        self._stage = stage
        transfer = Transfer(steps, code)
        if transfer.child:
            self._transfer, self._leader = transfer, transfer.child
        else:
            self._next_stage(0, now)

    def _fail(self, error: JobError, now: float) -> None:
        self._end(
            self._with_sandbox_kept(error.ending) if self._stage is Stage.EMPTYING else error.ending, now
        )

    def _with_sandbox_kept(self, failure: Ending) -> Ending:
        self.meter.measure_disk()
        reason = failure.reason
        with suppress(OSError):
            name = "kept_" + "_".join(map(str, self.run.attempt[:3])) + f"_{os.urandom(3).hex()}"
            reason += f"; the job's files are kept in {self._scratch.keep(name)}"
        fields = {"reason": reason, "code": failure.code, "subcode": failure.subcode}
        return msgspec.structs.replace(self._exit, kind=End.FAILED, **fields)

    def _end(self, ending: Ending, now: float) -> None:
        self.meter.finish(now)
        self.ending, self.news_due = ending, now
        self._stopped, self._serial = False, self.steer.serial


def _exit_of(status: int) -> Ending:
    if os.WIFSIGNALED(status):
        return Ending(End.EXITED, signal=os.WTERMSIG(status), core_dumped=os.WCOREDUMP(status))
    return Ending(End.EXITED, exit_code=os.WEXITSTATUS(status))
