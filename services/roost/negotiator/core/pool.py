"""The negotiator's picture of the pool, and the books that follow each claim in and out of it."""

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from heapq import heappop, heappush
from itertools import chain, count, islice
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from roost.classad import ClassAd, Expr
from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core.kinds import kind_of
from roost.negotiator.core.matching import Matcher, weight_of
from roost.negotiator.core.memory import Memory
from roost.negotiator.core.model import (
    CPUS,
    GPUS,
    PROPOSED,
    Claim,
    Earmark,
    Kind,
    Machine,
    Request,
    Reservation,
    Slot,
)
from roost.negotiator.core.shares import Shares
from roost.negotiator.core.vacancies import Vacancies
from roost.wire.addresses import local_machine_of
from roost.wire.jobs import LOCAL_SLOT
from roost.wire.machines import Offer, SlotOffer
from roost.wire.placement import ClaimView, QueueUpdate

Key = TypeVar("Key")
Item = TypeVar("Item")

# Where any slots will do as well as all, so many are looked at.
SAMPLE = 100
_STRIDE = 1_000_003
_REST_SECONDS = 1.0
# All of a claim that the books go by.
_booked = attrgetter(
    *("shape", "machine", "slot", "resources", "node", "measured_memory_mb"),
    *("borrowed", "lending", "paused", "leaving", "preempted"),
)


