"""Refuses jobs that would cost the queue far more than jobs do, each time that it looks at one.

What a cluster stores once is still evaluated, or copied into logs and shapes, once for each job.
"""

from collections.abc import Sequence

from roost.classad import ERROR, Attribute, Expr, TooCostly, at_most, effort, evaluate_attribute
from roost.classad.limits import CHARACTERS_PER_STEP, STEPS_PER_SECOND
from roost.schedd.core.ads import PLAIN_STEPS, JobAd
from roost.schedd.core.shapes import Shaper
from roost.wire.errors import RefusedError

MAX_ATTRIBUTES = 2000
MAX_STEPS_PER_JOB = 1000
# So that a few jobs may have expressions as large as they like.
_STEPS_PER_REQUEST = 1_000_000
_SAMPLE = 16
_PLAIN = (
    *("JobPrio", "DeferralTime", "DeferralWindow", "DeferralPrepTime", "TimerRemove", "JobNotification"),
    *("KeepClaimIdle", "MinHosts", "UserLog", "DAGManNodesLog", "Iwd", "SubmitEventNotes", "DAGNodeName"),
    *("AllowedJobDuration", "AllowedExecuteDuration", "JobMaterializeLimit", "JobMaterializeMaxIdle"),
)
_READ_OF_EACH_JOB = (
    *_PLAIN,
    *("CronMinute", "CronHour", "CronDayOfMonth", "CronMonth", "CronDayOfWeek", "JobSuccessExitCode"),
    *("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "PeriodicVacate", "OnExitHold", "OnExitRemove"),
    *("LeaveJobInQueue", "ConcurrencyLimits", "Pausable"),
    *("NiceUser", "JobUniverse", "RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"),
)
_NAMES = {name.lower(): name for name in _READ_OF_EACH_JOB}


def sample_of(count: int) -> range:
    """Some of so many jobs, from the last one back."""
    return range(count - 1, -1, -max(1, count // _SAMPLE))


def check_cost(sample: Sequence[JobAd], count: int, edited: Attribute = 0) -> None:
    """`sample` stands for `count` jobs, each of which is to keep its own copy of `edited`."""
    table = sample[0].cluster.table
    if len(table.common) + len(table.columns) + len(sample[0].job.edits or ()) > MAX_ATTRIBUTES:
        raise RefusedError(f"a job may have at most {MAX_ATTRIBUTES:,} attributes")
    allowed = (_STEPS_PER_REQUEST // count + MAX_STEPS_PER_JOB) * len(sample)
    costs = {"the new value": _weight(edited) * len(sample)}
    present, name = {*sample[0].cluster.spellings, *map(str.lower, sample[0].job.edits or ())}, ""
    try:
        with at_most(STEPS_PER_SECOND):
            for name in [name for key, name in _NAMES.items() if key in present]:
                costs[name] = _cost(name, sample)
    except TooCostly:
        costs[name] = allowed + 1
    if len(sample) > 1 and not sample[0].cluster.parallel:
        shaper = Shaper()
        shapes = {shaper.key(ad.cluster, ad.job, ad.now) for ad in sample}
        if len(shapes) == len(sample):
            costs["all that Requirements and Rank read"] = sum(map(len, shapes)) // CHARACTERS_PER_STEP
    if sum(costs.values()) > allowed:
        raise RefusedError(
            f"{max(costs, key=costs.__getitem__)} takes too much work or room for {count:,} job(s); "
            "simplify it, or use it in fewer jobs"
        )


def _cost(name: str, sample: Sequence[JobAd]) -> int:
    values = [ad.lookup(name.lower()) for ad in sample]
    if Expr not in map(type, values):
        return sum(map(_weight, values))
    evaluate_attribute(name, sample[0], now=sample[0].now)  # compiling is paid for only once
    began = effort()
    results = [evaluate_attribute(name, ad, now=ad.now) for ad in sample]
    steps = effort() - began
    for ad, result in zip(sample, results, strict=True) if name in _PLAIN else ():
        if result is not ERROR and evaluate_attribute(name, ad, now=ad.now, steps=PLAIN_STEPS) is ERROR:
            raise RefusedError(f"{name} takes more than {PLAIN_STEPS} steps to evaluate; simplify it")
    return steps + sum(map(_weight, results))


def _weight(value: object) -> int:
    text = value.text if isinstance(value, Expr) else value
    return len(text) // CHARACTERS_PER_STEP if isinstance(text, str) else 0
