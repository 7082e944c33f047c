"""The part of `apply` that follows an attempt from its start to its end."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from roost.schedd.core import events, letters, logbook
from roost.schedd.core.lifecycle import Phase, Trigger
from roost.schedd.core.logbook import log
from roost.schedd.core.news import announce
from roost.schedd.core.state import SCHEDULER, Attempt, Job, PastAttempt, Queue, Run
from roost.schedd.core.turns import depart_if_done, find, move, note
from roost.wire import events as public
from roost.wire.execution import KeptResult
from roost.wire.jobs import AttemptId, End, Usage

_KEPT_ATTEMPTS = 20


def attempt_started(queue: Queue, event: events.AttemptStarted) -> Sequence[Job]:
    cluster, job = find(queue, event.job)
    job.attempts += 1
    job.attempt = Attempt(
        queue.skipped_attempts + job.attempts, event.at, list(map(Run, event.claims)), borrowed=event.borrowed
    )
    queue.next_claim = max(queue.next_claim, event.claims[-1].id + 1)
    move(cluster, job, Trigger.START, event.at)
    return (job,)


def run_launched(queue: Queue, event: events.RunLaunched) -> Sequence[Job]:
    cluster, job = find(queue, event.attempt)
    assert job.attempt
    job.attempt.runs[event.attempt.node].launch = event.launch
    if cluster.parallel:
        log(queue, cluster, job, event.at, partial(logbook.node_executing, event.attempt.node))
    if event.attempt.node == 0:
        job.attempt.launched_at = event.at
        job.first_started_at = job.first_started_at or event.at
        job.starts += 1
        log(queue, cluster, job, event.at, logbook.executing)
        started = public.JobStarted(job.attempt.runs[0].claim.machine, job.attempt.number)
        announce(queue, cluster, job.proc, event.at, started)
        letters.write(queue, cluster, job, event.at)
    return (job,)


def run_observed(queue: Queue, event: events.RunObserved) -> Sequence[Job]:
    cluster, job = find(queue, event.attempt)
    attempt = job.attempt
    assert attempt
    run = attempt.runs[event.attempt.node]
    if event.machine_suspended != run.machine_suspended:
        verb = "suspended" if event.machine_suspended else "continued"
        note(job, event.at, f"{verb} by the policy of {run.claim.machine}")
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


def run_ended(queue: Queue, event: events.RunEnded) -> Sequence[Job]:
    cluster, job = find(queue, event.attempt)
    assert job.attempt
    run = job.attempt.runs[event.attempt.node]
    run.ending, run.usage = event.ending, event.usage
    if event.decisive:
        job.attempt.ending = event.ending
        job.completions += event.ending.kind is End.EXITED
    if cluster.parallel and event.ending.kind is End.EXITED:
        log(queue, cluster, job, event.at, partial(logbook.node_terminated, event.attempt.node))
    if event.attempt.node == 0 and event.usage.memory_kib:
        log(queue, cluster, job, event.at, logbook.image_size)
    return (job,)


def job_requeued(queue: Queue, event: events.JobRequeued) -> Sequence[Job]:
    cluster, job = find(queue, event.job)
    assert job.attempt and job.attempt.ending
    ending, launched = job.attempt.ending, job.attempt.launched_at
    _close_attempt(job, event.at)
    if ending.kind is End.FAILED:
        log(queue, cluster, job, event.at, logbook.failed)
    if launched:
        log(queue, cluster, job, event.at, logbook.evicted)
        announce(queue, cluster, job.proc, event.at, public.JobEvicted(f"it {ending}", ending.code))
    move(cluster, job, Trigger.REQUEUE, event.at)
    if job.phase is not Phase.IDLE:
        log(queue, cluster, job, event.at, logbook.held if job.holds else logbook.aborted)
    if job.phase is Phase.REMOVED:
        announce(queue, cluster, job.proc, event.at, public.JobRemoved(job.reason))
    depart_if_done(queue, cluster, job)
    return (job,)


def job_completed(queue: Queue, event: events.JobCompleted) -> Sequence[Job]:
    cluster, job = find(queue, event.job)
    _close_attempt(job, event.at)
    job.holds, job.stops, job.kept, job.failed = (), (), event.kept, event.failed
    cluster.failed += event.failed
    ending = job.past[-1].ending
    code = -ending.signal if ending.signal else ending.exit_code or 0
    cluster.exits[code] = cluster.exits.get(code, 0) + 1
    if cluster.ancestry:
        cluster.codes[job.proc] = code
    move(cluster, job, Trigger.COMPLETE, event.at)
    log(queue, cluster, job, event.at, logbook.terminated)
    completed = public.JobCompleted(not event.failed, ending.exit_code, ending.signal, job.past[-1].usage)
    announce(queue, cluster, job.proc, event.at, completed)
    letters.write(queue, cluster, job, event.at)
    depart_if_done(queue, cluster, job)
    return (job,)


def _close_attempt(job: Job, at: float) -> None:
    attempt, job.attempt = job.attempt, None
    assert attempt and attempt.ending
    if job.stops:
        # Only a workflow's stop outlasts the attempt: it also keeps the job from starting.
        job.stops = tuple(stop for stop in job.stops if stop.inherited)
    if attempt.ending.kind is End.REFUSED and not attempt.launched_at:
        return
    run, delivered = attempt.runs[0], job.result is not None
    keeps = attempt.ending.kept and len(attempt.runs) == 1
    job.result = (
        KeptResult(AttemptId(job.cluster, job.proc, attempt.number), attempt.ending) if keeps else None
    )
    if delivered:
        # It ran nothing, and only gives the run before it another ending.
        usage = replace(job.past[-1].usage, sent_bytes=run.usage.sent_bytes)
        job.past = (*job.past[:-1], replace(job.past[-1], ending=attempt.ending, usage=usage))
        return
    usage, used = run.usage, job.used
    if attempt.ending.kind is End.LOST and attempt.launched_at:
        usage = replace(usage, wall_seconds=max(usage.wall_seconds, at - attempt.launched_at))
    slot = run.launch.slot if run.launch else run.claim.slot
    past = PastAttempt(
        attempt.number,
        slot,
        run.claim.resources,
        attempt.started_at,
        attempt.ending,
        usage,
        run.claim.machine,
    )
    if len(attempt.runs) > 1:
        past = replace(past, machines=tuple(dict.fromkeys(run.claim.machine for run in attempt.runs)))
    job.used = Usage(
        used.wall_seconds + usage.wall_seconds,
        used.stopped_seconds + usage.stopped_seconds,
        used.user_seconds + sum([run.usage.user_seconds for run in attempt.runs]),
        used.system_seconds + sum([run.usage.system_seconds for run in attempt.runs]),
        max(used.memory_kib, usage.memory_kib),
        max(used.disk_kib, usage.disk_kib),
        used.received_bytes + usage.received_bytes,
        used.sent_bytes + usage.sent_bytes,
    ).bounded()
    job.past = (*job.past[1 - _KEPT_ATTEMPTS :], past)
