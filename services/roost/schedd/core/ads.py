"""A job as a ClassAd. Nothing is copied: state is read through HTCondor's attribute names on demand."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Self

from roost.classad import Attribute, Expr, evaluate_attribute, references
from roost.classad.limits import BRIEF_STEPS
from roost.schedd.core.lifecycle import STATUS_OF, Phase
from roost.schedd.core.state import SCHEDULER, Cluster, Job, PastAttempt
from roost.wire.jobs import Attributes, End, Ending, HoldCode, JobStatus, Usage

# For the numbers and names that are read from every job of a slice, such as JobPrio.
PLAIN_STEPS = 200


class JobAd:
    __slots__ = ("cluster", "job", "now", "proc")

    def __init__(self, cluster: Cluster, job: Job, now: float, proc: int | None = None) -> None:
        self.cluster = cluster
        self.job = job
        self.now = now
        self.proc = job.proc if proc is None else proc

    def lookup(self, key: str, /) -> Attribute | None:
        if (compute := _BY_KEY.get(key)) and (value := compute(self)) is not None:
            return value
        if self.job.edits:
            for name, value in self.job.edits.items():
                if name.lower() == key:
                    return value
        if column := self.cluster.columns.get(key):
            return column[self.proc]
        return self.cluster.common.lookup(key)

    def over(self, jobs: Iterable[Job]) -> Iterator[Self]:
        """Stands for each of these jobs of its cluster in turn, which is quicker than an ad for each."""
        for job in jobs:
            self.job, self.proc = job, job.proc
            yield self

    def number(self, name: str, steps: int = PLAIN_STEPS) -> float | None:
        value = evaluate_attribute(name, self, now=self.now, steps=steps)
        # The plus makes a boolean a number, as stored records need.
        return +value if isinstance(value, int | float) and abs(value) < 1e18 else None

    def text(self, name: str) -> str:
        value = evaluate_attribute(name, self, now=self.now, steps=PLAIN_STEPS)
        return value if isinstance(value, str) else ""

    def own(self) -> Attributes:
        """What this job has beyond its cluster's common attributes, spelt as they are where both have it."""
        found = {
            name: value
            for name, column in self.cluster.table.columns.items()
            if (value := column[self.proc]) is not None
        }
        found.update(self.job.edits or ())
        for name, compute in _COMPUTED.items():
            if (value := compute(self)) is not None:
                found[name] = value
        return found

    def whole(self) -> Attributes:
        return self.cluster.table.common | self.own()

    def project(self, names: Iterable[str]) -> Attributes:
        """These attributes, and all that their expressions read."""
        found: Attributes = {}
        pending = list(names)
        seen = None
        for name in pending:
            if (value := self.lookup(name.lower())) is None:
                continue
            found[name] = value
            if type(value) is Expr:
                read = references(value)
                if read.opaque:
                    return self.everything_visible()
                seen = seen or {name.lower() for name in pending}
                fresh = sorted((read.my | read.bare) - seen)
                seen.update(fresh)
                pending += fresh
        return found

    def everything_visible(self) -> Attributes:
        return self.whole()


class PublicAd(JobAd):
    """All that another user may know of a job."""

    __slots__ = ()

    def lookup(self, key: str, /) -> Attribute | None:
        if key not in _PUBLIC_KEYS:
            return None
        # An expression could spell out what is private, so only its value shows.
        whole = JobAd(self.cluster, self.job, self.now, self.proc)
        value = evaluate_attribute(key, whole, now=self.now, steps=BRIEF_STEPS)
        return value if isinstance(value, int | float | str) else None

    def everything_visible(self) -> Attributes:
        return self.project(PUBLIC_ATTRIBUTES)


def status_of(job: Job) -> JobStatus:
    if job.phase is Phase.RUNNING and is_suspended(job):
        return JobStatus.SUSPENDED
    return STATUS_OF[job.phase]


def is_suspended(job: Job) -> bool:
    """By a person or a machine. A pause by the scheduler does not count."""
    if job.stops and any(stop.source != SCHEDULER for stop in job.stops):
        return True
    return job.attempt is not None and any(run.machine_suspended for run in job.attempt.runs)


def failures_of(job: Job) -> list[PastAttempt]:
    """The past attempts for which the machine might be to blame."""
    return [
        past
        for past in job.past
        if (ending := past.ending).kind in (End.FAILED, End.LOST) or ending.exit_code or ending.signal
        if ending.kind is not End.EVICTED and ending.code != HoldCode.OUT_OF_RESOURCES and not ending.kept
    ]


def spelling(cluster: Cluster, job: Job, name: str) -> str:
    """How the job already spells an attribute, so that it never has one under two names."""
    key = name.lower()
    edited = next((other for other in job.edits if other.lower() == key), None) if job.edits else None
    return edited or cluster.spellings.get(key) or COMPUTED_NAMES.get(key, name)


def _latest_usage(job: Job) -> Usage | None:
    return job.attempt.runs[0].usage if job.attempt else job.past[-1].usage if job.past else None


