"""The negotiator's nouns: slots, the claims on them, the shapes that wait, and what is promised to those.

Cores are counted twice. `Slot.free` leaves out those that are running something, and `Slot.pledged` has those
that someone has a right to. A lender's cores are free but pledged, and a borrower's are neither.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from roost.classad import ClassAd
from roost.negotiator.core.shares import Submitter
from roost.wire.jobs import Resources
from roost.wire.machines import Offer
from roost.wire.placement import ClaimView, Demand

CPUS, GPUS = "Cpus", "GPUs"
# Claims that are only proposed are numbered from here, which makes them newer than any real one.
PROPOSED = 1 << 62
# A claim's priority, minus when its job began, and its id.
Rung = tuple[int, float, int]


@dataclass(slots=True, eq=False)
class Machine:
    name: str
    offer: Offer | None = None
    # It takes jobs, by its own word and by the pool's orders.
    open: bool = False
    slots: dict[str, "Slot"] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Slot:
    machine: Machine
    name: str
    # Its bit in a set of slots. Another gets it once this one is forgotten.
    number: int
    # Empty until it is offered, and once it no longer is.
    total: Resources = field(default_factory=dict)
    ad: ClassAd = field(default_factory=ClassAd)
    partitionable: bool = True
    # Where its GPUs differ, their properties. A claim holds a device as a resource of that name.
    devices: dict[str, ClassAd] = field(default_factory=dict)
    claims: dict[int, "Claim"] = field(default_factory=dict)
    free: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    pledged: int = 0
    # Claims that wait for cores, and claims whose jobs are on their way out.
    paused: dict[int, "Claim"] = field(default_factory=dict)
    leaving: dict[int, "Claim"] = field(default_factory=dict)
    reusable: dict[int, "Claim"] = field(default_factory=dict)
    reservation: "Reservation | None" = None
    # What is kept for the jobs that others are being vacated for.
    earmarked: Counter[str] = field(default_factory=Counter)
    # Its machine is open, and it has not just refused a job.
    usable: bool = False

    def is_contested(self) -> bool:
        """Someone waits on this very slot, and must get the cores when a job ends."""
        return bool(self.paused or self.reservation or self.earmarked)


@dataclass(slots=True, eq=False)
class SlotClass:
    """Slots that look alike to a job."""

    signature: Hashable
    # Matching with them reads the clock.
    volatile: bool
    # They may differ in their disk.
    any_disk: bool
    slots: dict[Slot, None] = field(default_factory=dict)
    bits: int = 0
    largest: Slot | None = None

    def example(self) -> Slot:
        """That with the most disk."""
        if self.largest is None:
            self.largest = max(self.slots, key=lambda slot: slot.total.get("Disk", 0))
        return self.largest


@dataclass(slots=True, eq=False)
class Classes:
    """Every offered slot's class, for the jobs that read one set of machine attributes."""

    of: dict[Slot, SlotClass] = field(default_factory=dict)
    by_signature: dict[Hashable, SlotClass] = field(default_factory=dict)

    def add(self, slot: Slot, alike: SlotClass) -> None:
        self.of[slot] = self.by_signature[alike.signature] = alike
        alike.slots[slot] = alike.largest = None
        alike.bits |= 1 << slot.number

    def remove(self, slot: Slot) -> None:
        if alike := self.of.pop(slot, None):
            alike.largest = alike.slots.pop(slot)
            alike.bits ^= 1 << slot.number
            if not alike.slots:
                del self.by_signature[alike.signature]

    def examples(self) -> Iterator[Slot]:
        return map(SlotClass.example, self.by_signature.values())


class Fit(msgspec.Struct, frozen=True, gc=False):
    """What one node of a job would take of a slot, and how the two like each other."""

    need: Resources
    weight: float
    machine_rank: float
    # Greater is better. None where it depends on what is free.
    preference: tuple[float, ...] | None
    # Where the slot's GPUs differ, those that would do.
    devices: tuple[str, ...] = ()


@dataclass(slots=True, eq=False)
class Tier:
    """Slots that a request likes equally, and of which it takes as many cores and GPUs."""

    # Infinite where it depends on what is free. The tier is then one class.
    preference: tuple[float, ...]
    # GPUs, cores, and the least memory.
    least: tuple[int, int, int]
    takes_gpus: bool
    slots: int = 0
    classes: int = 0


