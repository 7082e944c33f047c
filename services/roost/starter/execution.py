"""One attempt's processes: stopping, continuing, measuring and ending them. Nothing here waits.

A stage of its `Course` ends only when the starter has no descendant left, which `wait4` tells without a look
at /proc.
"""

import math
import os
import signal
import time

from roost.runtime.processes import Process, signal_each
from roost.starter import tree
from roost.starter.course import Course, Fittings, Stage, out_of_memory
from roost.starter.job import Job
from roost.starter.meter import Meter
from roost.wire.execution import Direction
from roost.wire.jobs import End, Ending, Eviction, VacateCode
from roost.wire.starter import Progress, Steer

# A stage that ends within this time is not reported.
_QUIET_SECONDS = 0.02
_AT_ONCE = 0.0
_FIRST_RETRY_SECONDS = 0.001
_LONGEST_RETRY_SECONDS = 0.25
# A process asleep in the kernel stops only when it wakes, but runs nothing of its own before that.
_UNINTERRUPTIBLE_SECONDS = 0.25
# A wrapper script dies of the soft signal at once; what it started gets this long to finish handling it.
_LINGER_SECONDS = 5.0
_ENGINE_EXIT_SECONDS = 10.0
# Timers stand still while the machine sleeps, and a lease does not.
_LEASE_CHECK_SECONDS = 1.0
# How long an interactive job waits for its first shell.
_FIRST_VISIT_SECONDS = 180.0
_DIRECTIONS: dict[Stage, Direction] = {
    Stage.FILLING: "input",
    Stage.SAVING: "output",
    Stage.EMPTYING: "output",
}


