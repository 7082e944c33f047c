"""Which jobs have their periodic policy looked at next."""

from roost.schedd.core.demand import order_of
from roost.schedd.core.state import Job

# However many jobs there are, they get a bounded share of the schedd's time. Those that wait are in no hurry.
_JOBS_PER_SLICE = 500
_RUNNING_SLICE_SECONDS, _WAITING_SLICE_SECONDS = 0.025, 0.1


class _Round:
    def __init__(self, slice_seconds: float) -> None:
        self.jobs: dict[int, Job] = {}
        self.due_at = self._began_at = 0.0
        self._slice_seconds = slice_seconds
        self._left: list[int] = []

    def due(self, now: float, interval_seconds: float) -> list[Job]:
        if now < self.due_at <= now + interval_seconds:
            return []
        if not self._left:
            self._left, self._began_at = list(reversed(self.jobs)), now
        orders = self._left[: -_JOBS_PER_SLICE - 1 : -1]
        del self._left[-_JOBS_PER_SLICE:]
        self.due_at = max(
            now + self._slice_seconds, 0 if self._left else min(now, self._began_at) + interval_seconds
        )
        return [self.jobs[order] for order in orders if order in self.jobs]


class Sweep:
    def __init__(self) -> None:
        self._running, self._others = _Round(_RUNNING_SLICE_SECONDS), _Round(_WAITING_SLICE_SECONDS)

    def watch(self, order: int, job: Job) -> None:
        self.ignore(order)
        (self._running if job.attempt else self._others).jobs[order] = job

    def ignore(self, order: int) -> None:
        if self._running.jobs.pop(order, None) is None:
            self._others.jobs.pop(order, None)

    def reviewed(self, job: Job) -> None:
        """Sends a costly job to the back, so that those that had to wait for it come first next time."""
        if (order := order_of(job.cluster, job.proc)) in self._running.jobs or order in self._others.jobs:
            self.watch(order, job)

    def due_at(self) -> float | None:
        return min((one.due_at for one in (self._running, self._others) if one.jobs), default=None)

    def due(self, now: float, interval_seconds: float) -> list[Job]:
        return self._running.due(now, interval_seconds) + self._others.due(now, interval_seconds)
