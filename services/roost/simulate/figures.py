"""What an outcome comes to."""

import math
from collections import defaultdict
from statistics import fmean

from roost.simulate.workload import Outcome, Span, Workload
from roost.wire.simulation import Figures

# A shorter job counts as this long, or a second's wait for an instant job would swamp the mean.
_SLOWDOWN_FLOOR_SECONDS = 10.0


def waits(workload: Workload, outcome: Outcome) -> dict[int, float]:
    jobs = workload.jobs
    return {n: max(0.0, end - jobs[n].submitted - jobs[n].seconds) for n, end in outcome.ends.items()}


def window_seconds(workload: Workload) -> float:
    """Until the last submission, since the pool then only runs dry. But at least the time that the work
    needs, for a workload that is submitted all at once.
    """
    return max(workload.jobs[-1].submitted, _work(workload) / workload.cores, 1.0)


def offered_load(workload: Workload) -> float:
    return _work(workload) / (workload.cores * max(workload.jobs[-1].submitted, 1.0))


def figures(workload: Workload, outcome: Outcome) -> Figures:
    jobs, waited, window = workload.jobs, waits(workload, outcome), window_seconds(workload)
    ordered = sorted(waited.values()) or [0.0]
    by_user = defaultdict(list)
    for index, wait in waited.items():
        by_user[jobs[index].user].append(wait)
    cores = sum(jobs[index].cores for index in waited) or 1
    slowdowns = [
        max(1.0, (wait + jobs[n].seconds) / max(jobs[n].seconds, _SLOWDOWN_FLOOR_SECONDS))
        for n, wait in waited.items()
    ]
    return Figures(
        policy=outcome.policy,
        finished=len(waited),
        unfinished=len(jobs) - len(waited),
        utilisation=_core_seconds(outcome.useful, window) / (workload.cores * window),
        makespan_seconds=max(outcome.ends.values(), default=0.0),
        mean_wait_seconds=fmean(ordered),
        median_wait_seconds=ordered[(len(ordered) - 1) // 2],
        p95_wait_seconds=ordered[math.ceil(0.95 * len(ordered)) - 1],
        longest_wait_seconds=ordered[-1],
        core_wait_seconds=sum(wait * jobs[index].cores for index, wait in waited.items()) / cores,
        user_wait_seconds=fmean([fmean(own) for own in by_user.values()] or [0.0]),
        mean_slowdown=fmean(slowdowns or [1.0]),
        lost_core_hours=_core_seconds(outcome.lost, math.inf) / 3600,
        kills=outcome.kills,
        pauses=outcome.pauses,
    )


def _work(workload: Workload) -> float:
    return sum(job.cores * job.seconds for job in workload.jobs)


def _core_seconds(spans: list[Span], until: float) -> float:
    return sum(cores * max(0.0, min(end, until) - start) for start, end, cores in spans)
