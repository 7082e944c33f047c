"""What stands between a waiting job and a machine, in plain sentences."""

from collections.abc import Iterable, Iterator
from itertools import islice

from roost.formats.units import counted, duration
from roost.negotiator.core import limits
from roost.negotiator.core.grounds import Newcomer, case_against, may_preempt, suspects
from roost.negotiator.core.model import CPUS, GPUS, Claim, Kind, Seat
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.reservations import choose_seats, in_the_way
from roost.negotiator.core.room import available, free_devices
from roost.negotiator.core.verdicts import verdict
from roost.negotiator.core.victims import MOST_CLAIMS
from roost.wire.jobs import JobId

_NAMED = 6


def explain(pool: Pool, kind: Kind, priority: int, job: JobId) -> Iterator[str]:
    if hopeless := kind.verdict if kind.lines and kind.verdict is not None else verdict(pool, kind):
        yield hopeless
    elif pool.memory.pool_shutdown:
        yield "The pool is being turned off."
    elif name := limits.full_limit(pool, kind):
        holders = _jobs(claim for claim in pool.claims.values() if name in claim.kind.limits)
        yield f"The concurrency limit {name} is {pool.limit(name):g}" + (
            f", and {holders} hold it." if holders else "."
        )
    elif group := limits.full_group(pool, kind):
        yield f"Group {group.name} uses {group.use:g} of its quota of {group.quota:g}, and takes no surplus."
    elif kind.local:
        yield f"MAX_LOCAL_JOBS is {pool.settings.max_local_jobs}, and as many local jobs are running."
    else:
        yield from _competition(pool, kind, priority, job)


def _competition(pool: Pool, kind: Kind, priority: int, job: JobId) -> Iterator[str]:
    best = kind.lines.get(max(kind.lines, default=0))
    if best and best.oldest != job:
        yield f"Job {best.oldest}, which asks for the same, is next in line (priority {best.priority})."
    for machine in sorted(kind.requests[0].barred)[:_NAMED]:
        if machine in kind.shunned and machine not in pool.memory.set_aside:
            continue  # taken back since the last pass
        if machine in kind.shunned:
            case = pool.memory.set_aside[machine].get(kind.owner)
            reason = case.reason if case else "it fails other users' jobs"
            yield f"{machine} is set aside: {reason}. `roost undrain {machine}` takes it back."
        else:
            left = duration(kind.waiting_since + pool.settings.retry_wait_seconds - pool.now)
            yield f"It last failed on {machine}, and waits up to {left} more for another machine."
    if kind.earmarks:
        leaving = _jobs(
            c for earmark in kind.earmarks for slot, _ in earmark.seats for c in slot.leaving.values()
        )
        yield f"Room is being made: it waits for {leaving} to retire and leave."
        return
    reservation = kind.reservation
    seats = reservation.seats if reservation else choose_seats(pool, kind, lambda slot: slot.machine.open)
    if seats is None:
        closed = {
            s.machine.name for s in pool.slots if not s.machine.open and pool.matcher.fit(kind.requests[0], s)
        }
        yield f"It needs machines that are draining or shutting down: {_listed(sorted(closed))}."
        return
    if reservation:
        machines = _listed(list(dict.fromkeys(slot.machine.name for slot in reservation.needs)))
        yield f"It has had a reservation on {machines} for {duration(pool.now - reservation.made_at)}."
    yield from _occupants(pool, kind, seats)
    yield from _share(pool, kind)
    if may_preempt(pool):
        yield _why_not_preempt(pool, Newcomer(kind, priority))


def _occupants(pool: Pool, kind: Kind, seats: list[Seat]) -> Iterator[str]:
    for slot in list(dict.fromkeys(seat.slot for seat in seats))[:_NAMED]:
        names = {name for seat in seats if seat.slot is slot for name in seat.fit.need}
        need = {n: sum(seat.fit.need.get(n, 0) for seat in seats if seat.slot is slot) for n in sorted(names)}
        short = [f"{n} {a} and {max(0, slot.free[n])} is free" for n, a in need.items() if a > slot.free[n]]
        if blockers := _jobs(in_the_way(slot, need)):
            lack = f"it needs {', '.join(short)}" if short else "the idle cores are only lent"
            yield f"On {slot.machine.name} {lack}: it waits for {blockers}."
        fit = next(seat.fit for seat in seats if seat.slot is slot)
        if fit.devices and len(free_devices(kind, slot, fit)) < fit.need[GPUS] <= slot.free[GPUS]:
            yield f"On {slot.machine.name} the GPUs that meet its require_gpus are taken."
        if slot.reservation and slot.reservation.kind is not kind and (lines := slot.reservation.kind.lines):
            yield f"{slot.machine.name} is reserved for job {lines[max(lines)].oldest}."
        if slot.paused:
            yield f"The next free cores on {slot.machine.name} go to paused {_jobs(slot.paused.values())}."


def _share(pool: Pool, kind: Kind) -> Iterator[str]:
    mine = kind.submitter
    first = min((other.submitter for other in pool.waiting.values()), key=lambda s: s.turn(), default=mine)
    if first is not mine:
        yield (
            f"By fair share {first.name} is served first, using {first.account.use:g} at priority "
            f"{first.account.price:.0f}; {mine.name} uses {mine.account.use:g} at {mine.account.price:.0f}."
        )


def _why_not_preempt(pool: Pool, newcomer: Newcomer) -> str:
    request = newcomer.kind.requests[0]
    holders = suspects(pool, newcomer, request, "pause")
    for claim in islice((claim for kind in holders for claim in kind.claims.values()), MOST_CLAIMS):
        fit = pool.matcher.fit(request, slot) if (slot := claim.slot).machine.open else None
        if fit and (case := case_against(pool, newcomer, request, fit, claim)) and case.action == "pause":
            if short := [n for n, amount in fit.need.items() if n != CPUS and amount > available(slot, n)]:
                return (
                    f"Nothing is paused for it, since a paused job keeps its {short[0].lower()} "
                    f"and this job's would not fit on {slot.machine.name}. "
                    "PREEMPT_ACTION = pause_or_vacate would kill jobs for it."
                )
            return "Nothing is paused for it, since the jobs that may be paused do not hold enough cores."
    return "No running jobs that it may displace would make enough room."


def _jobs(claims: Iterable[Claim]) -> str:
    jobs = sorted({claim.view.job for claim in claims if claim.view.job and claim.view.job.cluster})
    return f"{'job' if len(jobs) == 1 else 'jobs'} {_listed(list(map(str, jobs)))}" if jobs else ""


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (
        f" and {counted(len(names) - _NAMED, 'other')}" if names[_NAMED:] else ""
    )
