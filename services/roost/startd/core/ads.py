"""The machine as ClassAds: for its own policy, for jobs, for the negotiator and for the collector."""

from collections.abc import Iterable

from roost import classad
from roost.classad import Attribute, Expr, Value
from roost.formats.settings.gpus import differ
from roost.startd.core.state import Claim, Machine, Phase, Slot
from roost.wire.execution import ClaimTerms
from roost.wire.jobs import Attributes, Resources
from roost.wire.machines import Advertise, Offer, SlotOffer
from roost.wire.starter import Describe

_ABILITIES: Attributes = {
    "MyType": "Machine",
    "HasFileTransfer": True,
    "HasJobTransferPlugins": True,
    # Whatever leaves a host goes by TLS.
    "HasPerFileEncryption": True,
    "HasSelfCheckpointTransfers": True,
    "HasJobDeferral": True,
    "HasMPI": True,
    "HasReconnect": True,
}
_NO_GPUS = dict.fromkeys(("GPUs", "TotalGPUs", "TotalSlotGPUs", "DetectedGPUs"), 0)
_LOADS = {"loadavg", "condorloadavg", "totalloadavg", "totalcondorloadavg"}
_CHANGING = _LOADS | {"keyboardidle", "consoleidle", "clockday", "clockmin", "mycurrenttime", "jobstarts"}
_POLICY = ("want_suspend", "suspend", "continue", "preempt", "want_vacate", "kill", "maxjobretirementtime")


def _folded(ad: Attributes) -> Attributes:
    return dict(zip(map(str.lower, ad), ad.values(), strict=True))


class _Scope:
    """`own` laid over an ad whose names are already in lower case."""

    def __init__(self, own: Attributes, below: Attributes) -> None:
        self.lookup = (below | _folded(own)).get


class Judge:
    """Evaluates a slot's attributes, with a job as TARGET if there is one."""

    def __init__(self, machine: Machine, own: Attributes, job: Attributes, now: float) -> None:
        self._my, self._target, self._now = _Scope(own, machine.folded_ad), _Scope(job, {}), now

    def value(self, name: str) -> Value:
        return classad.evaluate_attribute(name, self._my, self._target, now=self._now)

    def evaluate(self, expression: Attribute) -> Value:
        if isinstance(expression, Expr):
            return classad.evaluate(expression, self._my, self._target, now=self._now)
        return expression

    def holds(self, name: str) -> bool:
        return classad.is_true(self.value(name))

    def seconds(self, name: str) -> float | None:
        return _seconds(self.value(name))

    def job_seconds(self, name: str) -> float | None:
        return _seconds(classad.evaluate_attribute(name, self._target, self._my, now=self._now))


def _seconds(value: Value) -> float | None:
    return max(0.0, value) if isinstance(value, int | float) else None


def refresh(machine: Machine, now: float) -> None:
    """Makes again the part that every slot shares."""
    readings, drain = machine.readings, machine.standing.orders.drain
    ad: Attributes = {
        **_ABILITIES,
        **machine.equipment_ad,
        **({} if "GPUs" in machine.totals else _NO_GPUS),
        **{f"Total{name}": amount for name, amount in machine.totals.items()},
        "MachineResources": " ".join(machine.totals),
        "TotalSlots": len(machine.slots),
        "TotalLoadAvg": round(readings.load_average, 2),
        "TotalCondorLoadAvg": round(machine.job_load, 2),
        "KeyboardIdle": readings.keyboard_idle_seconds,
        "ConsoleIdle": readings.console_idle_seconds,
        "ClockDay": readings.clock_day,
        "ClockMin": readings.clock_minute,
        "MyCurrentTime": int(now),
        "DaemonStartTime": int(machine.started),
        "JobStarts": machine.job_starts,
    }
    _overlay(ad, machine.settings.ad)
    for publication in machine.published.values():
        if not publication.slots:
            _overlay(ad, publication.ad)
    ours: Attributes = {
        "Machine": machine.name,
        "Requirements": Expr("START"),
        "IsOwner": all(slot.is_owner for slot in machine.slots.values()),
        "Draining": drain is not None,
    }
    if drain:
        ours |= {"DrainReason": drain.reason, "LastDrainStartTime": int(machine.standing.drained_since)}
        if machine.standing.vacate_at is not None:
            ours["DrainDeadline"] = int(machine.standing.vacate_at)
    if haste := machine.haste:
        ours["ShuttingDown"] = haste.name.lower()
    _overlay(ad, ours)
    machine.ad, machine.folded_ad = ad, _folded(ad)
    machine.spellings = dict(zip(map(str.lower, ad), ad, strict=True))


