"""The negotiator's picture of the pool, and the books that follow each claim in and out of it."""

import math
import re
from collections import Counter, defaultdict
from typing import TypeVar

from msgspec.structs import replace

from roost.classad import ClassAd, Expr, evaluate_attribute
from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core.matching import Matcher, as_number, attributes_read_by, weight_of
from roost.negotiator.core.memory import Memory
from roost.negotiator.core.model import CPUS, GPUS, PROPOSED, Claim, Earmark, Kind, Machine, Reservation, Slot
from roost.negotiator.core.shares import NICE_GROUP, Shares
from roost.wire.addresses import local_machine_of
from roost.wire.jobs import LOCAL_SLOT, Universe
from roost.wire.machines import Offer
from roost.wire.placement import ClaimView, QueueUpdate, Shape

Key = TypeVar("Key")
Item = TypeVar("Item")

_REST_SECONDS = 1.0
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
        self.idle_claims: dict[int, Claim] = {}
        self.job_attributes: set[str] = set()
        # Rises whenever what the pool could ever run may have changed.
        self.version = 0
        self._divided_for = -1

    def advance(self, now: float) -> None:
        if int(now) != int(self.now):
            stale, self.matcher.volatile_slots = self.matcher.volatile_slots, set()
            for slot in stale:
                slot.classes.clear()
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
        return machine

    def take_update(self, update: QueueUpdate) -> None:
        self.newest_claim = update.newest_claim
        for shape in update.shapes:
            self.kinds[shape.id] = self._kind(shape)
        for demand in update.demand:
            kind = self.kinds[demand.shape]
            if not kind.lines:
                kind.waiting_since = self.now
            kind.lines.pop(demand.priority, None)
            if demand.count:
                kind.lines[demand.priority] = demand
            _keep_if(self.waiting, kind.id, kind, bool(kind.lines))
        for number in update.closed_claims:
            self.remove(number)
        for view in update.claims:
            self.put(view)
        for number in update.dropped_shapes:
            self.kinds.pop(number, None)
        for machine, name in update.refusing:
            self.slot(machine, name).resting_until = self.now + _REST_SECONDS

    def slot(self, machine_name: str, name: str) -> Slot:
        if (machine := self.machines.get(machine_name)) is None:
            machine = self.machines[machine_name] = Machine(machine_name)
        if (slot := machine.slots.get(name)) is None:
            slot = machine.slots[name] = Slot(machine, name)
        return slot

    def put(self, view: ClaimView) -> Claim:
        self.remove(view.id)
        slot = self.slot(view.machine, view.slot)
        holds = dict(view.resources)
        if view.measured_memory_mb:
            holds["Memory"] = view.measured_memory_mb
        if view.lending or view.paused:
            holds.pop(CPUS, None)
        weight = 0.0 if view.slot == LOCAL_SLOT else weight_of(slot, view.resources)
        claim = Claim(view, slot, self.kinds[view.shape], weight, holds)
        self._book(claim, 1)
        return claim

    def amend(self, claim: Claim, **changes: bool) -> Claim:
        return self.put(replace(self.claims[claim.view.id].view, **changes))

    def remove(self, number: int) -> None:
        if claim := self.claims.get(number):
            self._book(claim, -1)

    def book_earmark(self, earmark: Earmark, sign: int) -> None:
        """The newcomer is charged from now on, so that nobody is displaced for it twice."""
        for listed in (self.earmarks, earmark.kind.earmarks):
            listed.append(earmark) if sign > 0 else listed.remove(earmark)
        for slot, fit in earmark.seats:
            _add(slot.earmarked, fit.need, sign)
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
        view, slot, kind, present = claim.view, claim.slot, claim.kind, sign > 0
        for index, belongs in (
            (self.claims, True),
            (slot.claims, True),
            (kind.claims, True),
            (kind.reusable, view.reusable),
            (self.idle_claims, view.job is None),
            (slot.paused, view.paused and not view.leaving),
            (slot.leaving, view.leaving),
        ):
            if belongs:
                _keep_if(index, view.id, claim, present)
        _add(slot.held, claim.holds, sign)
        self.proposed_claims += sign * (view.id >= PROPOSED)
        if not view.borrowed:
            slot.pledged += sign * claim.cores
        if claim.on_cores and not view.preempted:
            self.shares.charge(kind.submitter, sign * claim.weight)
        for name, amount in kind.limits.items() if view.node == 0 else ():
            self.limit_use[name] += sign * amount
        self._refile(slot)

    def _refile(self, slot: Slot) -> None:
        _keep_if(self.with_idle_cores, slot, None, slot.free(CPUS) > 0)
        _keep_if(self.with_idle_gpus, slot, None, slot.free(GPUS) > 0)
        _keep_if(self.with_paused, slot, None, bool(slot.paused))
        _keep_if(self.with_leaving, slot, None, bool(slot.leaving))

    def _kind(self, shape: Shape) -> Kind:
        requests = [self.matcher.request(part) for part in shape.parts]
        ad = requests[0].ad

        def value(name: str) -> object:
            return evaluate_attribute(name, ad, now=self.now)

        def text(name: str) -> str:
            return found if isinstance(found := value(name), str) else ""

        name = ".".join(filter(None, (text("AcctGroup"), text("AcctGroupUser") or shape.owner)))
        name = text("AccountingGroup") or name
        if value("NiceUser") is True and not name.startswith(f"{NICE_GROUP}."):
            name = f"{NICE_GROUP}.{shape.owner}"
        universe = value("JobUniverse")
        durations = (evaluate_attribute(f"Allowed{what}Duration", ad) for what in ("Job", "Execute"))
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