class Pool:
    def __init__(
        self, memory: Memory, settings: MatchSettings, now: float, pause: Callable[[], None]
    ) -> None:
        """`pause` is called in every loop that grows with the pool. Questions may be answered during it."""
        self.pause = pause
        self.memory = memory
        self.settings = settings
        self.now = now
        self.shares = Shares(memory, settings, now)
        self.machines: dict[str, Machine] = {}
        self.kinds: dict[int, Kind] = {}
        self.waiting: dict[int, Kind] = {}
        self.claims: dict[int, Claim] = {}
        # The schedd numbers claims in order, so those proposed now will come straight after the newest.
        self.newest_claim = self.proposed_claims = 0
        self.limit_use: defaultdict[str, float] = defaultdict(float)
        self.reservations: list[Reservation] = []
        # Dicts serve as sets that keep their order, so that the same input always gives the same plan.
        self.earmarks: dict[Earmark, None] = {}
        self.slots: dict[Slot, None] = {}
        self.with_idle_gpus: dict[Slot, None] = {}
        # Where a waiting job lacks only the cores that are kept for idle GPUs.
        self.gpus_wanted: dict[Slot, None] = {}
        # Those of them where some cores are on loan, and what all of this was last worked out for.
        self.gpus_wanted_on_loan: dict[Slot, None] = {}
        self.gpus_wanted_for: object = None
        self.with_leaving: dict[Slot, None] = {}
        self.ranking_slots: dict[Slot, None] = {}
        # Since the last pass: those that may have gained room, and those to which anything has happened.
        self.changed: dict[Slot, None] = {}
        self.touched: dict[Slot, None] = {}
        # Reusable claims whose slots may no longer suit their jobs.
        self.doubted: dict[int, None] = {}
        self.idle_claims: dict[int, Claim] = {}
        self._numbered: dict[int, Slot] = {}
        self._spare_numbers: list[int] = []
        self.vacancies = Vacancies(self._numbered, self.gpus_wanted, pause)
        self.matcher = Matcher(settings, self.vacancies, now, pause)
        # A slot that has refused a job is left alone for a moment from then.
        self._refused_at: dict[Slot, float] = {}
        self._divided_for: object = None
        self._rotations = count()

    def advance(self, now: float) -> None:
        if now == self.now:
            return
        if now < self.now:
            self._set_clock_back(self.now - now)
        self.now = self.shares.now = now
        if lapsed := self.matcher.advance(now):
            for kind in self.kinds.values():
                if any(request in lapsed for request in kind.requests):
                    kind.judged_for = -1
                    self.doubted |= dict.fromkeys(kind.reusable)
        for slot, at in list(self._refused_at.items()):
            if not at <= now < at + _REST_SECONDS:
                del self._refused_at[slot]
                self._review_use(slot)

    def forget_unused(self) -> None:
        """Machines that have left and have no claims, and classes that no shape goes by."""
        self.vacancies.refresh()
        for machine in [machine for machine in self.machines.values() if machine.offer is None]:
            if not any(slot.claims or slot.is_contested() for slot in machine.slots.values()):
                for slot in self.machines.pop(machine.name).slots.values():
                    heappush(self._spare_numbers, self._numbered.pop(slot.number).number)
        self.matcher.classifier.forget_unless(r.classes for k in self.kinds.values() for r in k.requests)

    def dismantle(self) -> None:
        """Breaks the cycles of a picture that is done with, or all would be collected in one stall."""
        for machine in self.machines.values():
            self.pause()
            for slot in machine.slots.values():
                for claim in list(slot.claims.values()):
                    self._unfile(claim)
                self.matcher.classifier.drop(slot)
                slot.ad = ClassAd()
            machine.slots.clear()
        for kind in self.kinds.values():
            self.pause()
            for request in kind.requests:
                request.fits.clear()

    def divide_quotas(self) -> None:
        if self.settings.groups and self._divided_for != (
            basis := (self.matcher.version, self.matcher.doubts)
        ):
            self._divided_for = basis
            self.shares.divide(sum(weight_of(slot, slot.total, self.now) for slot in self.slots))

    def take_offer(self, name: str, offer: Offer | None) -> Machine:
        """None takes the machine out of the pool, though not the claims that the schedd has on it."""
        machine = self.machines.get(name) or self.machines.setdefault(name, Machine(name))
        old, machine.offer = machine.offer, offer
        if old and offer and (old.ad, old.slots) == (offer.ad, offer.slots):
            return machine
        # Local jobs go by whether it is there at all.
        self.matcher.version += (old is None) != (offer is None)
        offered = {terms.name: terms for terms in offer.slots} if offer else {}
        for slot in [self.slot(name, slot_name) for slot_name in machine.slots | offered]:
            self.pause()
            if offer and (terms := offered.get(slot.name)):
                self._take_slot(slot, offer, terms)
            elif slot in self.slots:
                del self.slots[slot]
                self.ranking_slots.pop(slot, None)
                self.matcher.classifier.drop(slot)
                slot.total, slot.devices = {}, {}
                self._recount(slot)
        return machine

    def set_open(self, machine: Machine, is_open: bool) -> None:
        if machine.open != is_open:
            machine.open = is_open
            for slot in machine.slots.values():
                self._review_use(slot)

    def touch(self, slot: Slot, gained_room: bool = False) -> None:
        self.touched[slot] = self.vacancies.stale[slot] = None
        if gained_room:
            self.changed[slot] = None

    def with_room(self, request: Request) -> Iterator[Slot]:
        """Those of a class that it fits, with the cores, GPUs and memory that it may need."""
        for tier in self.matcher.tiers(request, self.vacancies.refresh()):
            for _, slots in self.vacancies.with_room(tier.slots, tier.least):
                yield from self.vacancies.members(slots)

    def in_rotation(self, items: Collection[Item]) -> Iterator[Item]:
        """All of them, but from a different one each time if they are many."""
        first = next(self._rotations) * _STRIDE % len(items) if len(items) > SAMPLE else 0
        return chain(islice(items, first, None), islice(items, first))

    def take_update(self, update: QueueUpdate, answered: list[int]) -> None:
        """`answered` are the proposed claims of which it tells the outcome."""
        self.newest_claim = update.newest_claim
        for shape in update.shapes:
            self.pause()
            self.kinds[shape.id] = kind_of(shape, self.matcher, self.shares)
        for demand in update.demand:
            kind = self.kinds[demand.shape]
            if not kind.lines:
                kind.waiting_since, kind.stuck = self.now, False
            if kind.lines.pop(demand.priority, None) is None:
                kind.pondered_at = 0.0
            if demand.count:
                kind.lines[demand.priority] = demand
            keep_if(self.waiting, kind.id, kind, bool(kind.lines))
        for number in update.closed_claims:
            self.pause()
            self.remove(number)
        self._take_claims(update.claims, answered)
        for number in update.dropped_shapes:
            # Claims that were proposed for it will be refused, and must not outlive it meanwhile.
            for claim in list(self.kinds[number].claims) if number in self.kinds else ():
                self.remove(claim)
            self.kinds.pop(number, None)
        for machine, name in update.refusing:
            self._refused_at[slot := self.slot(machine, name)] = self.now
            self._review_use(slot)

    def slot(self, machine_name: str, name: str) -> Slot:
        if (machine := self.machines.get(machine_name)) is None:
            machine = self.machines[machine_name] = Machine(machine_name)
        if (slot := machine.slots.get(name)) is None:
            number = heappop(self._spare_numbers) if self._spare_numbers else len(self._numbered)
            slot = machine.slots[name] = self._numbered[number] = Slot(machine, name, number)
        return slot

    def put(self, view: ClaimView) -> None:
        old = self.claims.get(view.id)
        if old is None or not self._restate(old, view):
            self._replace(old, view)

    def amend(self, claim: Claim, **changes: bool) -> None:
        self.put(replace(self.claims[claim.view.id].view, **changes))

    def remove(self, number: int, gained_room: bool = True) -> None:
        if claim := self.claims.get(number):
            self.book(claim, -1)
            self.touch(claim.slot, gained_room)

    def book(self, claim: Claim, sign: int) -> None:
        view, slot, kind = claim.view, claim.slot, claim.kind
        self._file(claim) if sign > 0 else self._unfile(claim)
        free = slot.free
        for name, amount in claim.holds.items():
            free[name] -= sign * amount
        if GPUS in claim.holds:
            keep_if(self.with_idle_gpus, slot, None, free[GPUS] > 0)
        if not view.borrowed:
            slot.pledged += sign * claim.cores
        if claim.weight < kind.lightest:
            kind.lightest = claim.weight
        if view.lending or view.paused:
            kind.stopped += sign
        elif not view.preempted:
            self.shares.charge(kind.submitter, sign * claim.weight)
        if kind.limits and view.node == 0:
            self._charge_limits(kind, sign)
        self.touch(slot)

    def book_earmark(self, earmark: Earmark, sign: int, for_good: bool = False) -> None:
        """The newcomer is charged from now on, so that nobody is displaced for it twice."""
        for listed in (self.earmarks, earmark.kind.earmarks):
            keep_if(listed, earmark, None, sign > 0)
        for slot, fit in earmark.seats:
            slot.earmarked += Counter({name: sign * amount for name, amount in fit.need.items()})
            self.touch(slot, gained_room=for_good)
            self.shares.charge(earmark.kind.submitter, sign * fit.weight)
        self._charge_limits(earmark.kind, sign)

    def local_slot(self, kind: Kind) -> Slot | None:
        """Where its jobs run, if they are local ones."""
        names = (
            [local_machine_of(kind.owner, kind.submit_host)] if self.settings.shared_pool else self.machines
        )
        for name in names:
            machine, order = self.machines.get(name), self.memory.orders.get(name)
            if machine and machine.offer and not (order and order.shutdown):
                return self.slot(name, LOCAL_SLOT)
        return None

    def limit(self, name: str) -> float:
        settings = self.settings
        fallback = settings.default_limits.get(name.partition(".")[0] if "." in name else "")
        return settings.limits.get(
            name, settings.default_limits.get("", math.inf) if fallback is None else fallback
        )

    def _set_clock_back(self, seconds: float) -> None:
        """What has waited keeps its age."""
        for kind in self.kinds.values():
            kind.waiting_since -= seconds
            kind.pondered_at = max(0.0, kind.pondered_at - seconds)
        for reservation in self.reservations:
            reservation.made_at -= seconds
            reservation.review_at -= seconds

    def _take_slot(self, slot: Slot, offer: Offer, terms: SlotOffer) -> None:
        resized, slot.total, slot.partitionable = (
            slot.total != terms.resources,
            terms.resources,
            terms.partitionable,
        )
        devices = terms.devices if terms.partitionable else {}
        slot.devices = {f"GPU:{device}": ClassAd(ad) for device, ad in devices.items()}
        if resized:
            # Another slot of its class may now have the most disk.
            self.matcher.classifier.drop(slot)
        # A worker cannot draw the jobs that ask for another by name.
        attributes = offer.ad | terms.ad | terms.resources
        attributes.pop("Machine", None)
        if self.matcher.classifier.take(slot, attributes | {"Machine": slot.machine.name}):
            self.slots[slot] = None
            keep_if(self.ranking_slots, slot, None, isinstance(slot.ad.lookup("rank"), Expr))
            self.doubted |= dict.fromkeys(slot.reusable)
            self._recount(slot)

    def _recount(self, slot: Slot) -> None:
        """After a change in what it has, or in how it looks to jobs."""
        self.matcher.version += 1
        claims = list(slot.claims.values())
        for claim in claims:
            self.book(claim, -1)
        slot.free = defaultdict(int, slot.total | dict.fromkeys(slot.devices, 1))
        keep_if(self.with_idle_gpus, slot, None, slot.free[GPUS] > 0)
        for claim in claims:
            self._replace(None, claim.view)
        self._review_use(slot)

    def _review_use(self, slot: Slot) -> None:
        slot.usable = slot.machine.open and slot in self.slots and slot not in self._refused_at
        self.touch(slot, gained_room=True)

    def _take_claims(self, views: list[ClaimView], proposed: list[int]) -> None:
        """New claims come in the order in which they were proposed, and are mostly booked already."""
        claims = self.claims
        guesses = [claims[number] for number in reversed(proposed) if number in claims]
        for view in views:
            self.pause()
            if guesses and view.id not in claims and self._restate(guesses[-1], view):
                guesses.pop()
            else:
                self.put(view)
        for guess in guesses:
            self.remove(guess.view.id)

    def _restate(self, claim: Claim, view: ClaimView) -> bool:
        """Gives it the new view, if that leaves the books as they are."""
        if _booked(view) != _booked(claim.view):
            return False
        self._unfile(claim)
        self._file(Claim(view, claim.slot, claim.kind, claim.weight, claim.cores, claim.holds))
        self.touched[claim.slot] = None
        return True

    def _replace(self, old: Claim | None, view: ClaimView) -> None:
        slot, holds = self.slot(view.machine, view.slot), dict(view.resources)
        if view.measured_memory_mb:
            holds["Memory"] = view.measured_memory_mb
        if view.lending or view.paused:
            holds.pop(CPUS, None)
        if old:
            self.remove(view.id)
        weight = 0.0 if view.slot == LOCAL_SLOT else weight_of(slot, view.resources, self.now)
        self.book(Claim(view, slot, self.kinds[view.shape], weight, view.resources.get(CPUS, 0), holds), 1)

    def _charge_limits(self, kind: Kind, sign: int) -> None:
        for name, amount in kind.limits.items():
            self.limit_use[name] += sign * amount

    def _file(self, claim: Claim) -> None:
        view, slot, kind = claim.view, claim.slot, claim.kind
        number = view.id
        self.claims[number] = slot.claims[number] = kind.claims[number] = claim
        if view.reusable:
            slot.reusable[number] = kind.reusable[number] = claim
        if view.job is None:
            self.idle_claims[number] = claim
        if view.leaving:
            slot.leaving[number], self.with_leaving[slot] = claim, None
        elif view.paused:
            slot.paused[number] = claim
        if number >= PROPOSED:
            self.proposed_claims += 1
        if kind.ladders and (rung := claim.rung()):
            insort(kind.ladders[claim.on_cores], rung)

    def _unfile(self, claim: Claim) -> None:
        view, slot, kind = claim.view, claim.slot, claim.kind
        number = view.id
        del self.claims[number], slot.claims[number], kind.claims[number]
        if view.reusable:
            del slot.reusable[number], kind.reusable[number]
        if view.job is None:
            del self.idle_claims[number]
        if view.leaving:
            del slot.leaving[number]
            keep_if(self.with_leaving, slot, None, bool(slot.leaving))
        elif view.paused:
            del slot.paused[number]
        if number >= PROPOSED:
            self.proposed_claims -= 1
        if kind.ladders and (rung := claim.rung()):
            del (ladder := kind.ladders[claim.on_cores])[bisect_left(ladder, rung)]


def keep_if(index: dict[Key, Item], key: Key, item: Item, belongs: bool) -> None:
    if belongs:
        index[key] = item
    else:
        index.pop(key, None)
