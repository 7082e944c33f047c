"""Makes a new cluster of finished jobs, each as it last stood, with its edits and any raised request."""

from collections.abc import Generator

from roost.classad import AdTable, Attribute
from roost.schedd.core.ads import failures_of
from roost.schedd.core.lifecycle import FINISHED, Phase
from roost.schedd.core.selection import may_control
from roost.schedd.core.state import Cluster, Job
from roost.schedd.core.tasks import SLICE
from roost.wire.addresses import Address
from roost.wire.errors import RefusedError
from roost.wire.queue import RerunJobs


def check(cluster: Cluster, caller: Address) -> None:
    if not may_control(caller, cluster):
        raise RefusedError(f"cluster {cluster.id} is another user's")
    if cluster.is_workflow or cluster.ancestry:
        dag = cluster.ancestry[0] if cluster.ancestry else cluster.id
        raise RefusedError(
            f"cluster {cluster.id} is a DAG or a node of one; use `roost dag rerun {dag} NODE`"
        )


def table_again(cluster: Cluster, jobs: list[Job], request: RerunJobs) -> Generator[None, None, AdTable]:
    procs = None if request.procs is None or cluster.parallel else set(request.procs)
    chosen = {
        job.proc: job
        for job in jobs
        if job.phase in FINISHED and (procs is None or job.proc in procs)
        if job.failed or job.phase is Phase.REMOVED or not request.failed
    }
    if not chosen:
        which = f"of cluster {cluster.id}" if procs is None else f"named in cluster {cluster.id}"
        raise RefusedError(f"no job {which} has {'failed' if request.failed else 'finished'}")
    rows = range(cluster.table.count) if cluster.parallel else sorted(chosen)
    common = dict(cluster.table.common)
    columns = {name: [column[row] for row in rows] for name, column in cluster.table.columns.items()}
    spelt = {name.lower(): name for name in (*common, *columns)}

    def column_of(name: str) -> list[Attribute | None]:
        name = spelt.setdefault(name.lower(), name)
        if name not in columns:
            columns[name] = [common.pop(name, None)] * len(rows)
        return columns[name]

    for index, row in enumerate(rows):
        if index % (5 * SLICE) == SLICE:
            yield
        job = chosen[0 if cluster.parallel else row]
        column_of("RerunOf")[index] = f"{cluster.id}.{row}"
        for name, value in (job.edits or {}).items():
            column_of(name)[index] = value
        if job.failed and (failures := failures_of(job)):
            column_of("LastFailedMachine")[index] = failures[-1].machine
    return AdTable(len(rows), common, columns)
