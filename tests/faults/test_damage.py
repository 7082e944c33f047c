"""Damaged data is recovered whole, or refused with the next step. Nothing carries on with less."""

import os
import shutil
import signal

import pytest

from tests.pools import RealPool, until

FINISHED, QUEUED = 300, 40


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """A home with two snapshots and a journal past them, as a power cut would leave it."""
    pool = RealPool(tmp_path_factory.mktemp("crashed"))
    for _ in range(2):
        pool.up()
        assert pool.sdk.wait(pool.submit("/bin/true", FINISHED // 2)).ok
        pool.roost("down")
    pool.up()
    for _ in range(QUEUED):
        pool.submit("/bin/true", hold=True)
    pool.sdk.close()
    for process in pool.processes():
        process.kill()
    until(lambda: not pool.processes())
    return pool.home


def flip(path):
    content = bytearray(path.read_bytes())
    for at in range(len(content) // 4, len(content), len(content) // 4):
        content[at] ^= 4
    path.write_bytes(content)


def cut(path):
    os.truncate(path, path.stat().st_size * 2 // 3)


def damaged(pool, crashed, pattern, harm):
    shutil.copytree(crashed, pool.home, ignore=shutil.ignore_patterns("*.sock"))
    harm(max(pool.home.glob(pattern)))
    return pool.run("up", "--detach")


@pytest.mark.parametrize("harm", [flip, cut, os.remove])
def test_a_damaged_snapshot_is_passed_over_for_the_one_before(pool, crashed, harm):
    assert damaged(pool, crashed, "schedd/main/snapshots/*", harm).returncode == 0
    assert (len(pool.json("q")), len(pool.json("history"))) == (QUEUED, FINISHED)


@pytest.mark.parametrize("harm", [flip, cut, os.remove])
@pytest.mark.parametrize("pattern", ["nats/**/schedd_main/msgs/*.blk", "schedd/main/history.sqlite"])
def test_a_damaged_journal_or_history_is_refused(pool, crashed, pattern, harm):
    done = damaged(pool, crashed, pattern, harm)
    if done.returncode == 0:
        done = pool.run("history", "--json")
    assert done.returncode == 1 and "roost restore" in done.stderr, done.stderr


def test_a_dead_master_blocks_nothing_and_two_ups_at_once_make_one_pool(pool):
    pool.up()
    job = pool.running_waiter()
    os.kill(pool.daemon("master"), signal.SIGKILL)
    racing = [pool.spawn("up", "--detach") for _ in range(3)]
    assert [(up.communicate()[1].count("roost:"), up.returncode) for up in racing] == [(0, 0)] * 3
    commands = [" ".join(process.cmdline()) for process in pool.processes()]
    assert [sum(name in command for command in commands) for name in ("roost.master", "nats-server")] == [
        1,
        1,
    ]
    pool.finish(job)
    assert pool.sdk.wait(job).ok and len(pool.pids(job)) == 1