def _overlay(ad: Attributes, above: Attributes, spellings: dict[str, str] | None = None) -> None:
    """Names that differ only in case are one name, which keeps its first spelling."""
    spellings = spellings or {name.lower(): name for name in ad}
    for name, value in above.items():
        ad[spellings.get(name.lower(), name)] = value


def study_policy(machine: Machine) -> None:
    machine.matches_on_readings = machine.asks_if_movable = False
    for slot in machine.slots.values():
        scope = _Scope(_inherited(machine, slot), machine.folded_ad)
        read, unpredictable = _names_read(scope, ("start", "rank", "slotweight", "maxjobretirementtime"))
        machine.matches_on_readings |= unpredictable or not read.isdisjoint(_CHANGING)
        machine.asks_if_movable |= "canrunelsewhere" in _names_read(scope, _POLICY)[0]


def _names_read(scope: _Scope, roots: Iterable[str]) -> tuple[set[str], bool]:
    """All that these read, directly or not, and whether any of it can change by itself."""
    pending = list(roots)
    read, unpredictable = set(pending), False
    for name in pending:
        if isinstance(found := scope.lookup(name), Expr):
            references = classad.references(found)
            unpredictable |= references.volatile or references.opaque
            pending += (references.my | references.bare) - read
            read.update(pending)
    return read, unpredictable


def _inherited(machine: Machine, slot: Slot) -> Attributes:
    """What a slot has that the machine has not, and passes on to the slots that are carved from it."""
    ad = slot.settings.ad | slot.latched
    for publication in machine.published.values():
        if slot.settings.id in publication.slots:
            _overlay(ad, publication.ad)
    ad |= {"SlotID": slot.settings.id, "SlotTypeID": slot.settings.type_id, "IsOwner": slot.is_owner}
    return ad


def _common(name: str, phase: Phase, resources: Resources, devices: dict[str, list[str]]) -> Attributes:
    return {
        "Name": name,
        "State": phase.state,
        "Activity": phase.activity,
        "EnteredCurrentState": int(phase.state_since),
        "EnteredCurrentActivity": int(phase.activity_since),
        **resources,
        **{f"TotalSlot{resource}": amount for resource, amount in resources.items()},
        **{f"Assigned{resource}": ",".join(ids) for resource, ids in devices.items() if ids},
    }


def slot_ad(machine: Machine, slot: Slot, free: Resources) -> Attributes:
    partitionable = slot.settings.partitionable
    return {
        **_inherited(machine, slot),
        **_common(slot.name, slot.phase, slot.resources, slot.settings.devices),
        **free,
        "SlotType": "Partitionable" if partitionable else "Static",
        **({"PartitionableSlot": True} if partitionable else {}),
        "LoadAvg": round(slot.owner_load, 2),
        "CondorLoadAvg": 0.0,
    }


def claim_ad(machine: Machine, claim: Claim, now: float) -> Attributes:
    # A reconfiguration may have taken its slot away.
    slot = machine.slots.get(claim.terms.slot)
    ad = _inherited(machine, slot) if slot else {}
    ad |= _common(claim.name, claim.phase, dict.fromkeys(machine.totals, 0) | claim.amounts, claim.devices)
    user = f"{claim.terms.owner}@{machine.ad['UidDomain']}"
    ad |= {
        "SlotType": "Static",
        "LoadAvg": round(claim.load + (slot.owner_load if slot else 0.0), 2),
        "CondorLoadAvg": round(claim.load, 2),
        "RemoteOwner": user,
        "RemoteUser": user,
        "TotalClaimRunTime": int(now - claim.began),
    }
    if claim.name != claim.terms.slot:
        ad |= {"SlotType": "Dynamic", "DynamicSlot": True, "ParentSlotId": ad.get("SlotID", 0)}
    if machine.asks_if_movable:
        ad["CanRunElsewhere"] = claim.terms.id in machine.movable
    return ad


