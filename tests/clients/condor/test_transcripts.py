"""Replays a session that was recorded on HTCondor 23.9.6, and compares the output line by line.

ROOST_TRANSCRIPTS names the folder of recordings. In each, line 1 is the command; then come stdout,
`[stderr follows]`, stderr and `[exit N]`.
"""

import os
import re
from pathlib import Path

import pytest

from tests.clients.condor.shell import USER
from tests.pools import until

FOLDER = Path(os.environ.get("ROOST_TRANSCRIPTS") or Path(__file__).parents[4] / "shared" / "transcripts")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not FOLDER.is_dir(), reason="no recordings of HTCondor")]

_VARYING = (
    (r"Schedd: .*\?\.\.\.", "Schedd"),
    (r"\d\d/\d\d/\d\d \d\d:\d\d:\d\d", "STAMP"),
    (r"[ \d]\d/\d\d/\d{4} \d\d:\d\d", "YEAR-DATE-TIME.."),
    (r"[ \d]\d/\d[ \d] \d\d:\d\d", "DATE-TIME.."),
    (r"\d\+\d\d:\d\d:\d\d", "ELAPSED..."),
    (r"host <.*>", "host"),
    # What is measured, and the arguments of a program that Roost does not have.
    (r"(?<=ELAPSED\.\.\. [A-Z]  0  ) *\d+\.\d ", " SIZE "),
    (r"condor_dagman .*", "condor_dagman"),
)


def recorded(name):
    text = (FOLDER / f"{name}.txt").read_text()
    command, out, err, code = re.fullmatch(
        r"\$ (.*?)\n(.*?)(?:\[stderr follows\]\n(.*))?\[exit (\d+)\]\n", text, re.S
    ).groups()
    return command, out, err or "", int(code)


def settled(text):
    for pattern, constant in _VARYING:
        text = re.sub(pattern, constant, text)
    return text


def words(text):
    """For output in which a name sets the width of a column."""
    return [line.split() for line in text.splitlines()]


def shape(text):
    """For output that is mostly measurements."""
    return words(re.sub(r"\d+", "0", text))


class Replay:
    def __init__(self, sh):
        self.sh = sh
        self.differences = []

    def ours(self, command, code):
        done = self.sh.run(command, code)
        text = f"{done.stdout}\0{done.stderr}".replace(str(self.sh.pool.work), "/home/alice")
        text = re.sub(rf"\b{re.escape(os.uname().nodename)}\b", "node1.example.org", text)
        # A shorter name than the recording's is padded in a column.
        text = text.replace(f"{USER:<5} ", "alice ")
        return re.sub(rf"\b{USER}\b", "alice", text).split("\0")

    def __call__(self, *names, view=None):
        view = view or (str.splitlines if len(USER) <= 5 else words)
        for name in names:
            typed, out, err, code = recorded(name)
            for theirs, ours in zip((out, err), self.ours(typed, code), strict=True):
                if view(settled(ours)) != view(settled(theirs)):
                    self.differences.append(f"--- {name}: HTCondor\n{theirs}--- Roost\n{ours}")


@pytest.fixture
def replay(own_sh):
    pool = own_sh.pool.up(cpus=4, memory=16384)
    _, listing, *_ = recorded("input_files")
    for name, text in re.findall(r"==> (\S+) <==\n(.*?)(?=\n==> |\Z)", listing, re.S):
        if not name.endswith("condor.sub"):
            (pool.script if name.endswith(".sh") else pool.write)(name, text)
    yield (replay := Replay(own_sh))
    assert not replay.differences, "\n".join(replay.differences)


def without(pattern, view=str.splitlines):
    return lambda text: view(re.sub(pattern, "", text))


def matches(pattern):
    return lambda text: re.findall(f"^(?:{pattern})", text, re.M)


def test_a_busy_queue_is_listed_and_controlled_as_in_htcondor(replay):
    sh, pool = replay.sh, replay.sh.pool
    replay("condor_q_empty", "condor_submit", "condor_submit_terse")
    sh("condor_submit never.sub && condor_submit big.sub")
    pool.script("node.sh", "[ $1 != 25 ] || sleep 1000")
    replay("condor_submit_dag")
    until(lambda: pool.ad("5.0").get("DAG_NodesDone") == 2 and len(pool.sdk.jobs(constraint="JobPid")) >= 3)
    until(lambda: len(pool.sdk.slots(constraint='State == "Claimed"')) == len(pool.sdk.slots()) - 1 == 3)

    # The recording has yet to count the DAG's finished nodes.
    replay("condor_q", "condor_q_dag", view=without(r"(?<=dag\+5  DATE-TIME\.\.) +[_2]"))
    replay("condor_q_nobatch", "condor_q_dag_nobatch", "condor_q_hold", "condor_q_totals", "condor_q_nosuch")
    replay("condor_q_bad_constraint")
    replay("condor_q_run", view=without(r"(?<=slot1_)\d"))
    # Jobs ask for 128 MiB by default, as in HTCondor 25.
    replay("condor_q_af", "condor_q_af_j", "condor_q_af_h", view=without(r"\S*condor_dagman", shape))
    # Roost lists every clause, and has its own sentences in place of the last match.
    skeleton = r"The Req.*|Job \S+ defines.*|Step.*| +Slots|-----.*|\[\d+\] +0 .*|\d{3}\..*| +\d+ [a-z].*"
    replay(
        "condor_q_better_analyze", "condor_q_better_analyze_memory", view=matches(f"{skeleton}|WARN.*\n.*")
    )
    replay("condor_status_submitters", view=words)
    # Roost keeps no idle claim.
    replay(
        "condor_status",
        "condor_status_compact",
        view=without(r"slot1_4.*Idle.*\n|(?<= C)[#b]|x64/\S+", shape),
    )
    replay("condor_userprio", "condor_userprio_all", view=without(r"0\+23:59|(?m:^-+)", shape))

    replay("condor_suspend")
    replay("condor_q_suspended", view=without("all users.*"))
    replay("condor_continue", "condor_release_not_held", "condor_vacate_job")
    replay("condor_hold", "condor_hold_already_held", "condor_release")
    replay("condor_hold_cluster", "condor_release_cluster", "condor_wait_timeout")
    for verb in ("hold", "release", "rm", "suspend", "continue"):
        replay(f"condor_{verb}_nosuch", f"condor_{verb}_nosuch_cluster")
    replay("condor_rm", "condor_rm_cluster", "condor_rm_constraint", "condor_rm_all")


