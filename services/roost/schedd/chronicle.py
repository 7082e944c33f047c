"""The stored part of the event stream: blocks of news, with no gap from the oldest to the newest."""

import sqlite3
from collections.abc import Iterator

import msgspec

from roost.schedd.core.state import News, Queue
from roost.schedd.sealing import seal, unseal

# A block holds the positions above `after`, through `last`.
SCHEMA = """
CREATE TABLE events (
    last INTEGER PRIMARY KEY, after INTEGER NOT NULL, at REAL NOT NULL, record BLOB NOT NULL
);
"""
_NEWS_PER_BLOCK = 1000
_DROPPED_AT_ONCE = 20

_decode = msgspec.msgpack.Decoder(list[News]).decode


class Chronicle:
    def __init__(self, db: sqlite3.Connection, keep_seconds: float) -> None:
        self._db = db
        self.keep_seconds = keep_seconds

    def store(self, queue: Queue) -> None:
        """Within the caller's transaction. A replay brings news again that is here already."""
        (stored,) = self._db.execute("SELECT coalesce(max(last), 0) FROM events").fetchone()
        if stored < queue.news_after:
            # Some were lost with the file's tail. What lies before a gap would mislead a reader.
            self._db.execute("DELETE FROM events")
        after = max(stored, queue.news_after)
        fresh = [news for news in queue.news if news.position > after]
        for start in range(0, len(fresh), _NEWS_PER_BLOCK):
            block = fresh[start : start + _NEWS_PER_BLOCK]
            row = block[-1].end, after, block[-1].at, seal(block)
            self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?)", row)
            after = block[-1].end
            self._db.execute(
                f"""DELETE FROM events WHERE last <= (SELECT max(last) FROM
                (SELECT last, at FROM events ORDER BY last LIMIT {_DROPPED_AT_ONCE}) WHERE at < ?)""",
                (block[-1].at - self.keep_seconds,),
            )

    def oldest_position(self, queue: Queue) -> int:
        """All that follows this position can be read."""
        (last,) = self._db.execute("SELECT coalesce(max(last), 0) FROM events").fetchone()
        first = self._db.execute("SELECT after FROM events ORDER BY last LIMIT 1").fetchone()
        return int(first[0]) if first and last >= queue.news_after else queue.news_after

    def read(self, after: int, through: int) -> Iterator[News]:
        query = "SELECT last, record FROM events WHERE last > ? ORDER BY last LIMIT 1"
        while after < through and (row := self._db.execute(query, (after,)).fetchone()):
            yield from (news for news in _decode(unseal(row[1])) if after < news.end <= through)
            after = row[0]
