"""Each command against a real pool. They start many processes, so most are in the slow group."""

import re

import pytest

from tests.clients.condor.shell import USER
from tests.pools import is_alive, is_stopped, logged_events, until

HELD = "executable = /bin/sleep\narguments = 1000\nhold = true\n"

pytestmark = pytest.mark.slow


def test_a_log_has_its_jobs_by_the_time_submit_returns(sh):
    for _ in range(3):
        cluster = sh.submit("executable = /bin/sleep\narguments = 0.3\nlog = again.log\nqueue 2")
        assert (0, f"{cluster}.1") in logged_events(sh.pool.work / "again.log")
        assert sh("condor_wait again.log") == "All jobs done.\n"
        assert (5, f"{cluster}.1") in logged_events(sh.pool.work / "again.log")


def test_one_bad_file_of_several_keeps_all_out(sh):
    sh.pool.write("good.sub", HELD)
    sh.pool.write("bad.sub", "executable = absent\nqueue")
    assert "bad.sub:1" in sh.fails("condor_submit good.sub bad.sub")
    assert "not 0" in sh.fails("condor_submit good.sub -queue 0")
    assert not sh.pool.sdk.jobs()
    assert re.findall(r"(\d) job\(s\) sub", sh("condor_submit good.sub good.sub -a 'queue 2'")) == ["2", "2"]
    assert re.search(r"\*\* Proc \d+\.0:\n(.+\n)*Cmd = \"/bin/sleep\"", sh("condor_submit -verbose good.sub"))


def test_batches_sum_their_clusters_and_count_what_is_done(sh):
    first = sh.submit("executable = /bin/true\nhold = $(Process) > 1\nqueue 5", "-batch-name sweep")
    second = sh.submit(HELD, "-batch-name sweep")
    until(lambda: len(sh.pool.sdk.jobs()) == 4)
    *_, heading, row = sh("condor_q").split("\n\nTotal")[0].splitlines()
    assert heading.split() == [
        "OWNER",
        "BATCH_NAME",
        "SUBMITTED",
        "DONE",
        "RUN",
        "IDLE",
        "HOLD",
        "TOTAL",
        "JOB_IDS",
    ]
    assert row.split()[:2] + row.split()[4:] == f"{USER} sweep 2 _ _ 4 6 {first}.2 ... {second}.0".split()
    assert f"Total for {USER}: 4 jobs; 0 completed, 0 removed, 0 idle, 0 running, 4 held" in sh(
        "condor_q -tot"
    )
    assert (
        sh(f"condor_q {first}.3 nobody {second} -const 'ProcId < 9' -af:j ProcId")
        == f"{first}.3 3\n{second}.0 0\n"
    )
    assert sh("condor_q -hold -limit 2 -af ProcId") == "2\n3\n"


def test_control_reports_on_each_job(sh):
    job = sh.pool.running_waiter()
    assert sh(f"condor_suspend {job}") == f"Job {job} suspended\n"
    assert is_stopped(sh.pool.pid(job))
    assert sh.fails(f"condor_suspend {job}") == f"\nJob {job} already suspended\n"
    assert sh(f"condor_continue {USER}") == f'All jobs of user "{USER}" have been continued\n'
    done = sh.run(f"condor_hold -totals -reason mine -subcode 7 {job} 9999.0")
    assert done.stdout.startswith("1 Succeeded, 0 Failed, 1 Not Found") and f"Job {job} held" in done.stdout
    assert done.stderr == "Job 9999.0 not found\n"
    assert sh("condor_q -af HoldReason HoldReasonCode HoldReasonSubCode") == "mine 1 7\n"
    assert "not running to be vacated" in sh.fails(f"condor_vacate_job {job}")
    assert "not in `X' state" in sh.fails(f"condor_rm -forcex {job}")
    assert sh("condor_rm -held") == "All held jobs have been marked for removal\n"
    sh(f"condor_rm -forcex {job}")
    until(lambda: not sh.pool.sdk.jobs())
    assert sh.pool.ad(job)["RemoveReason"] == f"via condor_rm (by user {USER})"
    sh.run("condor_rm -all")


def test_priorities_and_attributes_are_edited(sh):
    cluster = sh.submit(f"{HELD}priority = $(Process)\nqueue 2")
    sh(f"condor_prio -5 {cluster} && condor_prio +1 -a && condor_prio -p 9 {cluster}.1")
    assert sh(f"condor_qedit {cluster} Note '\"a b\"' N=-2").count("for 2 matching jobs.") == 2
    sh("condor_qedit -constraint 'ProcId == 1' N 'JobPrio + 1'")
    assert sh("condor_q -af JobPrio Note N") == "-4 a b -2\n9 a b 10\n"
    assert "cannot be edited" in sh.fails(f"condor_qedit {cluster} Owner '\"x\"'")
    assert "no job in the queue" in sh.fails("condor_prio -p 1 9999")


