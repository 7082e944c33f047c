"""Between the schedd and a startd.

Both directions state how things should stand or do stand, never a step to take, so any message may be
repeated. After a break the startd sends an inventory and the schedd repeats whatever is missing from it.
"""

from typing import Literal

from roost.wire.jobs import AttemptId, Attributes, Ending, Eviction, Resources, Usage
from roost.wire.message import Message, Record

Direction = Literal["", "input", "output"]


class Wish(Record, frozen=True):
    """What the schedd wants of an attempt. Each change has the next revision."""

    revision: int = 0
    stopped: bool = False
    # Whether other work may have its cores while it is stopped.
    lends: bool = False
    # A later wish without it cancels a retirement, unless the job has been signalled already.
    eviction: Eviction | None = None


class ClaimTerms(Record, frozen=True):
    id: int
    slot: str
    owner: str
    resources: Resources


class KeptResult(Record, frozen=True):
    """An attempt whose `Ending` said that its machine keeps its files."""

    attempt: AttemptId
    ending: Ending


class Start(Record, frozen=True):
    attempt: AttemptId
    claim: ClaimTerms
    ad: Attributes
    wish: Wish = Wish()
    # Variables that the pool adds, such as a parallel node's rank.
    environment: dict[str, str] = {}
    # Nothing is run: these files are delivered, and the attempt ends as that one would have.
    kept: KeptResult | None = None


class Orders(Message, frozen=True):
    """Carried out in the order of the fields."""

    acknowledged: list[AttemptId] = []
    released: list[int] = []
    wishes: list[tuple[AttemptId, Wish]] = []
    starts: list[Start] = []
    # Kept results that no job will come back for.
    discarded: list[AttemptId] = []


class Launch(Record, frozen=True):
    """Where an attempt's process is."""

    pid: int
    slot: str
    scratch: str
    gpus: list[str] = []


class AttemptStatus(Record, frozen=True):
    attempt: AttemptId
    # The last wish that has taken effect.
    revision: int = 0
    launch: Launch | None = None
    stopped: bool = False
    # The machine's own SUSPEND policy is among the reasons.
    machine_suspended: bool = False
    usage: Usage = Usage()
    ending: Ending | None = None
    transferring: Direction = ""
    # The transfer waits because the shadow does not answer.
    shadow_away: bool = False


class Report(Message, frozen=True):
    statuses: list[AttemptStatus]
    # Set in an inventory, whose statuses are all that the machine has.
    claims: list[int] | None = None
    # In an inventory, the results that the machine keeps.
    kept: list[AttemptId] = []


class RollCall(Message, frozen=True):
    """Asks startds to say everything again to the sender, which has started or lost messages."""
