"""Which jobs a request means, as far as its caller may see them."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from roost.classad import Attribute, Expr, ParseError, comparison, conjuncts, effort, is_true, parse
from roost.schedd.core.ads import JobAd, PublicAd
from roost.schedd.core.likeness import runs_of, varies
from roost.schedd.core.policy import value_of
from roost.schedd.core.state import Cluster, Job, Queue
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.queue import Selection, Target

# About a second for one page or order, and a little more for each job.
MAX_CONSTRAINT_STEPS, MAX_CONSTRAINT_STEPS_PER_JOB = 4_000_000, 500


def account_of(caller: Address) -> str:
    return caller.account if caller.role is Role.SHADOW else caller.name


def may_control(caller: Address, cluster: Cluster) -> bool:
    return caller.role in (Role.ADMIN, Role.DAGMAN) or caller.name == cluster.owner


def ad_class_for(caller: Address, cluster: Cluster) -> type[JobAd]:
    return JobAd if may_control(caller, cluster) else PublicAd


class Constraint:
    def __init__(self, selection: Selection) -> None:
        try:
            self._whole = True if selection.constraint is None else parse(selection.constraint)
        except ParseError as error:
            raise RefusedError(f"the constraint is not a ClassAd expression: {error}") from None
        self._clauses = conjuncts(self._whole) if isinstance(self._whole, Expr) else []
        # How many jobs it has been evaluated for.
        self.tested = 0
        self._steps = 0

    def required(self, key: str) -> Attribute | None:
        """What one of its clauses says that an attribute must equal."""
        for left, operator, right in filter(None, map(comparison, self._clauses)):
            if left.text.lower() == key and operator in ("==", "=?="):
                return parse(right.text)
        return None

    def holds(self, ad: JobAd) -> bool:
        self.tested += 1
        return self._whole is True or self._is_true(ad, self._whole)

    def _is_true(self, ad: JobAd, expression: Attribute) -> bool:
        began, value = effort(), value_of(ad, expression)
        self._steps += effort() - began
        if self._steps > MAX_CONSTRAINT_STEPS + MAX_CONSTRAINT_STEPS_PER_JOB * self.tested:
            raise RefusedError("the constraint takes too much work for so many jobs; name them by id instead")
        return is_true(value)

    def filter(
        self, view: type[JobAd], cluster: Cluster, run: list[Job], alike: bool, now: float
    ) -> list[Job]:
        """For a run as `runs_of` gives it."""
        if self._whole is True:
            return run
        if alike:
            first = view(cluster, run[0], now)
            fixed = [clause for clause in self._clauses if not varies(cluster, clause)]
            if len(fixed) == len(self._clauses):
                return run if self.holds(first) else []
            if not all(self._is_true(first, clause) for clause in fixed):
                return []
        return [job for job in run if self.holds(view(cluster, job, now))]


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
            view = ad_class_for(caller, cluster)
            for alike, run in runs_of([job for job in group if job.proc in cluster.jobs]):
                yield cluster, constraint.filter(view, cluster, run, alike, now)
