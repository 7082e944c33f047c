"""htcondor2.Schedd and htcondor2.Collector"""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from typing import Any, TypeVar

from roost.classad import ParseError, evaluate, is_true, parse
from roost.cli.connection import with_pool
from roost.client.describing import context_for
from roost.client.pool import AsyncPool
from roost.client.targets import targets
from roost.condor.actions import Action, Outcome, act, outcomes
from roost.condor.ads import Ad, only
from roost.condor.aliases import as_kept, scan
from roost.condor.bindings.classad2 import ClassAd, ExprTree
from roost.condor.bindings.submit import Items, Submit
from roost.condor.daemons import schedd_ads, submitter_ads
from roost.condor.flags import is_this_host
from roost.condor.history import finished
from roost.condor.selecting import all_of, listed
from roost.condor.submit import until_logged
from roost.formats.errors import FormatError
from roost.wire.errors import RoostError
from roost.wire.queue import Target

Result = TypeVar("Result")
Constraint = str | ExprTree | None
JobSpec = int | str | ExprTree | Iterable[str | int]

_TOTALS = {
    Outcome.SUCCESS: "TotalSuccess",
    Outcome.FAILED: "TotalError",
    Outcome.NOT_FOUND: "TotalNotFound",
    Outcome.BAD_STATUS: "TotalBadStatus",
    Outcome.ALREADY_DONE: "TotalAlreadyDone",
    Outcome.DENIED: "TotalPermissionDenied",
}


class HTCondorException(Exception):
    pass


class AdType(IntEnum):
    Startd = 0
    Schedd = 1
    Submitter = 6
    Any = 10
    Slot = 24


class DaemonType(IntEnum):
    Schedd = 3


class SubmitResult:
    def __init__(self, cluster: int, jobs: int, first: Callable[[], Ad]) -> None:
        self._cluster, self._jobs, self._first = cluster, jobs, first

    def __str__(self) -> str:
        return f"Submitted {self._jobs} jobs into cluster {self._cluster}"

    def cluster(self) -> int:
        return self._cluster

    def first_proc(self) -> int:
        return 0

    def num_procs(self) -> int:
        return self._jobs

    def clusterad(self) -> ClassAd:
        return ClassAd({**self._first(), "ClusterId": self._cluster})


class Schedd:
    def __init__(self, location: ClassAd | None = None) -> None:
        _require_this_pool(location)

    def submit(
        self,
        description: Submit,
        count: int = 0,
        spool: bool = False,
        itemdata: Items | None = None,
        queue: str | None = None,
    ) -> SubmitResult:
        if spool:
            raise HTCondorException("Roost does not spool: it sends a job's files when the job starts")
        chosen = description if queue is None else Submit(description, queue)

        async def submit(pool: AsyncPool) -> SubmitResult:
            jobs = chosen.describe(context_for(pool.home), count, itemdata)
            accepted = await pool.submit(jobs)
            cluster = accepted.cluster
            await until_logged(pool, cluster)
            return SubmitResult(cluster, accepted.jobs, lambda: jobs.jobs(cluster).table.common)

        return _call(submit, start=True)

    def query(
        self,
        constraint: Constraint = None,
        projection: Sequence[str] = (),
        callback: Callable[[ClassAd], Any] | None = None,
        limit: int = -1,
    ) -> list[Any]:
        names = [*projection, "ClusterId", "ProcId"] if projection else None

        async def query(pool: AsyncPool) -> list[ClassAd]:
            wanted = all_of([listed(None), _text(constraint)])
            pages = scan(pool, None, names, constraint=wanted, limit=None if limit < 0 else limit)
            return [_projected(ad, names) async for page in pages for ad in page]

        ads = _call(query)
        return ads if callback is None else [result for ad in ads if (result := callback(ad)) is not None]

    def history(
        self,
        constraint: Constraint = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: int | Constraint = None,
    ) -> list[ClassAd]:
        names, limit = list(projection) or None, None if match < 0 else match
        if isinstance(since, int):  # clients pass times here, which are too large for an id
            since = f"ClusterId == {since}"

        async def history(pool: AsyncPool) -> list[ClassAd]:
            pages = finished(pool, None, _text(constraint), names, limit, _text(since))
            return [_projected(ad, names) async for page in pages for ad in page]

        return _call(history)

    def act(self, action: Action, job_spec: JobSpec, reason: str | None = None) -> ClassAd:
        why = reason or "Python-initiated action"
        counts = outcomes(_call(lambda pool: act(pool, Action(action), *_selection(job_spec), why)))
        totals = {name: counts[outcome] for outcome, name in _TOTALS.items()}
        return ClassAd({**totals, "TotalJobAds": counts.total(), "TotalChangedAds": counts[Outcome.SUCCESS]})

    def edit(self, job_spec: JobSpec, attr: str, value: object) -> int:
        """A `str` is an expression, so a string needs `classad2.quote`."""

        async def edit(pool: AsyncPool) -> int:
            ids, constraint = _selection(job_spec)
            return (await pool.edit(ids, *as_kept(attr, parse(str(value))), constraint=constraint)).changed

        return _call(edit)

    def reschedule(self) -> None:
        """Roost matches whenever anything changes."""


class Collector:
    def __init__(self, pool: str | ClassAd | Sequence[str] | None = None) -> None:
        for location in [pool] if pool is None or isinstance(pool, str | ClassAd) else pool:
            _require_this_pool(location)

    def query(
        self,
        ad_type: AdType = AdType.Any,
        constraint: Constraint = None,
        projection: Sequence[str] | None = None,
    ) -> list[ClassAd]:
        names, wanted = [*projection, "MyType", "Name"] if projection else None, _text(constraint)

        async def query(pool: AsyncPool) -> list[ClassAd]:
            ads = []
            if ad_type in (AdType.Any, AdType.Startd, AdType.Slot):
                ads += await pool.slots(constraint=wanted, attributes=names)
            for kind, make in ((AdType.Schedd, schedd_ads), (AdType.Submitter, submitter_ads)):
                if ad_type in (AdType.Any, kind):
                    ads += [ad for ad in await make(pool) if is_true(evaluate(wanted or "true", ad))]
            return [_projected(ad, names) for ad in ads]

        return _call(query)

    def locate(self, daemon_type: DaemonType, name: str | None = None) -> ClassAd:
        _require_this_pool(name)
        return self.locateAll(daemon_type)[0]

    def locateAll(self, daemon_type: DaemonType) -> list[ClassAd]:
        return self.query(AdType[DaemonType(daemon_type).name])


def _call(work: Callable[[AsyncPool], Awaitable[Result]], start: bool = False) -> Result:
    """On a thread of its own, since the caller may be inside an event loop."""
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(with_pool, work, start).result()
    except (RoostError, FormatError, ParseError) as error:
        raise HTCondorException(str(error)) from None


def _require_this_pool(location: str | ClassAd | None) -> None:
    name = location.get("Name") if isinstance(location, ClassAd) else location
    if name and not is_this_host(name):
        raise HTCondorException(f"Unable to locate {name}: ROOST_HOME chooses the pool")


def _text(constraint: Constraint) -> str | None:
    return None if constraint is None else str(constraint).strip() or None


def _projected(ad: Ad, names: list[str] | None) -> ClassAd:
    return ClassAd(only(ad, names) if names else ad)


def _selection(spec: JobSpec) -> tuple[list[Target] | None, str | None]:
    if isinstance(spec, ExprTree) or (isinstance(spec, str) and not re.fullmatch(r"\d+(\.\d+)?", spec)):
        return None, str(spec)
    return targets(spec), None
