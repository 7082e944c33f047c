import os
import signal
import time
from pathlib import Path

import psutil

from roost.client import JobStatus
from tests.pools import is_alive, is_stopped, logged_events, until

DESKTOP = Path(__file__).parents[2] / "examples/desktop.conf"

# Leaves behind a child in its own session, and a grandchild whose parent has gone.
SCATTER = """setsid sleep 1000 & echo $! >> family
(sleep 1000 & echo $! >> family)
echo $$ >> family
trap 'echo soft > signalled; exit 1' TERM
trap 'exit 0' USR1
echo $$ >> "pids.$1"
sleep 1000 & wait
"""


def scattered(pool, **commands):
    pool.script("scatter.sh", SCATTER)
    job = f"{pool.submit('scatter.sh', arguments='$(Cluster).0', **commands)}.0"
    pool.pid(job)
    return job, [int(pid) for pid in (pool.work / "family").read_text().split()]


def let_policy_run(pool):
    """Returns after the machine has polled its policy a few more times."""
    counter = pool.work / "polls"
    seen = len(counter.read_text()) if counter.exists() else 0
    until(lambda: counter.exists() and len(counter.read_text()) >= seen + 6)


def polling(pool):
    script = pool.script("poll.sh", f"printf . >> {pool.work}/polls; cat {pool.work}/attributes")
    pool.write("attributes", "")
    return (
        "POLLING_INTERVAL = 0.05\nSTARTD_CRON_JOBLIST = poll\n"
        f"STARTD_CRON_poll_EXECUTABLE = {script}\nSTARTD_CRON_poll_PERIOD = 0.1\n"
    )


def test_suspend_stops_the_whole_tree_and_keeps_the_slot(pool):
    pool.up(cpus=1, config=polling(pool) + "CONTINUE = True\n")
    job, family = scattered(pool, log="job.log")
    pool.roost("suspend", job)
    assert all(map(is_stopped, family))
    other = pool.submit("/bin/true")
    let_policy_run(pool)
    assert all(map(is_stopped, family))
    assert (pool.ad(job)["JobStatus"], pool.ad(other)["JobStatus"]) == (JobStatus.SUSPENDED, JobStatus.IDLE)
    (slot,) = pool.json("status", "--constraint", f'JobId == "{job}"')
    assert (slot["State"], slot["Activity"]) == ("Claimed", "Suspended")

    pool.roost("continue", job)
    assert not any(map(is_stopped, family))
    pool.finish(job)
    pool.roost("wait", job, other)
    assert len(pool.pids(job)) == 1 and not any(map(is_alive, family))
    assert [n for n, _ in logged_events(pool.work / "job.log") if n != 6] == [0, 1, 10, 11, 5]


def test_lent_cores_run_other_work_and_are_never_booked_twice(pool):
    lender = pool.up(cpus=1).running_waiter(request_memory=4096)
    too_big, unpausable = pool.waiters(request_memory=6000), pool.waiters(pausable=False)
    borrower = f"{pool.waiters()}.0"
    pool.roost("suspend", "--lend", lender)
    pool.pid(borrower)
    assert is_stopped(pool.pid(lender))
    assert pool.pids(f"{too_big}.0") == pool.pids(f"{unpausable}.0") == []

    client = pool.spawn("continue", lender)
    while client.poll() is None:
        assert is_stopped(pool.pid(lender)) or is_stopped(pool.pid(borrower))
    assert client.returncode == 0
    assert is_stopped(pool.pid(borrower)) and not is_stopped(pool.pid(lender))
    assert pool.ad(borrower)["JobStatus"] == JobStatus.RUNNING and lender in pool.ad(borrower)["PausedFor"]

    pool.finish(lender)
    until(lambda: not is_stopped(pool.pid(borrower)))
    assert len(pool.pids(borrower)) == 1


