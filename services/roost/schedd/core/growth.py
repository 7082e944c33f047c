"""retry_request_memory and retry_request_disk: what a job that outgrew its request asks for next."""

import math

from roost.classad import Expr, Value
from roost.classad.limits import BRIEF_STEPS
from roost.schedd.core.ads import JobAd
from roost.schedd.core.events import RequestRaised
from roost.schedd.core.policy import value_of
from roost.wire.jobs import Ending, HoldCode

_RESOURCE_BY_SUBCODE = {102: "Memory", 104: "Disk"}


def raised_request(ad: JobAd, ending: Ending) -> RequestRaised | None:
    """For an attempt that has just ended. None if the job has no larger request to try."""
    resource = _RESOURCE_BY_SUBCODE.get(ending.subcode)
    if ending.code != HoldCode.OUT_OF_RESOURCES or resource is None or ending.kept or ad.job.attempt is None:
        return None
    run, name = ad.job.attempt.runs[0], f"Request{resource}"
    had = run.claim.resources.get(resource, 0)
    peak = run.usage.memory_kib / 1024 if resource == "Memory" else run.usage.disk_kib
    larger = [size for size in _sizes(ad, name, ad.number(name, BRIEF_STEPS) or had, ending) if size > had]
    if not larger:
        return None
    size = min((size for size in larger if size >= peak), default=max(larger))
    return RequestRaised(ad.now, [ad.job.id], f"retry_request_{resource.lower()}", name, size)


def _sizes(ad: JobAd, name: str, current: float, ending: Ending) -> list[int]:
    ladder, increase, most = (ad.lookup(f"retry{name}{part}".lower()) for part in ("", "increase", "max"))
    ceiling, step = _amounts(value_of(ad, most)), _amounts(value_of(ad, increase))
    if ladder is not None or not step:
        return _amounts(value_of(ad, ladder)) or ceiling
    # An expression gives the new size, and a number what to add.
    size = step[0] if isinstance(increase, Expr) else math.ceil(current) + step[0]
    raised_before = any(
        (p.ending.code, p.ending.subcode) == (ending.code, ending.subcode) for p in ad.job.past
    )
    return [min(size, *ceiling)] if ceiling else [] if raised_before else [size]


def _amounts(value: Value) -> list[int]:
    values = value if isinstance(value, list) else [value]
    return [math.ceil(one) for one in values if isinstance(one, int | float) and 0 < one < 1e15]
