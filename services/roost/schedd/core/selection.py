"""Which jobs a request means, as far as its caller may see them."""

from collections.abc import Iterable, Iterator
from itertools import compress, groupby
from operator import attrgetter

from roost.classad import (
    Attribute,
    Expr,
    ParseError,
    TooCostly,
    at_most,
    comparison,
    conjuncts,
    effort,
    parse,
    references,
    truths,
    unparse,
)
from roost.schedd.core.ads import JobAd, PublicAd
from roost.schedd.core.likeness import differences, varies
from roost.schedd.core.state import Cluster, Job, Queue
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.queue import Selection, Target

# For one page or order, and a little more for each job.
MAX_CONSTRAINT_STEPS, MAX_CONSTRAINT_STEPS_PER_JOB = 2_000_000, 500


def account_of(caller: Address) -> str:
    return caller.account if caller.role is Role.SHADOW else caller.name


def may_control(caller: Address, cluster: Cluster) -> bool:
    return caller.role in (Role.ADMIN, Role.DAGMAN) or caller.name == cluster.owner


def ad_class_for(caller: Address, cluster: Cluster) -> type[JobAd]:
    return JobAd if may_control(caller, cluster) else PublicAd


class Constraint:
    def __init__(self, selection: Selection) -> None:
        try:
            whole = True if selection.constraint is None else parse(selection.constraint)
        except ParseError as error:
            raise RefusedError(f"the constraint is not a ClassAd expression: {error}") from None
        self._whole = whole if isinstance(whole, Expr) else Expr(unparse(whole))
        # It holds where each of them does.
        self._clauses = [] if whole is True else conjuncts(self._whole)
        self._steps_left = MAX_CONSTRAINT_STEPS

    def required(self, key: str) -> Attribute | None:
        """What one of its clauses says that an attribute must equal."""
        for left, operator, right in filter(None, map(comparison, self._clauses)):
            if left.text.lower() == key and operator in ("==", "=?="):
                return parse(right.text)
        return None

    def holds(self, ad: JobAd) -> bool:
        return not self._clauses or self._truths(self._whole, [ad], 1, ad.now)[0]

    def filter(self, view: type[JobAd], cluster: Cluster, jobs: list[Job], now: float) -> list[Job]:
        if not self._clauses or not jobs:
            return jobs
        ad, read, varying = view(cluster, jobs[0], now), references(self._whole), [self._whole]
        if differing := differences(cluster, jobs, read.my | read.bare):
            varying = []
            for clause in self._clauses:
                if varies(cluster, clause, differing):
                    varying.append(clause)
                elif not self._truths(clause, [ad], 1, now)[0]:
                    return []
        if varying:
            rest = varying[0] if len(varying) == 1 else self._whole
            jobs = list(compress(jobs, self._truths(rest, ad.over(jobs), len(jobs), now)))
        return jobs

    def _truths(self, expression: Expr, ads: Iterable[JobAd], count: int, now: float) -> list[bool]:
        self._steps_left += MAX_CONSTRAINT_STEPS_PER_JOB * count
        began = effort()
        try:
            with at_most(self._steps_left):
                return list(truths(expression, ads, now=now))
        except TooCostly:
            raise RefusedError(
                "the constraint takes too much work for so many jobs; name them by id instead"
            ) from None
        finally:
            # What cheap jobs leave is not saved up for a long stall later.
            self._steps_left = min(MAX_CONSTRAINT_STEPS, self._steps_left - (effort() - began))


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


def named_jobs(queue: Queue, selection: Selection) -> list[Job]:
    """Those that the constraint has yet to choose among. Workflows come first."""
    wanted = (
        dict.fromkeys(queue.clusters) if selection.targets is None else procs_by_cluster(selection.targets)
    )
    jobs: list[Job] = []
    clusters = filter(None, map(queue.clusters.get, wanted))
    for cluster in sorted(clusters, key=lambda cluster: not cluster.is_workflow):
        procs = wanted[cluster.id]
        named = cluster.jobs if procs is None else {j.proc: j for p in sorted(procs) if (j := cluster.job(p))}
        jobs += named.values()
    return jobs


def select(
    queue: Queue, jobs: list[Job], constraint: Constraint, caller: Address, now: float
) -> Iterator[tuple[Cluster, list[Job]]]:
    """Those that are still in the queue, and meet the constraint."""
    for number, group in groupby(jobs, attrgetter("cluster")):
        if cluster := queue.clusters.get(number):
            queued = [job for job in group if job.proc in cluster.jobs]
            yield cluster, constraint.filter(ad_class_for(caller, cluster), cluster, queued, now)
