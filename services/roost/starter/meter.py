"""What an attempt has used: exactly for processes that have ended, and by sampling for the rest."""

import resource
import time
from collections.abc import Iterator

from roost.runtime.processes import Process
from roost.starter import tree
from roost.starter.scratch import Scratch
from roost.wire.jobs import Usage

_FIRST_SAMPLE_SECONDS = 0.25
_LONGEST_SAMPLE_SECONDS = 3.0
# For a job that has more than half of its memory.
_CLOSE_SAMPLE_SECONDS = 1.0
# A large scratch folder is measured over several samples, so that no order or lease waits for it.
_DISK_WALK_SECONDS = 0.015
# The kernel's counts of resident pages are approximate.
_PEAK_SLACK_KIB = 1024


class Meter:
    # The starter's own peak, when it was last asked.
    _own_kib = 0

    def __init__(self, scratch: Scratch, allowance_mb: int, now: float) -> None:
        self.resident_kib = self.received_bytes = self.sent_bytes = 0
        self._allowance_kib = allowance_mb * 1024
        self.due = now + _FIRST_SAMPLE_SECONDS
        self._scratch = scratch
        self._began = now
        self._walk: Iterator[int] | None = None
        self._ended: float | None = None
        self._stopped_since: float | None = None
        self._stopped_seconds = 0.0
        self._reaped_user = self._reaped_system = self._user = self._system = 0.0
        self.peak_kib = self._disk_kib = 0

    def usage(self, now: float) -> Usage:
        now = self._ended or now
        return Usage(
            wall_seconds=now - self._began,
            stopped_seconds=self._stopped_seconds + now - (self._stopped_since or now),
            user_seconds=max(self._user, self._reaped_user),
            system_seconds=max(self._system, self._reaped_system),
            memory_kib=self.peak_kib,
            disk_kib=self._disk_kib,
            received_bytes=self.received_bytes,
            sent_bytes=self.sent_bytes,
        )

    def stop(self, now: float) -> None:
        self._stopped_since = self._stopped_since or now

    def resume(self, now: float) -> None:
        self._stopped_seconds += now - (self._stopped_since or now)
        self._stopped_since = None

    def charge(self, used: resource.struct_rusage) -> None:
        self._reaped_user += used.ru_utime
        self._reaped_system += used.ru_stime
        # A child's peak is never below that of the process that spawned it, so a lesser one says nothing.
        if used.ru_maxrss > Meter._own_kib + _PEAK_SLACK_KIB:
            Meter._own_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            if used.ru_maxrss > Meter._own_kib + _PEAK_SLACK_KIB:
                self.reach(used.ru_maxrss)

    def reach(self, memory_kib: int) -> None:
        self.peak_kib = max(self.peak_kib, memory_kib)

    def sample(self, processes: list[Process], now: float) -> None:
        self._user = max(self._user, self._reaped_user + sum(p.user_seconds for p in processes))
        self._system = max(self._system, self._reaped_system + sum(p.system_seconds for p in processes))
        self.resident_kib = sum(p.resident_kib for p in processes)
        # That counts mapped files, and shared pages once in each process. No job is judged on it.
        if self.resident_kib > self._allowance_kib:
            self.resident_kib = sum(tree.private_kib(p, proportional=False) for p in processes)
        if self.resident_kib > self._allowance_kib and len(processes) > 1:
            self.resident_kib = sum(tree.private_kib(p, proportional=True) for p in processes)
        self.reach(self.resident_kib)
        self._walk_on()
        close = 2 * self.resident_kib > self._allowance_kib
        self.due = now + min(now - self._began, _CLOSE_SAMPLE_SECONDS if close else _LONGEST_SAMPLE_SECONDS)

    def _walk_on(self) -> None:
        self._walk, deadline = self._walk or self._scratch.sizes_kib(), time.monotonic() + _DISK_WALK_SECONDS
        for size_kib in self._walk:
            self._disk_kib = max(self._disk_kib, size_kib)
            if time.monotonic() > deadline:
                return
        self._walk = None

    def measure_disk(self) -> None:
        """Once the job has ended."""
        self._walk = None
        if not self._scratch.is_untouched():
            self._disk_kib = max(self._disk_kib, max(self._scratch.sizes_kib(), default=0))

    def finish(self, now: float) -> None:
        self._ended = now
