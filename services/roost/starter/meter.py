"""What an attempt has used: exactly for processes that have ended, and by sampling for the rest."""

import resource
import time

from roost.starter import tree
from roost.starter.scratch import Scratch
from roost.wire.jobs import Usage

_FIRST_SAMPLE_SECONDS = 0.25
_LONGEST_SAMPLE_SECONDS = 3.0
# Walking a large scratch folder may take one part in this many of the time.
_DISK_WALK_RATIO = 200
# The kernel's counts of resident pages are approximate.
_PEAK_SLACK_KIB = 1024
# Kept from job to job, since reading every process of a large machine takes many milliseconds.
_STRANGERS: tree.Strangers = set()


class Meter:
    def __init__(self, scratch: Scratch, now: float) -> None:
        self.due = now + _FIRST_SAMPLE_SECONDS
        self._scratch = scratch
        self._began = self._disk_due = now
        self._ended: float | None = None
        self._stopped_since: float | None = None
        self._stopped_seconds = 0.0
        self._reaped_user = self._reaped_system = self._user = self._system = 0.0
        self._memory_kib = self._disk_kib = 0

    def usage(self, now: float) -> Usage:
        now = self._ended or now
        return Usage(
            wall_seconds=now - self._began,
            stopped_seconds=self._stopped_seconds + now - (self._stopped_since or now),
            user_seconds=max(self._user, self._reaped_user),
            system_seconds=max(self._system, self._reaped_system),
            memory_kib=self._memory_kib,
            disk_kib=self._disk_kib,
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
        if used.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + _PEAK_SLACK_KIB:
            self._memory_kib = max(self._memory_kib, used.ru_maxrss)

    def sample(self, now: float) -> list[tree.Process]:
        processes = tree.descendants(strangers=_STRANGERS)
        self._user = max(self._user, self._reaped_user + sum(p.user_seconds for p in processes))
        self._system = max(self._system, self._reaped_system + sum(p.system_seconds for p in processes))
        self._memory_kib = max(self._memory_kib, sum(p.resident_kib for p in processes))
        if now >= self._disk_due:
            before = time.monotonic()
            self.measure_disk()
            self._disk_due = now + (time.monotonic() - before) * _DISK_WALK_RATIO
        self.due = now + min(now - self._began, _LONGEST_SAMPLE_SECONDS)
        return processes

    def measure_disk(self) -> None:
        self._disk_kib = max(self._disk_kib, self._scratch.disk_kib())

    def finish(self, now: float) -> None:
        self._ended = now
        if not self._scratch.inspect():
            self.measure_disk()