def test_history_goes_back_as_far_as_it_is_told(sh):
    clusters = []
    for program in ("true", "false", "true"):
        clusters.append(sh.submit(f"executable = /bin/{program}\n+Run = 1"))
        until(lambda: sh.pool.sdk.history(clusters[-1]))

    def found(flags):
        return [clusters.index(int(n)) for n in sh(f"condor_history -con Run {flags} -af ClusterId").split()]

    assert (found(""), found("-limit 1"), found("-forwards -match 2")) == ([2, 1, 0], [2], [0, 1])
    assert found(f"-since {clusters[0]}.0") == [2, 1]
    assert found("-con 'ExitCode == 0' -since 'ExitCode == 1'") == [2]
    assert re.search(rf"^{clusters[1]}\.0 +{USER} .* C .*/bin/false", sh("condor_history"), re.M)


def test_analysis_finds_the_clause_that_no_machine_meets(sh):
    cluster = sh.submit("executable = /bin/true\nrequest_memory = 1000GB")
    out = sh(f"condor_q -better {cluster}")
    assert re.findall(r"^\[\d+\] +0  (.*)", out, re.M) == ["TARGET.Memory >= RequestMemory"]
    assert "1 are rejected by your job's requirements" in out
    assert re.search(rf"{cluster}\.0 +{USER} +Vanilla +1 1024000", sh("condor_q -idle"))


def test_machines_and_their_jobs_are_listed(sh):
    job = sh.pool.running_waiter(request_cpus=3)
    until(lambda: sh("condor_status -con 'Activity == \"Busy\"' -af JobId Cpus") == f"{job} 3\n")
    assert sh("condor_status -sort -Cpus -af Cpus SlotType") == "3 Dynamic\n1 Partitionable\n"
    assert sh("condor_status -avail -af Cpus") == "1\n"
    assert sh("condor_status -total").split()[-10:-5] == ["Total", "2", "0", "1", "1"]
    assert sh("condor_status -compact").splitlines()[2].split()[2:7] == ["1", "4", "0", "8.00", "1"]
    assert f"{USER}@" in sh("condor_status -claimed")
    assert sh("condor_status -schedd -af TotalRunningJobs; condor_status -subm -af RunningJobs") == "1\n1\n"
    assert re.search(rf"{job} .* {sh.pool.pid(job)} .*/waiter", sh("condor_who"))
    assert sh("condor_who -af JobId") == f"{job}\n"
    assert "was set to 50.0" in sh(f"condor_userprio -setfactor {USER}@anywhere 50")
    assert re.search(rf"^{USER}@\S+ +[\d.]+ +50.00 +3 ", sh("condor_userprio"), re.M)


def test_draining_kills_only_when_told_and_workers_go_off_and_on(own_sh):
    sh, pool = own_sh, own_sh.pool.up(workers=2)
    job = pool.running_waiter(requirements='Machine == "node1"')
    assert "not true of every slot" in sh.fails("condor_drain -check false node1")
    sh("condor_drain -reason disk slot1@node1")
    until(lambda: sh("condor_status node1 -limit 1 -af DrainReason") == "disk\n")
    pid = pool.pid(job)
    assert is_alive(pid)
    sh("condor_drain -fast node1")
    until(lambda: not is_alive(pid))
    sh("condor_drain -cancel node1 && condor_reschedule")
    until(lambda: len(pool.pids(job)) == 2)

    sh("condor_off -startd node2")
    until(lambda: pool.daemon("startd", "node2") is None)
    sh("condor_on node2")
    assert pool.daemon("startd", "node2")
    pool.configure("STARTD_ATTRS = Colour\nColour = 3")
    sh.run("condor_reconfig")
    until(lambda: sh("condor_status -compact -af Colour") == "3\n3\n")
    sh("condor_off -fast")
    assert "no pool is running" in sh.fails("condor_q")


def test_a_dag_leaves_its_side_files_and_a_hold_spares_its_nodes(sh):
    pool = sh.pool
    pool.write("node.sub", "executable = waiter\narguments = $(JOB)\nshould_transfer_files = no\nqueue\n")
    pool.write("w.dag", "JOB 1 node.sub\nJOB 2 node.sub\nPARENT 1 CHILD 2\nSCRIPT PRE 1 /bin/true\n")
    dag = re.search(r"cluster (\d+)\.", sh("condor_submit_dag -MaxJobs 3 -update_submit w.dag"))[1]
    pid = pool.pid("1")
    assert (pool.work / "w.dag.lock").exists()
    assert "already running" in sh.fails("condor_submit_dag -f w.dag")
    assert re.search(rf" {dag}\.0 +{USER} .*\n.* \|-1 ", sh("condor_q -dag -nobatch"))
    until(lambda: re.search(rf"w\.dag\+{dag} +\S+ +\S+ +_ +1 +_ +2 ", sh("condor_q")))

    sh(f"condor_suspend {dag}")
    assert is_stopped(pid)
    sh(f"condor_continue {dag}")
    assert f"`roost hold {dag}`" in sh.run(f"condor_hold {dag}").stderr
    assert sh("condor_q -af JobStatus") == "5\n2\n" and is_alive(pid)
    pool.finish("1")
    until(lambda: len(pool.sdk.jobs()) == 1)
    assert not pool.pids("2")
    sh(f"condor_release {dag}")
    pool.finish("2")
    sh("condor_wait w.dag.dagman.log")
    assert sh(f"condor_history -constraint DAGManJobId=={dag} -af DAGNodeName") == "2\n1\n"
    suffixes = {path.name.removeprefix("w.dag.") for path in pool.work.glob("w.dag.*")}
    assert suffixes == {
        "condor.sub",
        "dagman.log",
        "dagman.out",
        "lib.err",
        "lib.out",
        "metrics",
        "nodes.log",
    }
    assert "already exists" in sh.fails("condor_submit_dag w.dag")
    sh("condor_submit_dag -force -no_submit w.dag")
    assert not (pool.work / "w.dag.dagman.log").exists()


