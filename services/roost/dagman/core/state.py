"""Workflows as they are stored. Add a field with a default; never rename one or change what it means."""

from enum import IntEnum

import msgspec

from roost.formats.dag import Dag, DagStatus, Outcome
from roost.wire.addresses import Address, shadow_of
from roost.wire.execution import Wish
from roost.wire.jobs import AttemptId, Attributes
from roost.wire.message import Record
from roost.wire.steps import Action, Loaded

# The node of a step that concerns the whole workflow.
WHOLE = -1
_UNREAD = Dag((), "")


class Stage(IntEnum):
    """What a node does next, or how it ended. Stored by number."""

    UNSTARTED = 0
    PRE = 1
    JOB = 2
    POST = 3
    DONE = 4
    FAILED = 5


class NodeRun(Record, frozen=True):
    stage: Stage = Stage.UNSTARTED
    at: float = 0.0
    # Why it is at this stage, unless all has gone well.
    details: str = ""
    retries: int = 0
    not_before: float = 0.0
    # How often this try's jobs could not be submitted.
    refusals: int = 0
    pre_returned: int = -1
    # Kept while the POST script needs it.
    outcome: Outcome | None = None
    cluster: int = 0
    least_memory_mb: int = 0
    # It is being run again, so what it left behind is void.
    afresh: bool = False


class Fate(IntEnum):
    """Stored by number. The job of a step that is not WANTED is removed."""

    WANTED = 0
    CUT_SHORT = 1  # it still counts if it turns out to have completed its node
    VOID = 2


class Step(Record, frozen=True):
    """Something that the shadow was told to do. One that queues a cluster lasts until that has finished."""

    node: int
    action: Action
    key: str = ""
    fate: Fate = Fate.WANTED
    cluster: int = 0
    logged: bool = False
    # How many of its jobs are held for their own reasons, and how many such holds there have been.
    held: int = 0
    holds: int = 0


class Verdict(Record, frozen=True):
    """Why no more ordinary nodes start. A FINAL node may yet overrule the exit code."""

    status: DagStatus
    exit_code: int
    reason: str = ""

    @property
    def cuts_short(self) -> bool:
        return bool(self.exit_code or self.reason)


class Closing(Record, frozen=True):
    at: float
    exit_code: int
    # Each node's NodeState, and how many counted nodes are in each.
    states: bytes
    counts: list[int]
    # Files that could not be written.
    trouble: str = ""


class Workflow(msgspec.Struct, omit_defaults=True):
    attempt: AttemptId
    owner: str
    ad: Attributes
    started_at: float
    wish: Wish = Wish()
    halted: bool = False
    # FILE.halt is there, which halts it too.
    halt_file: bool = False
    loaded: Loaded | None = None
    # Only nodes to which something has happened.
    nodes: dict[int, NodeRun] = {}
    steps: dict[int, Step] = {}
    last_serial: int = 0
    # How many steps each node has begun, HOLD scripts apart.
    begun: dict[int, int] = {}
    # The nodes whose HOLD scripts have yet to begin, in order.
    holds_due: list[int] = []
    rerun_keys: list[str] = []
    verdict: Verdict | None = None
    rescued: bool = False
    closing: Closing | None = None
    # The schedd has heard how it ended.
    acknowledged: bool = False

    @property
    def id(self) -> int:
        return self.attempt.cluster

    @property
    def dag(self) -> Dag:
        return self.loaded.dag if self.loaded else _UNREAD

    @property
    def parent(self) -> int | None:
        parent = self.ad.get("DAGManJobId")
        return parent if isinstance(parent, int) else None

    @property
    def shadow(self) -> Address:
        return shadow_of(self.owner, self.text("SubmitHost"))

    def text(self, attribute: str) -> str:
        value = self.ad.get(attribute)
        return value if isinstance(value, str) else ""


class Workflows(msgspec.Struct, omit_defaults=True):
    # The live, and as many finished ones as are kept.
    by_id: dict[int, Workflow] = {}
