"""Notices a machine that fails one user's jobs, one after another, which then succeed elsewhere.

None of this is journalled: a bad machine gives fresh evidence soon enough after a restart.
"""

from dataclasses import dataclass, field
from typing import TypeVar

from roost.classad import AdTable
from roost.schedd.core.ads import JobAd, failures_of
from roost.schedd.core.lifecycle import Phase
from roost.wire.placement import Suspect

Key = TypeVar("Key")

_MAX_REMEMBERED = 10_000


@dataclass(slots=True)
class _Streak:
    """One owner's failures on one machine since their last success there."""

    # How each piece of work failed.
    failures: dict[str, str] = field(default_factory=dict)
    done_elsewhere: int = 0


class Suspicion:
    def __init__(self) -> None:
        self._streaks: dict[str, dict[str, _Streak]] = {}
        self._failed_nodes: dict[str, str] = {}

    def observe(self, ad: JobAd, attempt: int, enough: int) -> list[Suspect]:
        """Call it when an attempt has ended. `enough` jobs make a suspect."""
        job, owner = ad.job, ad.cluster.owner
        if ad.cluster.parallel or not job.past or job.past[-1].number != attempt:
            return []
        last = job.past[-1]
        if job.phase is Phase.COMPLETED and not job.failed:
            return self._succeeded(ad, last.machine, enough) if self._streaks.get(owner) and enough else []
        if last in failures_of(job):
            streak = self._streaks.setdefault(owner, {}).setdefault(last.machine, _Streak())
            _remember(streak.failures, work := _work_of(ad), f"job {job.id} {last.ending}")
            if ad.cluster.ancestry:
                _remember(self._failed_nodes, work, last.machine)
        return []

    def with_last_failure(self, table: AdTable, workflow: int | None) -> AdTable:
        """A node's retry is a new cluster, and is told where the last try failed."""
        machine = self._failed_nodes.get(f"{workflow} {table.common.get('DAGNodeName')}")
        if machine is None or "lastfailedmachine" in map(str.lower, (*table.common, *table.columns)):
            return table
        return AdTable(table.count, table.common | {"LastFailedMachine": machine}, table.columns)

    def _succeeded(self, ad: JobAd, machine: str, enough: int) -> list[Suspect]:
        streaks = self._streaks[ad.cluster.owner]
        here = streaks.pop(machine, _Streak())
        if len(here.failures) >= enough:
            # They failed here too until now, so it was the jobs that were mended.
            streaks.clear()
        if not (earlier := ad.lookup("lastfailedmachine")) or (work := _work_of(ad)) in here.failures:
            return []
        suspects = []
        for other in dict.fromkeys([str(earlier), *(past.machine for past in failures_of(ad.job))]):
            if (streak := streaks.get(other)) and (how := streak.failures.pop(work, None)):
                streak.done_elsewhere += 1
                if streak.done_elsewhere >= enough:
                    del streaks[other]
                    reason = f"{enough} jobs failed there and then succeeded elsewhere; the last time, {how}"
                    suspects.append(Suspect(other, ad.cluster.owner, reason[:1000]))
        return suspects


def _work_of(ad: JobAd) -> str:
    """The same for a job, its reruns, and all the tries of a DAG's node."""
    if ad.cluster.ancestry:
        return f"{ad.cluster.ancestry[-1]} {ad.lookup('dagnodename')}"
    return ad.text("RerunOf") or str(ad.job.id)


def _remember(known: dict[Key, str], key: Key, value: str) -> None:
    known[key] = value
    if len(known) > _MAX_REMEMBERED:
        del known[next(iter(known))]
