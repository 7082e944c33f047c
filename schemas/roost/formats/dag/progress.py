"""What a running DAG tells its scripts, its jobs and its reports. The numbers are DAGMan's."""

from enum import IntEnum

from roost.wire.message import Record


class DagStatus(IntEnum):
    OK = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORTED = 3
    REMOVED = 4
    CYCLE = 5
    HALTED = 6


class NodeState(IntEnum):
    NOT_READY = 0
    READY = 1
    PRERUN = 2
    SUBMITTED = 3
    POSTRUN = 4
    DONE = 5
    ERROR = 6
    FUTILE = 7


class Progress(Record, frozen=True):
    """The DAG when one of its nodes takes a step. The counts are of nodes."""

    cluster: int
    retry: int = 0  # of that node; 0 on its first try
    status: DagStatus = DagStatus.OK
    done: int = 0
    failed: int = 0
    futile: int = 0
    queued: int = 0


class Outcome(Record, frozen=True):
    """How a node's jobs went."""

    # The first failure's exit code, or minus its signal. -1001: could not be submitted; -1002: removed;
    # -1004: skipped, as the PRE script failed.
    returned: int = 0
    succeeded: bool = True
    cluster: int = -1
    exit_codes: tuple[int | None, ...] = ()  # by ProcId; None for a job that was removed
    pre_returned: int = -1  # -1 without a PRE script


class NodeReport(Record, frozen=True):
    state: NodeState = NodeState.NOT_READY
    details: str = ""  # why it failed
    retries: int = 0  # spent
    queued: int = 0  # jobs, the idle and held among them
    idle: int = 0  # jobs, the held among them
    held: int = 0
