"""Each file here was made by tools/stored_data.py with the release that it is named after."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from roost.runtime.journal import TAIL_FILE, Tail
from tests.pools import free_port
from tests.stored.contents import described

RELEASES = sorted(Path(__file__).parent.glob("*.tar.gz"))


def unpack(release, pool):
    with tarfile.open(release) as archive:
        archive.extractall(pool.home.parent)
    return json.loads((pool.home.parent / "contents.json").read_text())


def from_backup(pool):
    pool.home.rename(pool.home.with_name("set-aside"))
    pool.roost("restore", pool.home.parent / "backup.tar.gz")


def up(pool, code=0):
    return pool.roost("up", "--detach", "--listen", f"127.0.0.1:{free_port()}", code=code)


@pytest.mark.parametrize("kept_as", ["home", "backup"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_releases_data_opens_whole(pool, release, kept_as):
    expected = unpack(release, pool)
    assert all(expected.values())
    if kept_as == "backup":
        from_backup(pool)
    up(pool)
    assert described(pool) == expected
    assert "closed" in pool.roost("run", "--", "true", code=1).stderr


def later_snapshot(home):
    path = max(home.glob("schedd/main/snapshots/*"))
    path.write_bytes((999).to_bytes(4) + path.read_bytes()[4:])


def later_history(home):
    with closing(sqlite3.connect(home / "schedd/main/history.sqlite")) as history:
        history.execute("PRAGMA user_version = 999")


def later_journal(home):
    tail = msgspec.msgpack.decode((path := home / "schedd/main" / TAIL_FILE).read_bytes(), type=Tail)
    tail.entries[-1] = msgspec.msgpack.encode([999, *msgspec.msgpack.decode(tail.entries[-1])[1:]])
    path.write_bytes(msgspec.msgpack.encode(tail))


@pytest.mark.parametrize("alter", [later_snapshot, later_history, later_journal])
def test_data_from_a_later_release_is_refused(pool, alter):
    unpack(RELEASES[-1], pool)
    from_backup(pool)
    alter(pool.home)
    assert "later release" in up(pool, code=1).stderr
