"""What startds tell the collector and the negotiator, and what admins ask of machines."""

from typing import Annotated

import msgspec

from roost.wire.jobs import Attributes, Haste, Resources
from roost.wire.message import Message, Record
from roost.wire.queue import Reason

HEARTBEAT_SECONDS = 10.0
# A machine that has missed this many seconds of heartbeats is taken to be gone.
ABSENT_SECONDS = 6 * HEARTBEAT_SECONDS
# How long a directory that has just called the roll waits before it trusts its list.
ROLL_CALL_SECONDS = 0.25
# How long a command waits for workers to confirm before it names the silent ones.
CONFIRM_SECONDS = 5.0


class SlotOffer(Record, frozen=True):
    """A static slot goes whole to one claim; a partitionable one is carved into many."""

    name: str
    resources: Resources
    partitionable: bool
    # What differs from the machine's ad.
    ad: Attributes
    # Each GPU's properties by id, where they differ.
    devices: dict[str, Attributes] = {}


class Offer(Message, frozen=True):
    """A machine as it would be with no claims; the negotiator hears of those from the schedd."""

    ad: Attributes
    slots: list[SlotOffer]
    worklife_seconds: float | None = None
    accepting: bool = True
    # The revision of the last MachineOrders that it has stored and acted on.
    revision: int = 0
    # Whether its policy reads CanRunElsewhere, which the negotiator then keeps current.
    asks_if_movable: bool = False


class Advertise(Message, frozen=True):
    """A machine as it is: the ad of each slot, dynamic ones included, is `ad` overlaid with its own."""

    ad: Attributes
    slots: list[Attributes]


class Goodbye(Message, frozen=True):
    """The startd is exiting for good. The schedd hears it only if no job or result is left there."""


class Expelled(Message, frozen=True):
    """The registrar says goodbye for a worker that was removed, and can no longer say it."""

    machine: str


class Drain(Record, frozen=True):
    reason: str
    # Seconds until running jobs are vacated; None is never.
    deadline_seconds: float | None = None


class Shutdown(Record, frozen=True):
    # Tells this order from one that the machine has already carried out.
    id: int
    haste: Haste


class MachineOrders(Message, frozen=True):
    """All that the pool currently wants of one machine."""

    revision: int
    drain: Drain | None = None
    shutdown: Shutdown | None = None


class Movable(Message, frozen=True):
    """For each claim named, whether another machine could run its job now."""

    claims: dict[int, bool]


class MachineSelection(Record, frozen=True):
    """The machines among `names` (None: among all) with a slot for which `constraint` is true."""

    names: list[str] | None = None
    constraint: str | None = None


class ListSlots(Message, frozen=True):
    """One page of machines, in order of name."""

    selection: MachineSelection = MachineSelection()
    attributes: list[str] | None = None
    cursor: str = ""


class SlotList(Message, frozen=True):
    machines: list[Advertise]
    # Where the next page starts; None after the last.
    cursor: str | None = None


class DrainMachines(Message, frozen=True):
    names: list[str]
    reason: Reason = ""
    deadline_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None


class UndrainMachines(Message, frozen=True):
    names: list[str]


class TurnOff(Message, frozen=True):
    """Stops the named machines, or with no names the whole pool in order."""

    haste: Haste
    names: list[str] | None = None


class Ordered(Message, frozen=True):
    """The order is committed. Silent machines get it when they return."""

    machines: list[str]
    silent: list[str] = []


MachineRequest = DrainMachines | UndrainMachines | TurnOff
