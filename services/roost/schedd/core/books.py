"""The queue together with everything derived from it, kept in step as events are recorded."""

from collections.abc import Iterable, Sequence
from heapq import heappop, heappush

from roost.formats.settings.queue import QueueSettings
from roost.schedd.core import events, policy, timing
from roost.schedd.core.ads import JobAd
from roost.schedd.core.apply import apply
from roost.schedd.core.claims import Claims, HeldClaim
from roost.schedd.core.demand import KnownShape, Waiting, job_at, order_of
from roost.schedd.core.lifecycle import FINISHED, Phase
from roost.schedd.core.orders import OrderBook
from roost.schedd.core.shapes import Shaper
from roost.schedd.core.state import SYSTEM, Cluster, Hold, Job, Queue
from roost.schedd.core.sweep import Sweep
from roost.schedd.core.tasks import SLICE

# These change a job without changing what is wanted of its machine, or where it waits.
_QUIET = (events.RunLaunched, events.RunEnded, events.LogsWritten, events.LeaseLapsed)


class _Traits:
    """What is true of all a cluster's jobs until one is edited."""

    def __init__(self, cluster: Cluster) -> None:
        self.timed = timing.is_timed(cluster)
        self.policed = policy.is_policed(cluster)
        priority = None if "jobprio" in cluster.columns else cluster.common.lookup("jobprio") or 0
        self.priority = priority if type(priority) is int else None


