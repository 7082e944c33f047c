"""Keeps jobs off machines that are set aside, and for a while off the one where they last failed.

A bar holds only where other machines could run the job, so it never strands one.
"""

from roost.negotiator.core.memory import Memory
from roost.negotiator.core.model import Kind
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.reservations import choose_seats

# With evidence from so many users, a machine is set aside for all.
_USERS_FOR_ALL = 2


def set_aside(memory: Memory, now: float) -> dict[str, list[str] | None]:
    """The machines, each with the owners for whom it is set aside. None is everyone."""
    found: dict[str, list[str] | None] = {}
    for machine, cases in memory.set_aside.items():
        if owners := [owner for owner, case in cases.items() if now < case.until]:
            found[machine] = None if len(owners) >= _USERS_FOR_ALL else owners
    return found


def update_bars(pool: Pool) -> None:
    aside = set_aside(pool.memory, pool.now)
    for kind in pool.waiting.values():
        if aside or kind.failed_on or kind.requests[0].barred:
            pool.pause()
            shunned = {machine for machine, owners in aside.items() if owners is None or kind.owner in owners}
            patient = kind.failed_on and pool.now - kind.waiting_since < pool.settings.retry_wait_seconds
            _bar(kind, set())
            options = [shunned | {kind.failed_on}, shunned] if patient else [shunned]
            _bar(kind, next((bars for bars in options if bars and _has_others(pool, kind, bars)), set()))
            kind.shunned = shunned & kind.requests[0].barred


def _bar(kind: Kind, machines: set[str]) -> None:
    for request in kind.requests:
        request.barred = machines


def _has_others(pool: Pool, kind: Kind, barred: set[str]) -> bool:
    if kind.parallel:
        return choose_seats(pool, kind, lambda s: s.machine.open and s.machine.name not in barred) is not None
    others = (slot for slot in pool.slots if slot.machine.open and slot.machine.name not in barred)
    return any(pool.matcher.fit(kind.requests[0], slot) for slot in others)
