"""On what ground, if any, a waiting job may displace a running one."""

from typing import NamedTuple

from roost.classad import Expr, is_true
from roost.formats.settings.matching import Action, Ground
from roost.negotiator.core.matching import Overlay, as_number, judge
from roost.negotiator.core.model import Claim, Fit, Kind, Request
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.shares import is_fairer, rivals
from roost.wire.jobs import Attributes, JobId


class Newcomer(NamedTuple):
    kind: Kind
    priority: int
    # The oldest of those like it; None where more than one are being placed at once.
    job: JobId | None = None

    def __str__(self) -> str:
        return f"job {self.job}" if self.job else f"a job of {self.kind.owner}"


class Case(NamedTuple):
    """The case against one claim. That with the least `order` gives way first."""

    order: tuple[float, ...]
    ground: Ground
    action: Action
    claim: Claim


def may_preempt(pool: Pool) -> bool:
    settings = pool.settings
    by_htcondor = settings.considers_preemption and (pool.ranking_slots or settings.preemption_requirements)
    return bool(settings.preempt_by or by_htcondor)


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
    elif mine is not theirs and _is_owed(pool, newcomer, request, fit, claim):
        found.append(("fairshare", (1, -rivals(mine, theirs)[1].use * rivals(mine, theirs)[1].price)))
    for ground, order in found:
        if ground in settings.preempt_by:
            action = settings.action or "pause"
        elif _htcondor_would(pool, ground, newcomer, request, claim):
            action = settings.action or "vacate"
        else:
            continue
        wanted = settings.preemption_rank
        liking = (
            as_number(judge(wanted, _occupied(pool, newcomer, claim), request.ad, pool.now)) if wanted else 0
        )
        return Case((order[0], -liking, order[1], claim.view.priority), ground, action, claim)
    return None


def _is_owed(pool: Pool, newcomer: Newcomer, request: Request, fit: Fit, claim: Claim) -> bool:
    poor, rich = rivals(newcomer.kind.submitter, claim.kind.submitter)
    # One that is already off its cores, or leaving, is no longer counted in its owner's use.
    loss = claim.weight if claim.on_cores and not claim.view.preempted else 0.0
    if not is_fairer(poor, fit.weight, rich, claim.weight, already_lost=claim.weight - loss):
        return False
    lost_at = pool.memory.gains.get(rich.name, {}).get(poor.name)
    if lost_at is not None and pool.now - lost_at < pool.settings.min_interval_seconds:
        return False
    condition = pool.settings.preemption_requirements
    return condition is None or is_true(
        judge(condition, _occupied(pool, newcomer, claim), request.ad, pool.now)
    )


def _htcondor_would(pool: Pool, ground: Ground, newcomer: Newcomer, request: Request, claim: Claim) -> bool:
    settings, slot = pool.settings, claim.slot
    if not settings.considers_preemption or (slot.partitionable and not settings.preempts_on_partitionable):
        return False
    if ground == "fairshare":
        better = newcomer.kind.submitter.account.price < claim.kind.submitter.account.price
        if settings.preemption_requirements is None or not better:
            return False
    elif ground != "rank":
        return False
    return settings.considers_early_preemption or claim.view.preempted or _retirement_left(pool, claim) <= 0


def _retirement_left(pool: Pool, claim: Claim) -> float:
    job, machine = claim.kind.requests[0].ad, claim.slot.ad
    promised = as_number(judge(machine.lookup("maxjobretirementtime"), machine, job, pool.now))
    if (own := job.lookup("maxjobretirementtime")) is not None:
        promised = min(promised, as_number(judge(own, job, machine, pool.now)))
    return promised - (pool.now - claim.view.running_since)


def _occupied(pool: Pool, newcomer: Newcomer, claim: Claim) -> Overlay:
    """The slot's ad as PREEMPTION_REQUIREMENTS and PREEMPTION_RANK expect it."""
    since = int(claim.view.running_since)
    top: Attributes = {name.lower(): amount for name, amount in claim.view.resources.items()}
    top |= {"state": "Claimed", "activity": "Suspended" if claim.view.suspended else "Busy"}
    top |= dict.fromkeys(("enteredcurrentstate", "enteredcurrentactivity", "jobstart"), since)
    top |= {"totaljobruntime": int(pool.now) - since, "remoteowner": claim.kind.owner}
    top |= {"currentrank": pool.matcher.machine_rank(claim.kind.requests[0], claim.slot)}
    top |= {"remoteuser": claim.kind.submitter.name, "submittorprio": Expr("SubmitterUserPrio")}
    for side, submitter in (("remote", claim.kind.submitter), ("submitter", newcomer.kind.submitter)):
        top |= {
            f"{side}userprio": submitter.account.price,
            f"{side}userresourcesinuse": submitter.account.use,
        }
        if group := pool.shares.groups.get(submitter.group.lower()):
            top |= {f"{side}group": group.name, f"{side}negotiatinggroup": group.name}
            top |= {f"{side}groupquota": group.quota, f"{side}groupresourcesinuse": group.use}
    return Overlay(top, claim.slot.ad)