def test_vacate_lets_a_stopped_job_handle_its_signal_and_kills_one_that_ignores_it(pool):
    pool.up(config="MachineMaxVacateTime = 1\n")
    job, family = scattered(pool)
    pool.roost("suspend", job)
    pool.roost("vacate", job)
    until(lambda: len(pool.pids(job)) == 2)
    assert (pool.work / "signalled").exists() and not any(map(is_alive, family))

    pool.script("deaf.sh", "trap '' TERM; echo $$ >> pids.deaf; exec sleep 1000")
    deaf = pool.submit("deaf.sh")
    pid = pool.pid("deaf")
    pool.roost("rm", deaf)
    until(lambda: not is_alive(pid))


def test_an_order_to_a_silent_worker_names_it_and_applies_when_it_returns(pool):
    job = pool.up(workers=2).running_waiter(requirements='Machine == "node2"')
    os.kill(startd := pool.daemon("startd", "node2"), signal.SIGSTOP)
    clients = pool.spawn("suspend", job), pool.spawn("drain", "--all")
    for client in clients:
        assert "no answer from node2." in client.communicate()[1] and client.returncode == 1
    os.kill(startd, signal.SIGCONT)
    until(lambda: is_stopped(pool.pid(job)))
    until(lambda: pool.sdk.slots(["node2"])[0]["Draining"])


def test_a_drained_node_starts_nothing_and_its_long_job_ends_normally(pool):
    pool.up(workers=2, cpus=3)
    here = {"requirements": 'Machine == "node1"'}
    long = pool.running_waiter(**here)
    pool.script("note.sh", "echo $1 >> started")
    stream = pool.submit("note.sh", 100_000, arguments="$(Process)", max_idle=50, **here)
    until(lambda: len(pool.sdk.history(stream, limit=20)) == 20)
    pool.roost("drain", "node1", "--reason", "new disk")
    begun = {
        ad["ProcId"] for ad in pool.sdk.jobs(stream, constraint="JobStatus == 2") + pool.sdk.history(stream)
    }
    assert "new disk" in pool.roost("status").stdout
    ad_file = Path(psutil.Process(pool.pid(long)).environ()["_CONDOR_MACHINE_AD"])
    until(lambda: "Draining = true" in ad_file.read_text())

    pool.kill("startd", "node1")
    waiting = pool.spawn("drain", "node1", "--wait", "--reason", "new disk")
    assert waiting.stdout.readline() == "Draining 1 machine.\n" and waiting.poll() is None
    pool.finish(long)
    assert waiting.wait() == 0
    pool.roost("wait", long)
    pool.roost("down")
    pool.roost("up", "--detach")
    pool.sdk.wait(pool.submit("/bin/true"))
    assert "draining" in pool.why(stream)
    assert set(map(int, (pool.work / "started").read_text().split())) <= begun

    pool.roost("undrain", "node1")
    until(lambda: len((pool.work / "started").read_text().split()) > len(begun))


def test_a_drain_with_a_deadline_vacates_what_is_left(pool):
    job = pool.up(workers=2).running_waiter()
    machine = pool.ad(job)["RemoteHost"].rpartition("@")[2]
    pool.roost("drain", "--constraint", f'Machine == "{machine}"', "--deadline", 0.3, "--wait")
    until(lambda: len(pool.pids(job)) == 2)
    assert not pool.ad(job)["RemoteHost"].endswith(machine)


def test_a_peaceful_off_records_every_result_even_if_the_command_is_interrupted(pool):
    pool.up(workers=3, cpus=1)
    cluster = pool.waiters(5, log="off.log")
    running = [f"{cluster}.{proc}" for proc in range(3)]
    pids = list(map(pool.pid, running))
    client = pool.spawn("off", "--peaceful")
    assert client.stdout.readline() == "Turning off 3 machines.\n"
    client.kill()
    client.wait()
    pool.kill("negotiator")
    assert all(map(is_alive, pids))
    for job in running:
        pool.finish(job)
    until(lambda: not pool.processes())
    assert [job for number, job in logged_events(pool.work / "off.log") if number == 5] != []

    pool.roost("up", "--detach", "--set", "START=False")
    history = sorted((ad["ProcId"], ad["JobStatus"], ad["NumJobStarts"]) for ad in pool.json("history"))
    assert history == [(proc, JobStatus.COMPLETED, 1) for proc in range(3)]
    assert [(ad["ProcId"], ad["JobStatus"], ad["NumJobStarts"]) for ad in pool.json("q")] == [
        (3, 1, 0),
        (4, 1, 0),
    ]
    assert len(pool.json("status")) == 3


