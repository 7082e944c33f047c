"""What the negotiator stores, and the events that change it. Add fields with defaults; rename nothing."""

import msgspec
from msgspec.structs import replace

from roost.wire.machines import Shutdown
from roost.wire.message import Message, Record


class Standing(Record, frozen=True):
    """A submitter's decayed usage at one time."""

    at: float
    real_priority: float = 0.5
    used_seconds: float = 0.0
    first_used: float = 0.0
    last_used: float = 0.0


class Draining(Record, frozen=True):
    reason: str
    deadline_at: float | None = None


class Order(Record, frozen=True):
    revision: int = 0
    drain: Draining | None = None
    shutdown: Shutdown | None = None


class Accusation(Record, frozen=True):
    reason: str
    until: float


class Memory(msgspec.Struct, omit_defaults=True):
    standings: dict[str, Standing] = {}
    factors: dict[str, float] = {}
    # When fair share last moved cores to one account from each other.
    gains: dict[str, dict[str, float]] = {}
    orders: dict[str, Order] = {}
    pool_shutdown: Shutdown | None = None
    # By machine, and then by the owner whose jobs it failed.
    set_aside: dict[str, dict[str, Accusation]] = {}


class UsageRecorded(Message, frozen=True):
    standings: dict[str, Standing]


class FactorSet(Message, frozen=True):
    by: str
    submitter: str
    factor: float


class ShareMoved(Message, frozen=True):
    at: float
    winner: str
    loser: str


class DrainSet(Message, frozen=True):
    by: str
    machines: list[str]
    drain: Draining | None


class ShutdownSet(Message, frozen=True):
    by: str
    machines: list[str]
    shutdown: Shutdown | None
    whole_pool: bool = False


class MachineSetAside(Message, frozen=True):
    machine: str
    owner: str
    case: Accusation


Event = MachineSetAside | UsageRecorded | FactorSet | ShareMoved | DrainSet | ShutdownSet


def apply(memory: Memory, event: Event) -> None:
    match event:
        case UsageRecorded(standings):
            memory.standings.update(standings)
        case FactorSet(_, submitter, factor):
            memory.factors[submitter] = factor
        case ShareMoved(at, winner, loser):
            memory.gains.setdefault(winner, {})[loser] = at
        case DrainSet(_, machines, drain):
            _revise(memory, machines, drain=drain)
            for machine in machines if drain is None else ():
                memory.set_aside.pop(machine, None)
        case MachineSetAside(machine, owner, case):
            memory.set_aside.setdefault(machine, {})[owner] = case
        case ShutdownSet(_, machines, shutdown, whole_pool):
            _revise(memory, machines, shutdown=shutdown)
            if whole_pool:
                memory.pool_shutdown = shutdown


def _revise(memory: Memory, machines: list[str], **change: object) -> None:
    for machine in machines:
        order = memory.orders.get(machine, Order())
        memory.orders[machine] = replace(order, revision=order.revision + 1, **change)
