"""How far some jobs have come, wherever they now are."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from roost.classad import TooCostly, at_most
from roost.schedd.core import logbook, policy, story
from roost.schedd.core.ads import JobAd
from roost.schedd.core.books import Books
from roost.schedd.core.lifecycle import FINISHED, Phase
from roost.schedd.core.selection import ad_class_for, may_control, procs_by_cluster
from roost.schedd.core.state import Cluster, Job
from roost.schedd.history import FAILED, REMOVED, SUCCEEDED, History
from roost.wire.addresses import Address
from roost.wire.errors import RefusedError
from roost.wire.queue import MAX_PROBLEMS, Problem, Progress, Stories, Target
from roost.wire.tracking import ClusterState

# Verdicts are looked up for this many of a cluster's jobs, and for its last.
_SAMPLED_JOBS = 1000
# Held jobs whose policies take more than this to look through are waited for.
_RELEASE_STEPS = 2_000_000
_ACTIVE = (Phase.RUNNING, Phase.HOLDING, Phase.REMOVING)


class Tracker:
    def __init__(self, books: Books, history: History, current_history: Callable[[], History]) -> None:
        """`current_history` first moves in the jobs that have left, which most answers can do without."""
        self._books = books
        self._queue = books.queue
        self._history = history
        self._current_history = current_history

    def is_busy(self, target: Target) -> bool:
        """Cheap, and needs no history."""
        cluster = self._queue.clusters.get(target.cluster)
        if cluster is None:
            return False
        if target.proc is not None or cluster.is_workflow:
            job = cluster.job(target.proc or 0)
            return job is not None and self._is_job_busy(cluster, job)
        counts = cluster.counts
        if cluster.unlogged or counts[Phase.IDLE] > cluster.dormant_idle or any(counts[p] for p in _ACTIVE):
            return True
        try:
            with at_most(_RELEASE_STEPS):
                return any(self._is_job_busy(cluster, job) for job in cluster.jobs.values() if job.holds)
        except TooCostly:
            return True

    def is_judged(self, target: Target) -> bool:
        return None not in self._verdicts(target) or bool(story.queue_obstacle(self._books))

    def is_logged(self, target: Target) -> bool:
        cluster = self._queue.clusters.get(target.cluster)
        return cluster is None or logbook.has_logged_submission(self._queue, cluster)

    def progress(self, targets: list[Target], caller: Address) -> Progress:
        wanted = procs_by_cluster(targets)
        targets = [
            Target(c, p) for c, procs in wanted.items() for p in ([None] if procs is None else sorted(procs))
        ]
        counts: Counter[str] = Counter()
        own = []
        for target in targets:
            counts.update(self._counts(target))
            own += [target] if may_control(caller, self._cluster(target.cluster)) else []
        settled = not any(map(self.is_busy, targets))
        obstacles = [verdict for target in own for verdict in self._verdicts(target) if verdict]
        if counts["idle"] and (obstacle := story.queue_obstacle(self._books)):
            obstacles.append(obstacle)
        troubled = settled and counts["succeeded"] < counts.total()
        ads = (ad for target in own for ad in self._troubled(target)) if troubled else ()
        return Progress(
            idle=counts["idle"],
            running=counts["running"],
            held=counts["held"],
            succeeded=counts["succeeded"],
            failed=counts["failed"],
            removed=counts["removed"],
            settled=settled,
            obstacles=list(dict.fromkeys(obstacles))[:MAX_PROBLEMS],
            problems=[Problem(ad.job.id, story.outcome(ad)) for ad in islice(ads, MAX_PROBLEMS)],
        )

    def stories(self, target: Target, caller: Address) -> Stories:
        self._counts(target)
        cluster = self._cluster(target.cluster)
        if target.proc is not None:
            jobs = [self._job(target.cluster, target.proc)]
        else:
            kinds: dict[object, Job] = {}
            for job in cluster.jobs.values():
                line = self._books.waiting.line_of(job.id)
                kinds.setdefault((job.phase, job.holds, job.stops, line and line.shape), job)
            jobs = list(kinds.values())[: 2 * MAX_PROBLEMS]
            for outcome in (FAILED, REMOVED, SUCCEEDED):
                jobs += self._current_history().examples(target.cluster, outcome, 1)
        view = ad_class_for(caller, cluster)
        return Stories([story.tell(self._books, view(cluster, job, self._books.now)) for job in jobs])

    def state(self, number: int) -> ClusterState | None:
        """For a cluster that belongs to a workflow."""
        cluster = self._cluster(number)
        if not cluster.ancestry:
            return None
        finished = sum(cluster.counts[phase] for phase in FINISHED) == cluster.size
        counts = named_counts(cluster.counts, cluster.failed)
        jobs = cluster.jobs.values() if counts["held"] else ()
        holds = [hold for job in jobs if (hold := next((h for h in job.holds if not h.inherited), None))]
        return ClusterState(
            number,
            cluster.ancestry[-1],
            cluster.key,
            **counts,
            exits=cluster.exits,
            done=finished and not cluster.unlogged,
            codes=cluster.codes if finished else {},
            raised_memory_mb=cluster.raised_memory_mb,
            held_itself=len(holds),
            hold_reason=holds[0].reason if holds else "",
            hold_code=holds[0].code if holds else 0,
        )

    def _is_job_busy(self, cluster: Cluster, job: Job) -> bool:
        if cluster.is_workflow and job.phase is Phase.HOLDING:
            return False
        if job.unlogged or job.phase is not Phase.HELD:
            return bool(job.unlogged) or job.phase not in FINISHED
        return policy.will_be_released(JobAd(cluster, job, self._books.now), self._books.settings)

    def _cluster(self, number: int) -> Cluster:
        queue = self._queue
        return (
            queue.clusters.get(number) or queue.departed_clusters.get(number) or self._history.cluster(number)
        )

    def _job(self, number: int, proc: int) -> Job:
        cluster = self._queue.clusters.get(number)
        job = (cluster and cluster.job(proc)) or self._current_history().job(number, proc)
        if not job:
            raise RefusedError(f"there is no job {number}.{proc}")
        return job

    def _counts(self, target: Target) -> dict[str, int]:
        if target.proc is None:
            cluster = self._cluster(target.cluster)
            return named_counts(cluster.counts, cluster.failed)
        job = self._job(target.cluster, target.proc)
        return named_counts([int(job.phase is phase) for phase in Phase], int(job.failed))

    def _verdicts(self, target: Target) -> list[str | None]:
        cluster = self._queue.clusters.get(target.cluster)
        if cluster is None or not cluster.counts[Phase.IDLE]:
            return []
        if target.proc is not None:
            jobs = [job] if (job := cluster.job(target.proc)) else []
        else:
            jobs = [*islice(cluster.jobs.values(), _SAMPLED_JOBS), next(reversed(cluster.jobs.values()))]
        lines = (self._books.waiting.line_of(job.id) for job in jobs)
        return list(dict.fromkeys(line.shape.verdict for line in lines if line))

    def _troubled(self, target: Target) -> Iterator[JobAd]:
        cluster = self._cluster(target.cluster)
        if target.proc is not None:
            jobs = [self._job(target.cluster, target.proc)]
        else:
            jobs = list(cluster.jobs.values())
            for outcome in (FAILED, REMOVED) if cluster.failed or cluster.counts[Phase.REMOVED] else ():
                jobs += self._current_history().examples(target.cluster, outcome, MAX_PROBLEMS)
        for job in jobs:
            if job.holds or job.failed or job.phase is Phase.REMOVED:
                yield JobAd(cluster, job, self._books.now)


def named_counts(phases: list[int], failed: int) -> dict[str, int]:
    return {
        "idle": phases[Phase.IDLE],
        "running": phases[Phase.RUNNING],
        "held": phases[Phase.HELD] + phases[Phase.HOLDING],
        "succeeded": phases[Phase.COMPLETED] - failed,
        "failed": failed,
        "removed": phases[Phase.REMOVED] + phases[Phase.REMOVING],
    }