class Span(NamedTuple):
    """The least and the greatest that a request weighs where it fits, and that any machine ranks it."""

    weights: tuple[float, float]
    ranks: tuple[float, float]


@dataclass(slots=True, eq=False)
class Survey:
    """What is known of a request over the whole pool, at one version of the pool."""

    version: int = -1
    # The slots that it has been judged against, and of those the ones that it fits, best first.
    covered: int = 0
    tiers: list[Tier] = field(default_factory=list)
    span: Span | None = None


@dataclass(slots=True, eq=False)
class Request:
    """One part of a shape."""

    ad: ClassAd
    count: int
    classes: Classes
    # It reads the clock.
    volatile: bool
    ranks_what_is_free: bool
    owner: str
    # Alike for requests that have the same expressions.
    work: int
    # None where they do not match.
    fits: dict[SlotClass, Fit | None] = field(default_factory=dict)
    survey: Survey = field(default_factory=Survey)
    # Machines that it keeps off for now.
    barred: set[str] = field(default_factory=set)
    # When it was last said why no slot fits it, and what was said.
    mismatch: tuple[float, str] = (-math.inf, "")


@dataclass(slots=True, eq=False)
class Kind:
    """A shape, with its waiting jobs and its claims."""

    id: int
    owner: str
    requests: list[Request]
    # Each node's number and request.
    nodes: list[tuple[int, Request]]
    submitter: Submitter
    parallel: bool
    local: bool
    pausable: bool
    asks_for_gpus: bool
    limits: dict[str, float]
    # The longest that its policy lets it run.
    time_limit_seconds: float | None
    submit_host: str = ""
    # The machine where its jobs last failed, and the machines that are set aside for them.
    failed_on: str = ""
    shunned: set[str] = field(default_factory=set)
    # By priority.
    lines: dict[int, Demand] = field(default_factory=dict)
    claims: dict[int, "Claim"] = field(default_factory=dict)
    reusable: dict[int, "Claim"] = field(default_factory=dict)
    # The least that any of its claims has weighed, and how many are off their cores.
    lightest: float = math.inf
    stopped: int = 0
    # Since when it has waited with none of its jobs starting.
    waiting_since: float = 0.0
    reservation: "Reservation | None" = None
    earmarks: dict["Earmark", None] = field(default_factory=dict)
    # Once asked for: the claims that could be displaced, off their cores and on them, from the weakest.
    ladders: tuple[list[Rung], list[Rung]] | None = None
    verdict: str | None = None
    judged_for: int = -1
    # It found no room in the last pass that could have given it any.
    stuck: bool = False
    # When displacing, reserving and recalling for it were last thought about; 0 if it has new jobs.
    pondered_at: float = 0.0
    # That last time, others were displaced for it.
    displacing: bool = False


class Claim(msgspec.Struct, frozen=True, eq=False, gc=False):
    """Never changed in place: the pool takes one out and puts another in.

    They are too many for the garbage collector to walk, so a pool that is done with must be dismantled.
    """

    view: ClaimView
    slot: Slot
    kind: Kind
    weight: float
    cores: int
    # What it keeps from others, cores included while it is on them.
    holds: Resources

    @property
    def on_cores(self) -> bool:
        return not (self.view.lending or self.view.paused)

    def rung(self) -> Rung | None:
        view = self.view
        displaceable = view.job and view.id < PROPOSED and not view.leaving
        return (view.priority, -view.running_since, view.id) if displaceable else None


class Seat(NamedTuple):
    """Where one node of a job goes."""

    slot: Slot
    fit: Fit


@dataclass(slots=True, eq=False)
class Reservation:
    """Room that is gathered for a wide or parallel job as the claims that were there before it end."""

    kind: Kind
    seats: list[Seat]
    needs: dict[Slot, Counter[str]]
    # Claims up to this id were there first.
    newest_incumbent: int
    made_at: float
    # When better slots are looked for. The wait doubles, so that a move cannot go on undoing the progress.
    review_at: float
    # When time limits will have made room, and when that was worked out.
    expected_start: float = 0.0
    expected_as_of: float = -1.0


@dataclass(slots=True, eq=False)
class Earmark:
    """Room that vacated jobs are leaving for a newcomer."""

    kind: Kind
    seats: list[Seat]
    # The newcomer must have a higher priority than this to deserve it.
    floor: float
