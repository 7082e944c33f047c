"""The machine's policy: when a job is suspended, when it must leave, and how long it gets to do so."""

import math
from collections.abc import Callable

from roost.classad import effort
from roost.startd.core import ads
from roost.startd.core.admission import closure
from roost.startd.core.state import Attempt, Machine
from roost.startd.core.steering import steer
from roost.wire.jobs import Eviction, Haste, HoldCode, VacateCode

_LOCAL_VACATE_SECONDS = 600.0
_PACED_RETRY_SECONDS = 1.0
# WANT_VACATE and KILL govern these. What a user or the queue asks for always gets its soft signal.
_FOR_THE_MACHINES_SAKE = frozenset(
    (
        HoldCode.MACHINE_POLICY,
        VacateCode.MACHINE_POLICY,
        VacateCode.SHUTDOWN,
        VacateCode.DRAIN,
        VacateCode.RANK,
        VacateCode.PRIORITY,
    )
)


def apply_policy(machine: Machine, attempt: Attempt, now: float) -> None:
    if attempt.steer and not attempt.claim.is_local:
        _paced(machine, attempt, now, lambda judge: _take_step(attempt, judge, now))
    reconsider(machine, attempt, now)


def _paced(machine: Machine, attempt: Attempt, now: float, decide: Callable[[ads.Judge], None]) -> bool:
    """False if its owner's expressions have had their share of our time, so that it must be left for now."""
    owner, cluster, began = attempt.claim.terms.owner, attempt.id.cluster, effort()
    if machine.pacer.must_wait(owner, now, cluster):
        return False
    attempt.judged_at = now
    decide(ads.judge_claim(machine, attempt.claim, now))
    machine.pacer.charge(owner, began, now, cluster)
    return True


def _take_step(attempt: Attempt, judge: ads.Judge, now: float) -> None:
    """One poll: the first of HTCondor's steps that applies."""
    assert attempt.steer is not None
    claim, suspended = attempt.claim, attempt.machine_suspended
    wants_suspend = judge.holds("WANT_SUSPEND")
    # A job that only its owner or the scheduler has stopped is in nobody's way, and keeps its work.
    consults_preempt = suspended or not (wants_suspend or attempt.steer.stopped)
    if attempt.eviction:
        if attempt.eviction.code in _FOR_THE_MACHINES_SAKE and judge.holds("KILL"):
            attempt.vacate_seconds = 0.0
    elif consults_preempt and not attempt.retirement and judge.holds("PREEMPT"):
        reason = f"the PREEMPT policy of {claim.name} is true"
        attempt.retirement = Eviction(Haste.GRACEFUL, reason, VacateCode.MACHINE_POLICY)
    elif judge.holds("CONTINUE") if suspended else wants_suspend and judge.holds("SUSPEND"):
        attempt.machine_suspended = not suspended
        # Policies time the machine's own suspension, whatever else has stopped the job.
        claim.phase.activity_since = now


def reconsider(machine: Machine, attempt: Attempt, now: float) -> None:
    """Follows the hastiest of the reasons for it to leave, and then steers it."""
    attempt.retiring, attempt.retires_at = False, math.inf
    reasons = (attempt.wish.eviction, attempt.retirement, _closing(machine, attempt, now))
    eviction = max(filter(None, reasons), key=lambda reason: reason.haste) if any(reasons) else None
    if eviction and eviction.haste is Haste.FAST:
        attempt.eviction, attempt.vacate_seconds = attempt.eviction or eviction, 0.0
    elif eviction and not attempt.eviction:
        _retire(machine, attempt, eviction, now)
    steer(machine, attempt, now)


def _closing(machine: Machine, attempt: Attempt, now: float) -> Eviction | None:
    """What a shutdown, or the deadline of a drain, asks of it."""
    standing, haste = machine.standing, machine.haste
    if haste and now >= graceful_deadline(machine):
        haste = Haste.FAST
    unstarted = attempt.progress.stopped and not (attempt.progress.launch or attempt.start.kept)
    if unstarted and (closed := closure(machine, attempt.claim.terms.slot)):
        # It was stopped before its process began, so it has no work to lose, and must not begin later.
        return Eviction(Haste.FAST, closed.reason, closed.code)
    late = standing.vacate_at is not None and now >= standing.vacate_at and not attempt.claim.is_local
    if late and (haste is None or haste < Haste.SOFT):
        return Eviction(Haste.SOFT, f"the deadline for draining {machine.name} has passed", VacateCode.DRAIN)
    return Eviction(haste, f"{machine.name} is shutting down", VacateCode.SHUTDOWN) if haste else None


def graceful_deadline(machine: Machine) -> float:
    timeout = machine.settings.graceful_timeout_seconds
    return math.inf if timeout is None or machine.graceful_since is None else machine.graceful_since + timeout


def _retire(machine: Machine, attempt: Attempt, eviction: Eviction, now: float) -> None:
    if eviction.haste is Haste.PEACEFUL or (
        eviction.haste is Haste.GRACEFUL and machine.haste is Haste.PEACEFUL
    ):
        attempt.retiring = True
    elif not _paced(machine, attempt, now, lambda judge: _time_leaving(attempt, eviction, judge, now)):
        attempt.retiring, attempt.retires_at = True, now + _PACED_RETRY_SECONDS
    machine.due = min(machine.due, attempt.retires_at)


def _time_leaving(attempt: Attempt, eviction: Eviction, judge: ads.Judge, now: float) -> None:
    local = attempt.claim.is_local
    promised = 0.0 if local or attempt.steer is None else judge.seconds("MaxJobRetirementTime") or 0.0
    if (shorter := judge.job_seconds("MaxJobRetirementTime")) is not None:
        promised = min(promised, shorter)
    left = promised - attempt.times(now)[0]
    vacate = _LOCAL_VACATE_SECONDS if local else judge.seconds("MachineMaxVacateTime") or 0.0
    for name in ("JobMaxVacateTime", "KillSigTimeout"):
        if (asked := judge.job_seconds(name)) is not None:
            vacate = asked if local else min(asked, max(vacate, left))
            break
    if not local and eviction.code in _FOR_THE_MACHINES_SAKE and not judge.holds("WANT_VACATE"):
        vacate = 0.0
    # The soft signal comes one vacate time early, unless that would leave nothing of the promise.
    wait = left - vacate if vacate < promised else left
    if eviction.haste is Haste.GRACEFUL and wait > 0:
        attempt.retiring = True
        if not attempt.progress.stopped:
            attempt.retires_at = now + wait
        return
    if eviction is attempt.retirement and judge.holds("WANT_HOLD"):
        reason, subcode = judge.value("WANT_HOLD_REASON"), judge.value("WANT_HOLD_SUBCODE")
        eviction = Eviction(
            Haste.SOFT,
            reason if isinstance(reason, str) else f"the WANT_HOLD policy of {attempt.claim.name} is true",
            HoldCode.MACHINE_POLICY,
            int(subcode) if isinstance(subcode, int) else 0,
            hold=True,
        )
    attempt.eviction, attempt.vacate_seconds = eviction, float(vacate)