def _exit(job: Job) -> Ending | None:
    """How it last ended by itself, for as long as no later attempt has ended otherwise."""
    ending = (job.attempt and job.attempt.ending) or (job.past[-1].ending if job.past else None)
    return ending if ending and ending.kind is End.EXITED else None


def _eviction(job: Job) -> Ending | None:
    return job.past[-1].ending if job.past and job.past[-1].ending.kind is End.EVICTED else None


def _last(job: Job) -> PastAttempt | None:
    return job.past[-1] if job.past else None


def _wall_seconds(ad: JobAd) -> float:
    attempt = ad.job.attempt
    if attempt is None or not attempt.launched_at:
        return ad.job.used.wall_seconds
    current = attempt.runs[0].usage.wall_seconds if attempt.ending else max(0.0, ad.now - attempt.launched_at)
    return ad.job.used.wall_seconds + current


def _peak_memory_kib(job: Job) -> int | None:
    return max(job.used.memory_kib, job.attempt.runs[0].usage.memory_kib if job.attempt else 0) or None


def _peak_disk_kib(job: Job) -> int | None:
    return max(job.used.disk_kib, job.attempt.runs[0].usage.disk_kib if job.attempt else 0) or None


def _current_start(job: Job) -> int | None:
    return int(job.attempt.started_at) if job.attempt else int(job.past[-1].started_at) if job.past else None


def _provisioned(resource: str) -> Callable[[JobAd], int | None]:
    def compute(ad: JobAd) -> int | None:
        job = ad.job
        held = (
            job.attempt.runs[0].claim.resources if job.attempt else job.past[-1].resources if job.past else {}
        )
        return held.get(resource)

    return compute


def _last_failed_machine(job: Job) -> str | None:
    failures = failures_of(job)
    if failures and job.phase is Phase.COMPLETED and not job.failed and failures[-1] is job.past[-1]:
        # Its exit code was its success_exit_code.
        failures.pop()
    return failures[-1].machine if failures else None


def _is_transferring(job: Job, direction: str) -> bool | None:
    return any(run.transferring == direction for run in job.attempt.runs) or None if job.attempt else None


def _stop_reason(job: Job, paused: bool) -> str | None:
    return next((stop.reason for stop in job.stops if (stop.source == SCHEDULER) == paused), None)


