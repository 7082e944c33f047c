"""Which jobs a request means, as far as its caller may see them."""

from collections.abc import Iterable, Iterator

from roost.classad import Attribute, ParseError, is_true, parse
from roost.schedd.core.ads import JobAd, PublicAd
from roost.schedd.core.policy import value_of
from roost.schedd.core.state import Cluster, Job, Queue
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.queue import Selection, Target


def account_of(caller: Address) -> str:
    return caller.account if caller.role is Role.SHADOW else caller.name


def may_control(caller: Address, cluster: Cluster) -> bool:
    return caller.role in (Role.ADMIN, Role.DAGMAN) or caller.name == cluster.owner


def ad_for(caller: Address, cluster: Cluster, job: Job, now: float, proc: int | None = None) -> JobAd:
    return (JobAd if may_control(caller, cluster) else PublicAd)(cluster, job, now, proc)


def constraint_of(selection: Selection) -> Attribute:
    try:
        return True if selection.constraint is None else parse(selection.constraint)
    except ParseError as error:
        raise RefusedError(f"the constraint is not a ClassAd expression: {error}") from None


def satisfies(ad: JobAd, constraint: Attribute) -> bool:
    return constraint is True or is_true(value_of(ad, constraint))


def procs_by_cluster(targets: Iterable[Target]) -> dict[int, set[int] | None]:
    """None stands for every proc."""
    wanted: dict[int, set[int] | None] = {}
    for cluster, proc in targets:
        if proc is None:
            wanted[cluster] = None
        elif (procs := wanted.setdefault(cluster, set())) is not None:
            procs.add(proc)
    return wanted


def is_queued(queue: Queue, target: Target) -> bool:
    cluster = queue.clusters.get(target.cluster)
    return cluster is not None and (target.proc is None or cluster.job(target.proc) is not None)


def select(queue: Queue, selection: Selection, caller: Address, now: float) -> Iterator[tuple[Cluster, Job]]:
    constraint = constraint_of(selection)
    wanted = (
        dict.fromkeys(queue.clusters) if selection.targets is None else procs_by_cluster(selection.targets)
    )
    for cluster_id, procs in wanted.items():
        if (cluster := queue.clusters.get(cluster_id)) is None:
            continue
        named = cluster.jobs if procs is None else {j.proc: j for p in sorted(procs) if (j := cluster.job(p))}
        for job in named.values():
            if constraint is True or satisfies(ad_for(caller, cluster, job, now), constraint):
                yield cluster, job