class Execution:
    def __init__(self, job: Job, fittings: Fittings, now: float) -> None:
        self.run = run = job.run
        self.steer = run.steer
        self.lease_until = run.lease_until
        self.ending: Ending | None = None
        # When there is something to tell the startd.
        self.news_due = now + _QUIET_SECONDS
        self.meter = Meter(fittings.scratch, run.claim.resources.get("Memory", 0) or 2**40, now)
        self.course = Course(job, fittings, self.meter)
        self._job = job
        self._visits = fittings.visits
        self._begun = False
        self._launched_at = math.inf
        self._status: int | None = None
        self._serial = run.steer.serial
        self._stopped = self._lapsed = False
        self._stopping_since: float | None = None
        self._last_seen_stopped: set[int] | None = None
        # The soft signal, once it is due, and whether it has been sent.
        self._soft_signal = 0
        self._signalled = self._killing = False
        self._kill_at = self._retry_at = self._lease_due = self._killing_since = math.inf
        self._retry_seconds = _FIRST_RETRY_SECONDS

    @property
    def due(self) -> float:
        """When `advance` must next be called, if no child ends before."""
        return (
            math.inf if self.ending else min(self._retry_at, self._kill_at, self._lease_due, self.meter.due)
        )

    def progress(self, now: float) -> Progress:
        course, job = self.course, self._job
        if self.ending:
            return Progress(
                self.run.attempt, self._serial, course.launch, False, self.meter.usage(now), self.ending
            )
        return Progress(
            self.run.attempt,
            self._serial,
            course.launch,
            self._stopped and self.steer.stopped,
            self.meter.usage(now),
            transferring=_DIRECTIONS.get(course.stage, ""),
            streamed=job.transfers.streamed if course.launch and job.relays_streams else [],
            resident_kib=self.meter.resident_kib,
            redelivery=self.run.kept is not None,
        )

    def begin(self, now: float) -> None:
        self._check_lease(now)
        if not self._lapsed:
            self._begun = True
            self.course.begin()
            self._note_stage()

    def renew(self, until: float, now: float) -> None:
        self.lease_until = until
        if not self.ending:
            self.advance(now)

    def obey(self, steer: Steer, now: float) -> None:
        self.steer = steer
        # A job that has already exited is not evicted.
        self._reap()
        if self.ending:
            return
        if steer.eviction:
            self._kill_at = min(self._kill_at, now + steer.vacate_seconds)
            if not self.course.eviction:
                self._evict(steer.eviction, now)
        self._settle(now)
        self.advance(now)

    def advance(self, now: float) -> None:
        self._retry_at = math.inf
        self._reap()
        if self.ending:
            return
        if self._check_lease(now):
            self._settle(now)
        if not self._begun:
            self._await_lease(now)
            return
        if self._job.lookup("interactivejob") is True:
            self._end_with_last_shell(now)
        if now >= self.meter.due:
            self._sample(now)
        if now >= self._kill_at:
            self.course.cut_short |= self._status is None
            self._kill_at, self._killing = math.inf, True
        if self._killing or (self._status is not None and not self._lingers(now)):
            self._kill(now)
            self._retry(now)
        elif self._stopping_since is not None:
            self._stop(now, self._stopping_since)
        elif self._soft_signal and not self._signalled and not self._lapsed:
            self._send_soft_signal(now)

    def _kill(self, now: float) -> None:
        self._killing_since = min(self._killing_since, now)
        if self._job.uses_engine and self.course.stage is Stage.RUNNING:
            signal_each(self._processes() or (), signal.SIGKILL)
            # The engine's own processes end by themselves, once they have recorded how the container did.
            if now < self._killing_since + _ENGINE_EXIT_SECONDS:
                return
        signal_each(tree.descendants(), signal.SIGKILL)

    def _await_lease(self, now: float) -> None:
        self.meter.due = now + _LEASE_CHECK_SECONDS
        if eviction := self.course.eviction:
            self.course.ending = Ending(End.REFUSED, reason=eviction.reason, code=eviction.code)
            self._note_stage()
        elif not self._lapsed and not self.steer.stopped:
            self.begin(now)
        elif self._serial != self.steer.serial:
            self._stopped, self._serial, self.news_due = True, self.steer.serial, _AT_ONCE

    def _check_lease(self, now: float) -> bool:
        """Whether it has just ended, or just been renewed."""
        if self.lease_until is None:
            return False
        left = self.lease_until - time.clock_gettime(time.CLOCK_BOOTTIME)
        self._lease_due = now + min(left, _LEASE_CHECK_SECONDS) if left > 0 else math.inf
        lapsed, self._lapsed = self._lapsed, left <= 0
        return lapsed != self._lapsed

    def _settle(self, now: float) -> None:
        """Starts to stop it, or lets it run, as its lease and its orders now are."""
        self._retry_seconds = _FIRST_RETRY_SECONDS
        if self._lapsed or (self.steer.stopped and not self.course.eviction):
            self._stopping_since, self._last_seen_stopped = now, None
            return
        if self._kill_at > now and (self._stopped or self._stopping_since is not None):
            if self._soft_signal and not self._signalled:
                self._send_soft_signal(now)
            tree.continue_all(self._processes() or [])
            self._stopped, self._stopping_since = False, None
            self.meter.resume(now)
        self._serial, self.news_due = self.steer.serial, _AT_ONCE

    def _processes(self, quickly: bool = False) -> list[Process] | None:
        site = self.course.site
        if site and self.course.stage is Stage.RUNNING:
            return site.enclosure.processes(quickly)
        return tree.descendants()

    def _sample(self, now: float) -> None:
        running = self.course.stage is Stage.RUNNING
        processes = (self._processes(quickly=True) or []) if running else []
        self.meter.sample(processes, now)
        self.news_due = _AT_ONCE
        limit_kib = self.run.memory_limit_mb * 1024
        if 0 < limit_kib < self.meter.resident_kib and self._status is None and not self._killing:
            self._kill_at = now
            self._evict(self.course.eviction or out_of_memory(self._job, self.meter), now)
        elif self._stopped and self._stopping_since is None and any(p.state in "RS" for p in processes):
            # Someone else has continued it.
            self._stopping_since = now

    def _end_with_last_shell(self, now: float) -> None:
        visits = self._visits
        waited = visits.visited or now - self._launched_at > _FIRST_VISIT_SECONDS
        if waited and not visits.sessions and self.course.stage is Stage.RUNNING:
            self.course.dismissed = self._killing = True

    def _retry(self, now: float) -> None:
        self._retry_at = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)

    def _stop(self, now: float, since: float) -> None:
        """Done when two scans agree, since one can miss the child of a process that forks and exits."""
        if (processes := self._processes()) is None:
            self._retry(now)
            return
        signal_each([process for process in processes if process.state != "T"], signal.SIGSTOP)
        still = "TtZXD" if now - since > _UNINTERRUPTIBLE_SECONDS else "TtZX"
        seen = {p.pid for p in processes} if all(p.state in still for p in processes) else None
        if seen is None or seen != self._last_seen_stopped:
            self._last_seen_stopped = seen
            self._retry(now)
            return
        self._stopped, self._stopping_since = True, None
        self._serial, self.news_due = self.steer.serial, _AT_ONCE
        self.meter.stop(now)

    def _evict(self, eviction: Eviction, now: float) -> None:
        """Results and checkpoints that are on their way get the vacate time to arrive."""
        course = self.course
        course.eviction = eviction
        if course.stage is Stage.RUNNING and self._status is None:
            course.cut_short = True
            self._soft_signal = self._job.soft_signal(eviction)
        elif course.stage in (Stage.FILLING, Stage.PREPARING):
            self._kill_at = now
        elif course.stage is not Stage.RUNNING and eviction.code == VacateCode.REMOVED:
            self._kill_at = min(self._kill_at, now + _LINGER_SECONDS)

    def _send_soft_signal(self, now: float) -> None:
        if (processes := self._processes()) is None:
            self._retry(now)
            return
        self._signalled = True
        assert self.course.enclosure is not None
        signal_each(self.course.enclosure.without_runtime(processes), self._soft_signal)
        # Whoever stopped them, the job itself included.
        tree.continue_all([process for process in processes if process.state == "T"])

    def _lingers(self, now: float) -> bool:
        if self._signalled and any(process.catches(self._soft_signal) for process in self._processes() or ()):
            self._kill_at = min(self._kill_at, now + _LINGER_SECONDS)
            return True
        return False

    def _reap(self) -> None:
        if self.ending or not self._begun:
            return
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                # An engine's client is no part of the job.
                if self.course.stage is Stage.RUNNING and not self._job.uses_engine:
                    self.meter.charge(ended[2])
                if ended[0] == self.course.leader and self._status is None:
                    self._status = ended[1]
                elif self._status is None and not self._killing:
                    # A shell that goes with its job is told that, and not how it died.
                    self._visits.note_exit(*ended[:2])
        except ChildProcessError:
            assert self._status is not None
            status, self._status = self._status, None
            self.course.go_on(status)
            self._note_stage()

    def _note_stage(self) -> None:
        course, now = self.course, time.monotonic()
        self._soft_signal, self._signalled, self._killing = 0, False, False
        self._killing_since = math.inf
        if course.ending:
            self.meter.finish(now)
            self.ending, self.news_due = course.ending, _AT_ONCE
            self._stopped, self._serial = False, self.steer.serial
            return
        if self.news_due != _AT_ONCE:
            self.news_due = now + _QUIET_SECONDS
        if course.launch:
            self._launched_at = min(self._launched_at, now)
        if course.eviction:
            # Its files get a vacate time of their own.
            self._kill_at = now + max(
                self.steer.vacate_seconds, _LINGER_SECONDS if course.eviction.hold else 0
            )
        if self._stopped:
            self._stopping_since = now
