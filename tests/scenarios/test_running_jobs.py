import json
import signal
import sys

import pytest

from roost.client import JobStatus, RefusedError
from tests.pools import is_alive, logged_events, until


def test_a_submit_file_runs_and_leaves_its_files(shared):
    shared.script("greet.sh", 'read word; echo "$word $1 in $(basename "$PWD") $COLOUR"; echo oops >&2')
    for folder in ("run0", "run1"):
        shared.write(f"{folder}/in.txt", "hello\n")
    shared.write(
        "greet.sub",
        "executable = greet.sh\narguments = \"'$(name)'\"\ninitialdir = run$(Process)\ninput = in.txt\n"
        "environment = COLOUR=red\noutput = out\nerror = err\n"
        "log = ../greet.log\nqueue name from (\na b\nc\n)\n",
    )
    result = shared.json("submit", "--wait", "greet.sub")
    assert (result["jobs"], result["succeeded"]) == (2, 2)
    assert (shared.work / "run0/out").read_text() == "hello a b in run0 red\n"
    assert (shared.work / "run1/err").read_text() == "oops\n"
    events = logged_events(shared.work / "greet.log")
    assert [n for n, job in events if job == f"{result['cluster']}.1" and n != 6] == [0, 1, 5]
    printed = shared.roost("logs", f"{result['cluster']}.1")
    assert (printed.stdout, printed.stderr) == ("hello c in run1 red\n", "oops\n")


def test_exit_codes_signals_and_usage_are_recorded(shared):
    shared.script("end.sh", '[ "$1" = 0 ] && exit 3; kill -SEGV $$')
    cluster = shared.submit("end.sh", 2, arguments="$(Process)")
    waited = shared.roost("wait", cluster, code=1)
    assert "exited with code 3" in waited.stderr and "killed by signal 11" in waited.stderr
    ads = {ad["ProcId"]: ad for ad in shared.json("history", cluster)}
    assert (ads[0]["ExitCode"], ads[0]["ExitBySignal"]) == (3, False)
    assert (ads[1]["ExitSignal"], ads[1]["ExitBySignal"], "ExitCode" in ads[1]) == (11, True, False)
    assert ads[0]["Requirements"].startswith("/Expr(")

    hungry = "x = bytearray(b'1') * (80 << 20); sum(range(3_000_000))"
    (ad,) = shared.json("run", "--", sys.executable, "-c", hungry)
    assert ad["MemoryUsage"] >= 80 and ad["RemoteUserCpu"] > 0 and ad["RemoteWallClockTime"] > 0


def test_run_passes_everything_through_unchanged(shared):
    words = ["a b", "it's", '"', "$(Process)", "$$(Cpus)", "", "é\n#"]
    code = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), input()])); sys.exit(7)"
    done = shared.roost("run", "--", sys.executable, "-c", code, *words, code=7, input="typed\n")
    assert json.loads(done.stdout) == [words, str(shared.work), "typed"]
    assert "not found" in shared.roost("run", "--", "no-such-program", code=127).stderr


def test_run_streams_and_ctrl_c_removes_the_job(shared):
    client = shared.spawn("run", "--", "sh", "-c", "echo $$; exec sleep 1000")
    pid = int(client.stdout.readline())
    client.send_signal(signal.SIGINT)
    assert client.wait() == 130
    assert not is_alive(pid)
    assert shared.sdk.history(limit=1)[0]["JobStatus"] == JobStatus.REMOVED


def test_logs_follows_a_job_to_its_end(shared):
    shared.script("talk.sh", "echo one; while [ ! -e go ]; do sleep 0.02; done; echo two")
    client = shared.spawn("logs", "-f", shared.submit("talk.sh", output="talk.out"))
    assert client.stdout.readline() == "one\n"
    shared.write("go", "")
    assert client.communicate()[0] == "two\n"


