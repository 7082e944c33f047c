"""Whether a request and a slot suit each other. Each pair of a request and a class of slots is judged once.

Requirements and START see a partitionable slot whole, as if it were empty; whether there is room now is
arithmetic. Ranks that read Cpus, Memory, Disk or GPUs see what is free.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter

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
)
from roost.classad.limits import BRIEF_STEPS
from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core.classes import EVERYTHING, Classifier, Reach
from roost.negotiator.core.model import CPUS, GPUS, Fit, Request, Slot, SlotClass, Span, Survey, Tier
from roost.negotiator.core.vacancies import Vacancies
from roost.wire.jobs import Attributes, Resources
from roost.wire.placement import Part

# As in HTCondor, so that a claim suits jobs whose requests differ a little.
_QUANTA = {"Memory": 128, "Disk": 1024}
_AMOUNTS = frozenset({"cpus", "memory", "disk", "gpus"})
_DISK_CLAUSE = "target.disk >= requestdisk"
_ENDLESS_DISK = 1 << 60
# Weights are whole numbers of this, so that adding and taking them away leaves no residue.
_WEIGHT_STEP = 2**-30
_SPARE_FITS = 100
# Stands for a preference that depends on what is free.
_UNKNOWN = (math.inf,)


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


def as_number(value: Value) -> float:
    """A rank that is not a number counts as 0."""
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0.0


def judge(expression: Attribute | None, my: Scope, target: Scope, now: float) -> Value:
    return evaluate(expression, my, target, now=now) if isinstance(expression, Expr) else expression or False


def weight_of(slot: Slot, resources: Resources, now: float) -> float:
    if slot.ad.lookup("slotweight") is None:
        return resources.get(CPUS, 0) + resources.get(GPUS, 0)
    carved = Overlay({name.lower(): resources.get(name, 0) for name in slot.total}, slot.ad)
    weight = max(0.0, as_number(evaluate_attribute("SlotWeight", carved, now=now)))
    return weight - weight % _WEIGHT_STEP


def asked(request: Request, slot: Slot, now: float) -> dict[str, float | None]:
    """How much it wants of each resource, whether or not the slot has it. None where that is no number."""
    names = {name.lower(): name for name in (GPUS, *slot.total)}
    amounts: dict[str, float | None] = {CPUS: 1}
    for key, name in names.items():
        if request.ad.lookup(f"request{key}") is not None:
            value = evaluate_attribute(f"request{key}", request.ad, slot.ad, now=now)
            if isinstance(value, int | float):
                amounts[name] = max(value, name == CPUS) if math.isfinite(value) else None
            elif value or name in _QUANTA:
                amounts[name] = None
    return amounts


class Matcher:
    def __init__(
        self, settings: MatchSettings, vacancies: Vacancies, now: float, pause: Callable[[], None]
    ) -> None:
        self._pause = pause
        self.now = now
        self._vacancies = vacancies
        self.classifier = Classifier(settings, pause)
        self.pacer = Pacer()
        # Rises whenever what the pool could ever run may have changed.
        self.version = 0
        # How many judgments have been made, and how many have lapsed or been put off.
        self.judgments = self.doubts = 0
        self._ranks = settings.pre_job_rank, settings.post_job_rank
        self._site_reads = Reach(ClassAd(), self._ranks).own
        # Those with judgments that read the clock.
        self._timed: dict[Request, None] = {}

    def advance(self, now: float) -> dict[Request, None]:
        """Judgments that read the clock lapse with the second. It gives the requests that lost some."""
        lapsed: dict[Request, None] = {}
        if int(now) != int(self.now):
            lapsed, self._timed = self._timed, lapsed
        for request in lapsed:
            lasting = () if request.volatile else request.fits.items()
            request.fits = {alike: fit for alike, fit in lasting if not alike.volatile}
            request.survey = Survey()
            self.doubts += 1
        self.now = now
        return lapsed

    def request(self, part: Part, owner: str) -> Request:
        ad = ClassAd(part.ad)
        others = _but_for_disk(wanted) if isinstance(wanted := ad.lookup("requirements"), Expr) else []
        # A machine's expressions can lead into any of these, and from there back to the machine.
        reach = Reach(ad, [*others, *(value for value in ad.values() if value is not wanted)])
        ranks_what_is_free = not _AMOUNTS.isdisjoint(Reach(ad, [ad.lookup("rank")]).other | self._site_reads)
        classes = self.classifier.classes(frozenset({EVERYTHING} if reach.opaque else reach.other))
        work = hash(tuple(value for value in part.ad.values() if isinstance(value, Expr)))
        return Request(ad, part.count, classes, reach.volatile, ranks_what_is_free, owner, work)

    def fit(self, request: Request, slot: Slot, heed_bars: bool = True) -> Fit | None:
        alike = request.classes.of.get(slot)
        if alike is None or (request.barred and heed_bars and slot.machine.name in request.barred):
            return None
        fit = request.fits[alike] if alike in request.fits else self._class_fit(request, slot, alike)
        return None if fit is None or fit.need.get("Disk", 0) > slot.total.get("Disk", 0) else fit

    def tiers(self, request: Request, slots: int) -> list[Tier]:
        """They hold all of these slots that it fits. No other class is judged for this."""
        survey = self._survey(request)
        if survey.covered & slots != slots:
            self._extend(survey, request, slots & ~survey.covered)
        return survey.tiers

    def span(self, request: Request) -> Span:
        if (span := (survey := self._survey(request)).span) is None:
            examples, doubts = list(request.classes.examples()), self.doubts
            fits = (self.fit(request, slot, heed_bars=False) for slot in examples)
            weights = [fit.weight for fit in fits if fit] or [0.0]
            ranks = [self.machine_rank(request, slot) for slot in examples] or [0.0]
            span = Span((min(weights), max(weights)), (min(ranks), max(ranks)))
            survey.span = span if doubts == self.doubts else None
        return span

    def must_wait(self, request: Request) -> bool:
        """Its owner's expressions have had their share of our time, so for now it fits nothing new."""
        return self.pacer.must_wait(request.owner, self.now, request.work)

    def preference(self, request: Request, slot: Slot, fit: Fit) -> tuple[float, ...]:
        """Where it depends on what is free."""
        self._pause()
        free = Overlay({name.lower(): slot.free[name] for name in slot.total}, slot.ad)
        if self.must_wait(request):
            return fit.machine_rank, 0.0, 0.0
        began, preference = effort(), self._preference(request, free, fit.machine_rank)
        self.pacer.charge(request.owner, began, self.now, request.work)
        return preference

    def machine_rank(self, request: Request, slot: Slot) -> float:
        if fit := self.fit(request, slot):
            return fit.machine_rank
        self._pause()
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

    def _survey(self, request: Request) -> Survey:
        if request.survey.version != self.version:
            request.survey = Survey(self.version)
        return request.survey

    def _extend(self, survey: Survey, request: Request, slots: int) -> None:
        tiers: dict[object, Tier] = {(t.preference, t.least[:2], t.takes_gpus): t for t in survey.tiers}
        while slots:
            self._pause()
            alike = request.classes.of[slot := next(self._vacancies.members(slots))]
            slots &= ~alike.bits
            fit = request.fits[alike] if alike in request.fits else self._class_fit(request, slot, alike)
            survey.covered |= alike.bits if alike in request.fits else 0
            if fit:
                least = fit.need.get(GPUS, 0), fit.need[CPUS], fit.need.get("Memory", 0)
                key = (fit.preference, least[:2], GPUS in fit.need) if fit.preference else alike
                if (tier := tiers.get(key)) is None:
                    tier = tiers[key] = Tier(fit.preference or _UNKNOWN, least, GPUS in fit.need)
                    survey.tiers.append(tier)
                tier.least = min(tier.least, least)
                tier.slots |= alike.bits
                tier.classes += 1
        survey.tiers.sort(key=attrgetter("preference"), reverse=True)

    def _class_fit(self, request: Request, example: Slot, alike: SlotClass) -> Fit | None:
        """For every slot of a class that has enough disk."""
        self._pause()
        if self.must_wait(request):
            self.doubts += 1
            return None
        began = effort()
        if len(request.fits) > 2 * len(request.classes.by_signature) + _SPARE_FITS:
            request.fits = {other: fit for other, fit in request.fits.items() if other.slots}
        if alike.any_disk:
            ad = ClassAd(example.ad)
            ad["Disk"] = _ENDLESS_DISK
            example = replace(example, ad=ad, total=example.total | {"Disk": _ENDLESS_DISK})
        fit = request.fits[alike] = self._judge(request, example)
        if request.volatile or alike.volatile:
            self._timed[request] = None
        self.judgments += 1
        self.pacer.charge(request.owner, began, self.now, request.work)
        return fit

    def _judge(self, request: Request, slot: Slot) -> Fit | None:
        need = self.need(request, slot)
        if need is None or not self.wants(request, slot) or not self.welcomes(request, slot):
            return None
        rank = as_number(evaluate_attribute("Rank", slot.ad, request.ad, now=self.now))
        preference = None if request.ranks_what_is_free else self._preference(request, slot.ad, rank)
        devices = self._suitable_devices(request, slot) if slot.devices and GPUS in need else ()
        if slot.devices and len(devices) < need.get(GPUS, 0):
            return None
        return Fit(need, weight_of(slot, need, self.now), rank, preference, devices)

    def _suitable_devices(self, request: Request, slot: Slot) -> tuple[str, ...]:
        if (wanted := request.ad.lookup("requiregpus")) is None:
            return tuple(slot.devices)
        return tuple(
            name
            for name, properties in slot.devices.items()
            if is_true(judge(wanted, Overlay({}, properties, request.ad), slot.ad, self.now))
        )

    def _preference(self, request: Request, slot: Scope, machine_rank: float) -> tuple[float, ...]:
        before, after = self._ranks
        return (
            machine_rank if before is None else as_number(judge(before, slot, request.ad, self.now)),
            as_number(evaluate_attribute("Rank", request.ad, slot, now=self.now)),
            as_number(judge(after, slot, request.ad, self.now)),
        )


@lru_cache(maxsize=64)
def _but_for_disk(requirements: Expr) -> list[Expr]:
    """No two machines have the same disk. Left to arithmetic, it does not make each a class of its own."""
    return [clause for clause in conjuncts(requirements) if clause.text.lower() != _DISK_CLAUSE]
