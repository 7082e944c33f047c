import os
import shutil
import signal
from collections import Counter

import psutil

from roost.client import JobStatus
from tests.pools import is_alive, logged_events, until


def test_killing_each_daemon_in_mid_run_loses_and_repeats_nothing(pool):
    pool.up(cpus=8)
    long = pool.running_waiter(log="run.log")
    # Jobs wait at a gate that moves up after each kill, so that every kill falls within the run.
    pool.script("mark.sh", 'echo "$1" >> ran; while [ ! -e "gate$(($1 / 290))" ]; do sleep 0.05; done')
    ran = pool.write("ran", "")
    cluster = pool.submit("mark.sh", 2000, arguments="$(Process)", log="run.log")
    client = pool.spawn("wait", cluster)
    for stage, role in enumerate(("schedd", "negotiator", "collector", "startd", "shadow", "nats")):
        victim = pool.daemon(role)
        pool.write(f"gate{stage}", "")
        until(lambda stage=stage: len(ran.read_text().split()) >= 290 * stage + 60)
        os.kill(victim, signal.SIGKILL)
    pool.write("gate6", "")
    assert client.wait() == 0

    assert sorted(map(int, ran.read_text().split())) == list(range(2000))
    assert len(pool.pids(long)) == 1 and is_alive(pool.pid(long))
    pool.finish(long)
    pool.roost("wait", long)
    events = Counter(event for event in logged_events(pool.work / "run.log") if event[0] != 6)
    jobs = [long, *(f"{cluster}.{proc}" for proc in range(2000))]
    assert events == Counter((number, job) for job in jobs for number in (0, 1, 5))
    assert len(pool.json("status")) >= 1


def test_down_and_up_keep_the_queue_and_history_and_leave_no_process(pool):
    pool.up()
    pool.sdk.wait(done := pool.submit("/bin/true"))
    held = pool.submit("/bin/true", 3, hold=True)
    pool.roost("edit", f"{held}.1", "Colour", '"red"')
    before = pool.json("q"), pool.json("history")
    pool.roost("down")
    assert pool.processes() == []

    client = pool.roost("up", "--detach") and pool.spawn("wait", done)
    assert (pool.json("q"), pool.json("history")) == before
    assert client.wait() == 0
    assert pool.submit("/bin/true") > held


def test_wait_rides_out_down_and_up(pool):
    job = pool.up().running_waiter()
    client = pool.spawn("wait", job)
    until(lambda: any(c.status == "ESTABLISHED" for c in psutil.Process(client.pid).net_connections()))
    pool.roost("down", "--fast")
    pool.roost("up", "--detach")
    until(lambda: len(pool.pids(job)) == 2)
    pool.finish(job)
    assert client.wait() == 0


def test_a_job_outlives_the_master_and_its_result_is_kept(pool):
    job = pool.up().running_waiter()
    daemons = [p["pid"] for p in pool.json("ps") if p["role"] != "starter"]
    os.kill(pool.daemon("master"), signal.SIGKILL)
    until(lambda: not any(map(is_alive, daemons)))
    pool.finish(job)
    pool.roost("up", "--detach", "--workers", 2)
    pool.roost("wait", job)
    assert pool.ad(job)["NumJobStarts"] == 1


def test_a_job_whose_starter_is_killed_is_killed_and_run_again(pool):
    job = pool.up().running_waiter()
    first = pool.pid(job)
    os.kill(psutil.Process(first).ppid(), signal.SIGKILL)
    until(lambda: len(pool.pids(job)) == 2)
    assert not is_alive(first)
    assert "was lost" in pool.why(job)
    assert pool.ad(job)["JobStatus"] == JobStatus.RUNNING


def test_a_lost_journal_is_refused_and_not_replaced(pool):
    pool.up().submit("/bin/true", hold=True)
    pool.roost("down")
    shutil.rmtree(pool.home / "nats/store")
    assert "journal is missing" in pool.roost("up", "--detach", code=1).stderr
    until(lambda: not pool.processes())


def test_a_damaged_snapshot_falls_back_on_the_one_before(pool):
    pool.up()
    for _ in range(3):
        pool.submit("/bin/true", hold=True)
        pool.roost("down")
        newest = max((pool.home / "schedd/main/snapshots").iterdir())
        pool.roost("up", "--detach")
    os.kill(pool.daemon("schedd"), signal.SIGSTOP)
    newest.write_bytes(newest.read_bytes()[:-1] + b"\xff")
    pool.kill("schedd")
    assert len(pool.json("q")) == 3


def test_a_bad_configuration_starts_nothing(pool):
    pool.configure("# policy\nSTART = (\n")
    assert "roost.conf:2" in pool.roost("up", "--detach", code=1).stderr
    assert pool.processes() == []
    pool.configure("")
    pool.environment["ROOST_NATS_SERVER"] = "/bin/true"
    assert "ROOST_NATS_SERVER" in pool.roost("up", "--detach", code=1).stderr


def test_a_pool_in_the_foreground_stops_on_sigterm(pool):
    master = pool.spawn("up", "--cpus", 1)
    assert any("jobs can run" in line for line in master.stderr)
    pool.roost("run", "--", "true")
    master.terminate()
    master.communicate()
    assert (master.returncode, pool.processes()) == (0, [])


def test_changes_too_large_for_one_turn_survive_restarts_whole(pool):
    pool.up()
    held = pool.waiters(5000, hold="true")
    pool.write("node.sub", "executable = waiter\nrequirements = false\nqueue 5000\n")
    pool.write("one.dag", "JOB node node.sub\n")
    dag = pool.json("dag", "submit", "one.dag")["cluster"]
    node = dag + 1
    until(lambda: pool.sdk.jobs(f"{node}.4999"))
    pool.sdk.hold(dag)
    pool.kill("schedd")
    assert [pool.sdk.progress(cluster).held for cluster in (held, node)] == [5000, 5000]
    pool.sdk.remove(dag)
    pool.kill("schedd")
    assert len(pool.sdk.history(node, attributes=["ProcId"])) == 5000 and not pool.sdk.jobs(node)
