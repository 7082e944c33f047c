"""Finds free room for each node of a job, and gives paused jobs their cores back."""

from collections.abc import Callable, Iterator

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
from roost.negotiator.core.vacancies import with_at_least

_IDEAL = (True, Room.OWN, True)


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
    for (number, gpus), shelf in pool.vacancies.shelves(request.reads).items():
        usual = request.fits.get(number) or matcher.class_fit(request, shelf[0][3], number)
        if usual is None or shelf[-1][0] < usual.need[CPUS] or gpus < usual.need.get(GPUS, 0):
            continue
        for cores, memory, serial, slot in with_at_least(
            shelf, usual.need[CPUS], usual.need.get("Memory", 0)
        ):
            spare = -gpus, -cores, -memory, -serial
            # The rest of the shelf is emptier still.
            if usual.preference is not None and (_IDEAL, usual.preference, spare) < best_score:
                break
            fit = matcher.fit(request, slot)
            if fit and is_usable(pool, slot) and (room := room_for(pool, newcomer, request, slot, fit)):
                clear = cores - fit.need[CPUS] >= kept_for_gpus(pool, slot, fit.need)
                standing = slot.machine.name != newcomer.kind.failed_on, room, clear
                if (score := (standing, matcher.preference(request, slot, fit), spare)) > best_score:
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
        seats[node] = draft.seat(kind, seats[node], node, newcomer.priority, borrowed)
    in_order = [seats[node] for node in sorted(seats)]
    if over_quota(kind):
        draft.roll_back(checkpoint)
        return False
    draft.grant(kind, in_order, borrowed)
    return True


def start_beside_gpus(draft: Draft, newcomer: Newcomer) -> bool:
    """Takes back the cores that were kept for an idle GPU, and lent meanwhile."""
    pool, kind = draft.pool, newcomer.kind
    for slot in (
        list(pool.gpus_wanted) if kind.requests[0].ad.lookup("requestgpus") and not kind.parallel else ()
    ):
        fit = pool.matcher.fit(kind.requests[0], slot)
        if fit and GPUS in fit.need and is_usable(pool, slot) and slot.free(CPUS) < fit.need[CPUS]:
            # With more than that paused, someone else has first call on the cores.
            kept = slot.total[GPUS] * pool.settings.cores_per_idle_gpu
            promised = slot.reservation or any(slot.earmarked.values())
            unclaimed = not promised and sum(claim.cores for claim in slot.paused.values()) < kept
            if unclaimed and start_at(draft, newcomer, [Seat(slot, fit)]):
                draft.depends_on(kind, newcomer.priority)
                return True
    return False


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