# None means that the job has no such attribute yet, and lets the submitted one show.
_COMPUTED: dict[str, Callable[[JobAd], Attribute | None]] = {
    "ClusterId": lambda ad: ad.cluster.id,
    "ProcId": attrgetter("proc"),
    "Owner": lambda ad: ad.cluster.owner,
    "SubmitHost": lambda ad: ad.cluster.submit_host or None,
    "QDate": lambda ad: int(ad.cluster.submitted_at),
    "GlobalJobId": lambda ad: f"{ad.cluster.host}#{ad.cluster.id}.{ad.proc}#{int(ad.cluster.submitted_at)}",
    "TotalSubmitProcs": lambda ad: ad.cluster.table.count,
    "DAGManJobId": lambda ad: ad.cluster.ancestry[-1] if ad.cluster.ancestry else None,
    "JobStatus": lambda ad: status_of(ad.job).value,
    "LastJobStatus": lambda ad: None if ad.job.last_phase is None else STATUS_OF[ad.job.last_phase].value,
    "EnteredCurrentStatus": lambda ad: int(ad.job.entered_at),
    "CompletionDate": lambda ad: int(ad.job.entered_at) if ad.job.phase is Phase.COMPLETED else None,
    "NumJobStarts": lambda ad: ad.job.starts,
    "NumShadowStarts": lambda ad: ad.job.attempts,
    "JobRunCount": lambda ad: ad.job.attempts,
    "NumJobCompletions": lambda ad: ad.job.completions,
    "NumHolds": lambda ad: ad.job.times_held,
    "TotalSuspensions": lambda ad: ad.job.times_stopped,
    "CurrentHosts": lambda ad: len(ad.job.attempt.runs) if ad.job.attempt else 0,
    "RemoteHost": lambda ad: (
        (run.launch.slot if run.launch else run.claim.slot)
        if (run := ad.job.attempt and ad.job.attempt.runs[0])
        else None
    ),
    "AllRemoteHosts": lambda ad: (
        ",".join(run.claim.slot for run in ad.job.attempt.runs)
        if ad.job.attempt and ad.cluster.parallel
        else None
    ),
    "JobPid": lambda ad: launch.pid if (launch := ad.job.attempt and ad.job.attempt.runs[0].launch) else None,
    "AssignedGPUs": lambda ad: (
        ",".join(launch.gpus) or None
        if (launch := ad.job.attempt and ad.job.attempt.runs[0].launch)
        else None
    ),
    "LastRemoteHost": lambda ad: last.slot if (last := _last(ad.job)) else None,
    "LastFailedMachine": lambda ad: _last_failed_machine(ad.job) if ad.job.past else None,
    "TransferringInput": lambda ad: _is_transferring(ad.job, "input"),
    "TransferringOutput": lambda ad: _is_transferring(ad.job, "output"),
    # As the submit host sees it.
    "BytesSent": lambda ad: float(ad.job.used.received_bytes) or None,
    "BytesRecvd": lambda ad: float(ad.job.used.sent_bytes) or None,
    "JobStartDate": lambda ad: int(ad.job.first_started_at) or None,
    "JobCurrentStartDate": lambda ad: _current_start(ad.job),
    "JobCurrentStartExecutingDate": lambda ad: _current_start(ad.job) if ad.job.starts else None,
    "ShadowBday": lambda ad: int(ad.job.attempt.started_at) if ad.job.attempt else None,
    "RemoteWallClockTime": _wall_seconds,
    "LastRemoteWallClockTime": lambda ad: last.usage.wall_seconds if (last := _last(ad.job)) else None,
    "CommittedTime": lambda ad: (
        int(ad.job.past[-1].usage.wall_seconds) if ad.job.past and ad.job.phase is Phase.COMPLETED else 0
    ),
    "CumulativeSuspensionTime": lambda ad: int(
        ad.job.used.stopped_seconds + (ad.job.attempt.stopped_for(ad.now) if ad.job.attempt else 0)
    ),
    "LastSuspensionTime": lambda ad: int(ad.job.attempt.stopped_since) if ad.job.attempt else 0,
    "RemoteUserCpu": lambda ad: usage.user_seconds if (usage := _latest_usage(ad.job)) else 0.0,
    "RemoteSysCpu": lambda ad: usage.system_seconds if (usage := _latest_usage(ad.job)) else 0.0,
    "CumulativeRemoteUserCpu": lambda ad: ad.job.used.user_seconds,
    "CumulativeRemoteSysCpu": lambda ad: ad.job.used.system_seconds,
    "ResidentSetSize": lambda ad: _peak_memory_kib(ad.job),
    "ImageSize": lambda ad: _peak_memory_kib(ad.job),
    "MemoryUsage": lambda ad: (kib + 1023) // 1024 if (kib := _peak_memory_kib(ad.job)) else None,
    "DiskUsage": lambda ad: _peak_disk_kib(ad.job),
    "CpusProvisioned": _provisioned("Cpus"),
    "MemoryProvisioned": _provisioned("Memory"),
    "DiskProvisioned": _provisioned("Disk"),
    "GPUsProvisioned": _provisioned("GPUs"),
    "ExitBySignal": lambda ad: (ending := _exit(ad.job)) is not None and ending.signal is not None,
    "ExitCode": lambda ad: ending.exit_code if (ending := _exit(ad.job)) else None,
    "ExitStatus": lambda ad: (ending.exit_code or 0) if (ending := _exit(ad.job)) else 0,
    "ExitSignal": lambda ad: ending.signal if (ending := _exit(ad.job)) else None,
    "JobCoreDumped": lambda ad: (ending.core_dumped or None) if (ending := _exit(ad.job)) else None,
    "VacateReason": lambda ad: ending.reason if (ending := _eviction(ad.job)) else None,
    "VacateReasonCode": lambda ad: ending.code if (ending := _eviction(ad.job)) else None,
    "HoldReason": lambda ad: ad.job.holds[0].reason if ad.job.holds else None,
    "HoldReasonCode": lambda ad: ad.job.holds[0].code if ad.job.holds else None,
    "HoldReasonSubCode": lambda ad: ad.job.holds[0].subcode if ad.job.holds else None,
    "LastHoldReason": lambda ad: ad.job.last_hold.reason if ad.job.last_hold else None,
    "LastHoldReasonCode": lambda ad: ad.job.last_hold.code if ad.job.last_hold else None,
    "LastHoldReasonSubCode": lambda ad: ad.job.last_hold.subcode if ad.job.last_hold else None,
    "ReleaseReason": lambda ad: ad.job.reason or None if status_of(ad.job) != JobStatus.REMOVED else None,
    "RemoveReason": lambda ad: ad.job.reason if STATUS_OF[ad.job.phase] == JobStatus.REMOVED else None,
    "SuspendReason": lambda ad: _stop_reason(ad.job, paused=False) if ad.job.stops else None,
    "PausedFor": lambda ad: _stop_reason(ad.job, paused=True) if ad.job.stops else None,
}
_BY_KEY = {name.lower(): compute for name, compute in _COMPUTED.items()}

COMPUTED_NAMES = {name.lower(): name for name in _COMPUTED}
# Estimates that a submit file may give, until there is a measurement.
ESTIMATES = frozenset({"imagesize", "diskusage", "memoryusage", "lastfailedmachine"})

PUBLIC_ATTRIBUTES = (
    *("ClusterId", "ProcId", "Owner", "User", "QDate", "JobStatus", "EnteredCurrentStatus", "JobUniverse"),
    *("JobPrio", "RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "AcctGroup", "DAGManJobId"),
    *("RemoteHost", "JobStartDate", "JobCurrentStartDate", "CompletionDate", "RemoteWallClockTime"),
    *("NumJobStarts", "HoldReasonCode", "TotalSubmitProcs"),
)
_PUBLIC_KEYS = frozenset(name.lower() for name in PUBLIC_ATTRIBUTES)