def test_submission_waiting_and_history_read_as_in_htcondor(replay):
    sh, pool = replay.sh, replay.sh.pool
    # Roost words the causes its own way, with the file and line.
    openings = matches(r"Submitting job\(s\).*|ERROR:|WARNING:|\d+ job\(s\) submitted")
    replay(
        "condor_submit_missing_executable", "condor_submit_syntax_error", "condor_submit_typo", view=openings
    )
    pool.write("in.txt", "")
    pool.script("mem.sh", "sleep 1; exit 3")
    sh("condor_submit xfer.sub && condor_submit mem.sub")
    replay("condor_wait", "condor_wait_nosuch")
    replay("condor_wait_status", view=shape)
    replay("condor_version", view=without(r"(?<=PackageID: )\S+|(?<=Platform: )\S+", shape))
    until(lambda: len(pool.sdk.history()) == 2)
    replay("condor_history", view=without(r"(?m)^\d+\.\d+ +(.*(?<!mem\.sh )\n)?"))


@pytest.mark.parametrize("name", ["condor_q_long", "condor_q_json", "condor_history_long"])
def test_attributes_that_both_have_are_written_alike(replay, name):
    sh, pool = replay.sh, replay.sh.pool
    sh("condor_submit sleep.sub")
    until(lambda: "JobPid" in pool.ad("1.0"))
    if "history" in name:
        pool.script("mem.sh", "exit 3")
        sh("condor_submit mem.sub && condor_wait mem.log")
        until(pool.sdk.history)
    command, theirs, *_ = recorded(name)
    ours, _ = replay.ours(command, 0)

    def kinds(text):
        pairs = re.findall(r'^(?:  "(\w+)": |(\w+) = )(.*?),?$', text, re.M)
        return {
            a or b: re.sub(r'^"(?!\\/Expr).*"$|^[\d.]+$', lambda m: '"' if '"' in m[0] else "0", value)
            for a, b, value in pairs
        }

    theirs_by_name, ours_by_name = kinds(theirs), kinds(ours)
    both = [name for name in theirs_by_name if name in ours_by_name]
    assert len(both) > 45
    assert both == [name for name in ours_by_name if name in theirs_by_name]
    # Roost measures memory in MiB itself, and gives jobs a default request.
    same = set(both) - {"MemoryUsage", "RequestDisk"}
    assert {name: ours_by_name[name] for name in same} == {name: theirs_by_name[name] for name in same}
    assert (ours[:4], ours[-4:]) == (theirs[:4], theirs[-4:]) if "json" in name else ours.endswith("\n\n")


def test_another_users_job_is_refused_as_in_htcondor(two_users):
    admin, erin = two_users
    admin.submit("executable = /bin/true")
    (replay := Replay(erin))("condor_rm_other_user")
    assert not replay.differences


def story(log):
    """Roost logs no transfers, measures a job only if it lasts, and has fewer rows of resources."""
    log = re.sub(r"(?ms)^0(06|40) .*?^\.\.\.\n", "", log)
    log = re.sub(r"(?m)^\t   (GPUs|Time).*\n|^\tReason: .*\n|(?<=^\t   Cpus) .*", "", log)
    # Addresses, paths and reasons.
    log = re.sub(r'<.*>|".*"|(?m:^\t.*absent\.txt.*\n)|(?<=Code )1[23]', "", log)
    return re.findall(r"(?m)^\d{3}", log), shape(log)


def test_logs_and_a_dags_side_files_are_written_as_in_htcondor(replay):
    sh, pool = replay.sh, replay.sh.pool
    pool.write("in.txt", "")
    pool.script("mem.sh", "exit 3")
    pool.script("node.sh", "exit $2")
    sh("for name in kill mem miss xfer; do condor_submit $name.sub; done; condor_submit_dag diamond.dag")
    pool.sdk.wait([1, 2, 3, 4, 5])
    sh("condor_rm 3 && condor_wait miss.log && condor_wait diamond.dag.dagman.log")
    replay("eventlog_signal", "eventlog_image_size_exit3", "eventlog_file_transfer_normal_exit", view=story)
    replay("eventlog_transfer_failure_hold", view=lambda log: story(re.sub(r"(?ms)^009 .*", "", log)))
    # Roost's rescue files reset retries by leaving them out, and its reasons are its own.
    replay("dag_rescue", view=without(r" \(partial\)|RETRY.*\n", shape))
    replay("dag_node_status_final", view=without(r'/\* "\w{3} .*|(?<=StatusDetails = ).*', shape))
    replay(
        "dag_metrics", view=lambda text: [name for name in re.findall(r'"(\w+)":', text) if name != "version"]
    )
