"""A DAG that has been read, with its splices and includes resolved. It is sent and stored as it is."""

from enum import IntEnum
from itertools import chain
from pathlib import Path

from roost.formats.dag.settings import Options, Settings
from roost.wire.message import Record


class Kind(IntEnum):
    JOB = 0
    SUBDAG = 1
    FINAL = 2
    SERVICE = 3


class Script(Record, frozen=True):
    command: str  # words apart by white space; quotes mean nothing
    defer_status: int | None = None  # on this exit code, run it again after `defer_seconds`
    defer_seconds: int = 0
    debug_file: str = ""  # the chosen streams are appended to it; relative to the node's directory
    debug_stdout: bool = False
    debug_stderr: bool = False


class Abort(Record, frozen=True):
    status: int
    dag_exit: int | None = None  # None: the DAG exits with `status`


class Tolerance(Record, frozen=True):
    """How many of a node's jobs may fail without failing the node."""

    amount: int
    percent: bool = False
    fail_fast: bool | None = None  # None: as `Settings.remove_jobs_on_failure`


class Rules(Record, frozen=True):
    """What is said of a node. Nodes of which the same is said share one."""

    kind: Kind = Kind.JOB
    directory: str = ""  # relative to the DAG's, or absolute
    noop: bool = False
    done: bool = False
    retries: int = 0
    unless_exit: int | None = None
    pre: Script | None = None
    post: Script | None = None
    hold: Script | None = None
    pre_skip: int | None = None
    abort: Abort | None = None
    tolerance: Tolerance | None = None
    priority: int = 0
    category: str = ""
    save_file: str = ""
    variables: tuple[tuple[str, str], ...] = ()  # from VARS ALL_NODES; the node's own hide them
    appended: tuple[str, ...] = ()  # lower-case names of variables that follow the submit description


class Node(Record, frozen=True):
    name: str
    file: str = ""  # the submit file or sub-DAG, relative to the node's directory; empty if inline
    inline: int | None = None  # index into `Dag.inlines`
    rules: int = 0  # index into `Dag.rules`
    variables: dict[str, str] | None = None


class Inline(Record, frozen=True):
    text: str
    source: str  # names the text in messages


class StatusFile(Record, frozen=True):
    path: str
    interval_seconds: int = 60
    always_update: bool = False


class DotFile(Record, frozen=True):
    path: str
    update: bool = False
    overwrite: bool = True  # if not, each writing goes to the first unused of PATH.0, PATH.1, ...
    header_file: str = ""


class Dag(Record, frozen=True):
    """Dependencies come in groups: every node of `children[g]` waits for every node of `parents[g]`.

    Neither side of a group is empty or names a node twice, but two groups may hold the same pair.
    """

    files: tuple[str, ...]  # as given; the first names the rescue files
    directory: str  # absolute; relative paths start here
    nodes: tuple[Node, ...] = ()
    rules: tuple[Rules, ...] = ()
    inlines: tuple[Inline, ...] = ()
    parents: tuple[tuple[int, ...], ...] = ()
    children: tuple[tuple[int, ...], ...] = ()
    weak: frozenset[int] = frozenset()  # groups whose parents need only have run, and may have failed
    category_limits: dict[str, int] = {}
    attributes: dict[str, str] = {}  # SET_JOB_ATTR: the text of each expression
    getenv: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    status_file: StatusFile | None = None
    dot_file: DotFile | None = None
    settings: Settings = Settings()
    options: Options = Options()
    rescued_from: str = ""

    def is_sound(self) -> bool:
        """Whether its indexes lead somewhere. Check one that someone else made."""
        members = [*chain.from_iterable(self.parents), *chain.from_iterable(self.children)]
        return len(self.parents) == len(self.children) and all(
            not indexes or (min(indexes) >= 0 and max(indexes) < len(table))
            for indexes, table in ((members, self.nodes), ([node.rules for node in self.nodes], self.rules))
        )

    def rules_of(self, node: int) -> Rules:
        return self.rules[self.nodes[node].rules]

    def directory_of(self, node: int) -> Path:
        """Where the node's files are looked for, and its scripts run."""
        return Path(self.directory, self.rules_of(node).directory)

    def priority_of(self, node: int) -> int:
        return self.rules_of(node).priority + self.settings.priority
