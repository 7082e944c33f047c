"""Whether a slot has room for a job now, and whether by right or on loan."""

import math
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum

from roost.negotiator.core.grounds import Newcomer, case_against, may_preempt
from roost.negotiator.core.model import CPUS, GPUS, PROPOSED, Claim, Fit, Kind, Request, Reservation, Slot
from roost.negotiator.core.pool import Pool
from roost.wire.jobs import Resources


class Room(IntEnum):
    NONE = 0
    BORROWED = 1
    OWN = 2


def held_by(claims: Iterable[Claim]) -> Counter[str]:
    total: Counter[str] = Counter()
    for claim in claims:
        total.update(claim.holds)
    return total


def available(slot: Slot, resource: str) -> int:
    """What is free, less what earmarks need beyond what is still to be vacated."""
    if resource not in slot.earmarked:
        return slot.free[resource]
    coming = sum(claim.holds.get(resource, 0) for claim in slot.leaving.values())
    return slot.free[resource] - max(0, slot.earmarked[resource] - coming)


def room_for(pool: Pool, newcomer: Newcomer, request: Request, slot: Slot, fit: Fit) -> Room:
    free = slot.free
    for resource, amount in fit.need.items():
        if free[resource] < amount or (slot.earmarked and available(slot, resource) < amount):
            return Room.NONE
    if fit.devices and len(free_devices(newcomer.kind, slot, fit)) < fit.need[GPUS]:
        return Room.NONE
    spare = unpledged(pool, newcomer, request, slot, fit) - fit.need[CPUS]
    kept = kept_for_gpus(pool, slot, fit.need)
    if kept and spare < kept and slot in pool.gpus_wanted:
        return Room.NONE
    on_loan = spare < 0 or (newcomer.kind.pausable and borrows_from_gpus(fit.need[CPUS], spare, kept))
    room = Room.BORROWED if on_loan else Room.OWN
    reservation = slot.reservation
    if (
        reservation
        and reservation.kind is not newcomer.kind
        and not _ends_in_time(pool, newcomer, reservation)
    ):
        room = min(room, beside_reservation(slot, reservation, fit.need))
    return Room.NONE if room is Room.BORROWED and not newcomer.kind.pausable else room


def kept_for_gpus(pool: Pool, slot: Slot, need: Resources) -> int:
    """The cores that a job with no GPU should leave for the slot's idle ones."""
    if slot not in pool.with_idle_gpus or GPUS in need:
        return 0
    return slot.free[GPUS] * pool.settings.cores_per_idle_gpu


def borrows_from_gpus(cores: int, spare: int, kept: int) -> bool:
    """Pausing a wide job for the sake of one GPU would idle more than it gained."""
    return spare < kept and cores <= kept


def free_devices(kind: Kind, slot: Slot, fit: Fit) -> list[str]:
    """Of the GPUs that would do, those that are neither held nor promised to another."""
    promised: list[str] = []
    if slot.reservation and slot.reservation.kind is not kind:
        for seat in slot.reservation.seats:
            if seat.slot is slot and seat.fit.devices:
                # Once one of them is free, it stays so until all are.
                free = [name for name in seat.fit.devices if slot.free[name] > 0 and name not in promised]
                promised += free[: seat.fit.need[GPUS]]
    return [name for name in fit.devices if slot.free[name] > 0 and name not in promised]


def unpledged(pool: Pool, newcomer: Newcomer, request: Request, slot: Slot, fit: Fit) -> int:
    """A paused job has first call on cores, unless the newcomer could have paused it."""
    cores = slot.total.get(CPUS, 0) - slot.pledged
    for claim in slot.paused.values():
        if claim.view.borrowed and not (
            may_preempt(pool) and case_against(pool, newcomer, request, fit, claim)
        ):
            cores -= claim.cores
    return cores


def beside_reservation(slot: Slot, reservation: Reservation, need: Resources) -> Room:
    """Later claims must leave room for it between them. Only cores are lent, since only they come back."""
    later = [claim for claim in slot.claims.values() if claim.view.id > reservation.newest_incumbent]
    taken, reserved = held_by(later), reservation.needs[slot]
    for resource, amount in need.items():
        if resource != CPUS and amount > slot.total[resource] - reserved[resource] - taken[resource]:
            return Room.NONE
    pledged = sum(claim.cores for claim in later if not claim.view.borrowed)
    return Room.OWN if need.get(CPUS, 0) <= slot.total[CPUS] - reserved[CPUS] - pledged else Room.BORROWED


def borrowers_to_pause(slot: Slot, cores: int, newer_than: int = 0) -> list[Claim] | None:
    """Those who must give way for `cores` to be idle, worst and newest first; None if too few."""
    lacking = cores - available(slot, CPUS)
    borrowers = [
        claim
        for claim in slot.claims.values()
        if claim.view.borrowed and claim.on_cores and not claim.view.leaving
        if newer_than < claim.view.id < PROPOSED
    ]
    chosen = []
    for claim in sorted(borrowers, key=lambda claim: (claim.view.priority, -claim.view.id)):
        if lacking > 0:
            chosen.append(claim)
            lacking -= claim.cores
    return chosen if lacking <= 0 else None


def _ends_in_time(pool: Pool, newcomer: Newcomer, reservation: Reservation) -> bool:
    limit = newcomer.kind.time_limit_seconds
    if limit is not None and reservation.expected_as_of != pool.now:
        reservation.expected_start, reservation.expected_as_of = _expected_start(reservation), pool.now
    return limit is not None and pool.now + limit <= reservation.expected_start < math.inf


def _expected_start(reservation: Reservation) -> float:
    """When the time limits of the claims that were there first will have made room."""
    latest = 0.0
    for slot, need in reservation.needs.items():
        first = [claim for claim in slot.claims.values() if claim.view.id <= reservation.newest_incumbent]
        first.sort(key=_deadline, reverse=True)
        held = held_by(first)
        while first and any(amount > slot.total.get(name, 0) - held[name] for name, amount in need.items()):
            held.subtract((claim := first.pop()).holds)
            latest = max(latest, _deadline(claim))
    return latest


def _deadline(claim: Claim) -> float:
    limit = claim.kind.time_limit_seconds
    return math.inf if limit is None or not claim.on_cores else claim.view.running_since + limit
