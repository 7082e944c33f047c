"""Which jobs have their periodic policy looked at next."""

from collections.abc import Iterator
from itertools import islice

from roost.schedd.core.demand import order_of
from roost.schedd.core.state import Job

# Jobs that wait are many and in no hurry, so they get a fixed share of the schedd's time.
_SLICE_SECONDS = 0.1
_JOBS_PER_SLICE = 500


class Sweep:
    def __init__(self) -> None:
        self._running: dict[int, Job] = {}
        self._others: dict[int, Job] = {}
        self._round: Iterator[int] | None = None
        self._round_due = self._slice_due = 0.0

    def watch(self, order: int, job: Job) -> None:
        self.ignore(order)
        (self._running if job.attempt else self._others)[order] = job

    def ignore(self, order: int) -> None:
        if self._running.pop(order, None) is None:
            self._others.pop(order, None)

    def reviewed(self, job: Job) -> None:
        """Sends a costly job to the back, so that those that had to wait for it come first next time."""
        if (order := order_of(job.cluster, job.proc)) in self._running or order in self._others:
            self.watch(order, job)

    def due_at(self) -> float | None:
        if self._round is not None:
            return min(self._slice_due, self._round_due)
        return self._round_due if self._running or self._others else None

    def due(self, now: float, interval_seconds: float) -> list[Job]:
        jobs: list[Job] = []
        if now >= self._round_due or self._round_due > now + interval_seconds:
            self._round_due = now + interval_seconds
            jobs += self._running.values()
            self._round = self._round or iter(list(self._others))
            self._slice_due = min(self._slice_due, now + _SLICE_SECONDS)
        if self._round is not None and now >= self._slice_due:
            self._slice_due = now + _SLICE_SECONDS
            orders = list(islice(self._round, _JOBS_PER_SLICE))
            jobs += [self._others[order] for order in orders if order in self._others]
            if len(orders) < _JOBS_PER_SLICE:
                self._round = None
        return jobs