def test_a_job_that_cannot_start_is_held_and_runs_once_mended(shared):
    shared.script("broken.sh", "#!/no/such/shell\n")
    cluster = shared.submit("broken.sh")
    assert "interpreter is missing" in shared.roost("wait", cluster, code=1).stderr
    assert shared.ad(cluster)["HoldReasonCode"] == 6
    shared.script("broken.sh", "true")
    shared.roost("release", cluster)
    shared.roost("wait", cluster)


def test_jobs_start_in_order_of_priority_then_age(shared):
    shared.script("note.sh", 'echo "$1" >> order')
    whole = {"request_cpus": 4}
    shared.roost("queue", "pause")
    clusters = [shared.submit("note.sh", arguments=name, **whole) for name in "abc"]
    clusters.append(shared.submit("note.sh", arguments="d", priority=5, request_memory=300, **whole))
    shared.roost("prio", clusters[2], 9)
    shared.roost("prio", clusters[0], -1)
    shared.roost("queue", "resume")
    shared.roost("wait", *clusters)
    assert (shared.work / "order").read_text().split() == ["c", "d", "b", "a"]


def test_hold_release_and_remove_reach_a_running_job(shared):
    job = shared.running_waiter(log="life.log")
    shared.roost("hold", job, "--reason", "look \x1b[31mhere")
    until(lambda: not is_alive(shared.pid(job)))
    assert "look \\x1b[31mhere" in shared.roost("q").stdout
    shared.roost("wait", job, code=1)
    shared.roost("release", "--constraint", "JobStatus == 5")
    until(lambda: len(shared.pids(job)) == 2)
    shared.roost("rm", job)
    assert "was removed" in shared.roost("wait", job, code=1).stderr
    assert [n for n, _ in logged_events(shared.work / "life.log") if n != 6] == [0, 1, 4, 12, 13, 1, 4, 9]
    assert "not in the queue" in shared.roost("rm", job, code=1).stderr