def _job_part(machine: Machine, claim: Claim, now: float) -> Attributes:
    attempt = claim.attempt
    if attempt is None:
        return {}
    job, usage = _folded(attempt.start.ad), attempt.progress.usage
    running, stopped = attempt.times(now)
    ad = {name: job[key] for name in machine.settings.job_attributes if (key := name.lower()) in job}
    ad |= {
        "JobId": f"{attempt.id.cluster}.{attempt.id.proc}",
        "JobStart": int(attempt.began or now),
        "TotalJobRunTime": int(running),
        "TotalJobSuspendTime": int(stopped),
        "SuspendedByMachine": attempt.machine_suspended,
        "CpusUsage": round(attempt.cores_in_use, 2),
    }
    if "globaljobid" in job:
        ad["GlobalJobId"] = job["globaljobid"]
    return ad | _measured(usage.memory_kib, usage.disk_kib)


def _measured(memory_kib: int, disk_kib: int) -> Attributes:
    if not memory_kib:
        return {}
    megabytes = -(-memory_kib // 1024)
    return {
        "ResidentSetSize": memory_kib,
        "ImageSize": memory_kib,
        "MemoryUsage": megabytes,
        "DiskUsage": disk_kib,
    }


def judge_claim(machine: Machine, claim: Claim, now: float) -> Judge:
    """With its job as TARGET, at the size that it has now."""
    assert claim.attempt is not None
    usage = claim.attempt.progress.usage
    job = claim.attempt.start.ad | _measured(usage.memory_kib, usage.disk_kib)
    return Judge(machine, claim_ad(machine, claim, now) | _job_part(machine, claim, now), job, now)


def description(machine: Machine, claim: Claim, now: float) -> Describe:
    """It names no job, so that it serves all of the claim's."""
    if claim.description is None:
        own = claim_ad(machine, claim, now) | {"State": "Claimed", "Activity": "Busy"}
        ad = dict(machine.ad)
        _overlay(ad, own, machine.spellings)
        claim.description = Describe(ad, machine.equipment)
    return claim.description


def amounts(terms: ClaimTerms) -> Resources:
    """Without the entries that name devices."""
    return {name: amount for name, amount in terms.resources.items() if ":" not in name}


def unclaimed(total: Resources, claims: Iterable[Claim]) -> Resources:
    """What these claims leave. A job that lends its cores, or is on its way out, keeps all but those."""
    free = dict(total)
    for claim in claims:
        for name, amount in claim.amounts.items():
            free[name] = free.get(name, 0) - amount
        if (attempt := claim.attempt) and (attempt.lends or attempt.eviction):
            free["Cpus"] += attempt.cores
    return free


def offer(machine: Machine) -> Offer:
    slots = []
    for slot in machine.slots.values():
        # Whatever START says, a slot in the Owner state would refuse what it was matched with.
        ad = slot_ad(machine, slot, {}) | ({"Start": False} if slot.is_owner else {})
        if machine.settings.shared_pool and not machine.serves_anyone:
            start = classad.unparse(ad.get("Start", machine.ad["Start"]))
            ad["Start"] = Expr(f"TARGET.Owner =?= {classad.unparse(machine.account)} && ({start})")
        devices = slot.settings.gpus if differ(slot.settings.gpus) else {}
        slots.append(SlotOffer(slot.name, slot.resources, slot.settings.partitionable, ad, devices))
    worklife = machine.settings.worklife_seconds
    return Offer(
        machine.ad, slots, worklife, machine.accepting, machine.confirmed_revision, machine.asks_if_movable
    )


def advertise(machine: Machine, now: float) -> Advertise:
    claims: dict[str, list[Claim]] = {name: [] for name in machine.slots}
    for claim in machine.claims.values():
        claims.setdefault(claim.terms.slot, []).append(claim)
    ads = []
    for name, own in claims.items():
        slot = machine.slots.get(name)
        if slot and (slot.settings.partitionable or not own):
            free = {resource: max(0, amount) for resource, amount in unclaimed(slot.resources, own).items()}
            ad = slot_ad(machine, slot, free)
            if slot.settings.partitionable:
                ad["NumDynamicSlots"] = len(own)
            ads.append(ad)
        ads += [claim_ad(machine, claim, now) | _job_part(machine, claim, now) for claim in own]
    return Advertise(machine.ad, ads)
