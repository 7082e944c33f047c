"""When a deferred or cron job is due."""

from datetime import datetime

from roost.schedd.core.ads import JobAd
from roost.schedd.core.state import SYSTEM, Cluster, Hold
from roost.wire.jobs import HoldCode

_CRON_FIELDS = ("cronminute", "cronhour", "crondayofmonth", "cronmonth", "crondayofweek")
KEYS = frozenset({"deferraltime", *_CRON_FIELDS})
# A time that had passed at submit gets this much grace. Otherwise the grace is the job's preparation
# time, in which HTCondor would have found it a machine.
_GRACE_SECONDS = 5


def is_timed(cluster: Cluster) -> bool:
    return any(map(cluster.has, KEYS))


def due_time(ad: JobAd) -> float | Hold | None:
    """Counted from when the job last became idle, so that it stays the same across restarts."""
    since = ad.job.entered_at
    fields = [ad.lookup(key) for key in _CRON_FIELDS]
    if all(field is None for field in fields):
        return JobAd(ad.cluster, ad.job, since).number("DeferralTime")
    from cronsim import CronSim, CronSimError

    schedule = " ".join("*" if field is None else str(field).replace(" ", "") for field in fields)
    try:
        return next(CronSim(schedule, datetime.fromtimestamp(since))).timestamp()
    except (CronSimError, StopIteration, ValueError):
        return Hold(
            SYSTEM, f"The cron schedule {schedule[:100]!r} never comes due", HoldCode.BAD_CRON_SETTINGS
        )


def missed(ad: JobAd) -> Hold | None:
    """The hold for a job that is about to start later than its window allows."""
    due = due_time(ad)
    if not isinstance(due, int | float):
        return due
    grace = (
        max(_GRACE_SECONDS, ad.number("DeferralPrepTime") or 0)
        if due >= ad.job.entered_at
        else _GRACE_SECONDS
    )
    late = ad.now - due
    if late <= (ad.number("DeferralWindow") or 0) + grace:
        return None
    reason = f"Job missed its deferred start by {late:.0f} seconds; deferral_window allows a later start"
    return Hold(SYSTEM, reason, HoldCode.MISSED_DEFERRAL)