def test_an_impossible_job_is_queued_with_the_clause_and_the_largest_offer(shared):
    shared.write("big.sub", "executable = /bin/true\nrequest_memory = 64GB\nqueue\n")
    submitted = shared.roost("submit", "--json", "big.sub")
    cluster = json.loads(submitted.stdout)["cluster"]
    run = shared.spawn("run", "--memory", "64G", "--", "true")
    for warning in (
        submitted.stderr,
        shared.roost("wait", cluster, "--timeout", 1, code=124).stderr,
        run.stderr.readline(),
    ):
        assert "TARGET.Memory >= RequestMemory" in warning and "largest offer is 8192 MB" in warning
    run.terminate()
    run.wait()
    shared.roost("edit", cluster, "RequestMemory", 100)
    shared.roost("wait", cluster)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("requirements = (", "requirements"),
        ("executable = missing.sh", "missing.sh"),
        ("input = missing.txt", "missing.txt"),
        ("transfer_input_files = missing.dat", "missing.dat"),
        ("log = nowhere/log", "nowhere"),
        ("output = nowhere/out", "nowhere"),
        ("universe = vm", "vm"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_queues_nothing(shared, line, cause):
    shared.write("bad.sub", f"executable = /bin/true\n{line}\nqueue 3\n")
    refusal = shared.roost("submit", "bad.sub", code=1).stderr
    assert "bad.sub:2" in refusal and cause in refusal
    assert shared.sdk.jobs() == []


def test_a_file_saved_on_windows_runs_like_a_clean_one(shared):
    shared.write("win.sub", "\ufeffEXECUTABLE = /bin/echo\r\n\r\nArguments = hi\r\nOutPut = win.out\r\nQUEUE")
    shared.roost("submit", "--wait", "win.sub")
    assert (shared.work / "win.out").read_text() == "hi\n"


def test_a_key_submits_once_even_after_its_jobs_have_finished(shared):
    first = shared.sdk.submit({"executable": "/bin/true"}, count=2, key="once")
    shared.sdk.wait(first.cluster)
    again = shared.sdk.submit({"executable": "/bin/true"}, count=2, key="once")
    assert (again.cluster, again.jobs, shared.sdk.jobs()) == (first.cluster, 2, [])


def test_listings_page_through_many_jobs(shared):
    cluster = shared.submit("/bin/true", 4500, hold=True, my_Parity="$(Process) % 2")
    assert [ad["ProcId"] for ad in shared.sdk.jobs(cluster, attributes=["ProcId"])] == list(range(4500))
    assert len(shared.json("q", "--constraint", "Parity == 1")) == 2250
    assert f"{cluster}.0-4499" in shared.roost("q").stdout
    shared.roost("rm", cluster)
    assert sorted(ad["ProcId"] for ad in shared.sdk.history(cluster, attributes=["ProcId"])) == list(
        range(4500)
    )
    assert [ad["ProcId"] for ad in shared.json("history", f"{cluster}.7")] == [7]
    assert len(shared.json("history", "--limit", 3)) == 3


def test_bad_requests_name_their_cause(shared):
    assert "not a job id" in shared.roost("hold", "1.2.3", code=1).stderr
    assert "constraint" in shared.roost("q", "--constraint", "1 +", code=1).stderr
    assert "no cluster 999999" in shared.roost("wait", 999999, code=1).stderr
    assert "kept by Roost" in shared.roost("edit", "--all", "Owner", '"x"', code=1).stderr
    assert "no machine named" in shared.roost("drain", "nowhere", code=1).stderr
    with pytest.raises(RefusedError, match="name some jobs"):
        shared.sdk.remove()


def test_requirements_and_rank_choose_among_machines_both_ways(pool):
    pool.up(
        workers=3,
        config="STARTD_ATTRS = Speed\nNODE1.Speed = 1\nNODE2.Speed = 2\nNODE3.Speed = 3\n"
        'NODE3.START = TARGET.Team =?= "blue"\n',
    )
    cases = {
        "node2": {"rank": "Speed"},
        "node3": {"rank": "Speed", "my_Team": '"blue"'},
        "node1": {"rank": "Speed", "requirements": "Speed < 2"},
    }
    for machine, commands in cases.items():
        pool.sdk.wait(cluster := pool.submit("/bin/true", **commands))
        assert pool.ad(cluster)["LastRemoteHost"].endswith(f"@{machine}")
    assert "START" in pool.sdk.obstacles(pool.submit("/bin/true", requirements="Speed == 3"))[0]


def test_without_a_pool_commands_say_so_and_submit_starts_one(pool):
    for verb in ("q", "status", "ps", "history"):
        assert "no pool is running" in pool.roost(verb, code=1).stderr
    pool.write("bad.sub", "executable = missing\nqueue\n")
    pool.roost("submit", "bad.sub", code=1)
    assert pool.processes() == []
    clients = [pool.spawn("run", "--", "echo", "hi") for _ in range(3)]
    outputs = [client.communicate() for client in clients]
    assert [out for out, _ in outputs] == ["hi\n"] * 3
    assert sum("`roost down` stops it" in err for _, err in outputs) == 1
    assert pool.home.stat().st_mode & 0o777 == 0o700


def test_submit_points_to_logs_only_where_there_is_output(shared):
    shared.write("hint.sub", "executable = /bin/true\nqueue\n")
    assert "roost logs" not in shared.roost("submit", "--wait", "hint.sub").stdout
    assert "roost logs" in shared.roost("submit", "--wait", "hint.sub", "error=hint.err").stdout


def test_an_interactive_submit_takes_settings_from_the_command_line(shared):
    words = ["-i", "request_cpus=2", "-a", "environment = COLOUR=red"]
    assert "red 2" in shared.roost("submit", *words, input="echo $COLOUR $OMP_NUM_THREADS\n").stdout
    assert "no queue statement" in shared.roost("submit", "-i", "-a", "queue 2", code=2).stderr