def test_off_stops_chosen_machines_or_the_schedd_and_up_brings_them_back(pool):
    job = pool.up(workers=2).running_waiter(rank='Machine == "node1"')
    pool.roost("off", "node1", "--fast")
    until(lambda: len(pool.pids(job)) == 2 and not pool.daemon("startd", "node1"))
    client = pool.spawn("off", "--schedd")
    idle = pool.waiters(request_cpus=2)
    until(lambda: "stopping" in pool.why(idle))
    pool.finish(job)
    assert client.wait() == 0 and pool.daemon("schedd") is None
    pool.roost("up", "--detach")
    pool.pid(f"{idle}.0")
    assert pool.daemon("startd", "node1")
    assert pool.roost("off", "--graceful").stdout.endswith("The pool is off.\n")


def test_off_does_not_wait_for_a_machine_that_does_not_answer(pool):
    pool.up(workers=2)
    os.kill(pool.daemon("startd", "node1"), signal.SIGSTOP)
    assert "no answer from node1." in pool.roost("off", code=1).stderr
    until(lambda: not pool.processes())


def test_a_plain_down_kills_nothing_and_says_which_flag_to_pass(pool):
    job = pool.up().running_waiter()
    refusal = pool.roost("down", code=1).stderr
    assert job in refusal and "--peaceful" in refusal
    assert is_alive(pool.pid(job))


def test_the_queue_switches_are_independent_and_durable(pool):
    pool.up().write("job.sub", "executable = /bin/true\nqueue\n")
    pool.roost("queue", "pause")
    queued = pool.json("submit", "job.sub")["cluster"]
    pool.roost("queue", "close")
    pool.kill("schedd")
    assert "closed" in pool.roost("submit", "job.sub", code=1).stderr
    assert "paused" in pool.why(queued)
    assert pool.json("queue", "resume") == {"closed": True, "paused": False}
    pool.roost("wait", queued)
    pool.roost("queue", "open")
    pool.configure("MAX_JOBS_SUBMITTED = 0\n")
    pool.roost("reconfig")
    assert "MAX_JOBS_SUBMITTED" in pool.roost("submit", "job.sub", code=1).stderr


def test_the_never_evict_policy_evicts_nothing(pool):
    never = "SUSPEND = False\nPREEMPT = False\nCONTINUE = True\nWANT_SUSPEND = False\nWANT_VACATE = False\n"
    pool.up(cpus=1, config=polling(pool) + never + "CLAIM_WORKLIFE = 0\nRANK = TARGET.JobPrio\n")
    job = pool.running_waiter()
    pool.waiters(priority=100, accounting_group_user="rival")
    pool.write("attributes", "KeyboardIdle = 0\nLoadAvg = 50\n")
    let_policy_run(pool)
    assert not is_stopped(pool.pid(job))
    pool.finish(job)
    pool.roost("wait", job)
    assert (pool.ad(job)["NumJobStarts"], pool.ad(job)["TotalSuspensions"]) == (1, 0)


def test_reconfig_applies_changes_without_touching_jobs_and_survives_a_bad_file(pool):
    job = pool.up().running_waiter()
    wanting = pool.submit("/bin/true", requirements="HasLicence")
    pool.configure("HasLicence = True\nSTARTD_ATTRS = HasLicence\nCOLLECTOR_HOST = x\n")
    assert "COLLECTOR_HOST is ignored" in pool.roost("reconfig").stderr
    pool.roost("wait", wanting)
    pool.configure("HasLicence = False\nPREEMPT_BY = whim\n")
    refusal = pool.roost("reconfig", code=1).stderr
    assert "roost.conf:2" in refusal and "old configuration" in refusal
    pool.kill("startd")
    pool.configure("")
    pool.roost("wait", pool.submit("/bin/true", requirements="HasLicence"))
    assert len(pool.pids(job)) == 1 and not is_stopped(pool.pid(job))


