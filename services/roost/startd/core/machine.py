"""What happens to the machine as a whole: settings, readings, scripts' attributes, drains and shutdowns."""

import math

import msgspec

from roost.formats.settings.machine import MachineSettings
from roost.startd.core import admission, ads
from roost.startd.core.attempts import confirm_orders
from roost.startd.core.policy import apply_policy, graceful_deadline, reconsider
from roost.startd.core.state import (
    STANDING_FORMAT,
    Machine,
    Phase,
    Publication,
    Readings,
    Slot,
    Standing,
    Store,
    Tell,
)
from roost.startd.core.steering import finish, share_cores
from roost.wire.jobs import Attributes, Haste
from roost.wire.machines import MachineOrders, Movable
from roost.wire.starter import Equipment, Progress

# As the kernel's one-minute load average, from which ours is subtracted.
_LOAD_SECONDS = 60.0
# Free space never stands still; a lesser change is not worth a new offer.
_DISK_TOLERANCE = 0.05


def boot(
    name: str,
    account: str,
    settings: MachineSettings,
    standing: Standing | None,
    readings: Readings,
    now: float,
) -> Machine:
    """Attempts of an earlier startd are adopted next, and then `review` is called."""
    standing = standing or Standing(STANDING_FORMAT, MachineOrders(0))
    machine = Machine(name, account, settings, standing, readings, started=now, polled_at=now)
    machine.confirmed_revision = standing.orders.revision
    configure(machine, settings, readings, now)
    return machine


def configure(machine: Machine, settings: MachineSettings, readings: Readings, now: float) -> None:
    """Claims keep what they have, even if their slot has shrunk or gone."""
    machine.settings, machine.readings = settings, readings
    scripts = {cron.name for cron in settings.cron}
    machine.published = {key: found for key, found in machine.published.items() if key[0] in scripts}
    claimed = sum(claim.terms.resources.get("Disk", 0) for claim in machine.claims.values())
    # Jobs have filled some of what they claimed, and that must not be counted twice.
    machine.disk_kib = max(_usable_disk(machine), min(machine.disk_kib, _usable_disk(machine) + claimed))
    _lay_out_slots(machine, now)
    ads.refresh(machine, now)
    ads.study_policy(machine)
    review(machine, now)


def _usable_disk(machine: Machine) -> int:
    settings = machine.settings
    return max(0, (settings.disk_kib or machine.readings.free_disk_kib) - settings.reserved_disk_kib)


def _lay_out_slots(machine: Machine, now: float) -> None:
    old, machine.slots, machine.totals = machine.slots, {}, {}
    shared_disk = max(0, machine.disk_kib - sum(slot.disk_kib or 0 for slot in machine.settings.slots))
    for settings in machine.settings.slots:
        name = f"slot{settings.id}@{machine.name}"
        resources = settings.resources | {"Disk": settings.disk_kib or int(shared_disk * settings.disk_share)}
        slot = old.get(name) or Slot(name, settings, resources, Phase("Unclaimed", "Idle", now, now))
        slot.settings, slot.resources = settings, resources
        machine.slots[name] = slot
        for resource, amount in resources.items():
            machine.totals[resource] = machine.totals.get(resource, 0) + amount
    machine.offer_due = True


def poll(machine: Machine, readings: Readings, now: float) -> None:
    machine.readings = readings
    usable = _usable_disk(machine)
    if not machine.claims and abs(usable - machine.disk_kib) > _DISK_TOLERANCE * machine.disk_kib:
        machine.disk_kib = usable
        _lay_out_slots(machine, now)
    _average_load(machine, now)
    machine.offer_due |= machine.matches_on_readings
    for claim in machine.claims.values():
        claim.description = None
    _apply_policies(machine, now)


def _average_load(machine: Machine, now: float) -> None:
    elapsed, machine.polled_at = now - machine.polled_at, now
    if elapsed > 0:
        weight = 1 - math.exp(-elapsed / _LOAD_SECONDS)
        in_use = sum(attempt.cores_in_use for attempt in machine.attempts.values())
        machine.job_load += weight * (in_use + machine.unsampled_cpu_seconds / elapsed - machine.job_load)
        machine.unsampled_cpu_seconds = 0.0
        for claim in machine.claims.values():
            claim.load += weight * ((claim.attempt.cores_in_use if claim.attempt else 0.0) - claim.load)


def _spread_owner_load(machine: Machine, claimed: set[str]) -> None:
    """Each slot takes up to its cores, free slots first, so that one busy core does not close them all."""
    left = max(0.0, machine.readings.load_average - machine.job_load)
    slots = sorted(machine.slots.values(), key=lambda slot: slot.name in claimed)
    for slot in slots:
        slot.owner_load = left if slot is slots[-1] else min(left, float(slot.resources["Cpus"]))
        left -= slot.owner_load


