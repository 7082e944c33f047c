"""The cores that are kept for idle GPUs: where a job waits for them, and taking them back from borrowers."""

from roost.negotiator.core.attention import Attention
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.limits import is_limited
from roost.negotiator.core.model import CPUS, GPUS, Fit, Kind, Seat, Slot
from roost.negotiator.core.pool import Pool, keep_if
from roost.negotiator.core.room import Room, available, beside_reservation, free_devices
from roost.negotiator.core.seating import start_at


def find_wanted(pool: Pool, attention: Attention) -> None:
    if not (pool.with_idle_gpus or pool.gpus_wanted):
        pool.gpus_wanted_for = None
        return
    kinds = [kind for kind in pool.waiting.values() if kind.asks_for_gpus and not is_limited(pool, kind)]
    basis = pool.matcher.version, pool.matcher.doubts, kinds, [kind.requests[0].barred for kind in kinds]
    slots = attention.touched
    if basis != pool.gpus_wanted_for:
        pool.gpus_wanted_for = basis if attention.thorough else None
        slots = pool.with_idle_gpus | pool.gpus_wanted if attention.thorough else slots
    for slot in slots:
        pool.pause()
        idle = slot in pool.with_idle_gpus and slot.usable
        wanted = idle and any(_lacks_only_kept_cores(pool, kind, slot) for kind in kinds)
        if wanted != (slot in pool.gpus_wanted):
            pool.touch(slot)
        keep_if(pool.gpus_wanted, slot, None, wanted)
        keep_if(
            pool.gpus_wanted_on_loan, slot, None, wanted and slot.pledged + slot.free[CPUS] < slot.total[CPUS]
        )


def take_back_cores(draft: Draft, newcomer: Newcomer) -> bool:
    pool, kind = draft.pool, newcomer.kind
    for slot in pool.gpus_wanted_on_loan if kind.asks_for_gpus else ():
        on_loan = slot.total[CPUS] - slot.pledged
        fit = on_loan > slot.free[CPUS] and pool.matcher.fit(kind.requests[0], slot)
        if fit and GPUS in fit.need and slot.free[CPUS] < fit.need[CPUS] <= on_loan:
            # With more than that paused, someone else has first call on the cores.
            kept = slot.total[GPUS] * pool.settings.cores_per_idle_gpu
            promised = _is_reserved_against(kind, slot, fit) or slot.earmarked
            unclaimed = not promised and sum(claim.cores for claim in slot.paused.values()) < kept
            if unclaimed and start_at(draft, newcomer, [Seat(slot, fit)]):
                draft.depends_on(kind, newcomer.priority)
                return True
    return False


def _is_reserved_against(kind: Kind, slot: Slot, fit: Fit) -> bool:
    """A job with a reservation of its own is started through that."""
    if (reservation := slot.reservation) is None:
        return False
    return reservation.kind is kind or beside_reservation(slot, reservation, fit.need) is not Room.OWN


def _lacks_only_kept_cores(pool: Pool, kind: Kind, slot: Slot) -> bool:
    fit = pool.matcher.fit(kind.requests[0], slot)
    if not fit or GPUS not in fit.need or fit.need[CPUS] > slot.free[GPUS] * pool.settings.cores_per_idle_gpu:
        return False
    if _is_reserved_against(kind, slot, fit):
        return False
    if fit.devices and len(free_devices(kind, slot, fit)) < fit.need[GPUS]:
        return False
    return all(available(slot, name) >= amount for name, amount in fit.need.items() if name != CPUS)
