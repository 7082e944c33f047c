"""The negotiator's picture of the pool, and the books that follow each claim in and out of it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, count, islice
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from roost.classad import ClassAd, Expr, Value, evaluate_attribute
from roost.classad.limits import BRIEF_STEPS
from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core.matching import Matcher, as_number, attributes_read_by, weight_of
from roost.negotiator.core.memory import Memory
from roost.negotiator.core.model import CPUS, GPUS, PROPOSED, Claim, Earmark, Kind, Machine, Reservation, Slot
from roost.negotiator.core.shares import NICE_GROUP, Shares
from roost.negotiator.core.vacancies import Vacancies
from roost.wire.addresses import local_machine_of
from roost.wire.jobs import LOCAL_SLOT, Universe
from roost.wire.machines import Offer
from roost.wire.placement import ClaimView, QueueUpdate, Shape

Key = TypeVar("Key")
Item = TypeVar("Item")

# Where any slots will do as well as all, so many are looked at.
SAMPLE = 100
_STRIDE = 1_000_003
_REST_SECONDS = 1.0
# All of a claim with a job that the books go by.
_booked = attrgetter(
    "resources", "node", "measured_memory_mb", "borrowed", "lending", "paused", "leaving", "preempted"
)
_LIMIT = re.compile(r"([\w.]+)(?::(\d+\.?\d*|\.\d+))?")


class Pool:
    def __init__(self, memory: Memory, settings: MatchSettings, now: float) -> None:
        self.memory = memory
        self.settings = settings
        self.now = now
        self.matcher = Matcher(settings)
        self.shares = Shares(memory, settings, now)
        self.machines: dict[str, Machine] = {}
        self.kinds: dict[int, Kind] = {}
        self.waiting: dict[int, Kind] = {}
        self.claims: dict[int, Claim] = {}
        # The schedd numbers claims in order, so those proposed now will come straight after the newest.
        self.newest_claim = self.proposed_claims = 0
        self.limit_use: defaultdict[str, float] = defaultdict(float)
        self.reservations: list[Reservation] = []
        self.earmarks: list[Earmark] = []
        # Dicts serve as sets that keep their order, so that the same input always gives the same plan.
        self.slots: dict[Slot, None] = {}
        self.with_idle_cores: dict[Slot, None] = {}
        self.with_idle_gpus: dict[Slot, None] = {}
        # Where a waiting job lacks only the cores that are kept for idle GPUs.
        self.gpus_wanted: dict[Slot, None] = {}
        self.with_paused: dict[Slot, None] = {}
        self.with_leaving: dict[Slot, None] = {}
        self.ranking_slots: dict[Slot, None] = {}
        self.closed: dict[Slot, None] = {}
        # Those that may have gained room since the last pass.
        self.changed: dict[Slot, None] = {}
        self.vacancies = Vacancies(self.matcher, self.with_idle_cores, self.gpus_wanted)
        self.idle_claims: dict[int, Claim] = {}
        self.job_attributes: set[str] = set()
        # Rises whenever what the pool could ever run may have changed.
        self.version = 0
        self._divided_for = -1
        self._examples: tuple[int, dict[frozenset[str], list[Slot]]] = -1, {}
        self._serials, self._rotations = count(), count()

    def advance(self, now: float) -> None:
        if int(now) != int(self.now):
            stale, self.matcher.volatile_slots = self.matcher.volatile_slots, set()
            for slot in stale:
                slot.classes.clear()
                self.vacancies.note(slot)
            for request in (r for kind in self.waiting.values() for r in kind.requests if r.volatile):
                request.fits.clear()
            self.version += bool(stale)
        self.now = self.matcher.now = self.shares.now = now

    def divide_quotas(self) -> None:
        if self._divided_for != self.version and self.settings.groups:
            self._divided_for = self.version
            self.shares.divide(sum(weight_of(slot, slot.total) for slot in self.slots))

    def take_offer(self, name: str, offer: Offer | None) -> Machine:
        """None takes the machine out of the pool, though not the claims that the schedd has on it."""
        machine = self.machines.setdefault(name, Machine(name))
        old, machine.offer, machine.heard_at = machine.offer, offer, self.now
        if old and offer and (old.ad, old.slots) == (offer.ad, offer.slots):
            return machine
        self.version += 1
        offered = {slot.name: slot for slot in offer.slots} if offer else {}
        for slot in [self.slot(name, slot_name) for slot_name in (*machine.slots, *offered)]:
            slot.classes.clear()
            self.ranking_slots.pop(slot, None)
            if offer and (terms := offered.get(slot.name)):
                slot.total, slot.partitionable = terms.resources, terms.partitionable
                slot.ad = ClassAd(offer.ad | terms.ad | terms.resources)
                # A worker cannot draw the jobs that ask for another by name.
                slot.ad["Machine"] = name
                devices = terms.devices if terms.partitionable else {}
                slot.devices = {f"GPU:{device}": ClassAd(ad) for device, ad in devices.items()}
                self.slots[slot] = None
                self.job_attributes |= attributes_read_by(slot, self.settings)
                if isinstance(slot.ad.lookup("rank"), Expr):
                    self.ranking_slots[slot] = None
            else:
                slot.total = {}
                self.slots.pop(slot, None)
            for claim in list(slot.claims.values()):
                self.put(claim.view)
            self._refile(slot)
            self.changed[slot] = None
        return machine

    def set_open(self, machine: Machine, is_open: bool) -> None:
        changed, machine.open = machine.open != is_open, is_open
        for slot in machine.slots.values():
            _keep_if(self.closed, slot, None, not is_open)
            if changed:
                self.vacancies.note(slot)
                self.changed[slot] = None

    def examples(self, reads: frozenset[str]) -> list[Slot]:
        """Of each class, the slot with the most disk."""
        if self._examples[0] != self.version:
            self._examples = self.version, {}
        if reads not in (known := self._examples[1]):
            by_disk = sorted(self.slots, key=lambda slot: (slot.total.get("Disk", 0), -slot.serial))
            largest = {self.matcher.class_of(slot, reads): slot for slot in by_disk}
            known[reads] = sorted(largest.values(), key=attrgetter("serial"))
        return known[reads]

    def in_rotation(self, items: Collection[Item]) -> Iterator[Item]:
        """All of them, but from a different one each time if they are many."""
        first = next(self._rotations) * _STRIDE % len(items) if len(items) > SAMPLE else 0
        return chain(islice(items, first, None), islice(items, first))

    def take_update(self, update: QueueUpdate, answered: list[int]) -> None:
        """`answered` are the proposed claims of which it tells the outcome."""
        self.newest_claim = update.newest_claim
        for shape in update.shapes:
            self.kinds[shape.id] = self._kind(shape)
        for demand in update.demand:
            kind = self.kinds[demand.shape]
            if not kind.lines:
                kind.waiting_since, kind.stuck = self.now, False
            if kind.lines.pop(demand.priority, None) is None:
                kind.pondered_at = 0.0
            if demand.count:
                kind.lines[demand.priority] = demand
            _keep_if(self.waiting, kind.id, kind, bool(kind.lines))
        for number in update.closed_claims:
            self.remove(number)
        for view in self._confirm(answered, update.claims):
            self.put(view)
        for number in update.dropped_shapes:
            # Claims that were proposed for it will be refused, and must not outlive it meanwhile.
            for claim in list(self.kinds[number].claims) if number in self.kinds else ():
                self.remove(claim)
            self.kinds.pop(number, None)
        for machine, name in update.refusing:
            self.slot(machine, name).resting_until = self.now + _REST_SECONDS

    def slot(self, machine_name: str, name: str) -> Slot:
        if (machine := self.machines.get(machine_name)) is None:
            machine = self.machines[machine_name] = Machine(machine_name)
        if (slot := machine.slots.get(name)) is None:
            slot = machine.slots[name] = Slot(machine, name, next(self._serials))
        return slot

    def put(self, view: ClaimView) -> Claim:
        old = self.claims.get(view.id)
        if old:
            self._book(old, -1)
        slot = self.slot(view.machine, view.slot)
        holds = dict(view.resources)
        if view.measured_memory_mb:
            holds["Memory"] = view.measured_memory_mb
        if view.lending or view.paused:
            holds.pop(CPUS, None)
        weight = 0.0 if view.slot == LOCAL_SLOT else weight_of(slot, view.resources)
        claim = Claim(view, slot, self.kinds[view.shape], weight, holds)
        self._book(claim, 1)
        if old and (old.holds, old.view.borrowed, old.view.leaving) != (holds, view.borrowed, view.leaving):
            self.changed[slot] = None
        return claim

    def amend(self, claim: Claim, **changes: bool) -> Claim:
        return self.put(replace(self.claims[claim.view.id].view, **changes))

    def remove(self, number: int) -> None:
        if claim := self.claims.get(number):
            self._book(claim, -1)
            self.changed[claim.slot] = None

    def _confirm(self, proposed: list[int], views: list[ClaimView]) -> list[ClaimView]:
        """Replaces proposed claims by the real ones that they became, and gives the other views."""
        guesses: dict[tuple[str, str, int], list[Claim]] = {}
        for claim in filter(None, map(self.claims.get, reversed(proposed))):
            guesses.setdefault((claim.view.machine, claim.view.slot, claim.view.shape), []).append(claim)
        others = []
        for view in views:
            alike = None if view.id in self.claims else guesses.get((view.machine, view.slot, view.shape))
            if alike and view.job and _booked(view) == _booked(alike[-1].view):
                self._file(claim := alike.pop(), False)
                self._file(Claim(view, claim.slot, claim.kind, claim.weight, claim.holds), True)
            else:
                others.append(view)
        for claim in chain.from_iterable(guesses.values()):
            self.remove(claim.view.id)
        return others

    def book_earmark(self, earmark: Earmark, sign: int) -> None:
        """The newcomer is charged from now on, so that nobody is displaced for it twice."""
        for listed in (self.earmarks, earmark.kind.earmarks):
            listed.append(earmark) if sign > 0 else listed.remove(earmark)
        for slot, fit in earmark.seats:
            _add(slot.earmarked, fit.need, sign)
            self.changed[slot] = None
            self.shares.charge(earmark.kind.submitter, sign * fit.weight)
        for name, amount in earmark.kind.limits.items():
            self.limit_use[name] += sign * amount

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

    def _book(self, claim: Claim, sign: int) -> None:
        view, slot, kind = claim.view, claim.slot, claim.kind
        self._file(claim, sign > 0)
        _add(slot.held, claim.holds, sign)
        if not view.borrowed:
            slot.pledged += sign * claim.cores
        if claim.on_cores and not view.preempted:
            self.shares.charge(kind.submitter, sign * claim.weight)
        for name, amount in kind.limits.items() if view.node == 0 else ():
            self.limit_use[name] += sign * amount
        self._refile(slot)

    def _file(self, claim: Claim, present: bool) -> None:
        view, slot, kind = claim.view, claim.slot, claim.kind
        indexes = [self.claims, slot.claims, kind.claims]
        if view.reusable:
            indexes += kind.reusable, slot.reusable
        if view.job is None:
            indexes.append(self.idle_claims)
        if view.leaving or view.paused:
            indexes.append(slot.leaving if view.leaving else slot.paused)
        for index in indexes:
            if present:
                index[view.id] = claim
            else:
                del index[view.id]
        if view.id >= PROPOSED:
            self.proposed_claims += 1 if present else -1

    def _refile(self, slot: Slot) -> None:
        self.vacancies.note(slot)
        _keep_if(self.with_idle_cores, slot, None, slot.free(CPUS) > 0)
        _keep_if(self.with_idle_gpus, slot, None, slot.free(GPUS) > 0)
        _keep_if(self.with_paused, slot, None, bool(slot.paused))
        _keep_if(self.with_leaving, slot, None, bool(slot.leaving))

    def _kind(self, shape: Shape) -> Kind:
        requests = [self.matcher.request(part, shape.owner) for part in shape.parts]
        ad = requests[0].ad

        def value(name: str) -> Value:
            return evaluate_attribute(name, ad, now=self.now, steps=BRIEF_STEPS)

        def text(name: str) -> str:
            return found if isinstance(found := value(name), str) else ""

        name = ".".join(filter(None, (text("AcctGroup"), text("AcctGroupUser") or shape.owner)))
        name = text("AccountingGroup") or name
        if value("NiceUser") is True and not name.startswith(f"{NICE_GROUP}."):
            name = f"{NICE_GROUP}.{shape.owner}"
        universe = value("JobUniverse")
        durations = (value(f"Allowed{what}Duration") for what in ("Job", "Execute"))
        return Kind(
            id=shape.id,
            owner=shape.owner,
            requests=requests,
            submitter=self.shares.submitter(name),
            parallel=universe == Universe.PARALLEL,
            local=universe in (Universe.LOCAL, Universe.SCHEDULER),
            pausable=universe != Universe.PARALLEL and value("Pausable") not in (False, 0),
            limits={
                limit: float(amount or 1)
                for limit, amount in _LIMIT.findall(text("ConcurrencyLimits").lower())
            },
            time_limit_seconds=min((limit for limit in map(as_number, durations) if limit > 0), default=None),
            submit_host=text("SubmitHost"),
            failed_on=text("LastFailedMachine"),
        )


def _add(counter: Counter[str], amounts: dict[str, int], sign: int) -> None:
    for name, amount in amounts.items():
        counter[name] += sign * amount


def _keep_if(index: dict[Key, Item], key: Key, item: Item, belongs: bool) -> None:
    if belongs:
        index[key] = item
    else:
        index.pop(key, None)