class Books:
    def __init__(self, queue: Queue, settings: QueueSettings, now: float) -> None:
        self.queue = queue
        self.settings = settings
        self.now = now
        self.uncommitted: list[events.Event] = []
        # Clusters changed since the set was last emptied.
        self.touched: set[int] = set(queue.clusters)
        self.keys = {(cluster.owner, cluster.key): cluster.id for cluster in queue.clusters.values()}
        self.waiting = Waiting()
        self.claims = Claims(self.waiting)
        self.orders = OrderBook()
        self.sweep = Sweep()
        # Workflows need no machine, and start at once.
        self.idle_workflows: dict[int, Job] = {}
        # Jobs whose kept results may be delivered, by machine and order. Some have since moved on.
        self.undelivered: dict[str, dict[int, Job]] = {}
        # Machines that have jobs and have stopped renewing their lease.
        self.silent_since: dict[str, float] = {}
        # While any are left the lines are not whole, and nothing may start.
        self.unindexed: list[Job] = []
        self._shaper = Shaper()
        self._traits: dict[int, _Traits] = {}
        self._deferred: list[tuple[float, int]] = []
        # One job's shape stands for its cluster's, until each is indexed.
        shapes: dict[int, KnownShape] = {}
        for job in queue.jobs():
            for node, run in enumerate(job.attempt.runs) if job.attempt else ():
                shape = shapes.get(job.cluster) or shapes.setdefault(job.cluster, self.shape_of(job))
                held = HeldClaim(run.claim, shape, job=job, node=node, priority=self.priority_of(job))
                self.claims.open(held)
        self.reindex()

    def record(self, event: events.Event) -> Sequence[Job]:
        """Returns the jobs that it changed."""
        self.uncommitted.append(event)
        changed = apply(self.queue, event)
        if type(event) not in _QUIET:
            for job in changed:
                self._index(job)
                if job.attempt and type(event) is not events.AttemptStarted:
                    self._running_job_changed(job, event)
        self.touched.update([job.cluster for job in changed])
        return changed

    def record_all(self, decided: Iterable[events.Event]) -> None:
        for event in decided:
            self.record(event)

    def hold(self, job: Job, hold: Hold) -> None:
        self.record(events.JobsHeld(self.now, [job.id], f"the {SYSTEM}", hold))

    def reindex(self) -> None:
        self.unindexed = [job for cluster in self.queue.clusters.values() for job in cluster.jobs.values()]
        self.unindexed.reverse()
        self.index_some()

    def index_some(self) -> None:
        """A job that has been tried has a shape worked out for it alone, which costs several times more."""
        left = 4 * SLICE
        while self.unindexed and left > 0:
            self._index(job := self.unindexed.pop())
            left -= 8 if job.attempts or not job.proc else 1
            for run in job.attempt.runs if job.attempt else ():
                self.claims.reshape(self.claims.by_id[run.claim.id], self.shape_of(job))

    def reshape(self, read_by_machines: Iterable[str]) -> None:
        if frozenset(read_by_machines) != self._shaper.read_by_machines:
            self._shaper = Shaper(read_by_machines)
            self.reindex()
            for claim in self.claims.by_id.values():
                claim.reusable_until = 0.0

    def forget(self, cluster: Cluster) -> None:
        """The cluster is in history now."""
        self._shaper.forget(cluster.id)
        self._traits.pop(cluster.id, None)
        self.keys.pop((cluster.owner, cluster.key), None)

    def next_deferral(self) -> float | None:
        return self._deferred[0][0] if self._deferred else None

    def wake_deferred(self) -> None:
        while self._deferred and self._deferred[0][0] <= self.now:
            job = self.queue.job(job_at(heappop(self._deferred)[1]))
            if job and job.phase is Phase.IDLE:
                due = timing.due_time(self.ad(job))
                if isinstance(due, Hold):
                    self.hold(job, due)
                elif due is None or due <= self.now:
                    self._index(job)

    def ad(self, job: Job) -> JobAd:
        return JobAd(self.queue.clusters[job.cluster], job, self.now)

    def is_timed(self, job: Job) -> bool:
        return self._traits_of(job).timed or (job.edits is not None and job.has_edited(timing.KEYS))

    def shape_of(self, job: Job) -> KnownShape:
        return self.waiting.shape(self._shaper.key(self.queue.clusters[job.cluster], job, self.now))

    def priority_of(self, job: Job) -> int:
        priority = self._traits_of(job).priority
        return int(self.ad(job).number("JobPrio") or 0) if priority is None or job.edits else priority

    def _traits_of(self, job: Job) -> _Traits:
        if (traits := self._traits.get(job.cluster)) is None:
            traits = self._traits[job.cluster] = _Traits(self.queue.clusters[job.cluster])
        return traits

    def _index(self, job: Job) -> None:
        order = order_of(job.cluster, job.proc)
        if (cluster := self.queue.clusters.get(job.cluster)) and cluster.is_workflow:
            self.idle_workflows[job.cluster] = job
            return
        gone = job.phase in FINISHED and not job.kept
        if gone and job.result:
            self.orders.to[job.past[-1].machine].discarded.append(job.result.attempt)
        if gone or job.proc >= self.queue.clusters[job.cluster].materialized:
            self.waiting.withdraw(order)
            self.sweep.ignore(order)
            return
        policed = self._traits_of(job).policed or (job.edits and job.has_edited(policy.WATCHED_KEYS))
        if job.kept or policed or self.settings.system_policies:
            self.sweep.watch(order, job)
        runnable = job.phase is Phase.IDLE and not job.stops
        if runnable and job.result:
            self.undelivered.setdefault(job.past[-1].machine, {})[order] = job
        elif runnable and not self._defer(order, job):
            self.waiting.add(order, self.shape_of(job), self.priority_of(job))
        else:
            self.waiting.withdraw(order)

    def _defer(self, order: int, job: Job) -> bool:
        due = timing.due_time(self.ad(job)) if self.is_timed(job) else None
        if due is None or (not isinstance(due, Hold) and due <= self.now):
            return False
        heappush(self._deferred, (0.0 if isinstance(due, Hold) else due, order))
        return True

    def _running_job_changed(self, job: Job, event: events.Event) -> None:
        assert job.attempt
        for run in job.attempt.runs:
            claim = self.claims.by_id[run.claim.id]
            self.claims.mark(claim)
            if isinstance(event, events.JobsEdited):
                claim.priority = self.priority_of(job)
                self.claims.reshape(claim, self.shape_of(job))
            elif job.attempt.wish.lends:
                # Its cores may be another job's by the time this one ends.
                claim.reusable_until = 0.0
        if not isinstance(event, events.JobsEdited | events.RunObserved):
            self.orders.wish(job)
