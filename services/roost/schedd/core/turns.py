"""The steps that applying any event to a job is made of."""

from roost.schedd.core.lifecycle import FINISHED, TRANSITIONS, Phase, Trigger
from roost.schedd.core.state import Cluster, Job, Note, Queue
from roost.wire.jobs import AttemptId, JobId

_KEPT_NOTES = 10


def find(queue: Queue, job: JobId | AttemptId) -> tuple[Cluster, Job]:
    cluster = queue.clusters[job.cluster]
    return cluster, cluster.jobs[job.proc]


def move(cluster: Cluster, job: Job, trigger: Trigger, at: float) -> None:
    old, new = job.phase, TRANSITIONS[job.phase][trigger]
    if new is old:
        return
    cluster.counts[old] -= 1
    cluster.counts[new] += 1
    if job.proc >= cluster.materialized:
        cluster.dormant_idle += (new is Phase.IDLE) - (old is Phase.IDLE)
    if old is not Phase.HOLDING and old is not Phase.REMOVING:
        job.last_phase = old
    job.phase, job.entered_at = new, at


def note(job: Job, at: float, text: str) -> None:
    job.notes = (*job.notes[1 - _KEPT_NOTES :], Note(at, text))


def depart_if_done(queue: Queue, cluster: Cluster, job: Job) -> None:
    if job.phase in FINISHED and not job.unlogged and not job.kept:
        queue.departed_jobs.append(cluster.jobs.pop(job.proc))
        queue.queued[cluster.owner] -= 1
        if not cluster.jobs:
            queue.departed_clusters[cluster.id] = queue.clusters.pop(cluster.id)
