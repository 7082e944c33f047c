"""Concurrency limits and group quotas, which hold a job back however much is free."""

import math

from roost.negotiator.core.model import Kind
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.shares import Account

_ROUNDING = 1e-6


def full_limit(pool: Pool, kind: Kind, times: int = 1) -> str | None:
    """A concurrency limit that so many more of its jobs would exceed."""
    for name, amount in kind.limits.items():
        if pool.limit_use[name] + times * amount > pool.limit(name) + _ROUNDING:
            return name
    return None


def full_group(pool: Pool, kind: Kind) -> Account | None:
    """A group whose quota has no room for the least that this job could weigh."""
    capped = [account for account in kind.submitter.path if account.cap < math.inf]
    if not capped:
        return None
    if kind.least_weight[0] != pool.version:
        least = 0.0
        for request in kind.requests:
            fits = (pool.matcher.fit(request, slot, heed_bars=False) for slot in pool.examples(request.reads))
            least += request.count * min((fit.weight for fit in fits if fit), default=0)
        kind.least_weight = pool.version, least
    least = kind.least_weight[1]
    return next((account for account in capped if account.use + least > account.cap + _ROUNDING), None)


def is_limited(pool: Pool, kind: Kind) -> bool:
    return bool(full_limit(pool, kind) or full_group(pool, kind))


def over_quota(kind: Kind) -> bool:
    return any(account.use > account.cap + _ROUNDING for account in kind.submitter.path)
