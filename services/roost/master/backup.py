"""Copies a live pool's data into a folder that is laid out as a home.

For each service: its newest snapshot, then the stores beside it, then the journal from that snapshot on.
The journal is read last, so it covers all that the stores hold, just as after a crash. dagman goes before the
schedd, so that it knows of no job that the queue does not.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio
import anyio.to_thread
import msgspec

from roost.formats.home import Home
from roost.runtime.inbox import Inbox
from roost.runtime.journal import TAIL_FILE, Journal
from roost.runtime.link import Link
from roost.runtime.snapshots import Snapshots
from roost.wire.errors import RefusedError, RoostError
from roost.wire.logins import KEEP_JOURNALS, Credentials

_BUS_SECONDS = 600


async def stage_backup(home: Home, staged: Home, logins: list[Credentials]) -> None:
    for path in (home.config_file, home.pool_config_file, home.key_file, home.launch_file):
        if path.exists():
            shutil.copy(path, staged.root / path.name)
    keepers = [login for role in KEEP_JOURNALS for login in logins if login.address.role is role]
    for login in keepers:
        target = staged.data(*login.address)
        target.mkdir(parents=True)
        try:
            after = await anyio.to_thread.run_sync(_copy_stores, home.data(*login.address), target)
        except sqlite3.Error as error:
            raise RefusedError(f"cannot copy the {login.address.role}'s history: {error}") from None
        await _copy_tail(login, after, target)


def _copy_stores(source: Path, target: Path) -> int:
    sequence, body = next(Snapshots(source).whole(), (0, b""))
    if body:
        Snapshots(target).write(sequence, body)
    for path in source.glob("*.sqlite"):
        with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(target / path.name)) as copy:
            live.backup(copy)
    return sequence


async def _copy_tail(login: Credentials, after: int, target: Path) -> None:
    link = Link(login, {}, Inbox(), standby=True)
    tail = failure = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(link.maintain)
        with anyio.move_on_after(_BUS_SECONDS), closing(Journal(link, login.address, target)) as journal:
            try:
                tail = await journal.tail(after)
            except RoostError as error:
                failure = error
        tasks.cancel_scope.cancel()
    if tail is None:
        raise failure or RefusedError(f"the bus did not give the {login.address.role}'s journal in time")
    (target / TAIL_FILE).write_bytes(msgspec.msgpack.encode(tail))
