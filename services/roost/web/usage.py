"""Each submitter's use over time, in SQLite.

While the dashboard runs it follows the negotiator's accounts. The time for which it did not run is filled
in from the jobs' own records.
"""

import asyncio
import sqlite3
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from roost.classad import ClassAd, evaluate_attribute
from roost.client import AsyncPool, JobStatus, RoostError, UnreachableError
from roost.wire.errors import require_format
from roost.wire.jobs import Universe

FORMAT = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS use (
    width INTEGER, start INTEGER, submitter TEXT, core_seconds REAL NOT NULL,
    PRIMARY KEY (width, start, submitter)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS recorded (until REAL NOT NULL);
PRAGMA user_version = {FORMAT};
"""
# The width of a bucket, and how long such buckets are kept, in seconds.
_TIERS = {5: 2 * 3600, 900: 2 * 86400, 7200: 31 * 86400}
_SAMPLE_SECONDS = 2
# A longer silence is filled in from the jobs, of which only the latest are read.
_GAP_SECONDS = 60
_MOST_JOBS_READ = 100_000
_RUNNING = "(JobStatus == 2 || JobStatus == 7) && IsWorkflow =!= true"
_JOB_ATTRIBUTES = (
    *("Owner", "AcctGroup", "AccountingGroup", "RequestCpus", "JobUniverse"),
    *("JobCurrentStartDate", "EnteredCurrentStatus", "RemoteWallClockTime", "JobStatus"),
)


class Spells:
    """Spells of use since one time, spread over the buckets that they touch."""

    def __init__(self, since: float, until: float) -> None:
        self.since, self.until = since, until
        self.buckets: dict[tuple[int, int, str], float] = defaultdict(float)

    def add(self, submitter: str, start: float, end: float, cores: float) -> None:
        end = min(end, self.until)
        for width, kept in _TIERS.items():
            begin = max(start, self.since, self.until - kept)
            for at in range(int(begin // width * width), int(end) + 1, width) if begin < end else ():
                self.buckets[width, at, submitter] += cores * (min(end, at + width) - max(begin, at))


class UsageLog:
    def __init__(self, path: Path) -> None:
        try:
            self._db = sqlite3.connect(path)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            require_format(path, version, FORMAT)
            self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_SCHEMA}")
        except sqlite3.Error as error:
            raise RoostError(
                f"cannot open {path}: {error}. It holds only charts, and may be deleted"
            ) from None

    @property
    def until(self) -> float:
        return float(self._db.execute("SELECT coalesce(max(until), 0) FROM recorded").fetchone()[0])

    def record(self, spells: Spells) -> None:
        """Does nothing if another dashboard of this home has recorded that time meanwhile."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if self.until > spells.since:
                return
            self._db.executemany(
                "INSERT INTO use VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET core_seconds = core_seconds + excluded.core_seconds",
                [(*key, used) for key, used in spells.buckets.items() if used > 0],
            )
            expired = [(width, spells.until - kept - width) for width, kept in _TIERS.items()]
            self._db.executemany("DELETE FROM use WHERE width = ? AND start < ?", expired)
            self._db.execute("REPLACE INTO recorded (rowid, until) VALUES (1, ?)", (spells.until,))

    def series(self, step: int, count: int) -> dict[str, list[float]]:
        """Each submitter's mean cores in each of the last `count` periods of `step` seconds."""
        until = self.until
        width = max(width for width in _TIERS if step % width == 0)
        first = int(until // step) - count + 1
        found: dict[str, list[float]] = defaultdict(lambda: [0.0] * count)
        for submitter, period, used in self._db.execute(
            "SELECT submitter, start / ?, sum(core_seconds) FROM use "
            "WHERE width = ? AND start BETWEEN ? AND ? GROUP BY 1, 2",
            (step, width, first * step, until),
        ):
            found[submitter][period - first] = used / min(step, until - period * step)
        return found


class Recorder:
    def __init__(self, pool: AsyncPool, log: UsageLog) -> None:
        self._pool = pool
        self._log = log
        self._sampled_at = 0.0
        self._accounts: dict[str, float] = {}

    async def run(self) -> None:
        while True:
            try:
                with suppress(UnreachableError):
                    await self._sample()
            except (RoostError, sqlite3.Error) as error:
                print(f"roost: cannot record usage: {error}", file=sys.stderr)
                await asyncio.sleep(_GAP_SECONDS)
            await asyncio.sleep(_SAMPLE_SECONDS)

    async def _sample(self) -> None:
        accounts = {row.name: row.used_seconds for row in (await self._pool.shares()).submitters}
        spells = Spells(self._log.until, time.time())
        elapsed = spells.until - self._sampled_at
        if elapsed > _GAP_SECONDS:
            await self._read_jobs(spells)
        elif elapsed > 0:
            for name, used in accounts.items():
                spells.add(
                    name, self._sampled_at, spells.until, (used - self._accounts.get(name, 0)) / elapsed
                )
        self._log.record(spells)
        self._sampled_at, self._accounts = spells.until, accounts

    async def _read_jobs(self, spells: Spells) -> None:
        """A job's last attempt is all that its ad tells of."""
        async for page in self._pool.scan(attributes=_JOB_ATTRIBUTES, finished=True, limit=_MOST_JOBS_READ):
            ends = [_add_job(spells, ClassAd(ad)) for ad in page]
            if max(ends, default=0) < spells.since:
                break
        # Knowing how many there are spares a search of the whole queue.
        running = sum(jobs.running for jobs in (await self._pool.batches(limit=0)).owners.values())
        async for page in self._pool.scan(constraint=_RUNNING, attributes=_JOB_ATTRIBUTES, limit=running):
            for ad in page:
                _add_job(spells, ClassAd(ad))


def _add_job(spells: Spells, ad: ClassAd) -> float:
    """Gives the time at which it ended."""
    start, changed, ran, cores = (
        value if isinstance(value := evaluate_attribute(name, ad), int | float) else 0
        for name in ("JobCurrentStartDate", "EnteredCurrentStatus", "RemoteWallClockTime", "RequestCpus")
    )
    if start and ad.get("JobUniverse") not in (Universe.LOCAL, Universe.SCHEDULER):
        name = ad.get("AccountingGroup") or ".".join(
            str(ad[key]) for key in ("AcctGroup", "Owner") if key in ad
        )
        # Dates are whole seconds, and most jobs of a sweep are shorter than that.
        latest = spells.until if ad["JobStatus"] in (JobStatus.RUNNING, JobStatus.SUSPENDED) else changed + 1
        spells.add(str(name), start, min(start + ran, latest), cores or 1)
    return changed
