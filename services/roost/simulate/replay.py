"""A workload through the real cores."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

from roost.classad import AdTable
from roost.schedd.core import events
from roost.simulate.policies import Policy
from roost.simulate.worker import Process, Worker
from roost.simulate.workload import Outcome, Span, TracedJob, Workload
from roost.simulate.world import World
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.errors import RefusedError
from roost.wire.jobs import Attributes, Ending, JobId, Universe
from roost.wire.machines import HEARTBEAT_SECONDS
from roost.wire.starter import Run

# Daemons look about them every second or so. Months of that would take days to replay.
_TIMER_SECONDS = 60.0
_PROMPT_SECONDS = 0.5
# The cores take a moment to start and end a job, which its limit must allow for.
_LIMIT_MARGIN_SECONDS = 1
_GIVE_UP_SECONDS = 86400.0


def replay(
    workload: Workload, policy: Policy, progress: Callable[[int], None] = lambda done: None
) -> Outcome:
    return _Replay(workload, policy, progress).play()


class _Replay(World):
    def __init__(self, workload: Workload, policy: Policy, progress: Callable[[int], None]) -> None:
        self._jobs, self._progress = workload.jobs, progress
        self._outcome = Outcome(policy.name)
        self._indexes: dict[JobId, int] = {}
        # For each attempt under way, what it has run so far, and how many of its nodes are left.
        self._spans: defaultdict[tuple[int, ...], list[Span]] = defaultdict(list)
        self._nodes: defaultdict[tuple[int, ...], int] = defaultdict(int)
        self._polled: set[Worker] = set()
        self._stirred_at = self._heartbeat_at = self._origin = 0.0
        super().__init__(policy.queue, policy.matching, policy.machines)

    def play(self) -> Outcome:
        self.run(1)
        self._origin = self.now
        for _, together in groupby(enumerate(self._jobs), _submission):
            indexes = [index for index, _ in together]
            self.run(max(0.0, self._origin + self._jobs[indexes[0]].submitted - self.now))
            self._submit(indexes)
        # A policy may keep a job from ever finishing.
        patience = _GIVE_UP_SECONDS + 2 * max(job.seconds for job in self._jobs)
        ends = self._outcome.ends
        while (done := len(ends)) < len(self._indexes) and self.run(patience, lambda: len(ends) > done):
            pass
        # The last job's other nodes.
        self.run(_PROMPT_SECONDS)
        for worker in self.workers.values():
            for process in worker.processes.values():
                if process.since is not None:
                    self.ran(process, process.since)
        self._outcome.lost += [span for spans in self._spans.values() for span in spans]
        return self._outcome

    def _submit(self, indexes: list[int]) -> None:
        ads = [_ad(self._jobs[index]) for index in indexes]
        columns = {name: [ad.get(name) for ad in ads] for name in {name: 0 for ad in ads for name in ad}}
        common = {name: ads[0][name] for name, column in columns.items() if len(set(column)) == 1}
        table = AdTable(len(ads), common, {name: c for name, c in columns.items() if name not in common})
        # As an admin, since the pool has already let each job be charged as it asked.
        caller, self._stirred_at = Address(Role.ADMIN, self._jobs[indexes[0]].user), self.now
        reserved = self.ask(SCHEDD, wire.ReserveCluster(), caller)
        assert isinstance(reserved, wire.ClusterReserved)
        try:
            self.ask(SCHEDD, wire.SubmitJobs(str(reserved.cluster), reserved.cluster, table), caller)
        except RefusedError:
            return
        self._indexes |= {JobId(reserved.cluster, proc): index for proc, index in enumerate(indexes)}

    def seconds_of(self, run: Run) -> float:
        return self._jobs[self._indexes[JobId(*run.attempt[:2])]].seconds

    def started(self, worker: Worker, process: Process) -> None:
        self._nodes[process.run.attempt[:3]] += 1
        ad = worker.machine.settings.ad
        interferes = ad["SUSPEND"] is not False or ad["PREEMPT"] is not False
        if worker not in self._polled and (interferes or any(s.ad for s in worker.machine.settings.slots)):
            self._polled.add(worker)
            self.at(self.now + _TIMER_SECONDS, lambda: self._poll(worker))

    def _poll(self, worker: Worker) -> None:
        worker.poll()
        if worker.processes:
            self.at(self.now + _TIMER_SECONDS, lambda: self._poll(worker))
        else:
            self._polled.remove(worker)

    def ran(self, process: Process, since: float) -> None:
        cores = self._jobs[self._indexes[process.job]].need.cores
        self._spans[process.run.attempt[:3]].append(
            Span(since - self._origin, self.now - self._origin, cores)
        )

    def ended(self, process: Process, ending: Ending) -> None:
        outcome, attempt, self._stirred_at = self._outcome, process.run.attempt[:3], self.now
        if ending.exit_code == 0 and process.run.attempt.node == 0:
            outcome.ends[self._indexes[process.job]] = self.now - self._origin
            self._progress(len(outcome.ends))
        self._nodes[attempt] -= 1
        if not self._nodes[attempt]:
            del self._nodes[attempt]
            succeeded = ending.exit_code == 0 or self._indexes[process.job] in outcome.ends
            (outcome.useful if succeeded else outcome.lost).extend(self._spans.pop(attempt, ()))
            outcome.kills += not succeeded

    def committed(self, daemon: Address, decided: Sequence[object]) -> None:
        self._outcome.pauses += sum(isinstance(event, events.JobsStopped) for event in decided)

    def wake(self, address: Address, when: float | None) -> None:
        if when is not None and address.role is not Role.STARTD and when > self._stirred_at + _PROMPT_SECONDS:
            when = max(when, self.now + max(_TIMER_SECONDS, self.now - self._stirred_at))
        super().wake(address, when)

    def _settle(self, address: Address) -> None:
        # No machine fails here, so heartbeats need not be sent one by one.
        if address == NEGOTIATOR and self.now >= self._heartbeat_at:
            self._heartbeat_at = self.now + HEARTBEAT_SECONDS
            self.negotiator.roster.excuse_all(self.now)
        super()._settle(address)


def _submission(entry: tuple[int, TracedJob]) -> tuple[bool, int]:
    index, job = entry
    return (False, index) if job.cluster is None or job.nodes != 1 else (True, job.cluster)


def _ad(job: TracedJob) -> Attributes:
    ad: Attributes = {"RequestCpus": job.need.cores, "RequestMemory": job.need.memory_mb}
    ad["JobUniverse"] = int(Universe.VANILLA if job.nodes == 1 else Universe.PARALLEL)
    if job.nodes and job.nodes > 1:
        ad["MinHosts"] = ad["MaxHosts"] = job.nodes
    if job.need.gpus:
        ad["RequestGPUs"] = job.need.gpus
    if job.limit_seconds is not None:
        ad["AllowedExecuteDuration"] = math.ceil(job.limit_seconds) + _LIMIT_MARGIN_SECONDS
    return ad | job.attributes
