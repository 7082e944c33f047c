"""A job's own policy expressions, and the site's SYSTEM_ forms of them."""

from collections.abc import Iterator
from typing import NamedTuple

from roost.classad import UNDEFINED, Attribute, Expr, UserMaps, Value, evaluate, is_true, unparse
from roost.formats.settings.queue import QueueSettings, Rule
from roost.schedd.core.ads import JobAd
from roost.schedd.core.events import (
    Event,
    JobCompleted,
    JobRequeued,
    JobsEvicted,
    JobsHeld,
    JobsLetGo,
    JobsReleased,
    JobsRemoved,
)
from roost.schedd.core.lifecycle import Phase
from roost.schedd.core.state import SYSTEM, Cluster, Hold
from roost.wire.jobs import Ending, Eviction, Haste, HoldCode, VacateCode

PERIODIC = ("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "PeriodicVacate")
_LIMITS = (
    ("AllowedJobDuration", HoldCode.JOB_DURATION, "job"),
    ("AllowedExecuteDuration", HoldCode.EXECUTE_DURATION, "execute"),
)
WATCHED_KEYS = frozenset(
    name.lower() for name in (*PERIODIC, "TimerRemove", *(limit[0] for limit in _LIMITS))
)
_BY = "its policy"
# HTCondor looks once a minute, and people's retry counts allow for that.
_LONGEST_RELEASE_DELAY_SECONDS = 60
_FAR_FUTURE_SECONDS = 365 * 86400


class Firing(NamedTuple):
    reason: str
    code: int
    subcode: int


def is_policed(cluster: Cluster) -> bool:
    return any(key in cluster.columns or cluster.common.lookup(key) for key in WATCHED_KEYS)


def review(ad: JobAd, settings: QueueSettings) -> Event | None:
    """What the periodic expressions want done with a job now."""
    job, now = ad.job, ad.now
    ids = [job.id]
    if job.kept:
        return None if _holds(ad, ad.lookup("leavejobinqueue")) else JobsLetGo(now, ids, _BY)
    if job.phase not in (Phase.IDLE, Phase.RUNNING, Phase.HELD) or ad.cluster.is_workflow:
        return None
    if any(restraint.inherited for restraint in (*job.holds, *job.stops)):
        return None
    if (deadline := ad.number("TimerRemove")) is not None and 0 <= deadline < now:
        return JobsRemoved(now, ids, _BY, "The job attribute TimerRemove has passed")
    if job.phase is not Phase.HELD and (firing := _overrun(ad) or _fires(ad, "PeriodicHold", settings)):
        return JobsHeld(now, ids, _BY, Hold(SYSTEM, *firing))
    rested = now - job.entered_at >= min(2 ** min(job.times_held - 1, 6), _LONGEST_RELEASE_DELAY_SECONDS)
    if rested and _releasable(ad) and (firing := _fires(ad, "PeriodicRelease", settings)):
        return JobsReleased(now, ids, _BY, (SYSTEM,), firing.reason)
    if firing := _fires(ad, "PeriodicRemove", settings):
        return JobsRemoved(now, ids, _BY, firing.reason)
    if job.attempt and not job.attempt.wish.eviction and (firing := _fires(ad, "PeriodicVacate", settings)):
        return JobsEvicted(now, ids, _BY, Eviction(Haste.SOFT, firing.reason, VacateCode.USER))
    return None


def will_be_released(ad: JobAd, settings: QueueSettings) -> bool:
    """Whether time alone will end a hold."""
    later = JobAd(ad.cluster, ad.job, ad.now + _FAR_FUTURE_SECONDS)
    return _releasable(ad) and any(_fires(at, "PeriodicRelease", settings) for at in (ad, later))


def after_exit(ad: JobAd, ending: Ending, settings: QueueSettings) -> Iterator[Event]:
    job = ad.job
    if ad.cluster.is_workflow:
        yield JobCompleted(ad.now, job.id, failed=ending.exit_code != 0)
        return
    if firing := _fires(ad, "OnExitHold", settings):
        yield JobsHeld(ad.now, [job.id], _BY, Hold(SYSTEM, *firing))
        yield JobRequeued(ad.now, job.id)
        return
    conditions = [
        ad.lookup("onexitremove"),
        *(r.condition for r in settings.system_policies.get("OnExitRemove", ())),
    ]
    values = [value_of(ad, condition) for condition in conditions]
    if any(isinstance(value, int | float) and not value for value in values):
        yield JobRequeued(ad.now, job.id)
        return
    success = value_of(ad, ad.lookup("jobsuccessexitcode")) or 0
    kept = _holds(ad, ad.lookup("leavejobinqueue"))
    yield JobCompleted(ad.now, job.id, failed=ending.exit_code != success, kept=kept)


def value_of(ad: JobAd, attribute: Attribute | None, maps: UserMaps | None = None) -> Value:
    if isinstance(attribute, Expr):
        return evaluate(attribute, ad, now=ad.now, maps=maps)
    return UNDEFINED if attribute is None else attribute


def reason_of(ad: JobAd, rule: Rule, otherwise: str) -> str:
    reason = value_of(ad, rule.reason)
    return reason[:1000] if isinstance(reason, str) and reason else otherwise


def _holds(ad: JobAd, condition: Attribute | None) -> bool:
    return condition is not None and is_true(value_of(ad, condition))


def _releasable(ad: JobAd) -> bool:
    """A policy never undoes what a person did."""
    return bool(ad.job.holds) and all(hold.source == SYSTEM for hold in ad.job.holds)


def _fires(ad: JobAd, name: str, settings: QueueSettings) -> Firing | None:
    condition = ad.lookup(key := name.lower())
    if condition is not None and _holds(ad, condition):
        rule = Rule(name, condition, ad.lookup(f"{key}reason"), ad.lookup(f"{key}subcode"))
        return _firing(ad, rule, "job attribute", HoldCode.JOB_POLICY)
    for rule in settings.system_policies.get(name, ()):
        if _holds(ad, rule.condition):
            return _firing(ad, rule, "system macro", HoldCode.SYSTEM_POLICY)
    return None


def _firing(ad: JobAd, rule: Rule, origin: str, code: int) -> Firing:
    plain = f"The {origin} {rule.name} expression '{unparse(rule.condition)[:800]}' evaluated to TRUE"
    subcode = value_of(ad, rule.subcode)
    return Firing(reason_of(ad, rule, plain), code, subcode if type(subcode) is int else 0)


def _overrun(ad: JobAd) -> Firing | None:
    attempt = ad.job.attempt
    if attempt is None:
        return None
    for name, code, word in _LIMITS:
        since = attempt.started_at if code is HoldCode.JOB_DURATION else attempt.launched_at
        if since and (limit := ad.number(name)) and ad.now - since - attempt.stopped_for(ad.now) > limit:
            return Firing(f"The job exceeded allowed {word} duration of {limit:g} seconds", code, 0)
    return None
