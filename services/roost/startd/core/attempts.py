"""An attempt's life on this machine: the schedd's orders, its starter's news, and the reports between."""

from collections.abc import Iterable
from itertools import islice

from roost.startd.core import admission, limits
from roost.startd.core.policy import reconsider
from roost.startd.core.state import Attempt, Dismiss, Machine, Tell
from roost.startd.core.steering import finish, hold_cores, keep_result, share_cores
from roost.wire.execution import AttemptStatus, Orders, Report, Start, Wish
from roost.wire.jobs import LOCAL_SLOT, AttemptId, Eviction, Haste, VacateCode
from roost.wire.leases import LeaseRenewed
from roost.wire.starter import Lease, Progress, Run

# Far more than can be acknowledged while one repeated Start is on its way.
REMEMBERED_ATTEMPTS = 4096
# A rate over a shorter time is mostly the noise of the kernel's ticks.
_SHORTEST_RATE_SECONDS = 0.2
# Waking the bus and the schedd costs more than a trivial job does, so such jobs are reported together.
GATHER_SECONDS = 0.01
_GIVEN_UP = Eviction(Haste.FAST, "the schedd has given this attempt up", VacateCode.LOST)


def obey(machine: Machine, orders: Orders, now: float) -> None:
    for attempt_id in orders.acknowledged:
        if machine.results.pop(attempt_id, None):
            machine.unreported.pop(attempt_id, None)
            machine.acknowledged[attempt_id] = None
            machine.instructions.append(Dismiss(attempt_id))
    if len(machine.acknowledged) > 2 * REMEMBERED_ATTEMPTS:
        surplus = len(machine.acknowledged) - REMEMBERED_ATTEMPTS
        machine.acknowledged = dict.fromkeys(islice(machine.acknowledged, surplus, None))
    for claim_id in orders.released:
        if claim := machine.claims.get(claim_id):
            claim.released = machine.advertise_due = True
            if claim.attempt is None:
                del machine.claims[claim_id]
    for attempt_id, wish in orders.wishes:
        _wish(machine, attempt_id, wish, now)
    for start in orders.starts:
        if not _wish(machine, start.attempt, start.wish, now) and start.attempt not in machine.acknowledged:
            _start(machine, start, now)
    share_cores(machine, now)


def renew(machine: Machine, renewal: LeaseRenewed, now: float) -> None:
    machine.leases_from = max(machine.leases_from, renewal.sent_at + renewal.extra_seconds)
    current = set(renewal.attempts)
    for attempt in list(machine.attempts.values()):
        if attempt.id not in current:
            attempt.retirement = _GIVEN_UP
            reconsider(machine, attempt, now)
        elif attempt.steer and (until := limits.lease_end(machine, attempt)) is not None:
            machine.instructions.append(Tell(attempt.id, Lease(until)))
    share_cores(machine, now)


def note_shadow(machine: Machine, attempt_id: AttemptId, away: bool) -> None:
    if attempt := machine.attempts.get(attempt_id):
        attempt.shadow_away, machine.unreported[attempt_id] = away, None


def _wish(machine: Machine, attempt_id: AttemptId, wish: Wish, now: float) -> bool:
    """Whether the attempt is known. A repeat is answered too, since the first answer may have been lost."""
    attempt = machine.attempts.get(attempt_id)
    if attempt and wish.revision > attempt.wish.revision:
        attempt.wish = wish
        reconsider(machine, attempt, now)
    elif attempt or attempt_id in machine.results:
        machine.unreported[attempt_id] = None
    else:
        return False
    return True


def _start(machine: Machine, start: Start, now: float) -> None:
    if ending := admission.objection(machine, start, now):
        keep_result(machine, Progress(start.attempt, ending=ending), start.wish.revision)
        return
    claim = admission.claim_for(machine, start.claim, now)
    attempt = Attempt(start, claim, _cores(start), start.wish, Progress(start.attempt), now)
    claim.attempt = machine.attempts[start.attempt] = attempt
    reconsider(machine, attempt, now)


def _cores(start: Start) -> int:
    return 0 if start.claim.slot == LOCAL_SLOT else start.claim.resources.get("Cpus", 0)


