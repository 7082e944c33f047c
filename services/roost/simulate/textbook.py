"""Strict FIFO and EASY backfill, as yardsticks. They know sizes and time limits, and nothing of users."""

import math
from collections.abc import Sequence
from heapq import heappop, heappush

from roost.simulate.workload import Outcome, Room, Span, TracedJob, Workload, room_of

# How many of a job's nodes are on each machine, by its index.
Seats = dict[int, int]


def fifo(workload: Workload) -> Outcome:
    """Nothing starts before an older job."""
    return _Schedule(workload, Outcome("fifo"), backfills=False).run()


def easy(workload: Workload) -> Outcome:
    """Any job may start that, by the time limits, cannot delay the oldest."""
    return _Schedule(workload, Outcome("easy"), backfills=True).run()


def recorded(workload: Workload) -> Outcome:
    """What the source says happened."""
    outcome = Outcome("recorded")
    for index, job in enumerate(workload.jobs):
        if job.recorded_wait is not None:
            _note(outcome, index, job, job.submitted + job.recorded_wait)
    return outcome


def _note(outcome: Outcome, index: int, job: TracedJob, start: float) -> None:
    outcome.ends[index] = start + job.seconds
    outcome.useful.append(Span(start, start + job.seconds, job.cores))


def _seats(free: Sequence[Room], job: TracedJob) -> Seats | None:
    """The fullest machines first, as Roost does."""
    seats, left = {}, job.nodes or 1
    for _, machine in sorted((room.cores, n) for n, room in enumerate(free) if room.cores >= job.need.cores):
        if nodes := min(left, free[machine].holds(job.need)):
            seats[machine], left = nodes, left - nodes
        if not left:
            return seats
    return None


def _book(free: list[Room], job: TracedJob, seats: Seats, sign: int) -> None:
    for machine, nodes in seats.items():
        free[machine] = free[machine].plus(job.need, sign * nodes)


class _Schedule:
    def __init__(self, workload: Workload, outcome: Outcome, backfills: bool) -> None:
        self._jobs, self._outcome, self._backfills = workload.jobs, outcome, backfills
        self._free = [room_of(kind) for kind in workload.machines for _ in range(kind.count)]
        self._idle_cores = workload.cores
        self._now = 0.0
        # The end of each, when its limit would end it, its index and its seats.
        self._running: list[tuple[float, float, int, Seats]] = []
        self._waiting: dict[int, TracedJob] = {}

    def run(self) -> Outcome:
        jobs, running, arrived = self._jobs, self._running, 0
        while arrived < len(jobs) or running:
            arrival = jobs[arrived].submitted if arrived < len(jobs) else math.inf
            self._now = min(arrival, running[0][0] if running else math.inf)
            while running and running[0][0] <= self._now:
                *_, index, seats = heappop(running)
                _book(self._free, jobs[index], seats, 1)
                self._idle_cores += jobs[index].cores
            while arrived < len(jobs) and jobs[arrived].submitted <= self._now:
                self._waiting[arrived], arrived = jobs[arrived], arrived + 1
            self._serve()
        return self._outcome

    def _serve(self) -> None:
        while self._waiting:
            index, job = next(iter(self._waiting.items()))
            if not (seats := _seats(self._free, job)):
                if self._backfills and self._idle_cores:
                    self._backfill(job)
                return
            self._start(index, seats)

    def _backfill(self, oldest: TracedJob) -> None:
        promised_at, spare = self._promise(oldest)
        for index, job in list(self._waiting.items())[1:]:
            if job.cores > self._idle_cores:
                continue
            if self._limit_of(job) <= promised_at < math.inf:
                seats = _seats(self._free, job)
            elif seats := _seats(
                [Room(*map(min, *both)) for both in zip(self._free, spare, strict=True)], job
            ):
                _book(spare, job, seats, -1)
            if seats:
                self._start(index, seats)

    def _promise(self, job: TracedJob) -> tuple[float, list[Room]]:
        """When it will start at the latest, and what will be free beside it."""
        free, at = list(self._free), self._now
        ending = sorted(self._running, key=lambda running: running[1:3], reverse=True)
        while not (seats := _seats(free, job)):
            _, at, index, held = ending.pop()
            _book(free, self._jobs[index], held, 1)
        _book(free, job, seats, -1)
        return at, free

    def _limit_of(self, job: TracedJob) -> float:
        return math.inf if job.limit_seconds is None else self._now + job.limit_seconds

    def _start(self, index: int, seats: Seats) -> None:
        job = self._waiting.pop(index)
        _book(self._free, job, seats, -1)
        self._idle_cores -= job.cores
        heappush(self._running, (self._now + job.seconds, self._limit_of(job), index, seats))
        _note(self._outcome, index, job, self._now)
