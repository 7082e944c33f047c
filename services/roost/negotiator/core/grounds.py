"""On what ground, if any, a waiting job may displace a running one."""

import math
from typing import NamedTuple, get_args

import msgspec

from roost.classad import is_true
from roost.formats.settings.matching import Action, Ground, MatchSettings
from roost.negotiator.core.matching import as_number, judge
from roost.negotiator.core.model import Claim, Fit, Kind, Request, Slot
from roost.negotiator.core.occupied import Occupied
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.shares import Account, is_fairer, rivals
from roost.wire.jobs import JobId

_GROUNDS: tuple[Ground, ...] = get_args(Ground)
# The ground, minus PREEMPTION_RANK, how far the ground goes, and the victim's priority.
Order = tuple[float, ...]


class Newcomer(msgspec.Struct, frozen=True, gc=False):
    kind: Kind
    priority: int
    # The oldest of those like it; None where more than one are being placed at once.
    job: JobId | None = None

    def __str__(self) -> str:
        return f"job {self.job}" if self.job else f"a job of {self.kind.owner}"


class Case(NamedTuple):
    """The case against one claim. That with the least `order` gives way first."""

    order: Order
    ground: Ground
    action: Action
    claim: Claim


def may_preempt(pool: Pool) -> bool:
    return any(_action(pool, ground) for ground in _GROUNDS)


def may_preempt_on(pool: Pool, slot: Slot) -> bool:
    return bool(pool.settings.preempt_by) or _htcondor_may(pool.settings, slot)


def suspects(
    pool: Pool, newcomer: Newcomer, request: Request, action: Action
) -> dict[Kind, tuple[Order, float]]:
    """Every shape against which `case_against` might allow this action, and some more.

    Each has the least that the order could begin with, and the priority that its claims must be below.
    """
    settings, mine, span = pool.settings, newcomer.kind.submitter, pool.matcher.span(request)
    # Where the action is to pause or vacate, both are tried.
    grounds = [ground for ground in _GROUNDS if _action(pool, ground) in (action, "pause_or_vacate")]
    dislike, gains = -math.inf if settings.preemption_rank else 0, set(span.weights)
    found: dict[Kind, tuple[Order, float]] = {}
    for kind in pool.kinds.values() if grounds else ():
        if not kind.claims or kind.local or (action == "pause" and not kind.pausable):
            continue
        if "rank" in grounds and (rank := pool.matcher.span(kind.requests[0]).ranks[0]) < span.ranks[1]:
            found[kind] = (0, dislike, rank), math.inf
        elif kind.submitter is mine:
            if "jobprio" in grounds:
                found[kind] = (2, dislike, 0), newcomer.priority
        elif "fairshare" in grounds:
            poor, rich = rivals(mine, kind.submitter)
            loss = 0.0 if kind.stopped and action == "vacate" else kind.lightest
            for gain in gains:
                # With the most slack that any claim could be given.
                if is_fairer(poor, gain, rich, gain + loss, gain) and not _lost_lately(pool, poor, rich):
                    found[kind] = (1, dislike, -rich.use * rich.price), math.inf
    return found


def case_against(pool: Pool, newcomer: Newcomer, request: Request, fit: Fit, claim: Claim) -> Case | None:
    settings, slot = pool.settings, claim.slot
    rank = pool.matcher.machine_rank(claim.kind.requests[0], slot)
    # Were the machine's RANK overruled, it would win the slot back, and so on for ever.
    if fit.machine_rank < rank or claim.view.job is None:
        return None
    mine, theirs = newcomer.kind.submitter, claim.kind.submitter
    found: list[tuple[Ground, tuple[float, float]]] = []
    if fit.machine_rank > rank:
        found.append(("rank", (0, rank)))
    if mine is theirs and newcomer.priority > claim.view.priority:
        found.append(("jobprio", (2, 0)))
    elif mine is not theirs and _is_owed(pool, newcomer, request, fit, claim, rank):
        rich = rivals(mine, theirs)[1]
        found.append(("fairshare", (1, -rich.use * rich.price)))
    for ground, order in found:
        action = _action(pool, ground)
        if not action or not (
            ground in settings.preempt_by or _htcondor_would(pool, ground, newcomer, claim)
        ):
            continue
        wanted = settings.preemption_rank
        liking = (
            as_number(judge(wanted, Occupied(pool, newcomer.kind, claim, rank), request.ad, pool.now))
            if wanted
            else 0
        )
        return Case((order[0], -liking, order[1], claim.view.priority), ground, action, claim)
    return None


def _action(pool: Pool, ground: Ground) -> Action | None:
    """None where the configuration never displaces on this ground."""
    settings = pool.settings
    if ground in settings.preempt_by:
        return settings.action or "pause"
    is_set = (
        pool.ranking_slots if ground == "rank" else ground == "fairshare" and settings.preemption_requirements
    )
    return (settings.action or "vacate") if is_set and settings.considers_preemption else None


def _lost_lately(pool: Pool, poor: Account, rich: Account) -> bool:
    lost_at = pool.memory.gains.get(rich.name, {}).get(poor.name)
    return lost_at is not None and pool.now - lost_at < pool.settings.min_interval_seconds


def _is_owed(pool: Pool, newcomer: Newcomer, request: Request, fit: Fit, claim: Claim, rank: float) -> bool:
    poor, rich = rivals(newcomer.kind.submitter, claim.kind.submitter)
    # One that is already off its cores, or leaving, is no longer counted in its owner's use.
    loss = claim.weight if claim.on_cores and not claim.view.preempted else 0.0
    if not is_fairer(poor, fit.weight, rich, claim.weight, already_lost=claim.weight - loss):
        return False
    if _lost_lately(pool, poor, rich):
        return False
    condition = pool.settings.preemption_requirements
    return condition is None or is_true(
        judge(condition, Occupied(pool, newcomer.kind, claim, rank), request.ad, pool.now)
    )


def _htcondor_may(settings: MatchSettings, slot: Slot) -> bool:
    return settings.preempts_on_partitionable or not slot.partitionable


def _htcondor_would(pool: Pool, ground: Ground, newcomer: Newcomer, claim: Claim) -> bool:
    settings = pool.settings
    better = newcomer.kind.submitter.account.price < claim.kind.submitter.account.price
    if not _htcondor_may(settings, claim.slot) or (ground == "fairshare" and not better):
        return False
    return settings.considers_early_preemption or claim.view.preempted or _retirement_left(pool, claim) <= 0


def _retirement_left(pool: Pool, claim: Claim) -> float:
    job, machine = claim.kind.requests[0].ad, claim.slot.ad
    promised = as_number(judge(machine.lookup("maxjobretirementtime"), machine, job, pool.now))
    if (own := job.lookup("maxjobretirementtime")) is not None:
        promised = min(promised, as_number(judge(own, job, machine, pool.now)))
    return promised - (pool.now - claim.view.running_since)
