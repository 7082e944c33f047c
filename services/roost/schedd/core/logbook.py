"""What a job's event log says of each turn in its life. Entries wait in their shadow's outbox."""

import os.path
from bisect import bisect_right
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from roost.classad import is_true
from roost.classad.limits import BRIEF_STEPS
from roost.formats import eventlog
from roost.schedd.core.ads import JobAd
from roost.schedd.core.state import Cluster, Job, Queue, Run
from roost.wire.joblog import LogEntry
from roost.wire.jobs import End, Usage
from roost.wire.tracking import POST_SCRIPT_OF

# An entry's number is that of its journal event, then a count. So a later release may log more or less
# for an event, and the shadow's place in a replayed outbox still holds.
_COUNT_BITS = 26

Placed = TypeVar("Placed", bound=eventlog.Executing)
Describe = Callable[[JobAd], eventlog.LogEvent]


def log(queue: Queue, cluster: Cluster, job: Job, at: float, describe: Describe) -> None:
    if not (cluster.logged or job.edits) or job.proc >= cluster.materialized:
        return
    if cluster.ancestry and cluster.has(POST_SCRIPT_OF.lower()):
        if describe is not terminated:
            return
        describe = _post_script_terminated
    ad = JobAd(cluster, job, at)
    for attribute in ("UserLog", "DAGManNodesLog"):
        if (name := ad.text(attribute)) and name != os.devnull:
            outbox = queue.outboxes.setdefault(cluster.shadow.name, [])
            number = max(queue.events << _COUNT_BITS, outbox[-1].number + 1 if outbox else 0)
            xml = attribute == "UserLog" and is_true(ad.lookup("userlogusexml"))
            path = name if name[0] == "/" else os.path.join(ad.text("Iwd"), name)
            outbox.append(LogEntry(number, path, describe(ad), xml))
            job.unlogged += 1
            cluster.unlogged += 1


def entries_through(queue: Queue, shadow: str, last: int) -> list[LogEntry]:
    outbox = queue.outboxes.get(shadow, [])
    return outbox[: bisect_right(outbox, last, key=lambda entry: entry.number)]


def as_written(queue: Queue, entry: LogEntry) -> LogEntry:
    """A POST script is a job only to us. DAGMan's log has it under the id of its node's job."""
    if not isinstance(event := entry.event, eventlog.PostScriptTerminated):
        return entry
    node = queue.clusters[event.cluster].common.lookup(POST_SCRIPT_OF.lower())
    return replace(entry, event=replace(event, cluster=node if type(node) is int else 0))


def has_logged_submission(queue: Queue, cluster: Cluster) -> bool:
    return (
        not cluster.unlogged
        or queue.outboxes[cluster.shadow.name][0].number >> _COUNT_BITS > cluster.first_event
    )


def submitted(ad: JobAd) -> eventlog.LogEvent:
    notes, node = ad.text("SubmitEventNotes"), ad.text("DAGNodeName")
    return eventlog.Submitted(*_head(ad), _address(ad.cluster.submit_host or ad.cluster.host), notes, node)


def executing(ad: JobAd) -> eventlog.LogEvent:
    return _placed(eventlog.Executing, ad, _run(ad))


def node_executing(node: int, ad: JobAd) -> eventlog.LogEvent:
    return replace(_placed(eventlog.NodeExecuting, ad, _run(ad, node)), node=node)


def node_terminated(node: int, ad: JobAd) -> eventlog.LogEvent:
    run = _run(ad, node)
    assert run.ending
    code, signal, usage = run.ending.exit_code or 0, run.ending.signal, _usage(run.usage)
    return eventlog.NodeTerminated(*_head(ad), code, signal, run=usage, total=usage, node=node)


def _placed(kind: type[Placed], ad: JobAd, run: Run) -> Placed:
    assert run.launch
    has = run.claim.resources.get
    amounts = has("Cpus", 0), has("Memory", 0), has("Disk", 0), has("GPUs", 0)
    host = _address(run.claim.machine)
    return kind(*_head(ad), host, run.launch.slot, run.launch.scratch, *amounts)


def image_size(ad: JobAd) -> eventlog.LogEvent:
    kib = _run(ad).usage.memory_kib
    return eventlog.ImageSizeUpdated(*_head(ad), kib, (kib + 1023) // 1024, kib)


def suspended(ad: JobAd) -> eventlog.LogEvent:
    return eventlog.Suspended(*_head(ad))


def unsuspended(ad: JobAd) -> eventlog.LogEvent:
    return eventlog.Unsuspended(*_head(ad))


def held(ad: JobAd) -> eventlog.LogEvent:
    hold = ad.job.holds[0]
    return eventlog.Held(*_head(ad), hold.reason, hold.code, hold.subcode)


def released(ad: JobAd) -> eventlog.LogEvent:
    return eventlog.Released(*_head(ad), ad.job.reason)


def aborted(ad: JobAd) -> eventlog.LogEvent:
    return eventlog.Aborted(*_head(ad), ad.job.reason)


def failed(ad: JobAd) -> eventlog.LogEvent:
    last = ad.job.past[-1]
    return eventlog.RemoteError(
        *_head(ad), last.slot, last.ending.reason, last.ending.code, last.ending.subcode
    )


def evicted(ad: JobAd) -> eventlog.LogEvent:
    last = ad.job.past[-1]
    if last.ending.kind is End.LOST:
        return eventlog.ReconnectFailed(*_head(ad), last.slot, last.ending.reason)
    return eventlog.Evicted(*_head(ad), f"The job {last.ending}", _usage(last.usage), _resources(ad))


def terminated(ad: JobAd) -> eventlog.LogEvent:
    last = ad.job.past[-1]
    return eventlog.Terminated(
        *_head(ad),
        exit_code=last.ending.exit_code or 0,
        signal=last.ending.signal,
        run=_usage(last.usage),
        total=_usage(ad.job.used),
        resources=_resources(ad),
    )


def _post_script_terminated(ad: JobAd) -> eventlog.LogEvent:
    end = ad.job.past[-1].ending
    return eventlog.PostScriptTerminated(*_head(ad), end.exit_code or 0, end.signal, ad.text("DAGNodeName"))


def _head(ad: JobAd) -> tuple[int, int, float]:
    return ad.job.cluster, ad.job.proc, ad.now


def _run(ad: JobAd, node: int = 0) -> Run:
    assert ad.job.attempt
    return ad.job.attempt.runs[node]


def _address(host: str) -> str:
    # Readers of these logs expect an address in angle brackets.
    return f"<127.0.0.1:0?alias={host}>"


def _usage(usage: Usage) -> eventlog.Usage:
    return eventlog.Usage(usage.user_seconds, usage.system_seconds, usage.sent_bytes, usage.received_bytes)


def _resources(ad: JobAd) -> tuple[eventlog.Resource, ...]:
    last = ad.job.past[-1]
    usage = last.usage
    measured = {
        "Cpus": round((usage.user_seconds + usage.system_seconds) / max(usage.wall_seconds, 1), 2),
        "Memory": (usage.memory_kib + 1023) // 1024,
        "Disk": usage.disk_kib,
    }
    return tuple(
        eventlog.Resource(name, measured.get(name), ad.number(f"Request{name}", BRIEF_STEPS), amount)
        for name, amount in sorted(last.resources.items())
    )
