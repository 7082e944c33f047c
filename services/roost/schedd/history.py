"""Finished jobs and past events, in SQLite.

A cluster's description is stored once, and each job as the queue held it.
Writes are not synced one by one: until a snapshot is taken, replaying the journal makes them again.
"""

import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.formats.settings.queue import QueueSettings
from roost.schedd import chronicle
from roost.schedd.core.lifecycle import Phase
from roost.schedd.core.news import newest_position
from roost.schedd.core.state import Cluster, Job, Queue
from roost.wire.errors import RefusedError, RoostError
from roost.wire.queue import Accepted, Target

FORMAT = 1
_SCHEMA = f"""
CREATE TABLE clusters (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, key TEXT NOT NULL,
    size INTEGER NOT NULL, record BLOB NOT NULL
);
CREATE INDEX clusters_by_key ON clusters (owner, key);
CREATE TABLE jobs (
    position INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, proc INTEGER NOT NULL,
    owner TEXT NOT NULL COLLATE NOCASE, outcome INTEGER NOT NULL, record BLOB NOT NULL, UNIQUE (cluster, proc)
);
CREATE INDEX jobs_by_owner ON jobs (owner);
{chronicle.SCHEMA}
PRAGMA user_version = {FORMAT};
"""
SUCCEEDED, FAILED, REMOVED = range(3)

_encode = msgspec.msgpack.Encoder().encode
_decode_job = msgspec.msgpack.Decoder(Job).decode
_decode_cluster = msgspec.msgpack.Decoder(Cluster).decode


class History:
    def __init__(self, path: Path, keep_events_seconds: float = QueueSettings().keep_events_seconds) -> None:
        try:
            self._db = sqlite3.connect(path)
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        except sqlite3.Error as error:
            raise RoostError(f"cannot open the job history {path}: {error}") from None
        if version > FORMAT:
            raise RoostError(f"{path} has format {version}, from a later release of Roost")
        self.chronicle = chronicle.Chronicle(self._db, keep_events_seconds)
        self._clusters = lru_cache(maxsize=64)(self._read_cluster)

    def absorb(self, queue: Queue) -> list[Cluster]:
        """Moves in what has left the queue, all of it committed. Returns the clusters now wholly here."""
        jobs = queue.departed_jobs
        with self._db:
            if queue.news:
                self.chronicle.store(queue)
            owners = {}
            for number in {job.cluster for job in jobs}:
                # Written with its first job, and again with its last, when its counts are final.
                final = queue.departed_clusters.get(number)
                cluster = final or queue.clusters[number]
                owners[number] = cluster.owner
                if final or not self._db.execute("SELECT 1 FROM clusters WHERE id = ?", (number,)).fetchone():
                    record = _encode(replace(cluster, jobs={}))
                    row = number, cluster.owner, cluster.key, cluster.table.count, record
                    self._db.execute("INSERT OR REPLACE INTO clusters VALUES (?, ?, ?, ?, ?)", row)
            self._db.executemany(
                "INSERT OR IGNORE INTO jobs (cluster, proc, owner, outcome, record) VALUES (?, ?, ?, ?, ?)",
                [(job.cluster, job.proc, owners[job.cluster], _outcome(job), _encode(job)) for job in jobs],
            )
        closed = list(queue.departed_clusters.values())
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
        row = self._db.execute(
            "SELECT id, size FROM clusters WHERE owner = ? AND key = ?", (owner, key)
        ).fetchone()
        return Accepted(*row) if row else None

    def cluster(self, number: int) -> Cluster:
        return self._clusters(number)

    def job(self, cluster: int, proc: int) -> Job | None:
        query = "SELECT record FROM jobs WHERE cluster = ? AND proc = ?"
        if row := self._db.execute(query, (cluster, proc)).fetchone():
            return _decode_job(row[0])
        if proc and (first := self.job(cluster, 0)):
            whole = self.cluster(cluster)
            return first if whole.parallel and proc < whole.table.count else None
        return None

    def jobs_of(self, cluster: int, only_unsuccessful: bool) -> Iterator[Job]:
        """History may be written between one job and the next."""
        query = (
            "SELECT record FROM jobs WHERE cluster = ? AND proc > ? AND outcome >= ? ORDER BY proc LIMIT 1000"
        )
        last, least = -1, FAILED if only_unsuccessful else SUCCEEDED
        while jobs := [_decode_job(row[0]) for row in self._db.execute(query, (cluster, last, least))]:
            yield from jobs
            last = jobs[-1].proc

    def examples(self, cluster: int, outcome: int, limit: int) -> list[Job]:
        query = "SELECT record FROM jobs WHERE cluster = ? AND outcome = ? ORDER BY proc LIMIT ?"
        return [_decode_job(record) for (record,) in self._db.execute(query, (cluster, outcome, limit))]

    def newest(
        self, targets: list[Target] | None, before: int | None, limit: int, owner: str | None = None
    ) -> Iterator[tuple[int, Job]]:
        """Jobs with their positions. Where a target is one proc, the rest of its cluster may come too.

        `owner` only narrows the search, and other owners' jobs may come too.
        """
        query = "SELECT position, record FROM jobs WHERE position < ?"
        values: list[int | str] = [before or 2**62]
        if targets is not None:
            query = """SELECT position, record FROM jobs WHERE position IN (
                SELECT position FROM json_each(?2) AS t CROSS JOIN jobs
                ON cluster = json_extract(t.value, '$[0]')
                AND proc BETWEEN json_extract(t.value, '$[1]') AND json_extract(t.value, '$[2]')
                WHERE position < ?1)"""
            spans = [(c, 0, 2**31) if p is None else (c, q, q) for c, p in targets for q in {0, p or 0}]
            values.append(msgspec.json.encode(spans).decode())
        elif owner is not None:
            query, values = f"{query} AND owner = ?", [*values, owner]
        for position, record in self._db.execute(f"{query} ORDER BY position DESC LIMIT {limit:d}", values):
            yield position, _decode_job(record)

    def _read_cluster(self, number: int) -> Cluster:
        row = self._db.execute("SELECT record FROM clusters WHERE id = ?", (number,)).fetchone()
        if row is None:
            raise RefusedError(f"there is no cluster {number}")
        return _decode_cluster(row[0])


def _outcome(job: Job) -> int:
    return REMOVED if job.phase is Phase.REMOVED else FAILED if job.failed else SUCCEEDED
