"""Batches and machines as a person sees them: what `roost watch`, `roost status` and the dashboard show."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from roost.classad import ClassAd
from roost.wire.addresses import DAGMAN
from roost.wire.batches import Batch, Batches
from roost.wire.errors import UnreachableError
from roost.wire.workflows import Dags, DagSummary, ListDags, NodeCounts

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool

_AMOUNTS = ("Cpus", "Memory", "GPUs")
MACHINE_ATTRIBUTES = (
    *("Machine", "Name", "State", "Activity", "JobId", "RemoteOwner", "TotalLoadAvg"),
    *("Draining", "DrainReason", "ShuttingDown", "IsOwner"),
    *(prefix + name for prefix in ("", "Total") for name in _AMOUNTS),
)


class Counts(NamedTuple):
    """Of jobs, or of a DAG's nodes, in the order of a progress bar."""

    succeeded: int = 0
    failed: int = 0
    removed: int = 0
    running: int = 0
    held: int = 0
    idle: int = 0
    # Nodes whose turn has not come, and those whose turn never will.
    waiting: int = 0
    futile: int = 0

    @property
    def total(self) -> int:
        return sum(self)

    @property
    def finished(self) -> int:
        return self.succeeded + self.failed + self.removed + self.futile

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {state}" for state, count in self._asdict().items() if count)


class Standing(NamedTuple):
    """How one batch is getting on."""

    batch: Batch
    counts: Counts
    # None for another user's DAG, whose counts are then those of its jobs in the queue.
    dag: DagSummary | None = None

    @property
    def over(self) -> bool:
        jobs = self.batch.jobs
        return not (jobs.idle or jobs.running or jobs.held)

    @property
    def state(self) -> str:
        jobs = self.batch.jobs
        if self.over:
            return "failed" if jobs.failed else "removed" if jobs.removed else "succeeded"
        if self.dag and jobs.running and self.dag.state in ("halted", "stopped"):
            return "halted" if self.dag.state == "halted" else "suspended"
        return "running" if jobs.running else "idle" if jobs.idle else "held"


async def standings(pool: "AsyncPool", batches: Batches) -> list[Standing]:
    dags: dict[int, DagSummary] = {}
    if ids := [batch.cluster for batch in batches.batches if batch.below is not None]:
        # Without dagman there are still the jobs to show, so it is not waited for.
        with suppress(UnreachableError):
            found = await pool.session.ask(DAGMAN, ListDags(ids), Dags, 3, patience=0)
            dags = {dag.id: dag for dag in found.dags}
    return [_standing(batch, dags.get(batch.cluster)) for batch in batches.batches]


def _standing(batch: Batch, dag: DagSummary | None) -> Standing:
    if dag:
        return Standing(batch, node_counts(dag.nodes, dag.idle, dag.running, dag.held), dag)
    jobs = batch.jobs if batch.below is None or not batch.below.total else batch.below
    return Standing(batch, Counts(*(getattr(jobs, state, 0) for state in Counts._fields)))


def node_counts(nodes: NodeCounts, idle_jobs: int, running_jobs: int, held_jobs: int) -> Counts:
    """A node may have many jobs, so the queued nodes are shared out: to running jobs first."""
    running = min(nodes.queued, running_jobs)
    held = min(nodes.queued - running, held_jobs)
    idle = min(nodes.queued - running - held, idle_jobs)
    active = nodes.pre + nodes.post + nodes.queued - held - idle
    return Counts(nodes.done, nodes.failed, 0, active, held, idle + nodes.ready, nodes.waiting, nodes.futile)


class Use(NamedTuple):
    used: float
    total: float


class Machine(NamedTuple):
    name: str
    # busy, idle, owner, draining, drained or stopping
    state: str
    cpus: Use
    memory_mb: Use
    gpus: Use
    jobs: int
    stopped_jobs: int
    load: float
    drain_reason: str
    slots: list[ClassAd]


async def machines(
    pool: "AsyncPool", names: Sequence[str] | None = None, *, attributes: Sequence[str] = ()
) -> list[Machine]:
    """Each machine, summed over its slots, whose ads also have these `attributes`."""
    return summarize_slots(await pool.slots(names, attributes=[*MACHINE_ATTRIBUTES, *attributes]))


def summarize_slots(slots: Iterable[ClassAd]) -> list[Machine]:
    return [_machine(list(own)) for _, own in groupby(slots, lambda slot: slot.lookup("machine"))]


def total_use(uses: Iterable[Use]) -> Use:
    return Use(*map(sum, zip((0, 0), *uses, strict=True)))


def amount(ad: ClassAd, name: str) -> float:
    return value if isinstance(value := ad.get(name), int | float) else 0


def _machine(slots: list[ClassAd]) -> Machine:
    first, jobs = slots[0], sum(slot.lookup("jobid") is not None for slot in slots)
    if "ShuttingDown" in first:
        state = "stopping"
    elif first.get("Draining") is True:
        state = "draining" if jobs else "drained"
    else:
        state = "owner" if first.get("IsOwner") is True else "busy" if jobs else "idle"
    free = [slot for slot in slots if slot.lookup("remoteowner") is None]
    cpus, memory, gpus = (_use(first, free, name) for name in _AMOUNTS)
    stopped = sum(slot.lookup("activity") == "Suspended" for slot in slots)
    load, reason = amount(first, "TotalLoadAvg"), str(first.get("DrainReason", ""))
    return Machine(str(first["Machine"]), state, cpus, memory, gpus, jobs, stopped, load, reason, slots)


def _use(machine: ClassAd, free: list[ClassAd], resource: str) -> Use:
    total = amount(machine, f"Total{resource}")
    return Use(total - sum(amount(slot, resource) for slot in free), total)
