import sqlite3

import pytest

from roost.schedd.history import History
from roost.wire.errors import RefusedError, RoostError
from tests.simulation.world import World


@pytest.fixture
def queue(tmp_path):
    """As a snapshot would have it, with three jobs in history."""
    world = World()
    world.submit(3)
    world.run(20)
    history = History(tmp_path / "history")
    history.absorb(queue := world.replayed())
    history.close()
    return queue


def test_a_missing_history_is_refused_until_it_is_given_up_by_name(queue, tmp_path):
    (tmp_path / "history").unlink()
    with pytest.raises(
        RoostError, match=r"holds 0 jobs, and 3 were put there.*roost restore.*give-up-history"
    ):
        History(tmp_path / "history").absorb(queue)
    (waiver := tmp_path / "give-up-history").touch()
    for _ in range(2):
        History(tmp_path / "history").absorb(queue)
        assert not waiver.exists()


def test_a_changed_record_is_refused_when_read_and_at_the_next_start(queue, tmp_path):
    history = History(tmp_path / "history")
    with sqlite3.connect(tmp_path / "history") as db:
        (record,) = db.execute("SELECT record FROM jobs WHERE proc = 1").fetchone()
        db.execute("UPDATE jobs SET record = ? WHERE proc = 1", (record.replace(b"node1", b"node3"),))
    assert history.job(1, 0)
    with pytest.raises(RefusedError, match="roost restore"):
        history.job(1, 1)
    with pytest.raises(RoostError, match="a record is corrupt"):
        History(tmp_path / "history")
