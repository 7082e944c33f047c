"""Concurrency limits and group quotas, which hold a job back however much is free."""

import math
from collections.abc import Iterable

from roost.negotiator.core.model import Kind, Seat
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
    if not kind.submitter.group or all(account.cap == math.inf for account in kind.submitter.path):
        return None
    return _capped(kind, sum(part.count * pool.matcher.span(part).weights[0] for part in kind.requests))


def is_limited(pool: Pool, kind: Kind) -> bool:
    return bool(full_limit(pool, kind) or full_group(pool, kind))


def over_quota(kind: Kind, seats: Iterable[Seat] = ()) -> bool:
    """As it is, or if it took these too."""
    return bool(kind.submitter.group) and bool(_capped(kind, sum(seat.fit.weight for seat in seats)))


def _capped(kind: Kind, more: float) -> Account | None:
    return next((one for one in kind.submitter.path if one.use + more > one.cap + _ROUNDING), None)
