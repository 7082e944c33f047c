import json

from tests.pools import ROOST
from tests.terminals import Terminal


def test_it_follows_named_jobs_to_their_end_and_exits_as_wait_does(shared):
    cluster = shared.waiters(2, batch_name="pair")
    watch = shared.spawn("watch", "--json", cluster)
    rows = map(json.loads, watch.stdout)
    assert next(row for row in rows if row["running"] == 2)["name"] == "pair"
    shared.finish(f"{cluster}.0")
    assert next(row for row in rows if row["succeeded"])["state"] == "running"
    shared.sdk.remove(cluster)
    assert list(rows)[-1]["state"] == "removed"
    assert f"job {cluster}.1 was removed" in watch.communicate()[1]
    assert watch.returncode == 1
    assert (
        shared.roost("watch", "--once", cluster).stdout == f"{cluster}  pair  2/2  1 succeeded, 1 removed\n"
    )
    assert "no cluster 999" in shared.roost("watch", 999, code=1).stderr


def test_on_a_terminal_it_draws_each_batch_as_text_until_ctrl_c(shared):
    with Terminal([ROOST, "watch"], shared.work, shared.environment) as terminal:
        terminal.expect("No jobs are in the queue.")
        job = shared.running_waiter(batch_name="[red]\x1b]0;x\x07")
        terminal.expect(r"[red]\x1b]0;x\x07")
        terminal.expect("1 of 4 cores in use.")
        shared.finish(job)
        terminal.expect("succeeded")
        terminal.type("\x03")
        assert terminal.process.wait(30) == 130
        assert b"\x07" not in terminal.raw and "Traceback" not in terminal.text()
