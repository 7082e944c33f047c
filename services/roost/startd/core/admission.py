"""Whether the machine takes a job, and the claim that it then has."""

from itertools import count

from roost.classad import effort
from roost.startd.core import ads
from roost.startd.core.state import Claim, Machine, Phase, Slot
from roost.wire.execution import ClaimTerms, Start
from roost.wire.jobs import LOCAL_SLOT, End, Ending, HoldCode, VacateCode


def closure(machine: Machine, slot: str) -> Ending | None:
    """Why nothing may start in this slot."""
    if machine.haste:
        return Ending(End.REFUSED, reason=f"{machine.name} is shutting down", code=VacateCode.SHUTDOWN)
    if machine.standing.orders.drain and slot != LOCAL_SLOT:
        return Ending(End.REFUSED, reason=f"{machine.name} is draining", code=VacateCode.DRAIN)
    return None


def objection(machine: Machine, start: Start, now: float) -> Ending | None:
    terms = start.claim
    if closed := closure(machine, terms.slot):
        return closed
    owner = start.ad.get("Owner", terms.owner)
    if terms.owner == "root" and machine.is_root and machine.settings.shared_pool:
        reason = f"{machine.name} runs no job as root; submit it from another account"
        return Ending(End.FAILED, reason=reason, code=HoldCode.NO_ACCOUNT)
    if owner != machine.account and not machine.serves_anyone:
        reason = f"{machine.name} runs jobs only as {machine.account}, and this one belongs to {owner}"
        return Ending(End.FAILED, reason=reason, code=HoldCode.NO_ACCOUNT)
    if terms.slot == LOCAL_SLOT:
        return None
    slot = machine.slots.get(terms.slot)
    if slot is None:
        return Ending(End.REFUSED, reason=f"{machine.name} has no {terms.slot}")
    claim = machine.claims.get(terms.id)
    if claim and claim.attempt:
        return Ending(End.REFUSED, reason=f"{claim.name} is still running job {claim.attempt.id}")
    cause = _misfit(machine, slot, start, claim) or _unwelcome(machine, slot, start, claim, now)
    return Ending(End.REFUSED, reason=f"{slot.name} {cause}") if cause else None


def _misfit(machine: Machine, slot: Slot, start: Start, claim: Claim | None) -> str | None:
    wanted = ads.amounts(start.claim)
    if chosen := _chosen_gpus(start.claim):
        free = _free_devices(machine, slot, "GPUs", claim)
        if taken := [gpu for gpu in chosen if gpu not in free]:
            return f"does not have {taken[0]} free"
    for name, amount in wanted.items():
        request = start.ad.get(f"Request{name}")
        if isinstance(request, int) and request > amount:
            return f"was claimed with {amount:,} {name}, and the job requests {request:,}"
    reused = claim is not None and claim.terms == start.claim
    cores = 0 if start.wish.stopped and start.wish.lends else wanted.get("Cpus", 0)
    if reused and not machine.waiting and machine.cores_held + cores <= machine.totals["Cpus"]:
        return None
    # A claim keeps all it was given but its cores, which may have been lent ones.
    others = [
        other for other in machine.claims.values() if other is not claim and (other.attempt or not reused)
    ]
    wanted = {"Cpus": cores} if reused else wanted | {"Cpus": cores}
    neighbours = [other for other in others if other.terms.slot == slot.name]
    if not slot.settings.partitionable:
        if any(not (other.attempt and other.attempt.lends) for other in neighbours):
            return "is claimed already"
        # It goes whole, even if its Disk was measured again after the offer.
        wanted.pop("Disk", None)
    lefts = [ads.unclaimed(slot.resources, neighbours)]
    if len(others) > len(neighbours):
        # After a reconfiguration, claims on other slots may hold what this one is meant to have.
        lefts.append(ads.unclaimed(machine.totals, others))
    for left in lefts:
        for name, amount in wanted.items():
            if amount < 0 or amount > max(0, left.get(name, 0)):
                return f"has {max(0, left.get(name, 0)):,} {name} free, and the job needs {amount:,}"
    return None


def _unwelcome(machine: Machine, slot: Slot, start: Start, claim: Claim | None, now: float) -> str | None:
    if slot.is_owner:
        return "is in use by its owner"
    if machine.folded_ad["start"] is True and not slot.settings.ad and not machine.published:
        return None
    owner, cluster, began = start.claim.owner, start.attempt.cluster, effort()
    if machine.pacer.must_wait(owner, now, cluster):
        return f"does not take this job now: the expressions of {owner}'s jobs have had their share of time"
    # As the negotiator saw it, but for the State by which policies tell a claim's later jobs from its first.
    free = ads.unclaimed(slot.resources, [other for other in machine.claims_on(slot) if other is not claim])
    own = ads.slot_ad(machine, slot, free)
    if claim:
        own |= {"State": "Claimed", "EnteredCurrentState": int(claim.began)}
    welcome = ads.Judge(machine, own, start.ad, now).holds("Start")
    machine.pacer.charge(owner, began, now, cluster)
    return None if welcome else "does not take this job now: START is not true"


def _chosen_gpus(terms: ClaimTerms) -> list[str]:
    """Where a slot's GPUs differ, the negotiator says which."""
    return [name.partition(":")[2] for name in terms.resources if ":" in name]


def _free_devices(machine: Machine, slot: Slot, resource: str, sparing: Claim | None = None) -> list[str]:
    # An id that is listed twice may be given out twice.
    free = list(slot.settings.devices.get(resource, ()))
    for other in machine.claims.values():
        for taken in other.devices.get(resource, ()) if other is not sparing else ():
            if taken in free:
                free.remove(taken)
    return free


def claim_for(machine: Machine, terms: ClaimTerms, now: float) -> Claim:
    claim = machine.claims.get(terms.id)
    if claim and claim.terms == terms:
        return claim
    if terms.slot == LOCAL_SLOT:
        return open_claim(machine, terms, f"{LOCAL_SLOT}@{machine.name}", {}, now)
    machine.claims.pop(terms.id, None)
    slot, others = machine.slots[terms.slot], machine.claims.values()
    devices = {
        resource: _free_devices(machine, slot, resource)[: terms.resources.get(resource, 0)]
        for resource in slot.settings.devices
    }
    if chosen := _chosen_gpus(terms):
        devices["GPUs"] = chosen
    names = {other.name for other in others}
    name = slot.name
    if slot.settings.partitionable or name in names:
        numbered = (f"slot{slot.settings.id}_{number}@{machine.name}" for number in count(1))
        name = next(name for name in numbered if name not in names)
    return open_claim(machine, terms, name, devices, now)


def open_claim(
    machine: Machine, terms: ClaimTerms, name: str, devices: dict[str, list[str]], now: float
) -> Claim:
    """A local job's claim is its own affair, and is not listed with the machine's."""
    claim = Claim(terms, ads.amounts(terms), name, devices, Phase("Claimed", "Idle", now, now), now)
    if not claim.is_local:
        machine.claims[terms.id] = claim
    return claim
