"""Between the schedd and the negotiator.

The negotiator subscribes, and the schedd then sends numbered updates on demand and claims. The negotiator
has at most one set of proposals unanswered, and on any doubt subscribes afresh.
"""

from roost.wire.jobs import Attributes, JobId, Resources
from roost.wire.message import Message, Record


class Subscribe(Message, frozen=True):
    session: str
    # Lower-case job attributes that some machine or setting reads, and that must tell shapes apart.
    job_attributes: list[str]


class Part(Record, frozen=True):
    ad: Attributes
    count: int = 1


class Shape(Record, frozen=True):
    """One owner's jobs that are alike in every attribute that any requirement or rank reads."""

    id: int
    owner: str
    # A parallel job has a part for each `queue` statement; any other has one.
    parts: list[Part]


class Demand(Record, frozen=True):
    """The runnable jobs of one shape and priority. A count of 0 withdraws it."""

    shape: int
    priority: int
    count: int
    oldest: JobId = JobId(0, 0)
    # Of the oldest.
    submitted_at: float = 0.0


class ClaimView(Record, frozen=True):
    id: int
    machine: str
    slot: str
    resources: Resources
    shape: int
    # None while the claim is idle.
    job: JobId | None = None
    node: int = 0
    priority: int = 0
    # When the job would have started, had it never been stopped.
    running_since: float = 0.0
    # Set only where it exceeds the claim's.
    measured_memory_mb: int = 0
    # It may take another job of its shape without the negotiator.
    reusable: bool = False
    # It has no right to its cores, and is paused when one who has wants them.
    borrowed: bool = False
    suspended: bool = False
    # It is suspended, and others may use its cores.
    lending: bool = False
    # It is stopped until the negotiator finds it cores.
    paused: bool = False
    # Its job has been told to go.
    leaving: bool = False
    # It is leaving because the negotiator said so, and may be reprieved.
    preempted: bool = False


class Suspect(Record, frozen=True):
    """A machine that fails an owner's jobs, which then succeed elsewhere."""

    machine: str
    owner: str
    reason: str


class QueueUpdate(Message, frozen=True):
    """What changed since the last update. Number 0 starts from nothing."""

    session: str
    number: int
    answered: int = 0
    newest_claim: int = 0
    shapes: list[Shape] = []
    dropped_shapes: list[int] = []
    demand: list[Demand] = []
    claims: list[ClaimView] = []
    closed_claims: list[int] = []
    # Slots that refused a job, each after its machine's name.
    refusing: list[tuple[str, str]] = []
    suspects: list[Suspect] = []
    # There was too much for one update, and nothing is proposed until the rest has come.
    partial: bool = False


class Unsubscribed(Message, frozen=True):
    """The schedd has started or lost messages, and sends nothing until it is subscribed to again."""


class Place(Record, frozen=True):
    machine: str
    slot: str
    resources: Resources


class Grant(Record, frozen=True):
    """New claims for the best job of a shape: one for each node, in the order of its parts."""

    shape: int
    places: list[Place]
    # How long the claim may take further jobs; None is for ever.
    worklife_seconds: float | None = None
    borrowed: bool = False


class Displacement(Record, frozen=True):
    claim: int
    job: JobId
    reason: str
    # 0 pauses it; a VacateCode vacates it once its retirement time is over.
    vacate_code: int = 0


class Resumption(Record, frozen=True):
    claim: int
    borrowed: bool = False


class Proposals(Message, frozen=True):
    """Carried out in the order of the fields.

    The grants may count on the displacements. So if a displaced claim has gone on to another job, or the
    newcomers no longer wait, nothing after the verdicts is done.
    """

    session: str
    number: int
    recalls: list[int] = []
    reprieves: list[int] = []
    # For a shape, why no known machine could ever run it; empty if one could.
    verdicts: dict[int, str] = {}
    newcomers: list[Demand] = []
    displacements: list[Displacement] = []
    resumptions: list[Resumption] = []
    grants: list[Grant] = []
