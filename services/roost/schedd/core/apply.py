"""The only code that changes the queue. Replay calls the very same functions.

An event has been checked by whoever decided it, so nothing here refuses one.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from roost.schedd.core import events, logbook
from roost.schedd.core.ads import spelling
from roost.schedd.core.lifecycle import FINISHED, TRANSITIONS, Phase, Trigger
from roost.schedd.core.logbook import log
from roost.schedd.core.news import announce
from roost.schedd.core.state import SCHEDULER, Attempt, Cluster, Job, Note, PastAttempt, Queue, Run
from roost.wire import events as public
from roost.wire.execution import Wish
from roost.wire.jobs import AttemptId, End, Eviction, Haste, JobId, Usage, VacateCode

_KEPT_ATTEMPTS = 20
_KEPT_NOTES = 10


def apply(queue: Queue, event: events.Event) -> Sequence[Job]:
    """Returns the jobs that it changed."""
    queue.events += 1
    if change := _CHANGES.get(type(event)):
        assert isinstance(event, events.JobsChanged)
        changed = []
        for cluster, job in (_find(queue, job_id) for job_id in event.jobs):
            change(queue, cluster, job, event)
            changed.append(job)
        return changed
    return _OTHERS[type(event)](queue, event)


def _queue_created(queue: Queue, event: events.QueueCreated) -> Sequence[Job]:
    queue.id = event.id
    return ()


def _queue_switched(queue: Queue, event: events.QueueSwitched) -> Sequence[Job]:
    queue.closed, queue.paused, queue.stopping = event.closed, event.paused, event.stopping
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
    return jobs


def _held(queue: Queue, cluster: Cluster, job: Job, event: events.JobsHeld) -> None:
    hold, first = event.hold, not job.holds
    job.holds = (*(other for other in job.holds if other.source != hold.source), hold)
    _note(job, event.at, f"held by {event.by}: {hold.reason}")
    _move(cluster, job, Trigger.HOLD, event.at)
    job.times_held += first
    if first:
        held = public.JobHeld(event.by, hold.reason, hold.code, hold.subcode)
        announce(queue, cluster, job.proc, event.at, held)
    if job.attempt and not cluster.is_workflow:
        _evict(job, Eviction(Haste.SOFT, hold.reason, hold.code, hold.subcode, hold=True))
    elif first:
        _revise_wish(cluster, job)
        log(queue, cluster, job, event.at, logbook.held)


def _released(queue: Queue, cluster: Cluster, job: Job, event: events.JobsReleased) -> None:
    job.last_hold = next(hold for hold in job.holds if hold.source in event.sources)
    job.holds = tuple(hold for hold in job.holds if hold.source not in event.sources)
    _note(job, event.at, f"released by {event.by}")
    if not job.holds:
        job.reason = event.reason
        _move(cluster, job, Trigger.RELEASE, event.at)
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
    _move(cluster, job, Trigger.REMOVE, event.at)
    if cluster.is_workflow:
        # Its FINAL node must not inherit a suspension.
        job.stops = ()
        _revise_wish(cluster, job)
    if job.attempt:
        _evict(job, Eviction(Haste.SOFT, event.reason, VacateCode.REMOVED))
    else:
        log(queue, cluster, job, event.at, logbook.aborted)
        announce(queue, cluster, job.proc, event.at, public.JobRemoved(job.reason))
        _depart_if_done(queue, cluster, job)


def _stopped(queue: Queue, cluster: Cluster, job: Job, event: events.JobsStopped) -> None:
    stop = event.stop
    if job.attempt and stop.source == SCHEDULER and not job.attempt.wish.lends:
        # It loses its cores, unlike a lender that only waits to have its own back.
        job.attempt.borrowed = True
        _note(job, event.at, f"paused {stop.reason}")
    elif stop.source != SCHEDULER:
        _note(job, event.at, stop.reason)
    job.stops = (*(other for other in job.stops if other.source != stop.source), stop)
    _revise_wish(cluster, job)


def _continued(queue: Queue, cluster: Cluster, job: Job, event: events.JobsContinued) -> None:
    job.stops = tuple(stop for stop in job.stops if stop.source != event.source)
    if event.source != SCHEDULER:
        _note(job, event.at, f"continued by {event.by}")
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


def _let_go(queue: Queue, cluster: Cluster, job: Job, event: events.JobsLetGo) -> None:
    job.kept = False
    _depart_if_done(queue, cluster, job)


def _workflows_annotated(queue: Queue, event: events.WorkflowsAnnotated) -> Sequence[Job]:
    for number, attributes in event.changes.items():
        job = queue.clusters[number].jobs[0]
        job.edits = (job.edits or {}) | attributes
    return ()


def _attempt_started(queue: Queue, event: events.AttemptStarted) -> Sequence[Job]:
    cluster, job = _find(queue, event.job)
    job.attempts += 1
    job.attempt = Attempt(job.attempts, event.at, list(map(Run, event.claims)), borrowed=event.borrowed)
    queue.next_claim = max(queue.next_claim, event.claims[-1].id + 1)
    _move(cluster, job, Trigger.START, event.at)
    return (job,)


def _run_launched(queue: Queue, event: events.RunLaunched) -> Sequence[Job]:
    cluster, job = _find(queue, event.attempt)
    assert job.attempt
    job.attempt.runs[event.attempt.node].launch = event.launch
    if event.attempt.node == 0:
        job.attempt.launched_at = event.at
        job.first_started_at = job.first_started_at or event.at
        job.starts += 1
        log(queue, cluster, job, event.at, logbook.executing)
        started = public.JobStarted(job.attempt.runs[0].claim.machine, job.attempts)
        announce(queue, cluster, job.proc, event.at, started)
    return (job,)


def _run_observed(queue: Queue, event: events.RunObserved) -> Sequence[Job]:
    cluster, job = _find(queue, event.attempt)
    attempt = job.attempt
    assert attempt
    run = attempt.runs[event.attempt.node]
    if event.machine_suspended != run.machine_suspended:
        verb = "suspended" if event.machine_suspended else "continued"
        _note(job, event.at, f"{verb} by the policy of {run.claim.machine}")
    run.stopped, run.machine_suspended = event.stopped, event.machine_suspended
    stopped = any(other.stopped for other in attempt.runs)
    if stopped != bool(attempt.stopped_since):
        attempt.stopped_seconds = attempt.stopped_for(event.at)
        attempt.stopped_since = event.at if stopped else 0.0
        job.times_stopped += stopped
        log(queue, cluster, job, event.at, logbook.suspended if stopped else logbook.unsuspended)
        announce(queue, cluster, job.proc, event.at, _suspension(job) if stopped else public.JobContinued())
    return (job,)


def _suspension(job: Job) -> public.JobSuspended:
    if not job.stops:
        return public.JobSuspended("suspended by its machine")
    return public.JobSuspended(job.stops[0].reason, paused=job.stops[0].source == SCHEDULER)


def _run_ended(queue: Queue, event: events.RunEnded) -> Sequence[Job]:
    cluster, job = _find(queue, event.attempt)
    assert job.attempt
    run = job.attempt.runs[event.attempt.node]
    run.ending, run.usage = event.ending, event.usage
    if event.decisive:
        job.attempt.ending = event.ending
        job.completions += event.ending.kind is End.EXITED
    if event.attempt.node == 0 and event.usage.memory_kib:
        log(queue, cluster, job, event.at, logbook.image_size)
    return (job,)


def _job_requeued(queue: Queue, event: events.JobRequeued) -> Sequence[Job]:
    cluster, job = _find(queue, event.job)
    assert job.attempt and job.attempt.ending
    ending, launched = job.attempt.ending, job.attempt.launched_at
    _close_attempt(job, event.at)
    if ending.kind is End.FAILED:
        log(queue, cluster, job, event.at, logbook.failed)
    if launched:
        log(queue, cluster, job, event.at, logbook.evicted)
        announce(queue, cluster, job.proc, event.at, public.JobEvicted(f"it {ending}", ending.code))
    _move(cluster, job, Trigger.REQUEUE, event.at)
    if job.phase is not Phase.IDLE:
        log(queue, cluster, job, event.at, logbook.held if job.holds else logbook.aborted)
    if job.phase is Phase.REMOVED:
        announce(queue, cluster, job.proc, event.at, public.JobRemoved(job.reason))
    _depart_if_done(queue, cluster, job)
    return (job,)


def _job_completed(queue: Queue, event: events.JobCompleted) -> Sequence[Job]:
    cluster, job = _find(queue, event.job)
    _close_attempt(job, event.at)
    job.holds, job.stops, job.kept, job.failed = (), (), event.kept, event.failed
    cluster.failed += event.failed
    ending = job.past[-1].ending
    code = -ending.signal if ending.signal else ending.exit_code or 0
    cluster.exits[code] = cluster.exits.get(code, 0) + 1
    if cluster.ancestry:
        cluster.codes[job.proc] = code
    _move(cluster, job, Trigger.COMPLETE, event.at)
    log(queue, cluster, job, event.at, logbook.terminated)
    completed = public.JobCompleted(not event.failed, ending.exit_code, ending.signal, job.past[-1].usage)
    announce(queue, cluster, job.proc, event.at, completed)
    _depart_if_done(queue, cluster, job)
    return (job,)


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
            _depart_if_done(queue, cluster, job)
            settled.append(job)
    return settled


def _find(queue: Queue, job: JobId | AttemptId) -> tuple[Cluster, Job]:
    cluster = queue.clusters[job.cluster]
    return cluster, cluster.jobs[job.proc]


def _move(cluster: Cluster, job: Job, trigger: Trigger, at: float) -> None:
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


def _note(job: Job, at: float, text: str) -> None:
    job.notes = (*job.notes[1 - _KEPT_NOTES :], Note(at, text))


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


def _close_attempt(job: Job, at: float) -> None:
    attempt, job.attempt = job.attempt, None
    assert attempt and attempt.ending
    if job.stops:
        # Only a workflow's stop outlasts the attempt: it also keeps the job from starting.
        job.stops = tuple(stop for stop in job.stops if stop.inherited)
    if attempt.ending.kind is End.REFUSED and not attempt.launched_at:
        return
    run = attempt.runs[0]
    usage, used = run.usage, job.used
    if attempt.ending.kind is End.LOST and attempt.launched_at:
        usage = replace(usage, wall_seconds=max(usage.wall_seconds, at - attempt.launched_at))
    slot = run.launch.slot if run.launch else run.claim.slot
    past = PastAttempt(attempt.number, slot, run.claim.resources, attempt.started_at, attempt.ending, usage)
    job.used = Usage(
        used.wall_seconds + usage.wall_seconds,
        used.stopped_seconds + usage.stopped_seconds,
        used.user_seconds + sum([run.usage.user_seconds for run in attempt.runs]),
        used.system_seconds + sum([run.usage.system_seconds for run in attempt.runs]),
        max(used.memory_kib, usage.memory_kib),
        max(used.disk_kib, usage.disk_kib),
    )
    job.past = (*job.past[1 - _KEPT_ATTEMPTS :], past)


def _depart_if_done(queue: Queue, cluster: Cluster, job: Job) -> None:
    if job.phase in FINISHED and not job.unlogged and not job.kept:
        queue.departed_jobs.append(cluster.jobs.pop(job.proc))
        if not cluster.jobs:
            queue.departed_clusters[cluster.id] = queue.clusters.pop(cluster.id)


_CHANGES: dict[type, Callable[[Queue, Cluster, Job, Any], None]] = {
    events.JobsHeld: _held,
    events.JobsReleased: _released,
    events.JobsRemoved: _removed,
    events.JobsStopped: _stopped,
    events.JobsContinued: _continued,
    events.JobsEvicted: _evicted,
    events.JobsEdited: _edited,
    events.JobsLetGo: _let_go,
}
_OTHERS: dict[type, Callable[[Queue, Any], Sequence[Job]]] = {
    events.QueueCreated: _queue_created,
    events.QueueSwitched: _queue_switched,
    events.JobsSubmitted: _jobs_submitted,
    events.JobsMaterialized: _jobs_materialized,
    events.WorkflowsAnnotated: _workflows_annotated,
    events.AttemptStarted: _attempt_started,
    events.RunLaunched: _run_launched,
    events.RunObserved: _run_observed,
    events.RunEnded: _run_ended,
    events.JobRequeued: _job_requeued,
    events.JobCompleted: _job_completed,
    events.LogsWritten: _logs_written,
}
