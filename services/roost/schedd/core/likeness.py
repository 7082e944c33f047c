"""Which of a cluster's jobs must agree on an attribute, so that it is worked out once for all of them."""

from collections.abc import Iterable, Set
from operator import attrgetter

from roost.classad import Expr, references
from roost.schedd.core.ads import COMPUTED_NAMES
from roost.schedd.core.state import Cluster, Job

# These differ between the jobs of a cluster even before anything has happened to them.
PER_PROC_KEYS = frozenset({"procid", "globaljobid"})
_PER_CLUSTER_KEYS = frozenset(
    {"clusterid", "owner", "submithost", "qdate", "totalsubmitprocs", "dagmanjobid"}
)
_STATE_KEYS = frozenset(COMPUTED_NAMES) - _PER_CLUSTER_KEYS - PER_PROC_KEYS
# Fewer jobs than this are quicker to look at than to reason about.
_FEW = 8

_edits = attrgetter("edits")
# All that the ad of a job shows of its state, until it has an attempt or an edit.
_standing = attrgetter(
    "attempts", "phase", "last_phase", "entered_at", "holds", "stops", "times_held", "last_hold", "reason"
)


def differences(cluster: Cluster, jobs: list[Job], names: Iterable[str] | None) -> Set[str] | None:
    """The computed keys in which these jobs may differ, as far as the names (None: all) lead to them.

    None if the jobs must be looked at one by one.
    """
    if len(jobs) < _FEW or any(map(_edits, jobs)):
        return None
    if (read := _STATE_KEYS if names is None else reach(cluster, names)) is None:
        return None
    if read.isdisjoint(_STATE_KEYS) or (
        not jobs[0].attempts and all(map(_standing(jobs[0]).__eq__, map(_standing, jobs)))
    ):
        return PER_PROC_KEYS
    return PER_PROC_KEYS | _STATE_KEYS


def reach(cluster: Cluster, names: Iterable[str]) -> set[str] | None:
    """Every key that these attributes can lead to in any unedited job; None if that cannot be known."""
    read: set[str] = set()
    pending = {name.lower() for name in names}
    while pending:
        read.add(key := pending.pop())
        for found in map(references, cluster.expressions(key)):
            if found.opaque:
                return None
            pending |= (found.my | found.bare) - read
    return read


def varies(cluster: Cluster, what: str | Expr, differing: Set[str] = PER_PROC_KEYS) -> bool:
    """Whether an attribute or an expression may differ between jobs with these `differences`."""
    if isinstance(what, str):
        read = reach(cluster, [what])
    elif (found := references(what)).opaque or "random" in what.text.lower():
        return True
    else:
        read = reach(cluster, found.my | found.bare)
    return read is None or not read.isdisjoint(differing) or not read.isdisjoint(cluster.columns)
