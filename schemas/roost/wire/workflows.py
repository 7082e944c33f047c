"""Requests from clients to dagman, and its replies. A caller sees only their own DAGs; an admin sees all."""

from typing import Annotated, Literal

import msgspec

from roost.wire.jobs import Attributes
from roost.wire.message import Message, Record
from roost.wire.queue import Id

# In the ad of a DAG that runs some nodes of a finished one again: that one's id, and the nodes' names,
# one to a line.
RERUN_OF = "DAGRerunOf"
RERUN_NODES = "DAGRerunNodes"
PAGE_NODES = 10_000

NodeStateName = Literal["waiting", "ready", "pre", "queued", "post", "done", "failed", "futile"]
NodeKindName = Literal["job", "subdag", "final", "service"]
# "stopped" is held or suspended; the DAG's job ad says which.
DagStateName = Literal[
    "starting", "running", "halted", "stopped", "ending", "succeeded", "failed", "aborted", "removed"
]


class NodeCounts(Record, frozen=True):
    """In the order of DAGMan's node states. SERVICE nodes are not counted."""

    waiting: int = 0
    ready: int = 0
    pre: int = 0
    queued: int = 0
    post: int = 0
    done: int = 0
    failed: int = 0
    futile: int = 0

    @property
    def total(self) -> int:
        return sum(msgspec.structs.astuple(self))


class DagSummary(Record, frozen=True):
    id: int
    owner: str
    file: str
    directory: str
    state: DagStateName
    nodes: NodeCounts
    started_at: float
    # Of its own nodes' jobs.
    idle: int = 0
    running: int = 0
    held: int = 0
    # For a sub-DAG: the DAG above it, and the node that it is there.
    parent: int | None = None
    node: str = ""
    ended_at: float | None = None
    exit_code: int | None = None
    rescue_file: str = ""
    # The first few things that have failed, or that need someone's attention.
    problems: list[str] = []

    @property
    def finished(self) -> bool:
        return self.ended_at is not None

    @property
    def ok(self) -> bool:
        return self.state == "succeeded"


class ListDags(Message, frozen=True):
    """These DAGs, or with no ids the outermost live ones. With `tree`, each is followed by those below it."""

    ids: list[Id] | None = None
    tree: bool = False
    # With no ids: finished ones too.
    finished: bool = False


class Dags(Message, frozen=True):
    """An id that is not one of the caller's DAGs is left out."""

    dags: list[DagSummary]


class NodeView(Record, frozen=True):
    index: int
    name: str
    state: NodeStateName
    kind: NodeKindName = "job"
    # Of its latest job or sub-DAG.
    cluster: int | None = None
    retries: int = 0
    # Why it failed, or what keeps it back.
    reason: str = ""
    idle: int = 0
    running: int = 0
    held: int = 0


class ListNodes(Message, frozen=True):
    id: Id
    states: list[NodeStateName] | None = None
    cursor: Annotated[int, msgspec.Meta(ge=0)] = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=PAGE_NODES)] = PAGE_NODES


class NodePage(Message, frozen=True):
    nodes: list[NodeView]
    # Where the next page starts; None after the last.
    cursor: int | None = None


class ListEdges(Message, frozen=True):
    id: Id


class Edges(Message, frozen=True):
    """Every node of `children[g]` waits for every node of `parents[g]`. Nodes are given by index."""

    parents: tuple[tuple[int, ...], ...] = ()
    children: tuple[tuple[int, ...], ...] = ()
    weak: frozenset[int] = frozenset()


class ExplainDag(Message, frozen=True):
    id: Id
    node: str | None = None


class Explanation(Message, frozen=True):
    sentences: list[str]
    # Clusters in the queue, about which the schedd can say more.
    clusters: list[int] = []


class HaltDag(Message, frozen=True):
    """Covers its sub-DAGs. With `halted` false it resumes."""

    id: Id
    halted: bool = True


class RerunNodes(Message, frozen=True):
    """A second request with the same key does nothing more."""

    id: Id
    nodes: Annotated[list[str], msgspec.Meta(min_length=1)]
    key: Annotated[str, msgspec.Meta(max_length=200)]


class Rerunning(Message, frozen=True):
    # Those named, and all that depend on them.
    nodes: int
    # For a DAG that has finished, nothing has happened yet: submitting this ad runs them.
    ad: Attributes | None = None


DagQuery = ListDags | ListNodes | ListEdges | ExplainDag
DagRequest = DagQuery | HaltDag | RerunNodes