def test_a_dags_submit_file_can_be_submitted_later(sh):
    sh.pool.write(
        "env.dag", "JOB A {\nexecutable = /usr/bin/printenv\narguments = ODD\ngetenv = ODD\noutput = odd\n}\n"
    )
    sh.run(
        "condor_submit_dag -no_submit -verbose -debug 3 -import_env -append '+Mark = 4' env.dag",
        ODD='a\n"b" $(c)',
    )
    assert not sh.pool.sdk.jobs()
    cluster = sh.submit("", "env.dag.condor.sub")
    assert sh.pool.sdk.wait(cluster).ok and sh.pool.ad(cluster)["Mark"] == 4
    assert (sh.pool.work / "odd").read_text() == 'a\n"b" $(c)\n'
    assert [(sh.pool.work / f"env.dag.lib.{stream}").read_text() for stream in ("out", "err")] == ["", ""]
    assert " All jobs Completed!\n" in (sh.pool.work / "env.dag.dagman.out").read_text()
    assert (sh.pool.work / "env.dag.nodes.log").read_text().count("DAG Node: A") == 1


def test_args_and_the_servers_time_can_be_asked_for_and_args_can_be_edited(sh):
    job = sh.submit("executable = /bin/echo\narguments = a b\noutput = args.out\nhold = true")
    assert sh(f"condor_q {job} -af Args 'ServerTime >= QDate'") == "a b true\n"
    assert sh(f"condor_q {job} -af Args Arguments") == "undefined a b\n"
    sh(f"""condor_qedit {job} Args "\\"it's new\\"" """)
    sh(f"condor_release {job}")
    assert sh.pool.sdk.wait(job).ok and (sh.pool.work / "args.out").read_text() == "it's new\n"
    assert sh(f"condor_history {job} -l -attributes Args").startswith('Args = "')


def test_a_user_sees_their_own_jobs_and_little_of_anyone_elses(two_users):
    admin, erin = two_users
    admin.submit(HELD)
    erin.submit(f"{HELD}log = mine.log")
    assert erin("condor_q -af:j Owner Cmd") == "2.0 erin /bin/sleep\n"
    assert admin("condor_q -af Owner") == f"{USER}\nerin\n"
    assert erin("condor_q -allusers -af Owner Cmd") == f"{USER} undefined\nerin /bin/sleep\n"
    assert re.findall(r"Total for (.*): (\d)", erin("condor_q")) == [
        ("query", "1"),
        ("erin", "1"),
        ("all users", "2"),
    ]
    assert "Job is held" in erin("condor_q -better-analyze 1")
    assert erin.fails("condor_rm 1.0") == "\nPermission denied to remove job 1.0\n"
    assert "another user's" in erin.fails("condor_qedit 1 N 1")
    erin("condor_rm -all && condor_wait mine.log")
    assert admin("condor_q -af ClusterId") == "1\n"


def test_a_running_job_can_be_read_and_visited(sh):
    sh.pool.script(
        "talk", "echo one; echo oops >&2; echo 42 > note; until [ -e stop ]; do sleep .05; done; echo two"
    )
    sh.pool.roost("queue", "pause")
    job = sh.submit("executable = talk\nshould_transfer_files = yes\noutput = talk.out\nerror = talk.err")
    assert "not running" in sh.fails(f"condor_tail {job}") and "not running" in sh.fails(
        f"condor_ssh_to_job {job}"
    )
    sh.pool.roost("queue", "resume")
    until(lambda: sh(f"condor_tail -auto-retry -stderr {job}.0 note") == "one\noops\n42\n")
    assert sh(f"condor_tail -no-stdout -maxbytes 2 {job} note") == "2\n"
    assert sh.run(f"condor_ssh_to_job {job}.0 cat -u note - '; exit 3'", 3, input="in").stdout == "42\nin"
    # This ends the job, and so perhaps the shell before it has reported its exit.
    stop = f"condor_ssh_to_job {job}.0.0 touch stop 2>/dev/null"
    follow = f"condor_tail -f {job} | (head -c4; : | {stop}; cat)"
    assert sh(follow) == "one\ntwo\n"
    assert sh.run("condor_submit -i request_cpus=2", input="echo $OMP_NUM_THREADS").stdout == "2\n"
