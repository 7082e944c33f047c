"""Which of a cluster's jobs must agree on an attribute, so that it is worked out once for all of them."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from roost.classad import Expr, references
from roost.schedd.core.state import Cluster, Job

# These differ between the jobs of a cluster even before anything has happened to them.
PER_PROC_KEYS = frozenset({"procid", "globaljobid"})
# Fewer jobs than this are quicker to look at than to reason about.
FEW = 8

# All that the ad of a job shows of its state, until it has an attempt or an edit.
_standing = attrgetter(
    "attempts",
    "edits",
    "phase",
    "last_phase",
    "entered_at",
    "holds",
    "stops",
    "times_held",
    "last_hold",
    "reason",
)


def runs_of(jobs: Iterable[Job]) -> Iterator[tuple[bool, list[Job]]]:
    """One cluster's jobs in order, in runs. Those of a run marked True differ only in what `varies`."""
    others: list[Job] = []
    for (attempts, edits, *_), group in groupby(jobs, _standing):
        run = list(group)
        if attempts or edits or len(run) < FEW:
            others += run
            continue
        if others:
            yield False, others
            others = []
        yield True, run
    if others:
        yield False, others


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


def varies(cluster: Cluster, what: str | Expr) -> bool:
    """Whether an attribute or an expression may differ between jobs that stand alike."""
    if isinstance(what, str):
        read = reach(cluster, [what])
    elif (found := references(what)).opaque or "random" in what.text.lower():
        return True
    else:
        read = reach(cluster, found.my | found.bare)
    return read is None or not read.isdisjoint(PER_PROC_KEYS) or not read.isdisjoint(cluster.columns)
