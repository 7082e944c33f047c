"""Sums the queue by batch and by owner. It reads each cluster's counts, and no job."""

import os.path
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

from roost.schedd.core.ads import status_of
from roost.schedd.core.books import Books
from roost.schedd.core.lifecycle import FINISHED, STATUS_OF, Phase
from roost.schedd.core.selection import may_control
from roost.schedd.core.state import Cluster, Queue
from roost.schedd.history import History
from roost.schedd.progress import named_counts
from roost.wire.addresses import Address
from roost.wire.batches import Batch, Batches, ListBatches
from roost.wire.errors import RefusedError
from roost.wire.jobs import JobStatus
from roost.wire.queue import JobCounts, Progress


def list_batches(
    queue: Queue, history: Callable[[], History], request: ListBatches, caller: Address
) -> Batches:
    by_owner: dict[str, list[Cluster]] = defaultdict(list)
    below: dict[int, list[Cluster]] = defaultdict(list)
    for cluster in queue.clusters.values():
        if not cluster.is_workflow:
            by_owner[cluster.owner].append(cluster)
            for workflow in cluster.ancestry:
                below[workflow].append(cluster)
    found = []
    for number in request.clusters or ():
        with suppress(RefusedError):
            found.append(queue.clusters.get(number) or history().cluster(number))
    if request.clusters is None:
        found = [cluster for cluster in reversed(queue.clusters.values()) if not cluster.ancestry]
    if request.owner is not None:
        found = [cluster for cluster in found if cluster.owner == request.owner]
    batches = [
        Batch(
            cluster.id,
            cluster.owner,
            _name(cluster) if may_control(caller, cluster) else "",
            cluster.submitted_at,
            _sum([cluster]),
            _sum(below[cluster.id]) if cluster.is_workflow else None,
            cluster.ancestry[-1] if cluster.ancestry else None,
        )
        for cluster in found[request.offset : request.offset + request.limit]
    ]
    sums = {owner: _sum(clusters) for owner, clusters in by_owner.items()}
    owners = {owner: Progress(jobs.idle, jobs.running, jobs.held) for owner, jobs in sums.items()}
    return Batches(
        batches, len(found), owners, queue.archived + len(queue.departed_jobs), queue.closed, queue.paused
    )


def count_jobs(books: Books) -> JobCounts:
    owners: dict[str, Counter[int]] = defaultdict(Counter)
    alike: dict[tuple[str, int], list[Cluster]] = defaultdict(list)
    for cluster in filter(_is_counted, books.queue.clusters.values()):
        alike[cluster.owner, cluster.table.count if cluster.parallel else 1].append(cluster)
    for (owner, rows), clusters in alike.items():
        phases, counts = _phases(clusters), owners[owner]
        live = {phase: phases[phase] for phase in Phase if phase not in FINISHED}
        for phase, count in live.items():
            counts[STATUS_OF[phase]] += count * rows
        counts[JobStatus.IDLE] -= sum(cluster.dormant_idle for cluster in clusters)
        if sum(live.values()) < sum(len(cluster.jobs) for cluster in clusters):
            mixed = (c for c in clusters if c.counts[Phase.COMPLETED] or c.counts[Phase.REMOVED])
            counts.update(status_of(job) for c in mixed for job in c.jobs.values() if job.phase in FINISHED)
    for claim in books.claims.by_id.values():
        if claim.job and not claim.node and status_of(claim.job) is JobStatus.SUSPENDED:
            cluster = books.queue.clusters[claim.job.cluster]
            if _is_counted(cluster):
                rows = cluster.table.count // cluster.size
                owners[cluster.owner].update({JobStatus.SUSPENDED: rows, JobStatus.RUNNING: -rows})
    return JobCounts({owner: {int(s): n for s, n in counts.items() if n} for owner, counts in owners.items()})


def _is_counted(cluster: Cluster) -> bool:
    return not cluster.is_workflow and not cluster.has("dagscript")


def _phases(clusters: list[Cluster]) -> list[int]:
    return [sum(column) for column in zip([0] * len(Phase), *(c.counts for c in clusters), strict=True)]


def _sum(clusters: list[Cluster]) -> Progress:
    return Progress(**named_counts(_phases(clusters), sum(cluster.failed for cluster in clusters)))  # type: ignore[arg-type]


def _name(cluster: Cluster) -> str:
    name, program = (
        (cluster.columns.get(key) or [cluster.common.lookup(key)])[0] for key in ("jobbatchname", "cmd")
    )
    return (name if isinstance(name, str) else os.path.basename(str(program or "")))[:200]
