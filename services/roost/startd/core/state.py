"""What a startd knows, and the instructions that its core gives its shell."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from roost.classad import Pacer
from roost.formats.settings.machine import MachineSettings, SlotSettings
from roost.wire.execution import ClaimTerms, Start, Wish
from roost.wire.jobs import LOCAL_SLOT, AttemptId, Attributes, Eviction, Haste, Resources
from roost.wire.machines import MachineOrders
from roost.wire.message import Record
from roost.wire.starter import Describe, Equipment, Lease, Progress, Run, Steer

STANDING_FORMAT = 1


class Standing(Record, frozen=True):
    """The pool's orders, as they are stored."""

    format: int
    orders: MachineOrders
    # When the drain's deadline falls.
    vacate_at: float | None = None
    drained_since: float = 0.0
    obeyed_shutdown: int | None = None


class Readings(NamedTuple):
    load_average: float = 0.0
    keyboard_idle_seconds: int = 0
    console_idle_seconds: int = 0
    free_disk_kib: int = 0
    clock_day: int = 0
    clock_minute: int = 0


class Begin(NamedTuple):
    """Hand this to a free starter."""

    run: Run
    description: Describe
    # Whose it must be; empty for the startd's own.
    account: str = ""


class Tell(NamedTuple):
    attempt: AttemptId
    message: Steer | Describe | Lease


class Dismiss(NamedTuple):
    """The result is acknowledged, so its starter is free."""

    attempt: AttemptId


class Store(NamedTuple):
    """To be on disk before anything more is said."""

    standing: Standing


Instruction = Begin | Tell | Dismiss | Store


@dataclass(slots=True)
class Phase:
    """HTCondor's State and Activity, and since when."""

    state: str
    activity: str
    state_since: float
    activity_since: float

    def enter(self, state: str, activity: str, now: float) -> bool:
        """Whether that is a change."""
        if state != self.state:
            self.state, self.state_since = state, now
        elif activity == self.activity:
            return False
        self.activity, self.activity_since = activity, now
        return True


@dataclass(slots=True, eq=False)
class Slot:
    name: str
    settings: SlotSettings
    resources: Resources
    phase: Phase
    is_owner: bool = False
    # Its part of the load that is not from jobs.
    owner_load: float = 0.0
    latched: Attributes = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Claim:
    terms: ClaimTerms
    # Its resources, without the entries that name devices.
    amounts: Resources
    name: str
    devices: dict[str, list[str]]
    phase: Phase
    began: float
    # None while it is idle.
    attempt: "Attempt | None" = None
    # It ends with its attempt.
    released: bool = False
    load: float = 0.0
    # What its jobs find in .machine.ad; None when that must be made again.
    description: Describe | None = None

    @property
    def is_local(self) -> bool:
        return self.terms.slot == LOCAL_SLOT


@dataclass(slots=True, eq=False)
class Attempt:
    """One that has not ended."""

    start: Start
    claim: Claim
    cores: int
    wish: Wish
    # The latest from its starter, and when that came.
    progress: Progress
    heard_at: float
    # What its starter was last told; None until it has one.
    steer: Steer | None = None
    began: float = 0.0
    confirmed_revision: int = 0
    # No other job may run on its cores: its processes are running, may be, or keep them while stopped.
    holds_cores: bool = False
    machine_suspended: bool = False
    # It is stopped so that a job whose cores it borrowed can handle its soft signal.
    making_way: bool = False
    # Set by PREEMPT, and never undone.
    retirement: Eviction | None = None
    retiring: bool = False
    retires_at: float = math.inf
    # Set once its time is up, and never undone.
    eviction: Eviction | None = None
    vacate_seconds: float = 0.0
    cores_in_use: float = 0.0
    shadow_away: bool = False
    # When the machine's policy was last evaluated for it.
    judged_at: float = 0.0

    @property
    def id(self) -> AttemptId:
        return self.start.attempt

    @property
    def lends(self) -> bool:
        return self.wish.stopped and self.wish.lends and not self.eviction

    def times(self, now: float) -> tuple[float, float]:
        """Seconds that it has run, and seconds that it has been stopped."""
        usage = self.progress.usage
        since = max(0.0, now - self.heard_at) if self.steer else 0.0
        stopped = usage.stopped_seconds + (since if self.progress.stopped else 0.0)
        return usage.wall_seconds + since - stopped, stopped


