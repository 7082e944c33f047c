"""Finds free room for each node of a job, and gives paused jobs their cores back."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, compress
from operator import itemgetter

from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.limits import over_quota
from roost.negotiator.core.model import CPUS, GPUS, Claim, Fit, Kind, Request, Seat, Slot
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.room import (
    Room,
    available,
    beside_reservation,
    borrowers_to_pause,
    borrows_from_gpus,
    free_devices,
    is_usable,
    kept_for_gpus,
    room_for,
)
from roost.negotiator.core.vacancies import Entry, with_room

_Score = tuple[tuple[bool, Room, bool], tuple[float, ...], tuple[int, int, int, int]]
# Stands for a preference that depends on what is free.
_UNKNOWN = (math.inf,)
# How many seats of one stretch are compared, when none is as good as was hoped.
_LOOKS_PAST_A_SEAT = 20


def nodes_of(pool: Pool, kind: Kind) -> Iterator[tuple[int, Request]]:
    """Each node's number and request. Those that fewest slots suit come first, and so find room."""
    numbered = list(enumerate(request for request in kind.requests for _ in range(request.count)))
    if len(kind.requests) > 1:
        choice = {r: sum(pool.matcher.fit(r, slot) is not None for slot in pool.slots) for r in kind.requests}
        numbered.sort(key=lambda node: choice[node[1]])
    return iter(numbered)


def best_seat(pool: Pool, newcomer: Newcomer, request: Request) -> tuple[Seat, Room] | None:
    """Away from its last failure, on its own cores, clear of idle GPUs; then by the ranks; then the fullest
    slot, which keeps others whole.
    """
    best: tuple[Seat, Room] | None = None
    best_score: tuple[object, ...] = ()
    matcher = pool.matcher
    for hope, gpus, entries in sorted(_stretches(pool, request), key=itemgetter(0), reverse=True):
        if hope < best_score:
            break
        patience = _LOOKS_PAST_A_SEAT if hope[1] is not _UNKNOWN else math.inf
        for cores, memory, serial, slot in entries:
            # The rest of the stretch is emptier still.
            if patience <= 0 or (*hope[:2], (spare := (-gpus, -cores, -memory, -serial))) < best_score:
                break
            fit = matcher.fit(request, slot)
            if fit and is_usable(pool, slot) and (room := room_for(pool, newcomer, request, slot, fit)):
                standing = slot.machine.name != newcomer.kind.failed_on, room, hope[0][2]
                if (score := (standing, matcher.preference(request, slot, fit), spare)) > best_score:
                    best, best_score = (Seat(slot, fit), room), score
                patience -= 1
    return best


def _stretches(pool: Pool, request: Request) -> Iterator[tuple[_Score, int, Iterator[Entry]]]:
    """Parts of shelves with room enough, each with the best score that it could have, and its idle GPUs."""
    for (number, gpus, wanted), shelf in pool.vacancies.shelves(request.reads).items():
        fit = request.fits.get(number) or pool.matcher.class_fit(request, shelf[0][3], number)
        if fit is None or shelf[-1][0] < (cores := fit.need[CPUS]) or gpus < fit.need.get(GPUS, 0):
            continue
        clear = cores + (gpus * pool.settings.cores_per_idle_gpu if gpus and GPUS not in fit.need else 0)
        memory, preference = fit.need.get("Memory", 0), fit.preference or _UNKNOWN
        for least, below in ((clear, math.inf), (cores, clear))[: 1 if wanted or clear == cores else 2]:
            if first := next(entries := with_room(shelf, least, below, memory), None):
                spare = -gpus, -first[0], -first[1], -first[2]
                yield ((True, Room.OWN, least == clear), preference, spare), gpus, chain([first], entries)


def start(
    draft: Draft, newcomer: Newcomer, make_room: Callable[[Request], Seat | None] | None = None
) -> bool:
    """Seats every node, or none."""
    kind, checkpoint = newcomer.kind, draft.checkpoint()
    if kind.parallel and not make_room and not _might_fit(draft.pool, newcomer):
        return False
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
        seats[node] = draft.seat(kind, seats[node], node, newcomer.priority, borrowed)
    in_order = [seats[node] for node in sorted(seats)]
    if over_quota(kind):
        draft.roll_back(checkpoint)
        return False
    draft.grant(kind, in_order, borrowed)
    return True


def _might_fit(pool: Pool, newcomer: Newcomer) -> bool:
    """One look at each slot, where seating node after node only to fail would take one for each node."""
    for request in newcomer.kind.requests:
        fits = [(slot, fit) for slot in pool.with_idle_cores if (fit := pool.matcher.fit(request, slot))]
        nodes = [slot.free(CPUS) // max(1, fit.need[CPUS]) for slot, fit in fits]
        welcome = (room_for(pool, newcomer, request, slot, fit) for slot, fit in fits)
        if sum(nodes) < request.count or not any(
            n >= request.count for n in accumulate(compress(nodes, welcome))
        ):
            return False
    return True


def start_at(draft: Draft, newcomer: Newcomer, seats: list[Seat]) -> bool:
    """Starts it on slots that were promised to it, pausing whoever has borrowed their cores meanwhile."""
    checkpoint, taken = draft.checkpoint(), []
    for node, (slot, fit) in enumerate(seats):
        cores = fit.need[CPUS]
        first_call = sum(c.cores for c in slot.paused.values() if c.view.borrowed and _came_first(slot, c))
        lacks = any(slot.free(name) < amount for name, amount in fit.need.items() if name != CPUS)
        lacks |= bool(fit.devices) and len(free_devices(newcomer.kind, slot, fit)) < fit.need[GPUS]
        borrowers = borrowers_to_pause(slot, cores)
        if lacks or borrowers is None or slot.total[CPUS] - slot.pledged - first_call < cores:
            draft.roll_back(checkpoint)
            return False
        for claim in borrowers:
            draft.pause(claim, f"for {newcomer}, whose reserved cores it had borrowed")
        taken.append(draft.seat(newcomer.kind, seats[node], node, newcomer.priority, borrowed=False))
    draft.grant(newcomer.kind, taken, borrowed=False)
    return True


def start_locally(draft: Draft, newcomer: Newcomer) -> bool:
    pool = draft.pool
    slot = pool.local_slot(newcomer.kind)
    if slot is None or pool.memory.pool_shutdown or len(slot.claims) >= pool.settings.max_local_jobs:
        return False
    seat = draft.seat(newcomer.kind, Seat(slot, Fit({}, 0.0, 0.0, ())), 0, newcomer.priority, borrowed=False)
    draft.grant(newcomer.kind, [seat], borrowed=False)
    return True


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
