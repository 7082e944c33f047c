"""Stops the schedd from reusing claims whose room should go elsewhere when their jobs end."""

from collections.abc import Callable
from itertools import islice

from roost.negotiator.core.attention import Attention
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.limits import full_limit, over_quota
from roost.negotiator.core.model import GPUS, Claim, Kind
from roost.negotiator.core.pool import SAMPLE, Pool
from roost.negotiator.core.shares import would_go_to

_MOST_LOOKED_AT = 1000


def recall_idle(draft: Draft, newcomer: Newcomer) -> bool:
    """An idle claim is never kept from a job that could use its slot."""
    pool = draft.pool
    idle = [
        claim
        for claim in pool.idle_claims.values()
        if any(pool.matcher.fit(request, claim.slot) for request in newcomer.kind.requests)
    ]
    for claim in idle:
        draft.recall(claim)
    return bool(idle)


def recall_for(draft: Draft, newcomer: Newcomer, would_help: Callable[[Claim], bool]) -> None:
    """Recalls the claims that, once free, would go to the newcomer rather than to their own next job."""
    pool = draft.pool
    holders = [kind for kind in pool.kinds.values() if kind.reusable and kind is not newcomer.kind]
    enough = min(_MOST_LOOKED_AT, SAMPLE + 2 * newcomer.kind.lines[newcomer.priority].count)
    claims = (
        claim
        for kind in pool.in_rotation(holders)
        if _comes_before(newcomer, kind, next(iter(kind.reusable.values())).weight)
        for claim in kind.reusable.values()
    )
    for claim in list(islice(filter(would_help, islice(claims, _MOST_LOOKED_AT)), enough)):
        draft.recall(claim)


def makes_room(pool: Pool, newcomer: Newcomer, claim: Claim) -> bool:
    slot = claim.slot
    return any(
        all(amount <= slot.free[name] + claim.holds.get(name, 0) for name, amount in fit.need.items())
        for request in newcomer.kind.requests
        if (fit := pool.matcher.fit(request, slot))
    )


def recall_contested(draft: Draft, attention: Attention) -> None:
    pool = draft.pool
    doubted, pool.doubted = pool.doubted, {}
    claims = [claim for claim in filter(None, map(pool.claims.get, doubted)) if _no_longer_suits(pool, claim)]
    for slot in attention.touched | pool.touched:
        if slot.total and (slot.is_contested() or not slot.machine.open):
            claims += slot.reusable.values()
        elif slot in pool.gpus_wanted:
            claims += [claim for claim in slot.reusable.values() if GPUS not in claim.holds]
    for kind in [kind for kind in pool.kinds.values() if kind.reusable]:
        if kind.local and (pool.memory.pool_shutdown or not pool.local_slot(kind)):
            claims += kind.reusable.values()
        if kind.shunned:
            claims += [claim for claim in kind.reusable.values() if claim.slot.machine.name in kind.shunned]
        if over_quota(kind) or (kind.limits and full_limit(pool, kind, times=0)):
            claims += kind.reusable.values()
    for claim in claims:
        draft.recall(claim)


def _no_longer_suits(pool: Pool, claim: Claim) -> bool:
    """Nobody else checks a job's requirements when a claim is reused."""
    pool.pause()
    return bool(claim.slot.total) and not pool.matcher.fit(claim.kind.requests[0], claim.slot)


def _comes_before(newcomer: Newcomer, holder: Kind, weight: float) -> bool:
    if newcomer.kind.submitter is not holder.submitter:
        return would_go_to(newcomer.kind.submitter, holder.submitter, weight)
    if not holder.lines:
        return False
    best = holder.lines[max(holder.lines)]
    oldest = newcomer.kind.lines[newcomer.priority].oldest
    # Within one cluster the order is not worth a trip to the negotiator for every job.
    return (-newcomer.priority, oldest.cluster) < (-best.priority, best.oldest.cluster)