class Result(NamedTuple):
    """An ending that the schedd has not acknowledged."""

    progress: Progress
    revision: int
    began: float = 0.0


class Publication(NamedTuple):
    """One ad from a cron script."""

    # Empty for every slot.
    slots: list[int]
    ad: Attributes


@dataclass(slots=True, eq=False)
class Machine:
    name: str
    account: str
    settings: MachineSettings
    standing: Standing
    readings: Readings
    started: float
    polled_at: float
    slots: dict[str, Slot] = field(default_factory=dict)
    totals: Resources = field(default_factory=dict)
    disk_kib: int = 0
    claims: dict[int, Claim] = field(default_factory=dict)
    attempts: dict[AttemptId, Attempt] = field(default_factory=dict)
    results: dict[AttemptId, Result] = field(default_factory=dict)
    # The latest that were acknowledged, oldest first.
    acknowledged: dict[AttemptId, None] = field(default_factory=dict)
    cores_held: int = 0
    # Attempts that need cores which others still hold, oldest first.
    waiting: dict[Attempt, None] = field(default_factory=dict)
    anyone_making_way: bool = False
    # Claims whose jobs could run elsewhere. Word of one may come before its first Start.
    movable: set[int] = field(default_factory=set)
    # By script and the tag that it gave the ad.
    published: dict[tuple[str, str], Publication] = field(default_factory=dict)
    equipment: Equipment = field(default_factory=Equipment)
    equipment_ad: Attributes = field(default_factory=dict)
    # On CLOCK_BOOTTIME, the sending of the last renewal that was granted, with any extension.
    leases_from: float = -math.inf
    job_load: float = 0.0
    # What jobs used between their last sample and their end, since the last poll.
    unsampled_cpu_seconds: float = 0.0
    job_starts: int = 0
    # The master's own order to stop.
    stop: Haste | None = None
    graceful_since: float | None = None
    # When some deadline may fall.
    due: float = math.inf
    # Orders are confirmed once these, which were handed to starters before them, have been heard from.
    in_flight: set[AttemptId] = field(default_factory=set)
    confirmed_revision: int = 0
    # What every slot's ad shares, as it is published and by lower-case name.
    ad: Attributes = field(default_factory=dict)
    folded_ad: Attributes = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    # Whether START or RANK can change from poll to poll, and whether any policy reads CanRunElsewhere.
    matches_on_readings: bool = False
    asks_if_movable: bool = False
    # Policies read jobs' attributes, which may be costly.
    pacer: Pacer = field(default_factory=Pacer)
    instructions: list[Instruction] = field(default_factory=list)
    unreported: dict[AttemptId, None] = field(default_factory=dict)
    offer_due: bool = False
    advertise_due: bool = False

    @property
    def haste(self) -> Haste | None:
        """Set while it is shutting down."""
        shutdown = self.standing.orders.shutdown
        if shutdown is None or shutdown.id == self.standing.obeyed_shutdown:
            return self.stop
        return max(shutdown.haste, self.stop or shutdown.haste)

    @property
    def is_root(self) -> bool:
        return self.account == "root"

    @property
    def serves_anyone(self) -> bool:
        return self.is_root or not self.settings.tools.isolates_users

    @property
    def accepting(self) -> bool:
        return self.standing.orders.drain is None and self.haste is None

    def claims_on(self, slot: Slot) -> list[Claim]:
        return [claim for claim in self.claims.values() if claim.terms.slot == slot.name]

    def take_instructions(self) -> list[Instruction]:
        instructions, self.instructions = self.instructions, []
        return instructions
