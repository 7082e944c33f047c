"""Finds free room for each node of a job, and gives paused jobs their cores back."""

from collections.abc import Callable, Iterator

from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.limits import over_quota
from roost.negotiator.core.model import CPUS, Claim, Fit, Kind, Request, Seat, Slot
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.room import (
    Room,
    available,
    beside_reservation,
    borrowers_to_pause,
    is_usable,
    room_for,
)
from roost.wire.jobs import LOCAL_SLOT


def nodes_of(pool: Pool, kind: Kind) -> Iterator[tuple[int, Request]]:
    """Each node's number and request. Those that fewest slots suit come first, and so find room."""
    numbered = list(enumerate(request for request in kind.requests for _ in range(request.count)))
    if len(kind.requests) > 1:
        choice = {r: sum(pool.matcher.fit(r, slot) is not None for slot in pool.slots) for r in kind.requests}
        numbered.sort(key=lambda node: choice[node[1]])
    return iter(numbered)


def best_seat(pool: Pool, newcomer: Newcomer, request: Request) -> tuple[Seat, Room] | None:
    """Own cores before borrowed ones, then the ranks, then the fullest slot, which keeps others whole."""
    best, best_score = None, None
    for slot in pool.with_idle_cores:
        fit = pool.matcher.fit(request, slot)
        if fit and is_usable(pool, slot) and (room := room_for(pool, newcomer, request, slot, fit)):
            spare = -slot.free("GPUs"), -slot.free(CPUS), -slot.free("Memory")
            score = room, pool.matcher.preference(request, slot, fit), spare
            if best_score is None or score > best_score:
                best, best_score = (Seat(slot, fit), room), score
    return best


def start(
    draft: Draft, newcomer: Newcomer, make_room: Callable[[Request], Seat | None] | None = None
) -> bool:
    """Seats every node, or none."""
    kind, checkpoint = newcomer.kind, draft.checkpoint()
    seats: dict[int, Seat] = {}
    borrowed = False
    for node, request in nodes_of(draft.pool, kind):
        if found := best_seat(draft.pool, newcomer, request):
            seats[node], borrowed = found[0], found[1] is Room.BORROWED
        elif make_room and (seat := make_room(request)):
            seats[node] = seat
        else:
            draft.roll_back(checkpoint)
            return False
        draft.seat(kind, seats[node], node, newcomer.priority, borrowed)
    in_order = [seats[node] for node in sorted(seats)]
    if over_quota(kind):
        draft.roll_back(checkpoint)
        return False
    draft.grant(kind, in_order, borrowed)
    return True


def start_at(draft: Draft, newcomer: Newcomer, seats: list[Seat]) -> bool:
    """Starts it on slots that were promised to it, pausing whoever has borrowed their cores meanwhile."""
    checkpoint = draft.checkpoint()
    for node, (slot, fit) in enumerate(seats):
        cores = fit.need[CPUS]
        first_call = sum(c.cores for c in slot.paused.values() if c.view.borrowed and _came_first(slot, c))
        lacks = any(slot.free(name) < amount for name, amount in fit.need.items() if name != CPUS)
        borrowers = borrowers_to_pause(slot, cores)
        if lacks or borrowers is None or slot.total[CPUS] - slot.pledged - first_call < cores:
            draft.roll_back(checkpoint)
            return False
        for claim in borrowers:
            draft.pause(claim, f"for {newcomer}, whose reserved cores it had borrowed")
        draft.seat(newcomer.kind, seats[node], node, newcomer.priority, borrowed=False)
    draft.grant(newcomer.kind, seats, borrowed=False)
    return True


def start_locally(draft: Draft, newcomer: Newcomer) -> bool:
    pool = draft.pool
    for name, machine in pool.machines.items():
        order = pool.memory.orders.get(name)
        if machine.offer and not (order and order.shutdown):
            slot = pool.slot(name, LOCAL_SLOT)
            if len(slot.claims) >= pool.settings.max_local_jobs:
                return False
            seat = Seat(slot, Fit({}, 0.0, 0.0, ()))
            draft.seat(newcomer.kind, seat, 0, newcomer.priority, borrowed=False)
            draft.grant(newcomer.kind, [seat], borrowed=False)
            return True
    return False


def resume_paused(draft: Draft) -> None:
    """Lenders first, then the best of the others on each slot. A draining machine lets them resume too."""
    for slot in list(draft.pool.with_paused):
        for claim in sorted(
            slot.paused.values(), key=lambda c: (c.view.borrowed, -c.view.priority, c.view.id)
        ):
            if slot.total:
                _resume(draft, slot, claim)


def _resume(draft: Draft, slot: Slot, claim: Claim) -> None:
    cores, lender = claim.cores, not claim.view.borrowed
    by_right = lender or slot.total[CPUS] - slot.pledged >= cores
    if by_right and not lender and slot.reservation and not _came_first(slot, claim):
        by_right = beside_reservation(slot, slot.reservation, {CPUS: cores}) is Room.OWN
    borrowers = (
        borrowers_to_pause(slot, cores, newer_than=0 if lender else claim.view.id) if by_right else None
    )
    if borrowers is not None:
        for borrower in borrowers:
            draft.pause(borrower, f"for job {claim.view.job}, whose cores it had borrowed")
        draft.resume(claim, borrowed=False)
    elif not lender and available(slot, CPUS) >= cores:
        draft.resume(claim, borrowed=True)


def _came_first(slot: Slot, claim: Claim) -> bool:
    return slot.reservation is not None and claim.view.id <= slot.reservation.newest_incumbent
