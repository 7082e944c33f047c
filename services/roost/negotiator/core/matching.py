"""Whether a request and a slot suit each other. Each pair of a request and a class of slots is judged once.

Requirements and START see a partitionable slot whole, as if it were empty; whether there is room now is
arithmetic. Ranks that read Cpus, Memory, Disk or GPUs see what is free.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import msgspec

from roost.classad import (
    Attribute,
    ClassAd,
    Expr,
    Pacer,
    Scope,
    Value,
    conjuncts,
    effort,
    evaluate,
    evaluate_attribute,
    is_true,
    references,
)
from roost.classad.limits import BRIEF_STEPS
from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core.model import CPUS, GPUS, Fit, Request, Slot
from roost.wire.jobs import Attributes, Resources
from roost.wire.placement import Part

# As in HTCondor, so that a claim suits jobs whose requests differ a little.
_QUANTA = {"Memory": 128, "Disk": 1024}
_AMOUNTS = frozenset({"cpus", "memory", "disk", "gpus"})
_MACHINE_ROOTS = ("start", "rank", "slotweight", "maxjobretirementtime")
_MAX_CLASSES = 100_000
_EVERYTHING = "*"
_DISK_CLAUSE = "target.disk >= requestdisk"
_ENDLESS_DISK = 1 << 60


class Overlay:
    """An ad with some attributes replaced. Its keys are in lower case."""

    def __init__(self, top: Attributes, *beneath: Scope) -> None:
        self._top = top
        self._beneath = beneath

    def lookup(self, key: str, /) -> Attribute | None:
        found = self._top.get(key)
        for ad in self._beneath:
            found = ad.lookup(key) if found is None else found
        return found


class Reach:
    """All that some expressions can read: in their own ad, and in the other."""

    def __init__(self, ad: Scope, roots: Iterable[Attribute | None]) -> None:
        self.own: set[str] = set()
        self.other: set[str] = set()
        self.volatile = self.opaque = False
        pending = [root for root in roots if isinstance(root, Expr)]
        for expression in pending:
            read = references(expression)
            self.volatile |= read.volatile
            self.opaque |= read.opaque
            self.other |= read.target | {key for key in read.bare if ad.lookup(key) is None}
            for key in (read.my | read.bare) - self.own:
                self.own.add(key)
                if isinstance(value := ad.lookup(key), Expr):
                    pending.append(value)


def as_number(value: Value) -> float:
    """A rank that is not a number counts as 0."""
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0.0


def judge(expression: Attribute | None, my: Scope, target: Scope, now: float) -> Value:
    return evaluate(expression, my, target, now=now) if isinstance(expression, Expr) else expression or False


def weight_of(slot: Slot, resources: Resources) -> float:
    if slot.ad.lookup("slotweight") is None:
        return resources.get(CPUS, 0) + resources.get("GPUs", 0)
    carved = Overlay({name.lower(): resources.get(name, 0) for name in slot.total}, slot.ad)
    return max(0.0, as_number(evaluate_attribute("SlotWeight", carved)))


def asked(request: Request, slot: Slot, now: float) -> dict[str, float | None]:
    """How much it wants of each resource, whether or not the slot has it. None where that is no number."""
    names = {name.lower(): name for name in ("GPUs", *slot.total)}
    amounts: dict[str, float | None] = {CPUS: 1}
    for key, name in names.items():
        if request.ad.lookup(f"request{key}") is not None:
            value = evaluate_attribute(f"request{key}", request.ad, slot.ad, now=now)
            if isinstance(value, int | float):
                amounts[name] = max(value, name == CPUS) if math.isfinite(value) else None
            elif value or name in _QUANTA:
                amounts[name] = None
    return amounts


def attributes_read_by(slot: Slot, settings: MatchSettings) -> set[str]:
    """The job attributes that bear on matching and preemption here."""
    roots = [*map(slot.ad.lookup, _MACHINE_ROOTS), *_ranks(settings)]
    roots += [settings.preemption_requirements, settings.preemption_rank]
    return Reach(slot.ad, roots).other - {"currenttime"}


class Matcher:
    def __init__(self, settings: MatchSettings) -> None:
        self.now = 0.0
        self._settings = settings
        self._classes: dict[bytes, int] = {}
        self._next_class = 0
        self.pacer = Pacer()
        # What reads the clock, and so must be judged again as time passes.
        self.volatile_slots: set[Slot] = set()
        self._site_reads = Reach(ClassAd(), _ranks(settings))

    def request(self, part: Part, owner: str) -> Request:
        ad = ClassAd(part.ad)
        others = _but_for_disk(wanted) if isinstance(wanted := ad.lookup("requirements"), Expr) else []
        # A machine's expressions can lead into any of these, and from there back to the machine.
        reach = Reach(ad, [*others, *(value for value in ad.values() if value is not wanted)])
        ranked = Reach(ad, [ad.lookup("rank")]).other | self._site_reads.own
        reads = frozenset({_EVERYTHING} if reach.opaque else reach.other)
        work = hash(tuple(value for value in part.ad.values() if isinstance(value, Expr)))
        return Request(ad, part.count, reads, reach.volatile, not ranked.isdisjoint(_AMOUNTS), owner, work)

    def fit(self, request: Request, slot: Slot, heed_bars: bool = True) -> Fit | None:
        if request.barred and heed_bars and slot.machine.name in request.barred:
            return None
        fit = self.class_fit(
            request, slot, slot.classes.get(request.reads) or self.class_of(slot, request.reads)
        )
        return None if fit and fit.need.get("Disk", 0) > slot.total.get("Disk", 0) else fit

    def class_of(self, slot: Slot, reads: frozenset[str]) -> int:
        """Negative where the slots of the class differ in their disk."""
        if (number := slot.classes.get(reads)) is None:
            number = slot.classes[reads] = self._classify(slot, reads)
        return number

    def class_fit(self, request: Request, example: Slot, number: int) -> Fit | None:
        """For every slot of a class that has enough disk."""
        try:
            return request.fits[number]
        except KeyError:
            if self.must_wait(request):
                return None
            began = effort()
            if len(request.fits) > _MAX_CLASSES // 5:
                request.fits.clear()
            if number < 0:
                ad = ClassAd(example.ad)
                ad["Disk"] = _ENDLESS_DISK
                example = replace(example, ad=ad, total=example.total | {"Disk": _ENDLESS_DISK})
            fit = request.fits[number] = self._judge(request, example)
            self.pacer.charge(request.owner, began, self.now, request.work)
            return fit

    def must_wait(self, request: Request) -> bool:
        """Its owner's expressions have had their share of our time, so for now it fits nothing new."""
        return self.pacer.must_wait(request.owner, self.now, request.work)

    def preference(self, request: Request, slot: Slot, fit: Fit) -> tuple[float, ...]:
        if fit.preference is not None:
            return fit.preference
        free = Overlay({name.lower(): slot.free(name) for name in slot.total}, slot.ad)
        if self.must_wait(request):
            return fit.machine_rank, 0.0, 0.0
        began, preference = effort(), self._preference(request, free, fit.machine_rank)
        self.pacer.charge(request.owner, began, self.now, request.work)
        return preference

    def machine_rank(self, request: Request, slot: Slot) -> float:
        if fit := self.fit(request, slot):
            return fit.machine_rank
        return as_number(evaluate_attribute("Rank", slot.ad, request.ad, now=self.now, steps=BRIEF_STEPS))

    def wants(self, request: Request, slot: Slot) -> bool:
        requirements = request.ad.lookup("requirements")
        return requirements is None or is_true(judge(requirements, request.ad, slot.ad, self.now))

    def welcomes(self, request: Request, slot: Slot) -> bool:
        start = slot.ad.lookup("start")
        return start is None or is_true(judge(start, slot.ad, request.ad, self.now))

    def need(self, request: Request, slot: Slot) -> Resources | None:
        need = {}
        for name, amount in asked(request, slot, self.now).items():
            if amount is None or amount > slot.total.get(name, 0):
                return None
            if amount:
                step = _QUANTA.get(name, 1)
                need[name] = min(math.ceil(amount / step) * step, slot.total[name])
        return need if slot.partitionable else slot.total

    def _judge(self, request: Request, slot: Slot) -> Fit | None:
        need = self.need(request, slot)
        if need is None or not self.wants(request, slot) or not self.welcomes(request, slot):
            return None
        rank = as_number(evaluate_attribute("Rank", slot.ad, request.ad, now=self.now))
        preference = None if request.ranks_what_is_free else self._preference(request, slot.ad, rank)
        devices = self._suitable_devices(request, slot) if slot.devices and GPUS in need else ()
        if slot.devices and len(devices) < need.get(GPUS, 0):
            return None
        return Fit(need, weight_of(slot, need), rank, preference, devices)

    def _suitable_devices(self, request: Request, slot: Slot) -> tuple[str, ...]:
        if (wanted := request.ad.lookup("requiregpus")) is None:
            return tuple(slot.devices)
        return tuple(
            name
            for name, properties in slot.devices.items()
            if is_true(judge(wanted, Overlay({}, properties, request.ad), slot.ad, self.now))
        )

    def _preference(self, request: Request, slot: Scope, machine_rank: float) -> tuple[float, ...]:
        before, after = _ranks(self._settings)
        return (
            machine_rank if before is None else as_number(judge(before, slot, request.ad, self.now)),
            as_number(evaluate_attribute("Rank", request.ad, slot, now=self.now)),
            as_number(judge(after, slot, request.ad, self.now)),
        )

    def _classify(self, slot: Slot, reads: frozenset[str]) -> int:
        keys = {*reads, *_MACHINE_ROOTS}
        reach = Reach(slot.ad, [*map(slot.ad.lookup, keys), *_ranks(self._settings)])
        if reach.volatile:
            self.volatile_slots.add(slot)
        keys |= set(map(str.lower, slot.ad)) if reach.opaque or _EVERYTHING in reads else reach.own
        seen = [(key, slot.ad.lookup(key)) for key in sorted(keys)]
        seen += [(f"{name} {key}", ad[key]) for name, ad in slot.devices.items() for key in ad]
        diskless = slot.partitionable and "disk" not in keys and "Disk" in slot.total
        total = slot.total | {"Disk": -1} if diskless else slot.total
        signature = msgspec.msgpack.encode((seen, total, slot.partitionable, reach.volatile and self.now))
        if signature not in self._classes:
            if len(self._classes) > _MAX_CLASSES:
                self._classes.clear()
            self._next_class += 1
            self._classes[signature] = -self._next_class if diskless else self._next_class
        return self._classes[signature]


@lru_cache(maxsize=64)
def _but_for_disk(requirements: Expr) -> list[Expr]:
    """No two machines have the same disk. Left to arithmetic, it does not make each a class of its own."""
    return [clause for clause in conjuncts(requirements) if clause.text.lower() != _DISK_CLAUSE]


def _ranks(settings: MatchSettings) -> tuple[Attribute | None, Attribute | None]:
    return settings.pre_job_rank, settings.post_job_rank
