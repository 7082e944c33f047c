"""What follows from a startd's word on an attempt.

These generators read the state again after each event, so the caller applies one before it asks for the next.
"""

from collections.abc import Iterator

from roost.formats.settings.queue import QueueSettings
from roost.schedd.core import events, growth, policy
from roost.schedd.core.ads import JobAd
from roost.schedd.core.lifecycle import Phase
from roost.schedd.core.state import SYSTEM, Attempt, Cluster, Hold, Job, Run
from roost.wire.execution import AttemptStatus
from roost.wire.jobs import AttemptId, End, Ending, Eviction, Haste, HoldCode, VacateCode

_HOLDING_CODES = (HoldCode.MACHINE_POLICY, HoldCode.OUT_OF_RESOURCES)


def current_run(job: Job | None, attempt: AttemptId, machine: str) -> Run | None:
    """None for an attempt that is over, or that is not this machine's to report on."""
    if job is None or job.attempt is None or job.attempt.number != attempt.number:
        return None
    run = job.attempt.runs[attempt.node] if 0 <= attempt.node < len(job.attempt.runs) else None
    return run if run and run.claim.machine == machine and run.ending is None else None


def observe(
    cluster: Cluster, job: Job, status: AttemptStatus, settings: QueueSettings, now: float
) -> Iterator[events.Event]:
    attempt = job.attempt
    assert attempt
    run = attempt.runs[status.attempt.node]
    if status.launch and not run.launch:
        yield events.RunLaunched(now, status.attempt, status.launch)
    ending = status.ending
    if ending is None:
        if run.launch and (status.stopped, status.machine_suspended) != (run.stopped, run.machine_suspended):
            yield events.RunObserved(now, status.attempt, status.stopped, status.machine_suspended)
        return
    if cluster.parallel:
        yield from _end_node(JobAd(cluster, job, now), attempt, status, ending)
    else:
        yield events.RunEnded(now, status.attempt, ending, status.usage)
    if all(run.ending for run in attempt.runs):
        assert attempt.ending
        yield from _conclude(JobAd(cluster, job, now), attempt.ending, settings)


def _end_node(ad: JobAd, attempt: Attempt, status: AttemptStatus, ending: Ending) -> Iterator[events.Event]:
    """Node 0's exit is the job's. The loss of any node, before that is settled, ends the attempt."""
    node, exited = status.attempt.node, ending.kind is End.EXITED
    waits_for_all = ad.text("ParallelShutdownPolicy").upper() == "WAIT_FOR_ALL"
    if attempt.ending is None:
        decisive = node == 0 or not exited
    else:
        decisive = waits_for_all and not exited and attempt.ending.kind is End.EXITED
    yield events.RunEnded(ad.now, status.attempt, ending, status.usage, decisive)
    if decisive and not (exited and waits_for_all) and not all(run.ending for run in attempt.runs):
        eviction = Eviction(Haste.FAST if exited else Haste.SOFT, f"node {node} {ending}", VacateCode.LOST)
        yield events.JobsEvicted(ad.now, [ad.job.id], "the schedd", eviction)


def _conclude(ad: JobAd, ending: Ending, settings: QueueSettings) -> Iterator[events.Event]:
    job = ad.job
    if job.phase is not Phase.REMOVING:
        if ending.kind is End.EXITED:
            yield from policy.after_exit(ad, ending, settings)
            return
        if raised := growth.raised_request(ad, ending):
            yield events.JobRequeued(ad.now, job.id)
            yield raised
            return
        if ending.kind is End.FAILED or (ending.kind is End.EVICTED and ending.code in _HOLDING_CODES):
            hold = Hold(SYSTEM, ending.reason, ending.code, ending.subcode)
            yield events.JobsHeld(ad.now, [job.id], "its machine", hold)
    yield events.JobRequeued(ad.now, job.id)
