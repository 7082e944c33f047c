"""Gathers room for jobs that would otherwise be overtaken for ever by smaller ones.

A slot has at most one reservation, and a reservation has all its slots or none, so no two can deadlock.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice

from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.limits import over_quota
from roost.negotiator.core.model import CPUS, Claim, Kind, Request, Reservation, Seat, Slot
from roost.negotiator.core.pool import SAMPLE, Pool
from roost.negotiator.core.seating import nodes_of
from roost.wire.jobs import Resources

_FIRST_REVIEW_SECONDS = 5.0
_MOST_AGES_KEPT = 48


def reserve(pool: Pool, newcomer: Newcomer, ahead: Callable[[], Iterator[Newcomer]]) -> None:
    """`ahead` gives the blocked jobs that come before it in line."""
    kind = newcomer.kind
    if not (kind.parallel or _would_be_overtaken(pool, kind.requests[0])):
        return
    since = _waiting_since(pool, kind)
    aged = pool.now - since >= pool.settings.reservation_age_seconds

    def is_level(other: Kind, priority: int) -> bool:
        return other.submitter is kind.submitter and priority == newcomer.priority

    def may_take(slot: Slot) -> bool:
        """From one that has waited less, or an endless cluster would reserve for each of its jobs in turn."""
        holder = slot.reservation.kind if slot.reservation else None
        if holder is None or not slot.machine.open:
            return slot.machine.open
        served = bool(holder.claims) and not kind.claims and is_level(holder, max(holder.lines))
        return _waiting_since(pool, holder) > since and (aged or served)

    seats = choose_seats(pool, kind, lambda slot: slot.machine.open and slot.reservation is None)
    if seats is None and (seats := choose_seats(pool, kind, may_take)) is None:
        return
    # Room gathered behind a suspended job might be kept from others for ever.
    if any(_likely_wait(pool, slot, fit.need) == math.inf for slot, fit in seats) or over_quota(kind, seats):
        return
    slots = dict.fromkeys(seat.slot for seat in seats)
    rivals = (
        other
        for other in ahead()
        if other.kind.reservation is None
        and any(pool.matcher.fit(request, slot) for request in other.kind.requests for slot in slots)
    )
    # Age is no reason to make a wide job wait behind an endless cluster, but priority and share are.
    if aged or all(not kind.claims and is_level(other.kind, other.priority) for other in rivals):
        for slot in slots:
            if slot.reservation:
                cancel(pool, slot.reservation)
        _make(pool, kind, seats, pool.now)


def cancel(pool: Pool, reservation: Reservation) -> None:
    pool.reservations.remove(reservation)
    reservation.kind.reservation = None
    for slot in reservation.needs:
        slot.reservation = None
        pool.touch(slot, gained_room=True)


def is_sound(pool: Pool, reservation: Reservation) -> bool:
    return still_suit(pool, reservation.kind, reservation.seats) and all(
        _fits_empty(slot, need) for slot, need in reservation.needs.items()
    )


def still_suit(pool: Pool, kind: Kind, seats: list[Seat]) -> bool:
    return all(
        slot.machine.open and (fit := pool.matcher.fit(request, slot)) is not None and fit.need == was.need
        for (_, request), (slot, was) in zip(kind.nodes, seats, strict=True)
    )


def review(pool: Pool, reservation: Reservation) -> None:
    """Moves it if other slots now look like emptying sooner."""
    reservation.review_at = pool.now + max(_FIRST_REVIEW_SECONDS, pool.now - reservation.made_at)
    seats = choose_seats(
        pool, reservation.kind, lambda s: s.machine.open and s.reservation in (None, reservation)
    )
    if seats is not None and {seat.slot for seat in seats} != reservation.needs.keys():
        cancel(pool, reservation)
        _make(pool, reservation.kind, seats, reservation.made_at)


def choose_seats(pool: Pool, kind: Kind, allowed: Callable[[Slot], bool]) -> list[Seat] | None:
    """Where it would have room soonest. None if these slots could not hold it even when empty."""
    needs: defaultdict[Slot, Counter[str]] = defaultdict(Counter)
    seats: dict[int, Seat] = {}
    options: dict[Request, dict[Slot, tuple[float, Seat]]] = {}

    def weigh(request: Request, slot: Slot) -> None:
        pool.pause()
        fit = pool.matcher.fit(request, slot)
        need = fit and (needs[slot] + Counter(fit.need) if slot in needs else fit.need)
        if fit and need and _fits_empty(slot, need):
            options[request][slot] = _likely_wait(pool, slot, need), Seat(slot, fit)
        else:
            options[request].pop(slot, None)

    for node, request in nodes_of(pool, kind):
        if request not in options:
            options[request] = {}
            held = filter(allowed, kind.reservation.needs) if kind.reservation else ()
            slots = dict.fromkeys(
                chain(islice(filter(allowed, _suiting(pool, request)), SAMPLE + len(kind.nodes)), held)
            )
            fits = ((slot, pool.matcher.fit(request, slot)) for slot in slots)
            if sum(slot.total[CPUS] // max(1, fit.need[CPUS]) for slot, fit in fits if fit) < request.count:
                return None
            for slot in slots:
                weigh(request, slot)
        if not options[request]:
            return None
        _, seat = min(options[request].values(), key=lambda option: (option[0], option[1].slot not in needs))
        seats[node] = seat
        needs[seat.slot].update(seat.fit.need)
        weigh(request, seat.slot)
    return [seats[node] for node in sorted(seats)]


def in_the_way(slot: Slot, need: Resources) -> list[Claim]:
    """The claims that must end, taking the youngest first: a job that has run long is likely to run on."""
    free, blockers = slot.free, []
    cores = need[CPUS] - (slot.total[CPUS] - slot.pledged)
    lacking = {name: amount - free[name] for name, amount in need.items() if amount > free[name]}
    lacking.pop(CPUS, None)
    for claim in sorted(slot.claims.values(), key=_began, reverse=True):
        if cores <= 0 and not lacking:
            break
        if helps := cores > 0 and not claim.view.borrowed:
            cores -= claim.cores
        for name in list(lacking):
            if amount := claim.holds.get(name):
                helps = True
                if (left := lacking.pop(name) - amount) > 0:
                    lacking[name] = left
        if helps:
            blockers.append(claim)
    return blockers


def _waiting_since(pool: Pool, kind: Kind) -> float:
    """A parallel job keeps its age when one like it starts, or the pool would fill and empty again between
    the two. The credit is bounded, so that a long line of them cannot override fair share for ever.
    """
    if not kind.parallel:
        return kind.waiting_since
    earliest = kind.waiting_since - _MOST_AGES_KEPT * pool.settings.reservation_age_seconds
    return min(kind.waiting_since, max(earliest, kind.lines[max(kind.lines)].submitted_at))


def _make(pool: Pool, kind: Kind, seats: list[Seat], made_at: float) -> None:
    needs: dict[Slot, Counter[str]] = {}
    for slot, fit in seats:
        needs.setdefault(slot, Counter()).update(fit.need)
    review_at = pool.now + max(_FIRST_REVIEW_SECONDS, pool.now - made_at)
    kind.reservation = Reservation(
        kind, seats, needs, pool.newest_claim + pool.proposed_claims, made_at, review_at
    )
    pool.reservations.append(kind.reservation)
    for slot in needs:
        slot.reservation = kind.reservation
        pool.touch(slot)


def _would_be_overtaken(pool: Pool, request: Request) -> bool:
    """Whether there is room for a smaller job but not for this one, now or when some claim ends."""
    for slot in islice(_suiting(pool, request), SAMPLE):
        if fit := pool.matcher.fit(request, slot):
            if 0 < len(fit.devices) < len(slot.devices):
                return True
            # While others wait, what is free now will not be by the time that a claim ends.
            contested = slot.free[CPUS] > 0 and len(pool.waiting) > 1
            lacking = [(name, n if contested else n - slot.free[name]) for name, n in fit.need.items()]
            lacking = [(name, lack) for name, lack in lacking if fit.need[name] > slot.free[name]]
            if any(
                c.view.resources.get(name, 0) < lack for name, lack in lacking for c in slot.claims.values()
            ):
                return True
    return False


def _suiting(pool: Pool, request: Request) -> Iterator[Slot]:
    return (slot for slot in pool.in_rotation(pool.slots) if pool.matcher.fit(request, slot))


def _fits_empty(slot: Slot, need: Resources) -> bool:
    return all(amount <= slot.total.get(name, 0) for name, amount in need.items())


def _likely_wait(pool: Pool, slot: Slot, need: Resources) -> float:
    blockers = in_the_way(slot, need)
    return max(0.0, pool.now - _began(blockers[-1])) if blockers else -1.0


def _began(claim: Claim) -> float:
    """One that is ending counts as brand new, and one that is suspended as endlessly old."""
    view = claim.view
    if view.job is None or view.leaving:
        return math.inf
    return -math.inf if view.suspended else view.running_since
