"""Finds free room for each node of a job, and gives paused jobs their cores back."""

import math
from collections.abc import Callable, Iterable

from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.limits import over_quota
from roost.negotiator.core.model import CPUS, GPUS, Claim, Fit, Kind, Request, Seat, Slot, Tier
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.room import (
    Room,
    available,
    beside_reservation,
    borrowers_to_pause,
    borrows_from_gpus,
    free_devices,
    kept_for_gpus,
    room_for,
)

# Not where it last failed, its right to the cores, and clear of idle GPUs; the ranks; how full the slot is.
_Score = tuple[tuple[bool, Room, bool], tuple[float, ...], tuple[int, int, int, int]]
# For each class of slots, how many seats are compared when none is as good as was hoped.
_LOOKS_PAST_A_SEAT = 20


def nodes_of(pool: Pool, kind: Kind) -> list[tuple[int, Request]]:
    """Each node's number and request. Those that fewest slots suit come first, and so find room."""
    if len(kind.requests) == 1:
        return kind.nodes
    choice = {r: sum(pool.matcher.fit(r, slot) is not None for slot in pool.slots) for r in kind.requests}
    return sorted(kind.nodes, key=lambda node: choice[node[1]])


def best_seat(pool: Pool, newcomer: Newcomer, request: Request) -> tuple[_Score, Seat] | None:
    """Away from its last failure, on its own cores, clear of idle GPUs; then by the ranks; then the fullest
    slot, which keeps others whole.
    """
    best = None
    tiers = pool.matcher.tiers(request, pool.vacancies.refresh())
    for clear in (True, False):
        for tier in tiers:
            if best and best[0][:2] > ((True, Room.OWN, clear), tier.preference):
                return best
            if clear or (pool.with_idle_gpus and not tier.takes_gpus):
                best = _best_of(pool, newcomer, request, tier, clear, best)
    return best


def _best_of(
    pool: Pool,
    newcomer: Newcomer,
    request: Request,
    tier: Tier,
    clear: bool,
    best: tuple[_Score, Seat] | None,
) -> tuple[_Score, Seat] | None:
    """Looks at the tier's slots where it would leave idle GPUs their cores, or at the others."""
    vacancies, kept = pool.vacancies, 0 if tier.takes_gpus else pool.settings.cores_per_idle_gpu
    patience = math.inf if request.ranks_what_is_free else _LOOKS_PAST_A_SEAT * tier.classes
    for (gpus, cores, memory), slots in vacancies.with_room(tier.slots, tier.least, kept, clear):
        for slot in vacancies.members(slots):
            fit = pool.matcher.fit(request, slot)
            if fit is None or not (room := room_for(pool, newcomer, request, slot, fit)):
                continue
            standing = slot.machine.name != newcomer.kind.failed_on, room, clear
            preference = fit.preference or pool.matcher.preference(request, slot, fit)
            score = standing, preference, (-gpus, -cores, -memory, -slot.number)
            if best is None or score > best[0]:
                best = score, Seat(slot, fit)
            patience -= 1
            as_hoped = standing[0] and room is Room.OWN
            if not patience or (as_hoped and fit.preference):
                return best
            if as_hoped and request.classes.of[slot].any_disk:
                # The others have as much free, and so rank the same.
                break
    return best


def start(
    draft: Draft, newcomer: Newcomer, make_room: Callable[[Request], Seat | None] | None = None
) -> bool:
    """Seats every node, or none."""
    kind, checkpoint = newcomer.kind, draft.checkpoint()
    if (
        kind.parallel
        and not make_room
        and not all(_might_fit(draft.pool, newcomer, r) for r in kind.requests)
    ):
        return False
    seats: dict[int, Seat] = {}
    borrowed = False
    for node, request in nodes_of(draft.pool, kind):
        if found := best_seat(draft.pool, newcomer, request):
            seat, borrowed = found[1], found[0][0][1] is Room.BORROWED
        elif make_room and (made := make_room(request)):
            seat = made
        else:
            draft.roll_back(checkpoint)
            return False
        seats[node] = draft.seat(kind, seat, node, newcomer.priority, borrowed)
    if over_quota(kind):
        draft.roll_back(checkpoint)
        return False
    draft.grant(kind, list(map(seats.__getitem__, range(len(seats)))), borrowed)
    return True


def _might_fit(pool: Pool, newcomer: Newcomer, request: Request) -> bool:
    """One look at each slot, where seating node after node only to fail would take one for each node."""
    lacking = request.count
    for slot in pool.with_room(request):
        if (fit := pool.matcher.fit(request, slot)) and room_for(pool, newcomer, request, slot, fit):
            lacking -= min(slot.free[name] // amount for name, amount in fit.need.items() if amount)
            if lacking <= 0:
                return True
    return False


def start_at(draft: Draft, newcomer: Newcomer, seats: list[Seat]) -> bool:
    """Starts it on slots that were promised to it, pausing whoever has borrowed their cores meanwhile."""
    if over_quota(newcomer.kind, seats):
        return False
    checkpoint, taken = draft.checkpoint(), []
    for node, (slot, fit) in enumerate(seats):
        promised = _has_but_for_borrowers(newcomer.kind, slot, fit)
        if (borrowers := borrowers_to_pause(slot, fit.need[CPUS]) if promised else None) is None:
            draft.roll_back(checkpoint)
            return False
        for claim in borrowers:
            draft.pause(claim, f"for {newcomer}, whose reserved cores it had borrowed")
        taken.append(draft.seat(newcomer.kind, seats[node], node, newcomer.priority, borrowed=False))
    draft.grant(newcomer.kind, taken, borrowed=False)
    return True


def _has_but_for_borrowers(kind: Kind, slot: Slot, fit: Fit) -> bool:
    for name, amount in fit.need.items():
        if amount > (slot.total[CPUS] - slot.pledged if name == CPUS else slot.free[name]):
            return False
    if fit.devices and len(free_devices(kind, slot, fit)) < fit.need[GPUS]:
        return False
    first_call = sum(c.cores for c in slot.paused.values() if c.view.borrowed and _came_first(slot, c))
    return slot.total[CPUS] - slot.pledged - first_call >= fit.need[CPUS]


def start_locally(draft: Draft, newcomer: Newcomer) -> bool:
    pool = draft.pool
    slot = pool.local_slot(newcomer.kind)
    if slot is None or pool.memory.pool_shutdown or len(slot.claims) >= pool.settings.max_local_jobs:
        return False
    seat = draft.seat(newcomer.kind, Seat(slot, Fit({}, 0.0, 0.0, ())), 0, newcomer.priority, borrowed=False)
    draft.grant(newcomer.kind, [seat], borrowed=False)
    return True


def resume_paused(draft: Draft, slots: Iterable[Slot]) -> None:
    """Lenders first, then the best of the others on each slot. A draining machine lets them resume too."""
    for slot in [slot for slot in slots if slot.paused and slot.total]:
        draft.pool.pause()
        for claim in sorted(
            slot.paused.values(), key=lambda c: (c.view.borrowed, -c.view.priority, c.view.id)
        ):
            _resume(draft, slot, claim)


def _resume(draft: Draft, slot: Slot, claim: Claim) -> None:
    cores, lender = claim.cores, not claim.view.borrowed
    spare, kept = slot.total[CPUS] - slot.pledged - cores, kept_for_gpus(draft.pool, slot, claim.holds)
    by_right = lender or (spare >= 0 and not borrows_from_gpus(cores, spare, kept))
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
