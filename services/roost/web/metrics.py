"""The pool in Prometheus's terms."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Iterable, Iterator
from typing import TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest

from roost.client import AsyncPool, RoostError
from roost.client.overview import Machine
from roost.wire.batches import Batches
from roost.wire.sharing import Shares

Answer = TypeVar("Answer")

_ANSWER_SECONDS = 3
_MACHINE_STATES = ("busy", "idle", "owner", "draining", "drained", "stopping")


class _Families(list[Metric]):
    def collect(self) -> list[Metric]:
        return self


async def health(pool: AsyncPool) -> tuple[Batches | None, list[Machine] | None, Shares | None]:
    """What the schedd, the collector and the negotiator say; None for one that is silent."""
    return await asyncio.gather(_heard(pool.batches(limit=0)), _heard(pool.machines()), _heard(pool.shares()))


def answering(answers: Iterable[object]) -> dict[str, bool]:
    roles = ("schedd", "collector", "negotiator")
    return {role: answer is not None for role, answer in zip(roles, answers, strict=True)}


async def exposition(pool: AsyncPool) -> bytes:
    queue, machines, shares = answers = await health(pool)
    families = _Families([_gauge("up", "Whether a daemon answers.", "role", answering(answers).items())])
    families += _queue(queue) if queue else ()
    families += () if machines is None else _machines(machines)
    families += _shares(shares) if shares else ()
    return generate_latest(families)


async def _heard(question: Awaitable[Answer]) -> Answer | None:
    try:
        return await asyncio.wait_for(question, _ANSWER_SECONDS)
    except (RoostError, TimeoutError):
        return None


def _queue(queue: Batches) -> Iterator[Metric]:
    states = ("idle", "running", "held")
    rows = ((owner, state, getattr(jobs, state)) for owner, jobs in queue.owners.items() for state in states)
    yield _gauge("jobs", "Jobs in the queue.", "owner state", rows)
    yield CounterMetricFamily("roost_jobs_finished", "Jobs that completed or were removed.", queue.finished)
    yield _gauge("batches", "Submissions in the queue; a DAG is one.", "", [(queue.count,)])
    yield _gauge("queue_closed", "Whether new jobs are refused.", "", [(queue.closed,)])
    yield _gauge("queue_paused", "Whether nothing is started.", "", [(queue.paused,)])


def _machines(machines: list[Machine]) -> Iterator[Metric]:
    states = Counter(machine.state for machine in machines)
    yield _gauge("machines", "Machines in each state.", "state", ((s, states[s]) for s in _MACHINE_STATES))
    for name, field, scale in (
        ("cores", "cpus", 1),
        ("memory_bytes", "memory_mb", 2**20),
        ("gpus", "gpus", 1),
    ):
        uses = [(machine.name, getattr(machine, field)) for machine in machines]
        yield _gauge(f"machine_{name}", "What it has.", "machine", ((m, u.total * scale) for m, u in uses))
        yield _gauge(
            f"machine_claimed_{name}", "What jobs hold.", "machine", ((m, u.used * scale) for m, u in uses)
        )
    yield _gauge("machine_load", "Its load average.", "machine", ((m.name, m.load) for m in machines))


def _shares(shares: Shares) -> Iterator[Metric]:
    rows, groups = shares.submitters, shares.groups
    priorities = ((row.name, row.real_priority * row.factor) for row in rows)
    yield _gauge("submitter_priority", "Effective priority; lower is better.", "submitter", priorities)
    yield _gauge("submitter_cores", "Cores in use.", "submitter", ((row.name, row.in_use) for row in rows))
    used = CounterMetricFamily("roost_submitter_core_seconds", "Cores used, by time.", labels=["submitter"])
    for row in rows:
        used.add_metric([row.name], row.used_seconds)
    yield used
    yield _gauge("group_quota_cores", "A group's quota.", "group", ((g.name, g.quota) for g in groups))
    yield _gauge("group_cores", "Cores in use.", "group", ((g.name, g.in_use) for g in groups))


def _gauge(name: str, meaning: str, labels: str, rows: Iterable[tuple[str | float, ...]]) -> Metric:
    family = GaugeMetricFamily(f"roost_{name}", meaning, labels=labels.split())
    for *names, value in rows:
        family.add_metric(list(map(str, names)), float(value))
    return family
