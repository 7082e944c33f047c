"""Finished jobs and past events, in SQLite.

A cluster's description is stored once, and each job as the queue held it. Writes are not synced one by one:
until a snapshot is taken, replaying the journal makes them again.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.formats.settings.queue import QueueSettings
from roost.schedd import chronicle
from roost.schedd.core.lifecycle import Phase
from roost.schedd.core.news import newest_position
from roost.schedd.core.state import Cluster, Job, Queue
from roost.schedd.sealing import seal, unseal
from roost.wire.errors import RefusedError, RoostError, require_format
from roost.wire.queue import Accepted, Target

FORMAT = 1
# A job's position is how many had left the queue with it, so the last one tells how much the file holds.
_SCHEMA = f"""
CREATE TABLE clusters (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, key TEXT NOT NULL,
    size INTEGER NOT NULL, record BLOB NOT NULL
);
CREATE INDEX clusters_by_key ON clusters (owner, key);
CREATE TABLE jobs (
    position INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, proc INTEGER NOT NULL,
    owner TEXT NOT NULL COLLATE NOCASE, outcome INTEGER NOT NULL, record BLOB NOT NULL,
    UNIQUE (cluster, proc)
);
CREATE INDEX jobs_by_owner ON jobs (owner);
CREATE TABLE losses (position INTEGER NOT NULL);
{chronicle.SCHEMA}
PRAGMA user_version = {FORMAT};
"""
SUCCEEDED, FAILED, REMOVED = range(3)
# A larger file would delay each start, and its records are checked only as they are read.
_CHECKED_WHOLE_BYTES = 8 << 20

_decode_job = msgspec.msgpack.Decoder(Job).decode
_decode_cluster = msgspec.msgpack.Decoder(Cluster).decode


class History:
    def __init__(self, path: Path, keep_events_seconds: float = QueueSettings().keep_events_seconds) -> None:
        self._path, self._waiver = path, path.with_name("give-up-history")
        if self._waiver.exists():
            for part in path.parent.glob(f"{path.name}*"):
                part.replace(part.with_name(f"damaged-{part.name}.old"))
        with self.explaining(RoostError):
            self._db = sqlite3.connect(path, check_same_thread=False)
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            require_format(path, version, FORMAT)
            if version == 0:
                self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
            elif path.stat().st_size <= _CHECKED_WHOLE_BYTES:
                self._check_whole()
        self.chronicle = chronicle.Chronicle(self._db, keep_events_seconds)
        self._clusters = lru_cache(maxsize=64)(self._read_cluster)
        self._complete = False

    @contextmanager
    def explaining(self, kind: type[RoostError] = RefusedError) -> Iterator[None]:
        """Turns SQLite's errors into ones that name the next step."""
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise kind(f"cannot use the job history {self._path}: {error}. Is its disk full?") from None
            raise kind(
                f"the job history {self._path} is damaged: {error}. Use `roost restore` with a backup. "
                f"To go on without the finished jobs instead, create {self._waiver} and restart the pool."
            ) from None

    def absorb(self, queue: Queue) -> list[Cluster]:
        """Moves in what has left the queue, all of it committed. Returns the clusters now wholly here."""
        if not self._complete:
            with self.explaining(RoostError):
                self._check_complete(queue)
        jobs, owners = queue.departed_jobs, {}
        with self._db:
            if queue.news:
                self.chronicle.store(queue)
            for number in {job.cluster for job in jobs}:
                # Written with its first job, and again with its last, when its counts are final.
                final = queue.departed_clusters.get(number)
                cluster = final or queue.clusters[number]
                owners[number] = cluster.owner
                if final or not self._db.execute("SELECT 1 FROM clusters WHERE id = ?", (number,)).fetchone():
                    record = seal(replace(cluster, jobs={}))
                    row = number, cluster.owner, cluster.key, cluster.table.count, record
                    self._db.execute("INSERT OR REPLACE INTO clusters VALUES (?, ?, ?, ?, ?)", row)
            self._db.executemany(
                "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (position, job.cluster, job.proc, owners[job.cluster], _outcome(job), seal(job))
                    for position, job in enumerate(jobs, queue.archived + 1)
                ],
            )
        closed = list(queue.departed_clusters.values())
        queue.archived += len(jobs)
        queue.departed_jobs, queue.departed_clusters = [], {}
        queue.news_after, queue.news = newest_position(queue), []
        if any(cluster.size > 1 for cluster in closed):
            self._clusters.cache_clear()
        return closed

    def sync(self) -> None:
        (busy, *_) = self._db.execute("PRAGMA wal_checkpoint(FULL)").fetchone()
        if busy:
            raise sqlite3.OperationalError("another process is reading the history")

    def close(self) -> None:
        self._db.close()

    def submission(self, owner: str, key: str) -> Accepted | None:
        with self.explaining():
            query = "SELECT id, size FROM clusters WHERE owner = ? AND key = ?"
            row = self._db.execute(query, (owner, key)).fetchone()
        return Accepted(*row) if row else None

    def cluster(self, number: int) -> Cluster:
        return self._clusters(number)

    def job(self, cluster: int, proc: int) -> Job | None:
        if found := self._jobs("cluster = ? AND proc = ?", cluster, proc):
            return found[0]
        if proc and (first := self.job(cluster, 0)):
            whole = self.cluster(cluster)
            return first if whole.parallel and proc < whole.table.count else None
        return None

    def jobs_of(self, cluster: int, only_unsuccessful: bool) -> Iterator[Job]:
        """History may be written between one job and the next."""
        which = "cluster = ? AND proc > ? AND outcome >= ? ORDER BY proc LIMIT 1000"
        last, least = -1, FAILED if only_unsuccessful else SUCCEEDED
        while jobs := self._jobs(which, cluster, last, least):
            yield from jobs
            last = jobs[-1].proc

    def examples(self, cluster: int, outcome: int, limit: int) -> list[Job]:
        return self._jobs("cluster = ? AND outcome = ? ORDER BY proc LIMIT ?", cluster, outcome, limit)

    def newest(
        self, targets: Sequence[Target] | None, before: int | None, limit: int, owner: str | None = None
    ) -> Iterator[tuple[int, Job]]:
        """Jobs with their positions. `targets` and `owner` narrow the search, and others may come too."""
        query = "SELECT position, record FROM jobs WHERE position < ?"
        values: list[int | str] = [min(before or 2**62, 2**62)]
        if targets is not None:
            query = """SELECT position, record FROM jobs WHERE position IN (
                SELECT position FROM json_each(?2) AS t CROSS JOIN jobs
                ON cluster = json_extract(t.value, '$[0]')
                AND proc BETWEEN json_extract(t.value, '$[1]') AND json_extract(t.value, '$[2]')
                WHERE position < ?1 ORDER BY position DESC LIMIT ?3)"""
            spans = {(c, 0, 2**31) if p is None else (c, q, q) for c, p in targets for q in {0, p or 0}}
            # Spans that overlapped would use up the limit twice.
            spans -= {span for span in spans if span[2] < 2**31 and (span[0], 0, 2**31) in spans}
            values += [msgspec.json.encode(spans).decode(), limit]
        elif owner is not None:
            query, values = f"{query} AND owner = ?", [*values, owner]
        for position, record in self._db.execute(f"{query} ORDER BY position DESC LIMIT {limit:d}", values):
            yield position, _decode_job(unseal(record))

    def _jobs(self, which: str, *values: int) -> list[Job]:
        with self.explaining():
            rows = self._db.execute(f"SELECT record FROM jobs WHERE {which}", values)
            return [_decode_job(unseal(record)) for (record,) in rows]

    def _read_cluster(self, number: int) -> Cluster:
        with self.explaining():
            row = self._db.execute("SELECT record FROM clusters WHERE id = ?", (number,)).fetchone()
            if row is None:
                raise RefusedError(f"there is no cluster {number}")
            return _decode_cluster(unseal(row[0]))

    def _check_whole(self) -> None:
        if (verdict := self._db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
        for table in ("clusters", "jobs", "events"):
            for (record,) in self._db.execute(f"SELECT record FROM {table}"):
                unseal(record)

    def _check_complete(self, queue: Queue) -> None:
        if self._waiver.exists():
            with self._db:
                self._db.execute("INSERT INTO losses VALUES (?)", (queue.archived,))
            self.sync()
            self._waiver.unlink()
        query = "SELECT coalesce(max(position), 0) FROM {}"
        held = max(self._db.execute(query.format(table)).fetchone()[0] for table in ("jobs", "losses"))
        if held < queue.archived:
            raise sqlite3.DatabaseError(f"it holds {held:,} jobs, and {queue.archived:,} were put there")
        self._complete = True


def _outcome(job: Job) -> int:
    return REMOVED if job.phase is Phase.REMOVED else FAILED if job.failed else SUCCEEDED
