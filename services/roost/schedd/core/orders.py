"""Gathers what each startd must be told into one message."""

from collections import defaultdict
from collections.abc import Iterator

from roost.classad import Attribute, Expr
from roost.formats.submit.values import NODE_PLACEHOLDER
from roost.schedd.core.ads import JobAd
from roost.schedd.core.shapes import node_count
from roost.schedd.core.state import Cluster, Job, Queue
from roost.wire.addresses import DAGMAN, Address, Role
from roost.wire.bus import Outgoing
from roost.wire.execution import ClaimTerms, Orders, Start
from roost.wire.jobs import AttemptId, Attributes
from roost.wire.tracking import DAGMAN_MACHINE
from roost.wire.transfer import AttemptFacts


class OrderBook:
    def __init__(self) -> None:
        self.to: defaultdict[str, Orders] = defaultdict(Orders)

    def start(self, cluster: Cluster, job: Job, now: float, only_node: int | None = None) -> None:
        for start in starts_of(cluster, job, now, only_node):
            assert job.attempt
            self.to[job.attempt.runs[start.attempt.node].claim.machine].starts.append(start)

    def wish(self, job: Job) -> None:
        assert job.attempt
        for node, run in enumerate(job.attempt.runs):
            if run.ending is None:
                self.to[run.claim.machine].wishes.append((job.attempt_id(node), job.attempt.wish))

    def take(self) -> list[Outgoing]:
        orders, self.to = self.to, defaultdict(Orders)
        return [Outgoing(_address(machine), message) for machine, message in orders.items()]


def starts_of(cluster: Cluster, job: Job, now: float, only_node: int | None = None) -> Iterator[Start]:
    attempt = job.attempt
    assert attempt

    def start(node: int, ad: Attributes, environment: dict[str, str]) -> Start:
        claim = attempt.runs[node].claim
        terms = ClaimTerms(claim.id, claim.slot, cluster.owner, claim.resources)
        return Start(job.attempt_id(node), terms, ad, attempt.wish, environment, job.result)

    if not cluster.parallel:
        yield start(0, JobAd(cluster, job, now).whole(), {})
        return
    ads = [JobAd(cluster, job, now, proc) for proc in range(cluster.table.count)]
    hosts = ",".join(run.claim.machine for run in attempt.runs)
    wholes = [whole for ad in ads for whole in [ad.whole()] * node_count(ad)]
    for node, whole in enumerate(wholes):
        if only_node in (None, node):
            ad = {name: _numbered(value, node) for name, value in whole.items()} | {"Node": node}
            variables = {"_CONDOR_PROCNO": node, "_CONDOR_NPROCS": len(wholes), "ROOST_HOSTS": hosts}
            variables["ROOST_ATTEMPT"] = f"{job.id}.{attempt.number}"
            yield start(node, ad, {name: str(value) for name, value in variables.items()})


def facts_for(shadow: Address, queue: Queue, attempt: AttemptId, now: float) -> AttemptFacts:
    job = queue.job(attempt)
    if job is None or (cluster := queue.clusters[job.cluster]).shadow != shadow:
        return AttemptFacts()
    runs = job.attempt.runs if job.attempt and job.attempt.number == attempt.number else []
    if not 0 <= attempt.node < len(runs) or runs[attempt.node].ending:
        return AttemptFacts(queued=True)
    return AttemptFacts(
        True, runs[attempt.node].claim.machine, next(starts_of(cluster, job, now, attempt.node)).ad
    )


def _address(machine: str) -> Address:
    return DAGMAN if machine == DAGMAN_MACHINE else Address(Role.STARTD, machine)


def _numbered(value: Attribute, node: int) -> Attribute:
    if isinstance(value, str):
        return value.replace(NODE_PLACEHOLDER, str(node))
    return Expr(value.text.replace(NODE_PLACEHOLDER, str(node))) if isinstance(value, Expr) else value
