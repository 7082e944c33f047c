"""The only code that changes the queue. Replay calls the very same functions.

An event has been checked by whoever decided it, so nothing here refuses one.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from roost.schedd.core import attempts, events, letters, logbook
from roost.schedd.core.ads import spelling
from roost.schedd.core.lifecycle import Phase, Trigger
from roost.schedd.core.logbook import log
from roost.schedd.core.news import announce
from roost.schedd.core.state import SCHEDULER, Cluster, Job, Queue
from roost.schedd.core.turns import depart_if_done, find, move, note
from roost.wire import events as public
from roost.wire.execution import Wish
from roost.wire.jobs import Eviction, Haste, VacateCode


def apply(queue: Queue, event: events.Event) -> Sequence[Job]:
    """Returns the jobs that it changed."""
    queue.events += 1
    if change := _CHANGES.get(type(event)):
        assert isinstance(event, events.JobsChanged)
        changed = []
        for cluster, job in (find(queue, job_id) for job_id in event.jobs):
            change(queue, cluster, job, event)
            changed.append(job)
        return changed
    return _OTHERS[type(event)](queue, event)


def _queue_created(queue: Queue, event: events.QueueCreated) -> Sequence[Job]:
    queue.id = event.id
    return ()


def _queue_restored(queue: Queue, event: events.QueueRestored) -> Sequence[Job]:
    queue.id = event.id
    queue.next_cluster += event.skipped_clusters
    queue.next_claim += event.skipped_claims
    queue.skipped_attempts += event.skipped_attempts
    return ()


def _queue_switched(queue: Queue, event: events.QueueSwitched) -> Sequence[Job]:
    queue.closed, queue.paused, queue.stopping = event.closed, event.paused, event.stopping
    return ()


def _letters_posted(queue: Queue, event: events.LettersPosted) -> Sequence[Job]:
    queue.letters = [letter for letter in queue.letters if letter.number > event.last]
    return ()


def _lease_taken(queue: Queue, event: events.LeaseTaken) -> Sequence[Job]:
    queue.leaseholders[event.machine] = None
    return ()


def _leases_prolonged(queue: Queue, event: events.LeasesProlonged) -> Sequence[Job]:
    queue.lease_extension_seconds = event.seconds
    return ()


def _jobs_submitted(queue: Queue, event: events.JobsSubmitted) -> Sequence[Job]:
    cluster = Cluster(
        event.cluster, event.owner, event.key, event.at, event.table, event.host, event.ancestry
    )
    cluster.trusted, cluster.submit_host, cluster.first_event = event.trusted, event.submit_host, queue.events
    cluster.jobs = {proc: Job(cluster.id, proc, event.at) for proc in range(cluster.size)}
    cluster.counts = [0] * len(Phase)
    cluster.counts[Phase.IDLE] = cluster.dormant_idle = cluster.size
    queue.clusters[cluster.id] = cluster
    queue.queued[cluster.owner] = queue.queued.get(cluster.owner, 0) + cluster.size
    queue.next_cluster = max(queue.next_cluster, cluster.id + 1)
    announce(queue, cluster, 0, event.at, public.JobSubmitted(), cluster.size)
    return _jobs_materialized(queue, events.JobsMaterialized(event.at, cluster.id, event.materialized))


def _jobs_materialized(queue: Queue, event: events.JobsMaterialized) -> Sequence[Job]:
    cluster = queue.clusters[event.cluster]
    jobs = [job for proc in range(cluster.materialized, event.end) if (job := cluster.jobs.get(proc))]
    cluster.materialized = event.end
    for job in jobs:
        job.entered_at = event.at
        cluster.dormant_idle -= job.phase is Phase.IDLE
        log(queue, cluster, job, event.at, logbook.submitted)
        if job.holds:
            log(queue, cluster, job, event.at, logbook.held)
    return jobs


def _held(queue: Queue, cluster: Cluster, job: Job, event: events.JobsHeld) -> None:
    hold, first = event.hold, not job.holds
    job.holds = (*(other for other in job.holds if other.source != hold.source), hold)
    note(job, event.at, f"held by {event.by}: {hold.reason}")
    move(cluster, job, Trigger.HOLD, event.at)
    job.times_held += first
    if first:
        held = public.JobHeld(event.by, hold.reason, hold.code, hold.subcode)
        announce(queue, cluster, job.proc, event.at, held)
        letters.write(queue, cluster, job, event.at)
    if job.attempt and not cluster.is_workflow:
        _evict(job, Eviction(Haste.SOFT, hold.reason, hold.code, hold.subcode, hold=True))
    elif first:
        _revise_wish(cluster, job)
        log(queue, cluster, job, event.at, logbook.held)


def _released(queue: Queue, cluster: Cluster, job: Job, event: events.JobsReleased) -> None:
    job.last_hold = next(hold for hold in job.holds if hold.source in event.sources)
    job.holds = tuple(hold for hold in job.holds if hold.source not in event.sources)
    note(job, event.at, f"released by {event.by}")
    if not job.holds:
        job.reason = event.reason
        move(cluster, job, Trigger.RELEASE, event.at)
        announce(queue, cluster, job.proc, event.at, public.JobReleased(event.by))
        if job.attempt is None or cluster.is_workflow:
            _revise_wish(cluster, job)
            log(queue, cluster, job, event.at, logbook.released)
    elif job.last_hold.inherited:
        # Policies that count the time held must not count the time that its workflow was.
        job.entered_at = event.at


def _removed(queue: Queue, cluster: Cluster, job: Job, event: events.JobsRemoved) -> None:
    job.reason = event.reason
    job.last_hold, job.holds = job.holds[0] if job.holds else job.last_hold, ()
    move(cluster, job, Trigger.REMOVE, event.at)
    if cluster.is_workflow:
        # Its FINAL node must not inherit a suspension.
        job.stops = ()
        _revise_wish(cluster, job)
    if job.attempt:
        _evict(job, Eviction(Haste.SOFT, event.reason, VacateCode.REMOVED))
    else:
        log(queue, cluster, job, event.at, logbook.aborted)
        announce(queue, cluster, job.proc, event.at, public.JobRemoved(job.reason))
        depart_if_done(queue, cluster, job)


def _stopped(queue: Queue, cluster: Cluster, job: Job, event: events.JobsStopped) -> None:
    stop = event.stop
    if job.attempt and stop.source == SCHEDULER and not job.attempt.wish.lends:
        # It loses its cores, unlike a lender that only waits to have its own back.
        job.attempt.borrowed = True
        note(job, event.at, f"paused {stop.reason}")
    elif stop.source != SCHEDULER:
        note(job, event.at, stop.reason)
    job.stops = (*(other for other in job.stops if other.source != stop.source), stop)
    _revise_wish(cluster, job)


def _continued(queue: Queue, cluster: Cluster, job: Job, event: events.JobsContinued) -> None:
    job.stops = tuple(stop for stop in job.stops if stop.source != event.source)
    if event.source != SCHEDULER:
        note(job, event.at, f"continued by {event.by}")
    elif job.attempt:
        job.attempt.borrowed = event.borrowed
    _revise_wish(cluster, job)


def _evicted(queue: Queue, cluster: Cluster, job: Job, event: events.JobsEvicted) -> None:
    assert job.attempt
    if event.eviction:
        _evict(job, event.eviction)
    else:
        job.attempt.wish = replace(job.attempt.wish, revision=job.attempt.wish.revision + 1, eviction=None)


def _edited(queue: Queue, cluster: Cluster, job: Job, event: events.JobsEdited) -> None:
    job.edits = (job.edits or {}) | {spelling(cluster, job, event.name): event.value}
    announce(queue, cluster, job.proc, event.at, public.JobEdited(event.by, event.name))


def _request_raised(queue: Queue, cluster: Cluster, job: Job, event: events.RequestRaised) -> None:
    _edited(queue, cluster, job, event)
    note(job, event.at, f"{event.by} raised {event.name} to {event.value}")
    if event.name == "RequestMemory" and isinstance(event.value, int):
        cluster.raised_memory_mb = max(cluster.raised_memory_mb, event.value)


def _lease_lapsed(queue: Queue, cluster: Cluster, job: Job, event: events.LeaseLapsed) -> None:
    note(job, event.at, f"its lease ran out with no word from {event.by}")


def _let_go(queue: Queue, cluster: Cluster, job: Job, event: events.JobsLetGo) -> None:
    job.kept = False
    depart_if_done(queue, cluster, job)


def _workflows_annotated(queue: Queue, event: events.WorkflowsAnnotated) -> Sequence[Job]:
    for number, attributes in event.changes.items():
        job = queue.clusters[number].jobs[0]
        job.edits = (job.edits or {}) | attributes
    return ()


def _logs_written(queue: Queue, event: events.LogsWritten) -> Sequence[Job]:
    written = logbook.entries_through(queue, event.shadow, event.last)
    del queue.outboxes[event.shadow][: len(written)]
    if not queue.outboxes[event.shadow]:
        del queue.outboxes[event.shadow]
    settled = []
    for entry in written:
        cluster = queue.clusters[entry.event.cluster]
        job = cluster.jobs[entry.event.proc]
        job.unlogged -= 1
        cluster.unlogged -= 1
        if not job.unlogged and job.phase not in (Phase.IDLE, Phase.RUNNING):
            depart_if_done(queue, cluster, job)
            settled.append(job)
    return settled


def _revise_wish(cluster: Cluster, job: Job) -> None:
    if attempt := job.attempt:
        lends = any(stop.lends for stop in job.stops)
        stopped = bool(job.stops or (cluster.is_workflow and job.holds))
        attempt.wish = Wish(attempt.wish.revision + 1, stopped, lends, attempt.wish.eviction)


def _evict(job: Job, eviction: Eviction) -> None:
    assert job.attempt
    wish = job.attempt.wish
    if wish.eviction is None or eviction.haste > wish.eviction.haste:
        job.attempt.wish = replace(wish, revision=wish.revision + 1, eviction=eviction)


_CHANGES: dict[type, Callable[[Queue, Cluster, Job, Any], None]] = {
    events.JobsHeld: _held,
    events.JobsReleased: _released,
    events.JobsRemoved: _removed,
    events.JobsStopped: _stopped,
    events.JobsContinued: _continued,
    events.JobsEvicted: _evicted,
    events.JobsEdited: _edited,
    events.JobsLetGo: _let_go,
    events.RequestRaised: _request_raised,
    events.LeaseLapsed: _lease_lapsed,
}
_OTHERS: dict[type, Callable[[Queue, Any], Sequence[Job]]] = {
    events.QueueCreated: _queue_created,
    events.QueueRestored: _queue_restored,
    events.QueueSwitched: _queue_switched,
    events.LettersPosted: _letters_posted,
    events.LeaseTaken: _lease_taken,
    events.LeasesProlonged: _leases_prolonged,
    events.JobsSubmitted: _jobs_submitted,
    events.JobsMaterialized: _jobs_materialized,
    events.WorkflowsAnnotated: _workflows_annotated,
    events.AttemptStarted: attempts.attempt_started,
    events.RunLaunched: attempts.run_launched,
    events.RunObserved: attempts.run_observed,
    events.RunEnded: attempts.run_ended,
    events.JobRequeued: attempts.job_requeued,
    events.JobCompleted: attempts.job_completed,
    events.LogsWritten: _logs_written,
}
