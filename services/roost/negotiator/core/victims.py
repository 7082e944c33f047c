"""Where to look for jobs to displace, and in which order, so that a large pool need not be read whole."""

import math
from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heapreplace
from itertools import chain, islice

from roost.formats.settings.matching import Action
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Newcomer, Order, may_preempt_on, suspects
from roost.negotiator.core.model import CPUS, Kind, Request, Rung, Slot
from roost.negotiator.core.pool import SAMPLE, Pool

# The order of its worst victim, and the work that is at stake.
Cost = tuple[Order, float]
_NOTHING: Cost = (), 0.0
# Where each must be asked about in turn.
MOST_CLAIMS = 1000


def slots_to_weigh(
    draft: Draft, newcomer: Newcomer, request: Request, action: Action
) -> Iterator[tuple[Cost, Slot]]:
    """Each with the least that making room could cost there, or on any that come after. Some come twice."""
    pool, pausing = draft.pool, action == "pause"
    # Where there may be room that costs no job anything.
    for slot in [*pool.with_room(request), *(draft.resumed_on() if pausing else pool.with_leaving)]:
        yield _NOTHING, slot
    if not (holders := suspects(pool, newcomer, request, action)):
        return
    suiting = _suiting(pool, request, pausing)

    def could_serve(slot: Slot) -> bool:
        pool.pause()
        fit = suiting >> slot.number & 1 and may_preempt_on(pool, slot) and pool.matcher.fit(request, slot)
        if not fit:
            return False
        cores = slot.free[CPUS]
        for claim in slot.claims.values():
            if claim.kind in holders and claim.view.priority < holders[claim.kind][1]:
                cores += claim.cores
        return cores >= fit.need[CPUS]

    near: Iterable[Slot] = pool.vacancies.members(suiting)
    if sum(len(kind.claims) for kind in holders) < suiting.bit_count():
        near = dict.fromkeys(claim.slot for kind in holders for claim in kind.claims.values())
    if len(few := list(islice(filter(could_serve, near), SAMPLE + 1))) <= SAMPLE:
        yield from ((_NOTHING, slot) for slot in sorted(few, key=lambda slot: slot.number))
        return
    in_order = _by_weakest_claim(draft, holders, pausing, could_serve)
    if not (pool.settings.preemption_requirements or pool.settings.preemption_rank):
        yield from in_order
        return
    # An admin's expression may prefer any claim, and there is no time to ask it of all. Nor may the same
    # ones be asked about every time.
    weakest, bound = set(), _NOTHING
    for bound, slot in _some(in_order):
        weakest.add(slot)
        yield bound, slot
    others = (slot for slot in pool.in_rotation(pool.slots) if slot not in weakest and could_serve(slot))
    yield from _some((bound, slot) for slot in others)


def _some(slots: Iterator[tuple[Cost, Slot]]) -> Iterator[tuple[Cost, Slot]]:
    left = MOST_CLAIMS
    for cost, slot in slots:
        yield cost, slot
        if (left := left - len(slot.claims)) <= 0:
            return


def _suiting(pool: Pool, request: Request, pausing: bool) -> int:
    """A paused job keeps its memory and GPUs, so those must be free already."""
    found = 0
    pool.vacancies.refresh()
    for tier in pool.matcher.tiers(
        request, sum(alike.bits for alike in request.classes.by_signature.values())
    ):
        if not pausing:
            found |= tier.slots
            continue
        for _, slots in pool.vacancies.with_room(tier.slots, (tier.least[0], 0, tier.least[2])):
            found |= slots
    return found


def _by_weakest_claim(
    draft: Draft, holders: dict[Kind, tuple[Order, float]], pausing: bool, could_serve: Callable[[Slot], bool]
) -> Iterator[tuple[Cost, Slot]]:
    """Merges the holders' ladders. One is not even sorted until its turn comes."""
    pool, seen = draft.pool, set[Slot]()

    def climb(kind: Kind, on_cores: bool) -> Iterator[tuple[Cost, Slot]]:
        order, below = holders[kind]
        for priority, _, number in _ladders(kind)[on_cores]:
            if priority >= below:
                return
            if (claim := pool.claims[number]).slot not in seen:
                yield ((*order, priority), (pool.now - claim.view.running_since) * claim.cores), claim.slot

    sides = (True,) if pausing else (True, False)
    climbs = [climb(kind, on_cores) for kind in holders for on_cores in sides]
    firsts = chain.from_iterable([(order, -math.inf)] * len(sides) for order, _ in holders.values())
    heap: list[tuple[Cost, int, Slot | None]] = [(cost, index, None) for index, cost in enumerate(firsts)]
    heapify(heap)
    while heap:
        cost, index, slot = heap[0]
        if slot and slot not in seen:
            seen.add(slot)
            if could_serve(slot):
                yield cost, slot
        following = next(climbs[index], None)
        heapreplace(heap, (following[0], index, following[1])) if following else heappop(heap)


def _ladders(kind: Kind) -> tuple[list[Rung], list[Rung]]:
    if kind.ladders is None:
        kind.ladders = [], []
        for rung, on_cores in sorted((rung, c.on_cores) for c in kind.claims.values() if (rung := c.rung())):
            kind.ladders[on_cores].append(rung)
    return kind.ladders
