"""Between the schedd and dagman.

A workflow is a job in the queue, and dagman is the machine that it runs on: it gets `Orders` and sends
`Report`s as a startd does. Holding a workflow does not end its attempt; its wish just says `stopped`. Its
only eviction is removal. The schedd also tells dagman how each cluster below a workflow stands.
"""

from typing import Annotated

import msgspec

from roost.wire.jobs import Attributes
from roost.wire.message import Message, Record, Refusal
from roost.wire.queue import Accepted, SubmitJobs

# True in the ad of a workflow, which is a cluster of one scheduler-universe job.
WORKFLOW_ATTRIBUTE = "IsWorkflow"
# In the ad of a POST script, the cluster of its node's jobs. Of the script only its end is logged.
POST_SCRIPT_OF = "DAGPostScriptOf"
# No machine's name can start so.
DAGMAN_MACHINE = "@dagman"


class TrackClusters(Message, frozen=True):
    """Asks for the state of these clusters, in the queue or in history. Later changes come unasked."""

    clusters: list[int]


class ClusterState(Record, frozen=True):
    cluster: int
    workflow: int
    # The idempotency key that it was submitted with.
    key: str
    idle: int = 0
    running: int = 0
    held: int = 0
    succeeded: int = 0
    failed: int = 0
    removed: int = 0
    # How many jobs completed with each exit code, in order of first occurrence. Signal N counts as -N.
    exits: dict[int, int] = {}
    # Every job has finished and has its end in its log.
    done: bool = False
    # Once all have finished: the exit code of each job that completed, by proc.
    codes: dict[int, int] = {}
    # Jobs held for a reason of their own, not with a workflow; and the first such reason and its code.
    held_itself: int = 0
    hold_reason: str = ""
    hold_code: int = 0
    # The greatest request that retry_request_memory has raised any of its jobs to; else 0.
    raised_memory_mb: int = 0


class ClusterStates(Message, frozen=True):
    states: list[ClusterState]


class AnnotateWorkflows(Message, frozen=True):
    """Attributes such as DAG_NodesDone, for the ads of these workflows."""

    changes: dict[int, Attributes]


class KeepBack(Message, frozen=True):
    """For a halted workflow: those of these clusters that have not begun to run do not, until not `kept`."""

    clusters: list[int]
    kept: bool
    # If set, a `KeptBack` with it follows the commit.
    receipt: str = ""


class KeptBack(Message, frozen=True):
    receipt: str


class ReserveClusters(Message, frozen=True):
    """From a shadow, for a batch of nodes. The `ClusterReserved` in reply gives the first of a row."""

    count: Annotated[int, msgspec.Meta(ge=1, le=1000)]


class SubmitEach(Message, frozen=True):
    """From a shadow. Each is accepted or refused by itself."""

    requests: Annotated[list[SubmitJobs], msgspec.Meta(max_length=1000)]


class EachAnswered(Message, frozen=True):
    replies: list[Accepted | Refusal]
