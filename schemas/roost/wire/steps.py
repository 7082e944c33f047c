"""Between dagman and a user's shadow, which does all that touches the user's files.

Dagman decides on numbered steps, and the shadow answers each. Any step may be sent again: one that queues a
job always has the same idempotency key. The shadow stores nothing; dagman briefs it on each DAG it lacks.
"""

from enum import IntEnum

from roost.formats.dag import Dag, NodeReport, Outcome, Progress
from roost.wire.jobs import Attributes
from roost.wire.message import Message, Record
from roost.wire.queue import Id


class Action(IntEnum):
    """Stored by number."""

    PRE = 0
    JOB = 1
    POST = 2
    HOLD = 3
    # These queue nothing.
    LOAD = 4
    SAVE = 5
    RESCUE = 6
    END = 7
    # Brings the log and the status files up to date. It has no number, and is not answered.
    REPORT = 8


QUEUEING = (Action.PRE, Action.JOB, Action.POST, Action.HOLD)
# What a halt keeps back.
STARTING = (Action.PRE, Action.JOB)


class Loaded(Record, frozen=True):
    """A DAG as it was read when it started. It is stored."""

    dag: Dag
    environment: dict[str, str]
    # Each is empty if it is not to be written.
    rescue_file: str = ""
    nodes_log: str = ""


class Standing(Record, frozen=True):
    """Each node's NodeState, and more about those of which there is more to say."""

    states: bytes
    reports: dict[int, NodeReport]


class Ended(Record, frozen=True):
    started_at: float
    exit_code: int
    # One of success, failed, aborted and removed.
    note: str
    parent: int | None = None


class Task(Record, frozen=True):
    serial: int
    action: Action
    progress: Progress
    node: int = -1
    # The idempotency key of what it queues.
    key: str = ""
    # LOAD, and END of a DAG that could not be read: the workflow's own ad.
    ad: Attributes | None = None
    # JOB: the first of its parents; whether it has children; the memory request that an earlier try came
    # to; and for a sub-DAG, whether its rescue files are void.
    parents: list[int] = []
    is_parent: bool = False
    least_memory_mb: int = 0
    afresh: bool = False
    # POST and HOLD.
    outcome: Outcome | None = None
    # Only find out whether it has been queued already.
    withdrawn: bool = False
    standing: Standing | None = None
    # For FILE.dagman.out: what has happened, the number of nodes in each NodeState, and of jobs held.
    lines: list[tuple[float, str]] = []
    counts: list[int] = []
    held: int = 0
    ended: Ended | None = None


class Tasks(Message, frozen=True):
    """Done in order."""

    workflow: int
    tasks: list[Task]
    briefing: Loaded | None = None


class Answer(Record, frozen=True):
    serial: int
    cluster: Id = 0
    # Whether its jobs have a log of their own, which must be complete before the node goes on.
    logged: bool = False
    error: str = ""
    loaded: Loaded | None = None


class Answers(Message, frozen=True):
    workflow: int
    answers: list[Answer]


class HaltFiles(Message, frozen=True):
    """From a shadow: whether each workflow's FILE.halt is there. Said when it changes, and after a call."""

    present: dict[int, bool]


class CallShadow(Message, frozen=True):
    """Dagman has started, lost messages, or waited long for an answer."""


class ShadowPresent(Message, frozen=True):
    """The reply to a call; also sent when the shadow has started or lost messages."""

    briefed: list[int] = []