def hear(machine: Machine, progress: Progress, now: float) -> None:
    attempt = machine.attempts.get(progress.attempt)
    if attempt is None:
        return
    old, new = attempt.progress.usage, progress.usage
    cpu_seconds = new.user_seconds + new.system_seconds - old.user_seconds - old.system_seconds
    if progress.ending:
        machine.unsampled_cpu_seconds += max(0.0, cpu_seconds)
        finish(machine, attempt, progress, now)
    else:
        if progress.stopped:
            attempt.cores_in_use = 0.0
        elif new.wall_seconds - old.wall_seconds >= _SHORTEST_RATE_SECONDS:
            attempt.cores_in_use = cpu_seconds / (new.wall_seconds - old.wall_seconds)
        attempt.progress, attempt.heard_at = progress, now
        machine.unreported[attempt.id] = None
        attempt.retirement = limits.crowding(machine, attempt) or attempt.retirement
        reconsider(machine, attempt, now)
    if machine.in_flight:
        machine.in_flight.discard(progress.attempt)
        confirm_orders(machine)
    share_cores(machine, now)


def confirm_orders(machine: Machine) -> None:
    """Once a drain is confirmed nothing starts, not even what was on its way to a starter."""
    if not machine.in_flight:
        machine.confirmed_revision, machine.offer_due = machine.standing.orders.revision, True


def adopt(machine: Machine, run: Run | None, progress: Progress, now: float) -> None:
    """Takes over from an earlier startd. Without `run` its starter is gone, and it has ended."""
    if run is None or progress.ending:
        keep_result(machine, progress, run.steer.wish.revision if run else 0)
        return
    steer = run.steer
    claim = admission.open_claim(machine, run.claim, run.slot, run.devices, now)
    start = Start(run.attempt, run.claim, run.ad, steer.wish, run.environment, run.kept)
    claim.began = began = now - progress.usage.wall_seconds
    claim.attempt = machine.attempts[run.attempt] = attempt = Attempt(
        start,
        claim,
        _cores(start),
        steer.wish,
        progress,
        heard_at=now,
        steer=steer,
        began=began,
        confirmed_revision=max(0, steer.wish.revision - 1),
        machine_suspended=steer.machine_suspended,
        retirement=steer.retirement,
        eviction=steer.eviction,
        vacate_seconds=steer.vacate_seconds,
    )
    # One that is stopped gets its cores as any other does, once it is known who is running.
    if not (steer.stopped and progress.stopped and progress.serial == steer.serial):
        hold_cores(machine, attempt)


def seconds_young(machine: Machine, now: float) -> float:
    """For how much longer the attempt that began last may be taken to be about to end."""
    newest = next(reversed(machine.attempts.values()), None)
    return _youth_left(newest.began, now) if newest and not newest.progress.launch else 0.0


def seconds_to_report(machine: Machine, now: float) -> float:
    """Only the results of very short jobs wait, and only for others that may be as short."""
    seconds = seconds_young(machine, now)
    for attempt_id in machine.unreported if seconds else ():
        result = machine.results.get(attempt_id)
        seconds = min(seconds, _youth_left(result.began, now) if result and not result.revision else 0.0)
    return seconds


def _youth_left(began: float, now: float) -> float:
    return began + GATHER_SECONDS - now if 0 <= now - began < GATHER_SECONDS else 0.0


def report(machine: Machine) -> Report | None:
    """What has changed since the last one."""
    if not machine.unreported:
        return None
    changed, machine.unreported = machine.unreported, {}
    return Report(_statuses(machine, changed))


def inventory(machine: Machine, kept: Iterable[AttemptId] = ()) -> Report:
    machine.unreported.clear()
    local = [attempt.claim.terms.id for attempt in machine.attempts.values() if attempt.claim.is_local]
    # One that is still running has not told the schedd yet that it keeps anything.
    settled = [attempt for attempt in kept if attempt not in machine.attempts]
    return Report(
        _statuses(machine, [*machine.attempts, *machine.results]), [*machine.claims, *local], settled
    )


def _statuses(machine: Machine, ids: Iterable[AttemptId]) -> list[AttemptStatus]:
    statuses = []
    for attempt_id in ids:
        if attempt := machine.attempts.get(attempt_id):
            progress, revision, told = attempt.progress, attempt.confirmed_revision, attempt.steer
            # As its starter was told, so that the two flags change together.
            by_machine = bool(told and told.machine_suspended and progress.stopped)
            stopped = progress.stopped if told else attempt.wish.stopped
        else:
            (progress, revision, _), stopped, by_machine = machine.results[attempt_id], False, False
        statuses.append(
            AttemptStatus(
                attempt_id,
                revision,
                progress.launch,
                stopped,
                by_machine,
                progress.usage,
                progress.ending,
                progress.transferring,
                bool(attempt and attempt.shadow_away and progress.transferring),
            )
        )
    return statuses
