"""Bringing an attempt's processes in line with what is wanted of them, and never two jobs on one core.

An attempt holds its cores from before its processes run until its starter says that they have ended, or
have stopped while it lends. Whoever needs cores that are held waits, not yet started or still stopped.
"""

import msgspec

from roost.startd.core import ads, limits
from roost.startd.core.state import Attempt, Begin, Machine, Result, Tell
from roost.wire.jobs import End, Ending, Universe
from roost.wire.starter import Progress, Run, Steer


def steer(machine: Machine, attempt: Attempt, now: float) -> None:
    """To be called after any change to an attempt; `share_cores` follows a batch of such calls."""
    eviction = attempt.eviction
    if eviction and attempt.steer is None:
        # A refusal leaves the queue's memory of a kept result as it is.
        kind = End.REFUSED if attempt.start.kept else End.EVICTED
        ending = Ending(kind, reason=eviction.reason, code=eviction.code, subcode=eviction.subcode)
        finish(machine, attempt, Progress(attempt.id, ending=ending), now)
        return
    yields = attempt.lends or (attempt.making_way and not eviction)
    if attempt.holds_cores or yields or (eviction and not attempt.vacate_seconds):
        machine.waiting.pop(attempt, None)
    elif not attempt.cores or (not machine.waiting and _fits(machine, attempt)):
        hold_cores(machine, attempt)
    else:
        machine.waiting[attempt] = None
    waits = attempt in machine.waiting
    stopped = waits or (not eviction and (attempt.wish.stopped or attempt.machine_suspended or yields))
    last = attempt.steer
    wanted = Steer(
        last.serial if last else 0,
        stopped,
        None if waits else eviction,
        attempt.vacate_seconds,
        attempt.wish,
        attempt.machine_suspended,
        attempt.retirement,
    )
    if last is None:
        if not stopped:
            _begin(machine, attempt, wanted, now)
    elif wanted != last:
        attempt.steer = msgspec.structs.replace(wanted, serial=last.serial + 1)
        machine.instructions.append(Tell(attempt.id, attempt.steer))
    if attempt.steer is None or attempt.steer.serial == attempt.progress.serial:
        if yields:
            _release_cores(machine, attempt)
        if attempt.confirmed_revision != attempt.wish.revision and (
            not waits or attempt.wish.stopped or eviction
        ):
            attempt.confirmed_revision = attempt.wish.revision
            machine.unreported[attempt.id] = None
    machine.advertise_due |= attempt.claim.phase.enter(*_phase_of(machine, attempt), now)


def _phase_of(machine: Machine, attempt: Attempt) -> tuple[str, str]:
    if attempt.eviction:
        return "Preempting", "Vacating" if attempt.vacate_seconds else "Killing"
    if attempt.steer.stopped if attempt.steer else attempt.wish.stopped:
        return "Claimed", "Suspended"
    return "Claimed", "Retiring" if attempt.retiring or not machine.accepting else "Busy"


def _begin(machine: Machine, attempt: Attempt, first: Steer, now: float) -> None:
    start, claim = attempt.start, attempt.claim
    attempt.steer, attempt.began, attempt.heard_at = first, now, now
    machine.job_starts += 1
    run = Run(
        start.attempt,
        start.claim,
        claim.name,
        start.ad,
        start.environment,
        claim.devices,
        first,
        limits.lease_end(machine, attempt),
        limits.memory_limit_mb(machine, attempt),
        start.kept,
    )
    account = claim.terms.owner if machine.is_root and claim.terms.owner != machine.account else ""
    machine.instructions.append(Begin(run, ads.description(machine, claim, now), account))


def finish(machine: Machine, attempt: Attempt, progress: Progress, now: float) -> None:
    del machine.attempts[attempt.id]
    machine.waiting.pop(attempt, None)
    _release_cores(machine, attempt)
    keep_result(machine, progress, attempt.wish.revision, attempt.began)
    claim = attempt.claim
    claim.attempt = None
    claim.phase.enter("Claimed", "Idle", now)
    if claim.released:
        machine.claims.pop(claim.terms.id, None)
    machine.advertise_due = True


def keep_result(machine: Machine, progress: Progress, revision: int, began: float = 0.0) -> None:
    ending = progress.ending
    assert ending is not None
    machine.results[progress.attempt] = Result(progress, revision, began)
    machine.unreported[progress.attempt] = None
    machine.offer_due |= ending.kind is End.REFUSED


def share_cores(machine: Machine, now: float) -> None:
    """Gives free cores to those that wait. Jobs that are leaving come first, since they give them back."""
    while leaving := next((attempt for attempt in machine.waiting if attempt.eviction), None):
        if not _fits(machine, leaving) and _make_way(machine, leaving, now):
            return
        hold_cores(machine, leaving)
        steer(machine, leaving, now)
    if machine.anyone_making_way:
        machine.anyone_making_way = False
        for attempt in [attempt for attempt in machine.attempts.values() if attempt.making_way]:
            attempt.making_way = False
            steer(machine, attempt, now)
    for attempt in list(machine.waiting):
        if _fits(machine, attempt):
            hold_cores(machine, attempt)
            steer(machine, attempt, now)


def _make_way(machine: Machine, leaving: Attempt, now: float) -> bool:
    """Stops the newest jobs for as long as a stopped one needs its cores back to handle its soft signal.

    False if jobs that cannot be paused have them, in which case it must share them for that time.
    """
    staying = [
        attempt
        for attempt in machine.attempts.values()
        if attempt.holds_cores and not (attempt.eviction or attempt.lends or attempt.making_way)
    ]
    shortage = sum(attempt.cores for attempt in staying) + leaving.cores - machine.totals.get("Cpus", 0)
    pausable = [attempt for attempt in staying if attempt.cores and _is_pausable(attempt)]
    if sum(attempt.cores for attempt in pausable) < shortage:
        return False
    while shortage > 0:
        attempt = pausable.pop()
        attempt.making_way = machine.anyone_making_way = True
        shortage -= attempt.cores
        steer(machine, attempt, now)
    return not _fits(machine, leaving)


def _is_pausable(attempt: Attempt) -> bool:
    ad = attempt.start.ad
    return ad.get("Pausable") is not False and ad.get("JobUniverse") != Universe.PARALLEL


def _fits(machine: Machine, attempt: Attempt) -> bool:
    # A job that is wider than a reconfigured machine may still finish, alone.
    return not machine.cores_held or machine.cores_held + attempt.cores <= machine.totals["Cpus"]


def hold_cores(machine: Machine, attempt: Attempt) -> None:
    attempt.holds_cores = True
    machine.cores_held += attempt.cores


def _release_cores(machine: Machine, attempt: Attempt) -> None:
    if attempt.holds_cores:
        attempt.holds_cores = False
        machine.cores_held -= attempt.cores
