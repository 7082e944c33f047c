"""Between the schedd and the negotiator.

The negotiator subscribes, and the schedd then sends numbered updates on demand and claims. The negotiator
has at most one set of proposals unanswered, and on any doubt subscribes afresh.
"""

from roost.wire.jobs import Attributes, JobId, Resources
from roost.wire.message import Message, Record


class Subscribe(Message, frozen=True):
    session: str
    # Lower-case job attributes that some machine reads, and that must therefore tell shapes apart.
    job_attributes: list[str]


class Shape(Record, frozen=True):
    """One owner's jobs that are alike in every attribute that any requirement or rank reads."""

    id: int
    owner: str
    ad: Attributes


class Demand(Record, frozen=True):
    """The runnable jobs of one shape and priority. A count of 0 withdraws it."""

    shape: int
    priority: int
    count: int
    oldest: JobId = JobId(0, 0)


class ClaimView(Record, frozen=True):
    id: int
    machine: str
    slot: str
    owner: str
    resources: Resources
    # None when the claim will not be used again, since it is recalled or its shape is unknown.
    shape: int | None = None
    # None while the claim is idle.
    job: JobId | None = None
    priority: int = 0
    borrowed: bool = False
    # Its owner has suspended it and lent its cores.
    lending: bool = False
    # It is stopped until the negotiator finds it cores.
    paused: bool = False


class QueueUpdate(Message, frozen=True):
    """What changed since the last update. Number 0 starts from nothing."""

    session: str
    number: int
    answered: int = 0
    shapes: list[Shape] = []
    dropped_shapes: list[int] = []
    demand: list[Demand] = []
    claims: list[ClaimView] = []
    closed_claims: list[int] = []
    # Slots that refused a job.
    refusing: list[str] = []


class Unsubscribed(Message, frozen=True):
    """The schedd has started or lost messages, and sends nothing until it is subscribed to again."""


class Grant(Record, frozen=True):
    """A new claim for the best job of a shape."""

    shape: int
    machine: str
    slot: str
    resources: Resources
    # How long the claim may take further jobs; None is for ever.
    worklife_seconds: float | None = None
    # The cores are lent by a suspended job, which may want them back.
    borrowed: bool = False


class Pause(Record, frozen=True):
    claim: int
    reason: str


class Proposals(Message, frozen=True):
    """Carried out in the order of the fields, each only if it still makes sense."""

    session: str
    number: int
    recalls: list[int] = []
    pauses: list[Pause] = []
    resumes: list[int] = []
    grants: list[Grant] = []
    # For a shape, why no known machine could ever run it; empty if one could.
    verdicts: dict[int, str] = {}
    # Claims whose jobs some other machine could now take, or no longer could.
    movable: dict[int, bool] = {}