def _apply_policies(machine: Machine, now: float) -> None:
    ads.refresh(machine, now)
    _spread_owner_load(machine, {claim.terms.slot for claim in machine.claims.values()})
    busy = {attempt.claim.terms.slot for attempt in machine.attempts.values()}
    for slot in machine.slots.values():
        _judge_slot(machine, slot, slot.name in busy, now)
    if machine.folded_ad["isowner"] != all(slot.is_owner for slot in machine.slots.values()):
        ads.refresh(machine, now)
    # Those that had to wait come first.
    for attempt in sorted(machine.attempts.values(), key=lambda attempt: attempt.judged_at):
        apply_policy(machine, attempt, now)
    share_cores(machine, now)
    _plan_deadlines(machine, now)
    machine.advertise_due |= bool(machine.claims) or machine.offer_due


def _judge_slot(machine: Machine, slot: Slot, busy: bool, now: float) -> None:
    for name, expression in machine.settings.latches.items():
        value = ads.Judge(machine, ads.slot_ad(machine, slot, {}), {}, now).evaluate(expression)
        if isinstance(value, int) and value != slot.latched.get(f"{name}Value"):
            slot.latched |= {f"{name}Value": int(value), f"{name}Time": int(now)}
            machine.offer_due = True
    is_owner = ads.Judge(machine, ads.slot_ad(machine, slot, {}), {}, now).holds("IS_OWNER")
    machine.offer_due |= is_owner != slot.is_owner
    slot.is_owner = is_owner
    if machine.standing.orders.drain:
        changed = slot.phase.enter("Drained", "Retiring" if busy else "Idle", now)
    else:
        changed = slot.phase.enter("Owner" if is_owner else "Unclaimed", "Idle", now)
    machine.advertise_due |= changed


def _plan_deadlines(machine: Machine, now: float) -> None:
    deadlines = [attempt.retires_at for attempt in machine.attempts.values()]
    deadlines += [machine.standing.vacate_at or math.inf, graceful_deadline(machine)]
    machine.due = min((deadline for deadline in deadlines if deadline > now), default=math.inf)


def meet_deadlines(machine: Machine, now: float) -> None:
    """To be called when `machine.due` has come."""
    for attempt in list(machine.attempts.values()):
        reconsider(machine, attempt, now)
    share_cores(machine, now)
    _plan_deadlines(machine, now)


def review(machine: Machine, now: float) -> None:
    """After a change that everyone must hear of: policy, jobs, the negotiator and the collector."""
    if machine.haste in (None, Haste.PEACEFUL):
        machine.graceful_since = None
    elif machine.graceful_since is None:
        machine.graceful_since = now
    for attempt in [attempt for attempt in machine.attempts.values() if attempt.steer is None]:
        if ending := admission.closure(machine, attempt.claim.terms.slot):
            finish(machine, attempt, Progress(attempt.id, ending=ending), now)
    for claim in machine.claims.values():
        claim.description = None
    machine.offer_due = True
    _apply_policies(machine, now)
    for attempt in machine.attempts.values():
        attempt.claim.description = None
        if attempt.steer:
            machine.instructions.append(Tell(attempt.id, ads.description(machine, attempt.claim, now)))


def take_orders(machine: Machine, orders: MachineOrders, now: float) -> None:
    old, drain = machine.standing, orders.drain
    if orders != old.orders:
        vacate_at = old.vacate_at
        if drain != old.orders.drain:
            vacate_at = (
                None if drain is None or drain.deadline_seconds is None else now + drain.deadline_seconds
            )
        since = old.drained_since if old.orders.drain else now
        _store(machine, Standing(STANDING_FORMAT, orders, vacate_at, since, old.obeyed_shutdown))
        review(machine, now)
        machine.in_flight = {
            attempt.id
            for attempt in machine.attempts.values()
            if attempt.steer and not attempt.progress.usage.wall_seconds
        }
    confirm_orders(machine)


def _store(machine: Machine, standing: Standing) -> None:
    machine.standing = standing
    machine.instructions.append(Store(standing))


def stop(machine: Machine, haste: Haste, now: float) -> None:
    machine.stop = max(haste, machine.stop or haste)
    review(machine, now)


def sign_off(machine: Machine) -> None:
    """The shutdown is carried out, so the next startd must not obey it again."""
    machine.stop = machine.haste
    shutdown = machine.standing.orders.shutdown
    if shutdown and shutdown.id != machine.standing.obeyed_shutdown:
        _store(machine, msgspec.structs.replace(machine.standing, obeyed_shutdown=shutdown.id))


def publish(machine: Machine, script: str, tag: str, publication: Publication, now: float) -> None:
    if machine.published.get((script, tag)) != publication:
        machine.published[script, tag] = publication
        ads.refresh(machine, now)
        ads.study_policy(machine)
        review(machine, now)


def equip(machine: Machine, equipment: Equipment, ad: Attributes, now: float) -> None:
    if (equipment, ad) != (machine.equipment, machine.equipment_ad):
        machine.equipment, machine.equipment_ad = equipment, ad
        review(machine, now)


def note_movable(machine: Machine, movable: Movable, now: float) -> None:
    old = machine.movable
    machine.movable = {claim for claim in old if claim in machine.claims and claim not in movable.claims}
    machine.movable.update(claim for claim, can_move in movable.claims.items() if can_move)
    for claim_id in sorted(old ^ machine.movable):
        if (claim := machine.claims.get(claim_id)) and claim.attempt:
            machine.advertise_due = True
            apply_policy(machine, claim.attempt, now)
    share_cores(machine, now)
