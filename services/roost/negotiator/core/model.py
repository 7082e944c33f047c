"""The negotiator's nouns: slots, the claims on them, the shapes that wait, and what is promised to those.

Cores are counted twice. `Slot.held` has those that are running something, and `Slot.pledged` those that
someone has a right to. A lender's cores are pledged but not held, and a borrower's held but not pledged.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from roost.classad import ClassAd
from roost.negotiator.core.shares import Submitter
from roost.wire.jobs import Resources
from roost.wire.machines import Offer
from roost.wire.placement import ClaimView, Demand

CPUS, GPUS = "Cpus", "GPUs"
# Claims that are only proposed are numbered from here, which makes them newer than any real one.
PROPOSED = 1 << 62


@dataclass(slots=True, eq=False)
class Machine:
    name: str
    offer: Offer | None = None
    heard_at: float = 0.0
    # It takes jobs, by its own word and by the pool's orders.
    open: bool = False
    slots: dict[str, "Slot"] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Slot:
    machine: Machine
    name: str
    serial: int
    # Empty until it is offered, and once it no longer is.
    total: Resources = field(default_factory=dict)
    ad: ClassAd = field(default_factory=ClassAd)
    partitionable: bool = True
    # Where its GPUs differ, their properties. A claim holds a device as a resource of that name.
    devices: dict[str, ClassAd] = field(default_factory=dict)
    claims: dict[int, "Claim"] = field(default_factory=dict)
    held: Counter[str] = field(default_factory=Counter)
    pledged: int = 0
    # Claims that wait for cores, and claims whose jobs are on their way out.
    paused: dict[int, "Claim"] = field(default_factory=dict)
    leaving: dict[int, "Claim"] = field(default_factory=dict)
    reusable: dict[int, "Claim"] = field(default_factory=dict)
    reservation: "Reservation | None" = None
    # What is kept for the jobs that others are being vacated for.
    earmarked: Counter[str] = field(default_factory=Counter)
    # It refused a job, and is left alone until then.
    resting_until: float = 0.0
    # Slots that look alike to a job share a number, for each set of attributes that jobs read.
    classes: dict[frozenset[str], int] = field(default_factory=dict)

    def free(self, resource: str) -> int:
        return self.total.get(resource, 0) - self.held.get(resource, 0)


class Fit(NamedTuple):
    """What one node of a job would take of a slot, and how the two like each other."""

    need: Resources
    weight: float
    machine_rank: float
    # Greater is better. None where it depends on what is free.
    preference: tuple[float, ...] | None
    # Where the slot's GPUs differ, those that would do.
    devices: tuple[str, ...] = ()


@dataclass(slots=True, eq=False)
class Request:
    """One part of a shape."""

    ad: ClassAd
    count: int
    # The machine attributes that it reads.
    reads: frozenset[str]
    volatile: bool
    ranks_what_is_free: bool
    owner: str
    # Alike for requests that have the same expressions.
    work: int
    # By class of slot. None where they do not match.
    fits: dict[int, Fit | None] = field(default_factory=dict)
    # Machines that it keeps off for now.
    barred: set[str] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class Kind:
    """A shape, with its waiting jobs and its claims."""

    id: int
    owner: str
    requests: list[Request]
    submitter: Submitter
    parallel: bool
    local: bool
    pausable: bool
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
    # Since when it has waited with none of its jobs starting.
    waiting_since: float = 0.0
    reservation: "Reservation | None" = None
    earmarks: list["Earmark"] = field(default_factory=list)
    verdict: str | None = None
    judged_for: int = -1
    # The least that one of its jobs could weigh, after the pool's version for which that was worked out.
    least_weight: tuple[int, float] = (-1, 0.0)
    # It found no room in the last pass that could have given it any.
    stuck: bool = False
    # When displacing, reserving and recalling for it were last thought about; 0 if it has new jobs.
    pondered_at: float = 0.0


@dataclass(slots=True, eq=False)
class Claim:
    """Never changed in place: the pool takes one out and puts another in."""

    view: ClaimView
    slot: Slot
    kind: Kind
    weight: float
    # What it keeps from others, cores included while it is on them.
    holds: Resources

    @property
    def cores(self) -> int:
        return self.view.resources.get(CPUS, 0)

    @property
    def on_cores(self) -> bool:
        return not (self.view.lending or self.view.paused)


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