def test_site_transforms_and_requirements_apply_at_submit(pool):
    pool.up(
        config='JOB_TRANSFORM_NAMES = Site\nJOB_TRANSFORM_Site @=end\n DEFAULT Site "here"\n@end\n'
        "SUBMIT_REQUIREMENT_NAMES = Small\nSUBMIT_REQUIREMENT_Small = RequestCpus < 2\n"
        'SUBMIT_REQUIREMENT_Small_REASON = "one core each"\n'
    )
    assert pool.ad(pool.submit("/bin/true"))["Site"] == "here"
    pool.write("wide.sub", "executable = /bin/true\nrequest_cpus = $(n)\nqueue n in (1, 2)\n")
    assert "one core each" in pool.roost("submit", "wide.sub", code=1).stderr


def test_job_policy_retries_holds_defers_and_limits_real_jobs(pool):
    pool.up(cpus=4, config="PERIODIC_EXPR_INTERVAL = 0.1\n")
    pool.script("flaky.sh", 'echo >> tries; [ "$(wc -l < tries)" -ge 3 ]')
    flaky = pool.submit("flaky.sh", max_retries=5)
    slow = pool.waiters(allowed_execute_duration=1)
    pool.script("clock.sh", "date +%s > clock")
    deferred = pool.submit("clock.sh", deferral_time=(due := int(time.time()) + 2))
    pool.roost("wait", flaky, deferred)
    assert pool.ad(flaky)["NumJobStarts"] == 3
    assert int((pool.work / "clock").read_text()) >= due
    assert pool.until_status(slow, JobStatus.HELD)["HoldReasonCode"] == 47


def test_the_desktop_policy_suspends_continues_and_moves_only_when_there_is_somewhere_to_go(pool):
    config = f"include : {DESKTOP}\nMOVE_AFTER_SECONDS = 1\nOWNER_LOAD_LIMIT = 1000\n{polling(pool)}"
    pool.write("attributes", "KeyboardIdle = 9999\n")
    pool.up(
        workers=2,
        cpus=1,
        config=config + "NODE2.START = True\nNODE2.SUSPEND = False\nNODE2.IS_OWNER = False\n",
    )
    blocker = pool.running_waiter(requirements='Machine == "node2"')
    pid = pool.pid(job := pool.running_waiter())

    pool.write("attributes", "KeyboardIdle = 0\n")
    assert pool.until_status(job, JobStatus.SUSPENDED) and is_stopped(pid)
    pool.write("attributes", "KeyboardIdle = 9999\n")
    until(lambda: not is_stopped(pid))
    pool.write("attributes", "KeyboardIdle = 0\n")
    until(lambda: pool.ad(job)["CumulativeSuspensionTime"] >= 3)
    assert is_stopped(pid)

    pool.finish(blocker)
    until(lambda: len(pool.pids(job)) == 2)
    assert pool.ad(job)["RemoteHost"].endswith("@node2") and not is_alive(pid)


def test_a_backup_replaces_only_a_backup(shared):
    precious = shared.write("sweep.sub", "queue\n")
    assert "is not a backup" in shared.roost("backup", precious, code=1).stderr
    assert precious.read_text() == "queue\n"
    assert "is a folder" in shared.roost("backup", ".", code=1).stderr
    shared.write("nightly.tar.gz", "")
    for _ in range(2):
        shared.roost("backup", "nightly.tar.gz")


def test_settings_for_one_machine_are_checked_and_not_called_ignored(pool):
    pool.write("good.conf", 'node7.START = Owner == "alice"\ngpu.example.org.NUM_CPUS = 4\n')
    assert pool.roost("config", "check", "--file", "good.conf").stdout == "No mistakes found.\n"
    pool.write("bad.conf", "node7.START = (\n")
    assert "bad.conf:1" in pool.roost("config", "check", "--file", "bad.conf", code=1).stderr
